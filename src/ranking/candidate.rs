//! What the outside ranker and the shadow log are told of a post.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Window;
use crate::feed::Item;

/// One post of a window. The view holds posts only as the API's JSON, so the raw fields are copied
/// from that.
#[derive(Serialize)]
pub struct Candidate<'a> {
    #[serde(flatten)]
    pub post: CandidatePost<'a>,
    affinity: f64,
    repost_of: Option<CandidatePost<'a>>,
}

#[derive(Serialize)]
pub struct CandidatePost<'a> {
    pub post_id: &'a RawValue,
    pub author_id: &'a RawValue,
    created_at: &'a RawValue,
    kind: &'a RawValue,
    like_count: u64,
    reply_count: u64,
    repost_count: u64,
    media_count: usize,
    data: &'a RawValue,
    app_data: &'a RawValue,
}

#[derive(Deserialize)]
struct ShownPost<'a> {
    #[serde(borrow)]
    post_id: &'a RawValue,
    created_at: &'a RawValue,
    kind: &'a RawValue,
    media: Vec<IgnoredAny>,
    data: &'a RawValue,
    app_data: &'a RawValue,
}

#[derive(Deserialize)]
struct ShownAuthor<'a> {
    #[serde(borrow)]
    id: &'a RawValue,
}

impl<'a> CandidatePost<'a> {
    fn of(item: &'a Item) -> serde_json::Result<Self> {
        let ShownPost { post_id, created_at, kind, media, data, app_data } =
            serde_json::from_slice(&item.post.json)?;
        let counts = item.counts();
        Ok(Self {
            post_id,
            author_id: serde_json::from_slice::<ShownAuthor<'_>>(&item.author.json)?.id,
            created_at,
            kind,
            like_count: counts.likes,
            reply_count: counts.replies,
            repost_count: counts.reposts,
            media_count: media.len(),
            data,
            app_data,
        })
    }
}

impl<'a> Window<'a> {
    pub(super) fn candidates(&self) -> serde_json::Result<Vec<Candidate<'a>>> {
        let candidate = |(item, &affinity): (&'a Item, _)| {
            let repost_of = item.embedded.original.as_deref().map(CandidatePost::of).transpose()?;
            Ok(Candidate { post: CandidatePost::of(item)?, affinity, repost_of })
        };
        self.items.iter().zip(&self.affinities).map(candidate).collect()
    }
}
