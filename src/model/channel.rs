//! Something to follow that is not a person: a club, a topic, a project.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{InvalidUserId, UserId};

pub const MAX_CHANNELS_OF_A_POST: usize = 10;

/// The application's own id for a channel. It has the form of a user id, in a namespace of its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ChannelId(pub UserId);

impl ChannelId {
    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }
}

impl FromStr for ChannelId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self).map_err(|error: InvalidUserId| error.about("a channel id"))
    }
}

impl fmt::Display for ChannelId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Anyone posts to an `open` channel, and only members to the others. Anyone reads and follows a
/// channel, unless it is `private`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    #[default]
    Open,
    Restricted,
    Private,
}

impl Access {
    pub fn lets_read(self, is_member: bool) -> bool {
        is_member || self != Self::Private
    }

    pub fn lets_post(self, is_member: bool) -> bool {
        is_member || self == Self::Open
    }
}

/// A channel, and how one viewer stands to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Channel {
    pub id: ChannelId,
    pub access: Access,
    pub name: Option<String>,
    /// A JSON object on one line.
    pub data: Option<String>,
    pub follower_count: u64,
    pub member_count: u64,
    pub post_count: u64,
    pub is_followed: bool,
    pub is_member: bool,
}

impl Channel {
    /// A channel that has never been named.
    pub fn unknown(id: ChannelId) -> Self {
        Self {
            id,
            access: Access::Open,
            name: None,
            data: None,
            follower_count: 0,
            member_count: 0,
            post_count: 0,
            is_followed: false,
            is_member: false,
        }
    }

    pub fn is_visible(&self) -> bool {
        self.access.lets_read(self.is_member)
    }
}

/// A validated change to a channel. `None` keeps a field, and `Some(None)` clears it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChannelEdit {
    pub access: Option<Access>,
    pub name: Option<Option<String>>,
    pub data: Option<Option<String>>,
}
