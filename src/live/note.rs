//! An event about a source's posts, and what one reader is told of it.

use super::Message;
use crate::feed::Item;
use crate::model::{
    AccountChange, AccountState, Change, ChannelEffect, Event, Facts, Position, PostId, PostInfo,
    Privacy, Reader, Relation, Root, Rule, SourceKey, UserKey, Visibility,
};

/// A post that has channels makes one note for each of them, and one for its author. They all have the
/// position of their main event, by which a stream tells that they are one piece of news.
#[derive(Clone, Copy)]
pub struct Note {
    pub position: Position,
    /// The author or the channel whose followers get the note.
    pub source: SourceKey,
    pub author: UserKey,
    /// Whether only the author's own streams get the note.
    is_private: bool,
    kind: Kind,
}

#[derive(Clone, Copy)]
enum Kind {
    Post(PostId),
    Edit(PostId),
    /// The post has left some feeds. It is an edit for a reader who still has it.
    Removal {
        post: PostId,
        info: PostInfo,
        is_delete: bool,
    },
    /// An import has added a post in the past, or has changed whose posts the author's feed shows.
    Import {
        post: Option<PostId>,
    },
    /// All of the author's posts are hidden at once.
    Withdrawal {
        is_erasure: bool,
    },
}

impl Note {
    pub fn new_post(post: PostId, author: UserKey) -> Self {
        Self { position: post, source: author, author, is_private: false, kind: Kind::Post(post) }
    }

    pub fn of(&Event { position, change, is_imported, .. }: &Event) -> Option<Self> {
        let backdated =
            |post| if is_imported { Kind::Import { post: Some(post) } } else { Kind::Post(post) };
        let (author, kind) = match change {
            Change::InChannel { channel, author, post, kind, main, effect } => {
                let kind = match effect {
                    ChannelEffect::Posted(_) => Kind::Post(post),
                    ChannelEffect::Backdated => backdated(post),
                    ChannelEffect::Shown | ChannelEffect::Edited => Kind::Edit(post),
                    ChannelEffect::Narrowed
                    | ChannelEffect::Removed { was_for_all_readers: true } => Kind::Removal {
                        post,
                        info: PostInfo { kind, ..PostInfo::plain(author) },
                        is_delete: false,
                    },
                    // Only its author's followers had the post, and they get the author's note.
                    ChannelEffect::Removed { was_for_all_readers: false } => return None,
                };
                return Some(Self {
                    position: main,
                    source: channel,
                    author,
                    is_private: false,
                    kind,
                });
            }
            Change::Post { info, .. } => (info.author, Kind::Post(position)),
            Change::BackdatedPost { info, post, .. } => (info.author, backdated(post)),
            Change::Edit { info, post, privacy: Privacy::MadePrivate }
            | Change::RepostHidden { info, post } => {
                (info.author, Kind::Removal { post, info, is_delete: false })
            }
            Change::Edit { info, post, .. } => (info.author, Kind::Edit(post)),
            Change::Delete { info, post, .. } => {
                (info.author, Kind::Removal { post, info, is_delete: true })
            }
            Change::EdgeAdded { from, .. } | Change::EdgeRemoved { from, .. } if is_imported => {
                (from, Kind::Import { post: None })
            }
            Change::Account {
                user,
                change: change @ (AccountChange::Suspend | AccountChange::Erase),
            } => (user, Kind::Withdrawal { is_erasure: change == AccountChange::Erase }),
            _ => return None,
        };
        let is_private = change.adds_or_deletes_private_post()
            || change.post_info().is_some_and(PostInfo::is_for_members)
            || matches!(kind, Kind::Import { post: None });
        Some(Self { position, source: author, author, is_private, kind })
    }

    pub fn is_for(&self, reader: UserKey) -> bool {
        !self.is_private || self.author == reader
    }

    /// Adapts the note for a stream that begins after the newest post of a page. The page may have been
    /// read after an import or a backdated post, and so include it. The stream therefore sends only those
    /// above `newest_post` as new posts.
    pub fn after_page(self, newest_post: PostId) -> Option<Self> {
        match self.kind {
            Kind::Import { post } => post
                .filter(|&post| post > newest_post)
                .map(|post| Self::new_post(post, self.author)),
            Kind::Post(post) if post == newest_post => None,
            Kind::Post(post) if post < newest_post => Some(Self { kind: Kind::Edit(post), ..self }),
            _ => Some(self),
        }
    }

    pub fn is_import(&self) -> bool {
        matches!(self.kind, Kind::Import { .. })
    }

    pub fn added_post(&self) -> Option<PostId> {
        if let Kind::Post(post) = self.kind { Some(post) } else { None }
    }

    pub fn is_withdrawal(&self) -> bool {
        matches!(self.kind, Kind::Withdrawal { .. })
    }

    /// The post that the note's message may show.
    pub fn shows(&self) -> Option<PostId> {
        match self.kind {
            Kind::Post(post) | Kind::Edit(post) | Kind::Removal { post, is_delete: false, .. } => {
                Some(post)
            }
            Kind::Removal { .. } | Kind::Import { .. } | Kind::Withdrawal { .. } => None,
        }
    }

    /// If the note's message may report the removal of a reply, returns that reply's root.
    pub fn root_of_removed(&self) -> Option<PostId> {
        if let Kind::Removal { info, .. } = self.kind { Some(info.parent()?.root) } else { None }
    }

    pub fn is_erasure_of(&self, user: UserKey) -> bool {
        self.author == user && matches!(self.kind, Kind::Withdrawal { is_erasure: true })
    }

    /// Returns the message for this reader, if they get one. `item` is the post that the note
    /// [shows](Self::shows), if that is in the reader's feed now.
    pub fn message(
        self,
        reader: &Reader,
        rule: &Rule,
        item: Option<Item>,
        root: Option<Root>,
    ) -> Option<Message> {
        match self.kind {
            Kind::Post(_) => item.map(Message::Post),
            Kind::Removal { post, info, .. } if item.is_none() => {
                let facts = self.facts_before_removal(reader, info, root);
                rule.is_in_list(facts, info.original().is_some()).then_some(Message::Delete(post))
            }
            Kind::Edit(_) | Kind::Removal { .. } => item.map(Message::Update),
            // The reader need not follow the author any more, because an erasure may have ended the
            // follow by now.
            Kind::Import { .. } | Kind::Withdrawal { .. } => {
                (!reader.mutes(self.author)).then_some(Message::Reset)
            }
        }
    }

    /// The facts by which the reader may be told that a post has gone. Its author's state is ignored, since the
    /// post may have been in the reader's feed before that state changed.
    fn facts_before_removal(&self, reader: &Reader, info: PostInfo, root: Option<Root>) -> Facts {
        let is_by_channel = self.source != self.author;
        // A reader with too many blocks to cache is told of a public post in a channel, which reveals nothing.
        let unknown = if is_by_channel { Relation::Stranger } else { Relation::Blocked };
        let relation = |user| reader.relation(user).unwrap_or(unknown);
        Facts {
            visibility: match (self.is_private, is_by_channel) {
                (true, _) => Visibility::Private,
                (_, true) => Visibility::Public,
                _ => Visibility::Followers,
            },
            author: AccountState::default(),
            to_author: relation(self.author),
            to_answered: info.parent().map(|parent| relation(parent.author)),
            root,
            is_outsider: reader.is_outsider(info.private_channel),
            follows_channel: is_by_channel && reader.follows(self.source),
            kind: info.kind,
        }
    }
}
