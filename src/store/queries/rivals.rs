//! Finds the [rivals](Rival) of some reposts, for a page that the caches cannot judge.

use std::collections::BTreeMap;

use super::{edges, posts, reactions, users};
use crate::model::{PostId, RepostWindow, Rival, Rivals, Span, UserKey};
use crate::store::tables::{FOLLOWEES, LATEST_REPOSTERS, PostRow, Rows};

/// With more reposts than this in the span, each of the viewer's followees is looked up instead.
const LISTED: usize = 1_024;

/// It searches once for each original, however many of the `candidates` are reposts of it.
pub fn of(
    rows: &mut Rows<'_>,
    viewer: UserKey,
    candidates: &[PostRow],
    window: RepostWindow,
) -> Rivals {
    let mut reposts = BTreeMap::<PostId, Vec<PostId>>::new();
    for (original, repost) in candidates.iter().filter_map(|it| Some((it.original?, it.id))) {
        reposts.entry(original).or_default().push(repost);
    }
    reposts.retain(|&original, _| posts::get(rows, original).is_some_and(|it| it.repost_count > 1));
    if reposts.is_empty() {
        return Rivals::default();
    }
    let mut near: Vec<UserKey> = rows.list(FOLLOWEES.under(viewer));
    near.insert(near.partition_point(|&it| it < viewer), viewer);
    let mut found = Vec::new();
    for (original, reposts) in reposts {
        if let Some(span) = window.before_any(reposts.into_iter()) {
            found.extend(reposts_by(rows, &near, original, span));
        }
    }
    Rivals::new(found.into_iter().map(|rival| {
        let relation = edges::relation(rows, Some(viewer), rival.author);
        (rival, users::get(rows, rival.author).state(), relation)
    }))
}

/// The `authors` are in key order.
fn reposts_by(
    rows: &mut Rows<'_>,
    authors: &[UserKey],
    original: PostId,
    span: Span,
) -> Vec<Rival> {
    let mut found: Vec<(PostId, UserKey)> =
        rows.list_pairs(LATEST_REPOSTERS.under(original).within(span).limit(LISTED));
    if found.len() < LISTED {
        found.retain(|(_, author)| authors.binary_search(author).is_ok());
    } else {
        let repost = |&author| Some((reactions::repost_by(rows, author, original)?, author));
        found = authors.iter().filter_map(repost).filter(|&(it, _)| span.contains(it)).collect();
    }
    found.into_iter().map(|(repost, author)| Rival { original, repost, author }).collect()
}
