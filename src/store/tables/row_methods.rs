//! New rows, and what a row says in the model's terms.

use super::{BodyRow, ChannelRow, LikeRow, ListingRow, PostRow, ProfileRow, UserRow};
use crate::model::{
    Access, AccountState, AuthorMode, AuthorRouting, ChannelId, ChannelKey, Content, Link,
    Original, Parent, Position, PostId, PostInfo, PostKind, PostList, UserId, UserKey, Visibility,
};

impl UserRow {
    pub fn new(key: UserKey, id: UserId) -> Self {
        Self {
            key,
            id,
            locked: false,
            suspended: false,
            erasing: false,
            erased_ms: None,
            erased_through: None,
            locked_through: None,
            sweep_list: 0,
            sweep_last: None,
            fields_set: 0,
            follower_count: 0,
            following_count: 0,
            requests_sent: 0,
            requests_waiting: 0,
            post_count: 0,
            counted_through: PostId::ZERO,
            mode: AuthorMode::Auto,
            over_threshold: false,
            last_pulled: None,
            uncounted_posts: 0,
            channels_followed: 0,
            memberships: 0,
            channels_created: 0,
            follow_notification: None,
        }
    }

    pub fn state(&self) -> AccountState {
        AccountState {
            locked: self.locked,
            suspended: self.suspended,
            erasing: self.erasing,
            erased_through: self.erased_through.unwrap_or_default(),
            locked_through: self.locked_through.unwrap_or_default(),
        }
    }

    /// What counts toward `limits.followees`.
    pub fn wanted_followees(&self) -> u64 {
        self.following_count + self.requests_sent + self.channels_followed
    }

    pub fn routing(&self) -> AuthorRouting {
        let Self { mode, over_threshold, follower_count: followers, .. } = *self;
        AuthorRouting { mode, over_threshold, followers }
    }
}

impl ChannelRow {
    pub fn new(key: ChannelKey, id: ChannelId) -> Self {
        Self {
            key,
            id,
            access: Access::Open,
            fields_set: 0,
            follower_count: 0,
            member_count: 0,
            post_count: 0,
            mode: AuthorMode::Auto,
            over_threshold: false,
            last_pulled: None,
        }
    }

    pub fn routing(&self) -> AuthorRouting {
        let Self { mode, over_threshold, follower_count: followers, .. } = *self;
        AuthorRouting { mode, over_threshold, followers }
    }
}

impl ListingRow {
    /// The source's key, 30 bits of the kind's id, whether there is a kind, and whether the posts are private. Two
    /// kinds of one source seldom share a number, and reads check each post's own kind anyway.
    pub fn list_number(list: PostList) -> u64 {
        let kind = list.kind.map_or(0, |kind| u64::from(kind.get() as u32 & !0b11 | 0b10));
        u64::from(list.source.get()) << 32 | kind | u64::from(list.has_private_posts)
    }
}

impl LikeRow {
    /// A like that no event has made. Its position is in the millisecond of the like, or else of its post, and
    /// has the first bits of its user's key. So at most 1,024 likes of a post share a position.
    pub fn from_the_past(actor: UserKey, post: PostId, liked_ms: Option<u64>) -> Self {
        let millisecond = Position::at(liked_ms.unwrap_or(post.unix_ms()));
        let position = Position::new(millisecond.get() | u64::from(actor.get() >> 10));
        let position = position.unwrap_or_default();
        Self { actor, post, liked_ms, position, notification: None, notified_at: None }
    }
}

impl ProfileRow {
    pub fn empty(key: UserKey) -> Self {
        Self { key, name: None, avatar_url: None, data: None, app_data: None }
    }
}

impl BodyRow {
    pub fn new(id: PostId, Content { text, media, data, app_data, mentions }: Content) -> Self {
        Self { id, text, media, data, app_data, mentions }
    }
}

impl PostRow {
    /// A post that has nothing but an author and a visibility.
    pub fn new(id: PostId, author: UserKey, visibility: Visibility) -> Self {
        Self {
            id,
            author,
            deleted: false,
            visibility,
            parent: None,
            parent_author: None,
            root: None,
            root_author: None,
            clock_ms: None,
            edited_ms: None,
            like_count: 0,
            reply_count: 0,
            thread_count: 0,
            fingerprint: None,
            external_id: None,
            original: None,
            original_author: None,
            quoted: None,
            repost_count: 0,
            kind: None,
            channels: Vec::new(),
            private_channel: None,
            like_notification: None,
            repost_notification: None,
        }
    }

    /// Its fingerprint only shows that its author has not been erased, as it has no content.
    pub fn repost_of(original: &Self, id: PostId, author: UserKey) -> Self {
        Self {
            original: Some(original.id),
            original_author: Some(original.author),
            kind: original.kind.clone(),
            fingerprint: Some(0),
            ..Self::new(id, author, Visibility::Public)
        }
    }

    pub fn info(&self) -> PostInfo {
        let original = self.original.zip(self.original_author);
        let link = match (self.parent(), original) {
            (Some(parent), _) => Link::Reply(parent),
            (_, Some((post, author))) => Link::Repost(Original { post, author }),
            _ => Link::None,
        };
        let kind = self.kind.as_ref().map(PostKind::id);
        PostInfo { author: self.author, link, kind, private_channel: self.private_channel }
    }

    /// The lists that have the post, beside its author's list of all posts. No page reads a
    /// channel's list of private posts.
    pub fn listings(&self) -> Vec<ListingRow> {
        let (kind, has_private_posts) = (self.kind.as_ref().map(PostKind::id), self.is_private());
        let of_author = kind.map(|_| PostList { source: self.author, has_private_posts, kind });
        let of_channels = self.channels.iter().flat_map(|&source| {
            let all = PostList { source, has_private_posts, kind: None };
            [Some(all), kind.filter(|_| !has_private_posts).map(|kind| all.of_kind(kind))]
        });
        let row = |list| ListingRow { list: ListingRow::list_number(list), post: self.id };
        of_channels.chain([of_author]).flatten().map(row).collect()
    }

    /// Call it after the visibility is set.
    pub fn set_channels(&mut self, channels: Vec<ChannelKey>) {
        if self.visibility == Visibility::Members {
            self.private_channel = channels.first().copied();
        }
        self.channels = channels;
    }

    /// Clears what a deleted post still tells of an erased author. A private channel stays, because it is the
    /// audience of the replies.
    pub fn forget_subject(&mut self) {
        (self.fingerprint, self.kind, self.quoted) = (None, None, None);
        (self.original, self.original_author) = (None, None);
        self.channels.retain(|&channel| Some(channel) == self.private_channel);
    }

    pub fn parent(&self) -> Option<Parent> {
        Some(Parent { post: self.parent?, author: self.parent_author?, root: self.root? })
    }

    pub fn created_ms(&self) -> u64 {
        self.clock_ms.unwrap_or(self.id.unix_ms())
    }

    /// Makes this post a reply.
    pub fn set_parent(&mut self, parent: &Self) {
        (self.parent, self.parent_author) = (Some(parent.id), Some(parent.author));
        self.root = parent.root.or(Some(parent.id));
        self.root_author = parent.root_author.or(Some(parent.author));
        self.private_channel = parent.private_channel;
    }

    pub fn is_private(&self) -> bool {
        self.visibility == Visibility::Private
    }
}
