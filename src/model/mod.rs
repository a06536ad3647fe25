//! The vocabulary of a feed. Nothing here does I/O or reads a clock.

mod event;
mod policy;
mod position;
mod post;
pub mod strict;
mod user;
mod visibility;

pub use event::{Change, Event, Lane, PerLane, Route};
pub use policy::{AuthorFigures, AuthorMode, FanoutMode, Policy, RATE_WINDOW, Standing};
pub use position::{Position, PostId, Span};
pub use post::{Content, Draft, Media, Post};
pub use user::{InvalidUserId, Profile, UserId, UserKey};
pub use visibility::Reader;
