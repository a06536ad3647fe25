//! The vocabulary of a feed. Nothing here does I/O or reads a clock.

mod account;
mod affinity;
mod channel;
mod edge;
mod event;
mod filter;
mod key_bitmap;
mod notification;
mod policy;
mod position;
mod post;
mod reader;
mod recent;
mod reposters;
mod rivals;
mod rollout;
mod rule;
pub mod strict;
mod tuning;
mod user;
mod visibility;

pub use account::{Account, AccountState, Profile, ProfileEdit};
pub use affinity::{Affinities, AffinityLimits, REPLY_WEIGHT, Signal, decay};
pub use channel::{Access, Channel, ChannelEdit, ChannelId, MAX_CHANNELS_OF_A_POST};
pub use edge::{Edge, Edges, Side, UserList};
pub use event::{
    AccountChange, Change, ChannelEffect, EVENT_TYPES, Event, Lane, Link, PerLane, PostInfo,
    Privacy, Route, RoutedPost, Subjects, without_unfinished_group,
};
pub use filter::{Filter, KindId, MAX_KINDS_OF_A_FILTER, PostKind};
pub use key_bitmap::KeyBitmap;
pub use notification::{
    ACTIONS_EXAMINED, Group, Inbox, MAX_MENTIONS, MarkerName, Notification, NotificationChange,
    NotificationEffect, NotificationKey, NotificationType, NotificationTypes, NotifiedAction,
    is_same_utc_day,
};
pub use policy::{AuthorFigures, AuthorMode, AuthorRouting, FanoutMode, Policy, RATE_WINDOW};
pub use position::{Position, PostId, Span};
pub use post::{
    Content, Draft, Edit, Embedded, MAX_POSTS_OF_A_PAGE, Media, Original, Parent, Post, PostCounts,
    PostList, PostRef, PostWithViewer, Reaction, ReactionPlace,
};
pub use reader::Reader;
pub use recent::Recent;
pub use reposters::{ReposterShard, ShardLevel};
pub use rivals::{RepostWindow, Rival, Rivals};
pub use rollout::{Cohort, RankingMode, Rollout, RolloutEdit, Share};
pub use rule::Rule;
pub use tuning::{Tuning, TuningEdit};
pub use user::{
    ChannelKey, DOT_SEGMENT, InvalidUserId, MAX_USER_NUMBER, SourceKey, UserId, UserKey,
    has_dot_segment,
};
pub use visibility::{Facts, Reason, Relation, Root, Visibility};
