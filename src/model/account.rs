use serde::{Deserialize, Serialize};

use super::{Edges, PostId, UserId};

/// What decides, beside edges, who sees an author's posts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AccountState {
    pub locked: bool,
    pub suspended: bool,
    /// The account's erasure has begun and not ended.
    pub erasing: bool,
    /// The account's posts up to this id are from before its last erasure.
    pub erased_through: PostId,
    /// Like `erased_through`, but for the last erasure that began while the account was locked.
    pub locked_through: PostId,
}

impl AccountState {
    /// Whether the account's post with this id dates from before its last erasure began.
    pub fn has_erased(self, post: PostId) -> bool {
        post <= self.erased_through
    }
}

/// A user as their posts show them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Account {
    pub id: UserId,
    pub name: Option<String>,
    pub avatar_url: Option<String>,
    pub state: AccountState,
}

/// A user, and their edges to one viewer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile {
    pub account: Account,
    /// A JSON object on one line.
    pub data: Option<String>,
    /// Like `data`, but only an admin sets it.
    pub app_data: Option<String>,
    pub follower_count: u64,
    pub following_count: u64,
    pub post_count: u64,
    pub edges: Edges,
}

impl Profile {
    /// Someone who has never been named.
    pub fn unknown(id: UserId) -> Self {
        Self {
            account: Account { id, name: None, avatar_url: None, state: AccountState::default() },
            data: None,
            app_data: None,
            follower_count: 0,
            following_count: 0,
            post_count: 0,
            edges: Edges::default(),
        }
    }
}

/// A validated change to a profile. `None` keeps a field, and `Some(None)` clears it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProfileEdit {
    pub name: Option<Option<String>>,
    pub avatar_url: Option<Option<String>>,
    pub data: Option<Option<String>>,
    pub locked: Option<bool>,
    pub app_data: Option<Option<String>>,
}
