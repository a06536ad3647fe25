use serde::{Deserialize, Serialize};

/// A relation from one user to another. A block ends follows and requests in both directions and
/// prevents new ones, so neither ever exists beside a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Edge {
    Follow,
    /// A follow that waits for a locked account's consent.
    Request,
    Block,
    Mute,
}

impl Edge {
    pub const ALL: [Self; 4] = [Self::Follow, Self::Request, Self::Block, Self::Mute];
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
        }
    }
}
