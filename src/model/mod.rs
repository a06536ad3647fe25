//! The vocabulary of a feed. Nothing here does I/O or reads a clock.

mod account;
mod affinity;
mod edge;
mod event;
mod policy;
mod position;
mod post;
mod reader;
mod recent;
mod rollout;
pub mod strict;
mod tuning;
mod user;
mod visibility;

pub use account::{Account, AccountState, Profile, ProfileEdit};
pub use affinity::{Affinities, AffinityLimits, REPLY_WEIGHT, Signal, decay};
pub use edge::{Edge, Edges, Side, UserList};
pub use event::{AccountChange, Change, Event, Lane, PerLane, Privacy, Route, Subjects};
pub use policy::{AuthorFigures, AuthorMode, AuthorRouting, FanoutMode, Policy, RATE_WINDOW};
pub use position::{Position, PostId, Span};
pub use post::{
    Content, Draft, Edit, Media, Parent, Post, PostCounts, PostList, PostRef, PostWithViewer,
};
pub use reader::Reader;
pub use recent::Recent;
pub use rollout::{Cohort, RankingMode, Rollout, RolloutEdit, Share};
pub use tuning::{Tuning, TuningEdit};
pub use user::{DOT_SEGMENT, InvalidUserId, UserId, UserKey, has_dot_segment};
pub use visibility::{Facts, Relation, Root, Visibility, may_learn_of_removal};
