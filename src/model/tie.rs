/// What one user can have towards another. A block ends follows and requests both ways and admits
/// no new one, so neither ever stands beside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tie {
    Follow,
    /// A follow that waits for a locked account's consent.
    Request,
    Block,
    Mute,
}

impl Tie {
    pub const ALL: [Self; 4] = [Self::Follow, Self::Request, Self::Block, Self::Mute];
}

/// The ties between a viewer and a user.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ties {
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

/// Which end of a tie a user stands at.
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
    /// The ties that make up the list, and the end of them at which its owner stands.
    pub fn ties(self) -> (Tie, Side) {
        match self {
            Self::Followers => (Tie::Follow, Side::To),
            Self::Following => (Tie::Follow, Side::From),
            Self::Requests => (Tie::Request, Side::To),
            Self::Blocks => (Tie::Block, Side::From),
            Self::Mutes => (Tie::Mute, Side::From),
        }
    }
}
