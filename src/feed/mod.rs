//! The read path.

mod events;
mod home;
mod merge;
mod page;
mod posts;
mod rebuild;
mod sight;
mod users;

use std::sync::Arc;

pub use self::events::{Events, Trimmed};
pub use self::home::{HomePage, Path, Walk};
pub use self::page::{Filler, Page};
pub use self::posts::ProfileWalk;
pub use self::rebuild::Rebuilder;
pub use self::sight::{Item, Read, Viewer};
use crate::clock::Clock;
use crate::model::{FanoutMode, UserId};
use crate::store::{Result, Store, StoreError};
use crate::timelines::Timelines;
use crate::view::View;

#[derive(Clone)]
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
    pub async fn drop_timeline(&self, user: &UserId) -> Result<()> {
        match self.view.user_key(user).await? {
            Some(key) => self
                .timelines
                .remove(key)
                .await
                .map_err(|error| StoreError::new(format!("timelines.url: {error}"))),
            None => Ok(()),
        }
    }
}
