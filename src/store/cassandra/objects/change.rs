//! What a batch does to one object, in a form that can be repeated and undone.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::page::{Page, Shape};
use super::{Object, ObjectKey, Stored, bytes_of};

/// A reader cannot know which of the recent changes Cassandra already has. It need not: applying a run
/// of changes gives the same object, whichever of that run's versions it starts from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ObjectChange {
    /// The old value is for an export, which undoes what is written while it runs.
    Replace { before: Stored, after: Stored },
    /// A page loses and gains some entries. This keeps a post from sending a whole page through the log.
    Edit { removed: Vec<i64>, added: Vec<i64> },
}

impl ObjectChange {
    /// Returns `None` if the two are equal.
    pub fn between(key: &ObjectKey, before: Stored, after: Stored) -> Option<Self> {
        if before == after {
            return None;
        }
        if let (ObjectKey::Page { list, .. }, Some(Object::Page(old)), Some(Object::Page(new))) =
            (key, before.as_deref(), after.as_deref())
            && old.pointers == new.pointers
        {
            let shape = Shape::of(list, 0);
            let removed = shape.difference(&old.entries, &new.entries);
            return Some(Self::Edit {
                removed,
                added: shape.difference(&new.entries, &old.entries),
            });
        }
        Some(Self::Replace { before, after })
    }

    pub fn apply(&self, key: &ObjectKey, stored: Stored) -> Stored {
        match self {
            Self::Replace { after, .. } => after.clone(),
            Self::Edit { removed, added } => edited(key, stored, removed, added),
        }
    }

    pub fn undo(&self, key: &ObjectKey, stored: Stored) -> Stored {
        match self {
            Self::Replace { before, .. } => before.clone(),
            Self::Edit { removed, added } => edited(key, stored, added, removed),
        }
    }

    /// Whether its result is the same whatever it is applied to.
    pub fn is_whole(&self) -> bool {
        matches!(self, Self::Replace { .. })
    }

    /// About how much memory it takes in the overlay.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Replace { before, after } => bytes_of(before) + bytes_of(after),
            Self::Edit { removed, added } => {
                bytes_of(&None) + size_of::<i64>() * (removed.len() + added.len())
            }
        }
    }
}

fn edited(key: &ObjectKey, stored: Stored, removed: &[i64], added: &[i64]) -> Stored {
    let ObjectKey::Page { list, .. } = key else { return stored };
    let mut page = match stored.map(Arc::unwrap_or_clone) {
        Some(Object::Page(page)) => page,
        _ => Page::default(),
    };
    let shape = Shape::of(list, 0);
    page.entries = shape.with(&shape.without(&page.entries, removed), added);
    Some(Arc::new(Object::Page(page)))
}
