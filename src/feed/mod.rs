//! The read path.

mod home;
mod merge;
mod page;
mod rebuild;
mod users;

use std::sync::Arc;

pub use self::home::{HomePage, Path, Walk};
pub use self::page::Page;
pub use self::rebuild::Rebuilder;
pub use self::users::UserPage;
use crate::clock::Clock;
use crate::model::{FanoutMode, PostId, UserId};
use crate::store::{Result, Store, StoreError};
use crate::timelines::Timelines;
use crate::view::{RenderedPost, View};

pub struct Feed {
    pub view: Arc<View>,
    pub store: Arc<dyn Store>,
    pub timelines: Arc<dyn Timelines>,
    pub rebuilder: Arc<Rebuilder>,
    pub clock: Clock,
    pub mode: FanoutMode,
    pub cap: usize,
}

impl Feed {
    /// `None` for a post that is deleted or unknown.
    pub async fn post(&self, id: PostId) -> Result<Option<RenderedPost>> {
        Ok(self.view.posts(&[id]).await?.pop().flatten())
    }

    pub async fn drop_timeline(&self, user: &UserId) -> Result<()> {
        match self.view.user_key(user).await? {
            Some(key) => self.timelines.remove(key).await.map_err(StoreError::new),
            None => Ok(()),
        }
    }
}
