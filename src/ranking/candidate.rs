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
    pub post_id: &'a RawValue,
    pub author_id: &'a RawValue,
    created_at: &'a RawValue,
    like_count: u64,
    reply_count: u64,
    media_count: usize,
    affinity: f64,
    data: &'a RawValue,
}

#[derive(Deserialize)]
struct ShownPost<'a> {
    #[serde(borrow)]
    post_id: &'a RawValue,
    created_at: &'a RawValue,
    media: Vec<IgnoredAny>,
    data: &'a RawValue,
}

#[derive(Deserialize)]
struct ShownAuthor<'a> {
    #[serde(borrow)]
    id: &'a RawValue,
}

impl<'a> Window<'a> {
    pub(super) fn candidates(&self) -> serde_json::Result<Vec<Candidate<'a>>> {
        let candidate = |(Item { post, author, .. }, &affinity): (&'a Item, _)| {
            let ShownPost { post_id, created_at, media, data } =
                serde_json::from_slice(&post.json)?;
            Ok(Candidate {
                post_id,
                author_id: serde_json::from_slice::<ShownAuthor<'_>>(&author.json)?.id,
                created_at,
                like_count: post.counts.likes,
                reply_count: post.counts.replies,
                media_count: media.len(),
                affinity,
                data,
            })
        };
        self.items.iter().zip(&self.affinities).map(candidate).collect()
    }
}
