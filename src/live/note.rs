//! An event about a post, and what one reader is told of it.

use super::Message;
use crate::feed::Item;
use crate::model::{Change, Event, Position, PostId, Reader, Relation, UserKey, hears_of_removal};

#[derive(Clone, Copy)]
pub struct Note {
    pub position: Position,
    pub post: PostId,
    pub author: UserKey,
    kind: Kind,
}

#[derive(Clone, Copy)]
enum Kind {
    Post,
    Edit { hides: bool },
    Delete { answered: Option<UserKey>, was_private: bool },
}

impl Note {
    pub fn new_post(post: PostId, author: UserKey) -> Self {
        Self { position: post, post, author, kind: Kind::Post }
    }

    pub fn of(&Event { position, change }: &Event) -> Option<Self> {
        let (author, post, kind) = match change {
            Change::Post { author, .. } => return Some(Self::new_post(position, author)),
            Change::Edit { author, post, hides } => (author, post, Kind::Edit { hides }),
            Change::Delete { author, post, parent, was_private } => {
                (author, post, Kind::Delete { answered: parent.map(|it| it.author), was_private })
            }
            _ => return None,
        };
        Some(Self { position, post, author, kind })
    }

    /// `item` is the post, if it is in the reader's feed now.
    pub fn message(self, reader: &Reader, item: Option<Item>) -> Option<Message> {
        let relation = |user| reader.relation(user).unwrap_or(Relation::Blocked);
        let removal = |answered: Option<UserKey>, was_private| {
            hears_of_removal(relation(self.author), answered.map(relation), was_private)
                .then_some(Message::Delete(self.post))
        };
        match self.kind {
            Kind::Post => item.map(Message::Post),
            Kind::Edit { hides: true } if self.author != reader.key => removal(None, false),
            Kind::Edit { .. } => item.map(Message::Update),
            Kind::Delete { answered, was_private } => removal(answered, was_private),
        }
    }
}
