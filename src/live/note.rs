//! An event about an author's posts, and what one reader is told of it.

use super::Message;
use crate::feed::Item;
use crate::model::{
    AccountChange, Change, Event, Position, PostId, Reader, Relation, UserKey, hears_of_removal,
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
        answered: Option<UserKey>,
        hides: bool,
    },
    Delete {
        post: PostId,
        answered: Option<UserKey>,
        was_private: bool,
    },
    /// All of the author's posts are hidden at once.
    Withdrawal,
}

impl Note {
    pub fn new_post(post: PostId, author: UserKey) -> Self {
        Self { position: post, author, kind: Kind::Post }
    }

    pub fn of(&Event { position, change }: &Event) -> Option<Self> {
        let (author, kind) = match change {
            Change::Post { author, .. } => (author, Kind::Post),
            Change::Edit { author, post, parent, hides } => {
                (author, Kind::Edit { post, answered: parent.map(|it| it.author), hides })
            }
            Change::Delete { author, post, parent, was_private } => {
                (author, Kind::Delete { post, answered: parent.map(|it| it.author), was_private })
            }
            Change::Account { user, change: AccountChange::Suspend | AccountChange::Erase } => {
                (user, Kind::Withdrawal)
            }
            _ => return None,
        };
        Some(Self { position, author, kind })
    }

    pub fn is_new_post(&self) -> bool {
        matches!(self.kind, Kind::Post)
    }

    pub fn is_withdrawal(&self) -> bool {
        matches!(self.kind, Kind::Withdrawal)
    }

    /// The post that its message may show.
    pub fn shows(&self) -> Option<PostId> {
        match self.kind {
            Kind::Post => Some(self.position),
            Kind::Edit { post, .. } => Some(post),
            Kind::Delete { .. } | Kind::Withdrawal => None,
        }
    }

    /// `item` is that post, if it is in the reader's feed now.
    pub fn message(self, reader: &Reader, item: Option<Item>) -> Option<Message> {
        let relation = |user| reader.relation(user).unwrap_or(Relation::Blocked);
        let removal = |post, answered: Option<UserKey>, was_private| {
            hears_of_removal(relation(self.author), answered.map(relation), was_private)
                .then_some(Message::Delete(post))
        };
        match self.kind {
            Kind::Post => item.map(Message::Post),
            Kind::Edit { post, answered, hides: true } if item.is_none() => {
                removal(post, answered, false)
            }
            Kind::Edit { .. } => item.map(Message::Update),
            Kind::Delete { post, answered, was_private } => removal(post, answered, was_private),
            // An erasure may have ended the follow by now.
            Kind::Withdrawal => {
                (relation(self.author) != Relation::Muting).then_some(Message::Reset)
            }
        }
    }
}
