//! An event about an author's posts, and what one reader is told of it.

use super::Message;
use crate::feed::Item;
use crate::model::{
    AccountChange, Change, Event, Parent, Position, PostId, Privacy, Reader, Relation, Root,
    UserKey, may_learn_of_removal,
};

#[derive(Clone, Copy)]
pub struct Note {
    pub position: Position,
    pub author: UserKey,
    /// Whether only the author's own streams get the note.
    is_private: bool,
    kind: Kind,
}

#[derive(Clone, Copy)]
enum Kind {
    Post,
    Edit {
        post: PostId,
        parent: Option<Parent>,
        hides: bool,
    },
    Delete {
        post: PostId,
        parent: Option<Parent>,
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
        Self { position: post, author, is_private: false, kind: Kind::Post }
    }

    pub fn of(&Event { position, change, is_imported, .. }: &Event) -> Option<Self> {
        let (author, kind) = match change {
            Change::Post { author, .. } => (author, Kind::Post),
            Change::Edit { author, post, parent, privacy } => {
                let hides = privacy == Privacy::MadePrivate;
                (author, Kind::Edit { post, parent, hides })
            }
            Change::Delete { author, post, parent, .. } => (author, Kind::Delete { post, parent }),
            Change::BackdatedPost { author, post, .. } => {
                (author, Kind::Import { post: Some(post) })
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
        let is_private =
            change.adds_or_deletes_private_post() || matches!(kind, Kind::Import { post: None });
        Some(Self { position, author, is_private, kind })
    }

    pub fn is_for(&self, reader: UserKey) -> bool {
        !self.is_private || self.author == reader
    }

    /// Adapts the note for a stream that begins after the newest post of a page. The page may have
    /// been read after an import and so include it. The stream therefore sends only the imported
    /// posts above `newest_post`, and sends them as new posts.
    pub fn after_page(self, newest_post: PostId) -> Option<Self> {
        match self.kind {
            Kind::Import { post } => post
                .filter(|&post| post > newest_post)
                .map(|post| Self::new_post(post, self.author)),
            _ => Some(self),
        }
    }

    pub fn is_import(&self) -> bool {
        matches!(self.kind, Kind::Import { .. })
    }

    pub fn is_new_post(&self) -> bool {
        matches!(self.kind, Kind::Post)
    }

    pub fn is_withdrawal(&self) -> bool {
        matches!(self.kind, Kind::Withdrawal { .. })
    }

    /// The post that the note's message may show.
    pub fn shows(&self) -> Option<PostId> {
        match self.kind {
            Kind::Post => Some(self.position),
            Kind::Edit { post, .. } => Some(post),
            Kind::Delete { .. } | Kind::Import { .. } | Kind::Withdrawal { .. } => None,
        }
    }

    /// If the note's message may report the removal of a reply, returns that reply's root.
    pub fn root_of_removed(&self) -> Option<PostId> {
        match self.kind {
            Kind::Edit { parent, hides: true, .. } | Kind::Delete { parent, .. } => {
                Some(parent?.root)
            }
            _ => None,
        }
    }

    pub fn is_erasure_of(&self, user: UserKey) -> bool {
        self.author == user && matches!(self.kind, Kind::Withdrawal { is_erasure: true })
    }

    /// Returns the message for this reader, if they get one. `item` is the post that the note
    /// [shows](Self::shows), if that is in the reader's feed now.
    pub fn message(
        self,
        reader: &Reader,
        item: Option<Item>,
        root: Option<Root>,
    ) -> Option<Message> {
        let relation = |user| reader.relation(user).unwrap_or(Relation::Blocked);
        let removal = |post, parent: Option<Parent>| {
            let to_answered = parent.map(|parent| relation(parent.author));
            may_learn_of_removal(relation(self.author), to_answered, root, self.is_private)
                .then_some(Message::Delete(post))
        };
        match self.kind {
            Kind::Post => item.map(Message::Post),
            Kind::Edit { post, parent, hides: true } if item.is_none() => removal(post, parent),
            Kind::Edit { .. } => item.map(Message::Update),
            Kind::Delete { post, parent } => removal(post, parent),
            // The reader need not follow the author any more, because an erasure may have ended the
            // follow by now.
            Kind::Import { .. } | Kind::Withdrawal { .. } => {
                (relation(self.author) != Relation::Muting).then_some(Message::Reset)
            }
        }
    }
}
