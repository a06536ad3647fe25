//! The read path.

mod channels;
mod check;
mod embeds;
mod event_item;
mod events;
mod home;
mod item;
mod merge;
mod notifications;
mod page;
mod posts;
mod rebuild;
mod showing;
mod sourcing;
mod threads;
mod users;
mod viewer;

use std::sync::Arc;
use std::time::Duration;

pub use self::check::Sampler;
pub use self::event_item::EventItem;
pub use self::events::{Events, Trimmed};
pub use self::home::{HomePage, Path, Walk};
pub use self::item::Item;
pub use self::notifications::{
    NewNotification, NotificationItem, NotificationPage, NotificationWalk,
};
pub use self::page::{Filler, Page};
pub use self::posts::ProfileWalk;
use self::rebuild::Depth;
pub use self::rebuild::Rebuilder;
pub use self::threads::{Ancestor, Replies};
pub use self::viewer::{Read, Requester, Viewer};
use crate::clock::Clock;
use crate::metrics::Metrics;
use crate::model::{FanoutMode, RepostWindow, Span, UserId};
use crate::overload::{Context, GuardedStore, Ladder, Shed, Step};
use crate::store::{Result, StoreError};
use crate::timelines::Timelines;
use crate::view::View;

#[derive(Clone)]
pub struct Feed {
    pub view: Arc<View>,
    pub store: GuardedStore,
    pub timelines: Arc<dyn Timelines>,
    pub rebuilder: Arc<Rebuilder>,
    pub sampler: Arc<Sampler>,
    pub ladder: Arc<Ladder>,
    pub metrics: Arc<Metrics>,
    pub clock: Clock,
    pub mode: FanoutMode,
    pub cap: usize,
    pub repost_window: RepostWindow,
    pub notification_retention: Duration,
}

/// What came of asking for a reader's timeline.
pub enum BuildOutcome {
    Built,
    Ready,
    /// The node merges every page.
    NotKept,
    UnknownUser,
    /// Another rebuild of the timeline is under way, or no worker has opened its bucket yet.
    NotYet,
}

fn timelines_error(error: impl std::fmt::Display) -> StoreError {
    StoreError::new(format!("timelines.url: {error}"))
}

impl Feed {
    pub async fn build_timeline(&self, user: &UserId) -> Result<BuildOutcome> {
        if self.best_path() == Path::Merged {
            return Ok(BuildOutcome::NotKept);
        } else if self.ladder.step() >= Step::LessWork {
            return Err(Shed.into());
        }
        let Some(key) = self.view.user_key(Context::background(), user).await? else {
            return Ok(BuildOutcome::UnknownUser);
        };
        if self.rebuilder.rebuild(key, Depth::Full).await.map_err(StoreError::new)? {
            return Ok(BuildOutcome::Built);
        }
        let slice = self.timelines.read(key, Span::ALL, 1, self.clock.now_ms()).await;
        Ok(slice.map_err(timelines_error)?.map_or(BuildOutcome::NotYet, |_| BuildOutcome::Ready))
    }

    pub async fn drop_timeline(&self, user: &UserId) -> Result<()> {
        match self.view.user_key(Context::background(), user).await? {
            Some(key) => self.timelines.remove(key).await.map_err(timelines_error),
            None => Ok(()),
        }
    }
}
