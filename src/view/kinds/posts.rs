use std::sync::Arc;

use super::Render;
use crate::model::{
    Change, ChannelKey, Event, KindId, Parent, Post, PostCounts, PostId, PostKind, Subjects,
    UserKey, Visibility,
};
use crate::prefetch;
use crate::store::{Result, Store, WithLogState};
use crate::view::cache::{Kind, Load};

#[derive(Clone, Debug)]
pub struct RenderedPost {
    pub id: PostId,
    pub author: UserKey,
    pub created_ms: u64,
    pub parent: Option<Parent>,
    pub visibility: Visibility,
    pub kind: Option<KindId>,
    /// `None` if all of them are empty, as they are for most posts.
    links: Option<Arc<Links>>,
    pub counts: PostCounts,
    pub json: Arc<[u8]>,
}

#[derive(Debug, Default, PartialEq)]
struct Links {
    original: Option<PostId>,
    quoted: Option<PostId>,
    channels: Box<[ChannelKey]>,
    private_channel: Option<ChannelKey>,
}

/// What decides who sees a post that is not a repost.
#[derive(Clone, Copy)]
pub struct Outline {
    pub author: UserKey,
    pub visibility: Visibility,
    pub parent: Option<Parent>,
    pub private_channel: Option<ChannelKey>,
}

impl RenderedPost {
    pub fn new(post: &Post, render: Render) -> Self {
        let &Post {
            id,
            author,
            created_ms,
            visibility,
            counts,
            original,
            quoted,
            private_channel,
            ..
        } = post;
        let channels = post.channels.iter().map(|&(key, _)| key).collect();
        let links = Links { original, quoted, channels, private_channel };
        Self {
            id,
            author,
            created_ms,
            parent: post.parent(),
            visibility,
            kind: post.kind.as_ref().map(PostKind::id),
            links: (links != Links::default()).then(|| links.into()),
            counts,
            json: (render.post)(post).into(),
        }
    }

    pub fn outline(&self) -> Outline {
        let Self { author, visibility, parent, .. } = *self;
        Outline { author, visibility, parent, private_channel: self.private_channel() }
    }

    /// For a repost, the post that it shows.
    pub fn original(&self) -> Option<PostId> {
        self.links.as_ref()?.original
    }

    pub fn quoted(&self) -> Option<PostId> {
        self.links.as_ref()?.quoted
    }

    pub fn channels(&self) -> &[ChannelKey] {
        self.links.as_ref().map_or(&[], |links| &links.channels)
    }

    pub fn private_channel(&self) -> Option<ChannelKey> {
        self.links.as_ref()?.private_channel
    }
}

/// Posts by id. `None` stands for a post that is deleted or unknown.
pub struct Posts(pub Render);

impl Kind for Posts {
    type Key = PostId;
    type Value = Option<RenderedPost>;

    fn bytes(value: &Self::Value) -> usize {
        let links = |links: &Links| size_of::<Links>() + size_of_val(&*links.channels);
        value.as_ref().map_or(0, |post| post.json.len() + post.links.as_deref().map_or(0, links))
    }

    fn prefetch(post: &Self::Value) {
        post.iter().for_each(|post| prefetch::list(&post.json));
    }

    fn keys(event: &Event) -> impl IntoIterator<Item = Option<PostId>> {
        let Subjects { post, parent, root, original, .. } = match event.change {
            Change::InChannel { .. } | Change::Addressed { .. } | Change::RepostHidden { .. } => {
                Subjects::default()
            }
            _ => event.subjects(),
        };
        [post, parent.or(original), root.filter(|&root| Some(root) != parent)]
    }

    fn apply(&self, id: PostId, value: Self::Value, event: &Event) -> Option<Self::Value> {
        let subjects = event.subjects();
        let Some(mut post) = value else {
            // Someone may have asked for this id before it was given out.
            let is_given_out = event.change.adds_post() && subjects.post == Some(id);
            return (!is_given_out).then_some(None);
        };
        let PostCounts { likes, reposts, replies, thread } = &mut post.counts;
        match event.change {
            of_other if subjects.post != Some(id) => {
                let added = |of| if of == Some(id) { of_other.counted_posts() } else { 0 };
                *reposts = reposts.checked_add_signed(added(subjects.original))?;
                *replies = replies.checked_add_signed(added(subjects.parent))?;
                *thread = thread.checked_add_signed(added(subjects.root))?;
            }
            Change::Post { .. } | Change::BackdatedPost { .. } => {}
            Change::Delete { .. } => return Some(None),
            Change::Like { .. } => *likes += 1,
            Change::Unlike { .. } => *likes = likes.checked_sub(1)?,
            _ => return None,
        }
        Some(Some(post))
    }
}

impl Load for Posts {
    async fn load(
        &self,
        store: &dyn Store,
        ids: Vec<PostId>,
    ) -> Result<WithLogState<Vec<Self::Value>>> {
        let render = |post: Option<Post>| post.map(|post| RenderedPost::new(&post, self.0));
        Ok(store.posts(ids).await?.map_each(render))
    }
}

/// The author and the visibility of each thread's first post. Unlike [`Posts`], this cache still has
/// them after the post is deleted.
pub struct Roots;

impl Kind for Roots {
    type Key = PostId;
    type Value = Option<(UserKey, Visibility)>;

    fn bytes(_: &Self::Value) -> usize {
        0
    }

    fn keys(event: &Event) -> impl IntoIterator<Item = Option<PostId>> {
        [if let Change::Edit { post, .. } = event.change { Some(post) } else { None }]
    }

    fn apply(&self, _: PostId, _: Self::Value, _: &Event) -> Option<Self::Value> {
        None
    }
}

impl Load for Roots {
    async fn load(
        &self,
        store: &dyn Store,
        ids: Vec<PostId>,
    ) -> Result<WithLogState<Vec<Self::Value>>> {
        store.roots(ids).await
    }
}
