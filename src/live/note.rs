//! An event about an author's posts, and what one reader is told of it.

use super::Message;
use crate::feed::Item;
use crate::model::{
    AccountChange, Change, Event, Parent, Position, PostId, Privacy, Reader, Relation, Root,
    UserKey, hears_of_removal,
};

#[derive(Clone, Copy)]
pub struct Note {
    pub position: Position,
    pub author: UserKey,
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
        was_private: bool,
    },
    /// All of the author's posts are hidden at once.
    Withdrawal {
        is_erasure: bool,
    },
}

impl Note {
    pub fn new_post(post: PostId, author: UserKey) -> Self {
        Self { position: post, author, kind: Kind::Post }
    }

    pub fn of(&Event { position, change }: &Event) -> Option<Self> {
        let (author, kind) = match change {
            Change::Post { author, .. } => (author, Kind::Post),
            Change::Edit { author, post, parent, privacy } => {
                let hides = privacy == Privacy::MadePrivate;
                (author, Kind::Edit { post, parent, hides })
            }
            Change::Delete { author, post, parent, was_private } => {
                (author, Kind::Delete { post, parent, was_private })
            }
            Change::Account {
                user,
                change: change @ (AccountChange::Suspend | AccountChange::Erase),
            } => (user, Kind::Withdrawal { is_erasure: change == AccountChange::Erase }),
            _ => return None,
        };
        Some(Self { position, author, kind })
    }

    pub fn is_new_post(&self) -> bool {
        matches!(self.kind, Kind::Post)
    }

    pub fn is_withdrawal(&self) -> bool {
        matches!(self.kind, Kind::Withdrawal { .. })
    }

    /// The post that its message may show.
    pub fn shows(&self) -> Option<PostId> {
        match self.kind {
            Kind::Post => Some(self.position),
            Kind::Edit { post, .. } => Some(post),
            Kind::Delete { .. } | Kind::Withdrawal { .. } => None,
        }
    }

    /// The root of the reply whose removal its message may tell.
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

    /// `item` is the post that it shows, if that is in the reader's feed now.
    pub fn message(
        self,
        reader: &Reader,
        item: Option<Item>,
        root: Option<Root>,
    ) -> Option<Message> {
        let relation = |user| reader.relation(user).unwrap_or(Relation::Blocked);
        let removal = |post, parent: Option<Parent>, was_private| {
            let to_answered = parent.map(|parent| relation(parent.author));
            hears_of_removal(relation(self.author), to_answered, root, was_private)
                .then_some(Message::Delete(post))
        };
        match self.kind {
            Kind::Post => item.map(Message::Post),
            Kind::Edit { post, parent, hides: true } if item.is_none() => {
                removal(post, parent, false)
            }
            Kind::Edit { .. } => item.map(Message::Update),
            Kind::Delete { post, parent, was_private } => removal(post, parent, was_private),
            // An erasure may have ended the follow by now.
            Kind::Withdrawal { .. } => {
                (relation(self.author) != Relation::Muting).then_some(Message::Reset)
            }
        }
    }
}
