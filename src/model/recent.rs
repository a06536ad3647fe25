use std::cmp::Reverse;
use std::sync::Arc;

use super::PostId;

/// The newest part of a set of post ids.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Recent {
    /// All of the set's ids that are above the floor, newest first.
    pub ids: Arc<[PostId]>,
    pub floor: PostId,
}

impl Recent {
    /// Takes the set's newest `depth + 1` ids, newest first, or all if there are fewer.
    pub fn new(mut ids: Vec<PostId>, depth: usize) -> Self {
        let floor = ids.get(depth).copied().unwrap_or(PostId::ZERO);
        ids.truncate(depth);
        Self { ids: ids.into(), floor }
    }

    fn search(&self, id: PostId) -> Result<usize, usize> {
        self.ids.binary_search_by_key(&Reverse(id), |&id| Reverse(id))
    }

    /// Whether the set has the id. `None` at and below the floor, where that is unknown.
    pub fn contains(&self, id: PostId) -> Option<bool> {
        (id > self.floor).then(|| self.search(id).is_ok())
    }

    pub fn with(&self, id: PostId, depth: usize) -> Self {
        match self.search(id) {
            Err(index) if id > self.floor => {
                let (newer, older) = self.ids.split_at(index);
                let ids = newer.iter().chain([&id]).chain(older).copied();
                let floor = ids.clone().nth(depth).unwrap_or(self.floor);
                Self { ids: ids.take(depth).collect(), floor }
            }
            _ => self.clone(),
        }
    }

    pub fn without(&self, id: PostId) -> Self {
        let ids = self.ids.iter().copied().filter(|&other| other != id).collect();
        Self { ids, floor: self.floor }
    }
}
