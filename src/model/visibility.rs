//! Who sees what. Every read, and every write that names a post, asks here and nowhere else.
//!
//! Each rule lists what it allows and hides the rest. Because every candidate passes through it,
//! timelines may hold too much, and hiding something never touches one.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{AccountState, Edges, PostId, Profile, UserList};

/// A locked account's `public` posts count as `followers`. `private` is for the author alone.
/// `thread` is for replies only, and gives one exactly the audience of its thread's first post.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Visibility {
    #[default]
    Public,
    Followers,
    Private,
    Thread,
}

/// A viewer's relation to a user.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    Own,
    Following,
    /// The viewer follows the user, and has muted them.
    Muting,
    Stranger,
    /// Either blocks the other.
    Blocked,
}

impl Relation {
    /// Whether the user's posts, and replies to them, may be in the viewer's home feed.
    pub fn is_own_or_following(self) -> bool {
        matches!(self, Self::Own | Self::Following)
    }
}

impl Edges {
    pub fn relation(self) -> Relation {
        match self {
            Self { is_self: true, .. } => Relation::Own,
            Self { blocking: true, .. } | Self { blocked_by: true, .. } => Relation::Blocked,
            Self { following: true, muting: true, .. } => Relation::Muting,
            Self { following: true, .. } => Relation::Following,
            _ => Relation::Stranger,
        }
    }
}

/// All that decides whether a viewer sees a post that is not deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Facts {
    pub visibility: Visibility,
    pub author: AccountState,
    pub to_author: Relation,
    /// For a reply, the viewer's relation to the author of the post that it answers.
    pub to_answered: Option<Relation>,
    /// `None` if the post is no reply.
    pub root: Option<Root>,
}

/// All that decides whether a viewer is in the audience of a thread's first post, deleted or not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Root {
    pub id: PostId,
    pub visibility: Visibility,
    pub author: AccountState,
    pub to_author: Relation,
}

impl Root {
    /// Whether the viewer is in the thread's audience. A block with the root's author, or that
    /// author's suspension, hides only the root and not the replies, so neither counts here.
    pub fn admits_viewer(self) -> bool {
        let Self { id, visibility, author, to_author } = self;
        let to_author = if to_author == Relation::Blocked { Relation::Stranger } else { to_author };
        if id > author.erased_through {
            return is_in_audience(visibility, author.locked, to_author);
        }
        // The root is from before its author's erasure, which ended their follows and lifted their
        // lock. Whoever follows the same id later was never in this thread's audience.
        let to_author = if to_author == Relation::Own { to_author } else { Relation::Stranger };
        is_in_audience(visibility, id <= author.locked_through, to_author)
    }
}

fn is_in_audience(visibility: Visibility, is_locked: bool, to_author: Relation) -> bool {
    use {Relation::*, Visibility::*};
    match (visibility, to_author) {
        (_, Own) | (Public | Followers, Following | Muting) => true,
        (Public, Stranger) => !is_locked,
        _ => false,
    }
}

impl Facts {
    pub fn is_visible(self) -> bool {
        let is_allowed = match (self.visibility, self.root) {
            _ if self.to_author == Relation::Own => true,
            (_, Some(root)) if !root.admits_viewer() => false,
            (Visibility::Thread, Some(_)) => self.to_author != Relation::Blocked,
            (visibility, _) => is_in_audience(visibility, self.author.locked, self.to_author),
        };
        is_allowed && !self.author.suspended && !self.author.erasing
    }

    /// The definition of the home feed. A reply is shown if the viewer wrote it, or if it answers the
    /// viewer or a followee who is not muted. So a followee's reply to their own post is shown.
    pub fn is_in_home_feed(self) -> bool {
        let passes_reply_rule = self.to_author == Relation::Own
            || self.to_answered.is_none_or(Relation::is_own_or_following);
        self.is_visible() && self.to_author.is_own_or_following() && passes_reply_rule
    }
}

/// Whether the viewer may be told that a post has gone. Its author's state is ignored, since the post
/// may have been in the viewer's feed before that state changed.
pub fn may_learn_of_removal(
    to_author: Relation,
    to_answered: Option<Relation>,
    root: Option<Root>,
    was_private: bool,
) -> bool {
    let visibility = if was_private { Visibility::Private } else { Visibility::Followers };
    Facts { visibility, author: AccountState::default(), to_author, to_answered, root }
        .is_in_home_feed()
}

impl Profile {
    fn is_hidden(&self) -> bool {
        self.account.state.erasing || self.edges.blocked_by
    }

    /// Strips the profile down to its id, and whether the viewer blocks or mutes the user.
    fn blank(self) -> Self {
        let Edges { blocking, muting, .. } = self.edges;
        Self {
            edges: Edges { blocking, muting, ..Edges::default() },
            ..Self::unknown(self.account.id)
        }
    }

    /// Returns the profile as the viewer may see it, or `None` if it is hidden. Someone who is being
    /// erased looks as if they had never been mentioned.
    pub fn shown(self) -> Option<Self> {
        if self.account.state.erasing {
            Some(self.blank())
        } else {
            (!self.is_hidden()).then_some(self)
        }
    }

    /// Returns the profile as the viewer may see it in a list. Viewers can always find the users whom
    /// they block or mute, so that they can undo that.
    pub fn shown_in(self, list: UserList) -> Option<Self> {
        if self.is_hidden() {
            matches!(list, UserList::Blocks | UserList::Mutes).then(|| self.blank())
        } else {
            Some(self)
        }
    }

    pub fn shows_list(&self, list: UserList) -> bool {
        let is_open = !self.account.state.locked || self.edges.following;
        let is_of_follows = matches!(list, UserList::Followers | UserList::Following);
        self.edges.is_self || (is_of_follows && is_open && !self.is_hidden())
    }

    /// False if the viewer could see no post of theirs, whatever its visibility.
    pub fn shows_posts(&self) -> bool {
        let AccountState { suspended, erasing, .. } = self.account.state;
        !suspended && !erasing && self.edges.relation() != Relation::Blocked
    }
}
