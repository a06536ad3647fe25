use serde::{Deserialize, Serialize};

/// A relation from a user to another user or to a channel. A block ends follows and requests in both directions and
/// prevents new ones, so neither ever exists beside a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Edge {
    Follow,
    /// A follow that waits for a locked account's consent.
    Request,
    Block,
    Mute,
    Member,
    /// Only a member has one to a private channel.
    ChannelFollow,
}

impl Edge {
    pub const ALL: [Self; 6] =
        [Self::Follow, Self::Request, Self::Block, Self::Mute, Self::Member, Self::ChannelFollow];

    /// Whether it brings a source's posts into the user's home feed.
    pub fn is_follow(self) -> bool {
        matches!(self, Self::Follow | Self::ChannelFollow)
    }

    pub fn leads_to_channel(self) -> bool {
        matches!(self, Self::Member | Self::ChannelFollow)
    }
}

/// The edges between a viewer and a user.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Edges {
    pub is_self: bool,
    /// The viewer follows the user.
    pub following: bool,
    pub followed_by: bool,
    /// The viewer has asked to follow the user.
    pub requested: bool,
    pub blocking: bool,
    pub blocked_by: bool,
    pub muting: bool,
}

/// Which end of an edge a user stands at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    From,
    To,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UserList {
    Followers,
    Following,
    Requests,
    Blocks,
    Mutes,
    /// Its owner is a channel.
    Members,
}

impl UserList {
    /// The edges that make up the list, and the end of them at which its owner stands.
    pub fn edges(self) -> (Edge, Side) {
        match self {
            Self::Followers => (Edge::Follow, Side::To),
            Self::Following => (Edge::Follow, Side::From),
            Self::Requests => (Edge::Request, Side::To),
            Self::Blocks => (Edge::Block, Side::From),
            Self::Mutes => (Edge::Mute, Side::From),
            Self::Members => (Edge::Member, Side::To),
        }
    }
}
