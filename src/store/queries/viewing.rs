//! How a viewer stands to a post.

use super::{channels, edges, posts, reactions, users};
use crate::model::{
    Embedded, Facts, PostId, PostKind, PostWithViewer, Reaction, Reason, RepostFacts, Root, Rule,
    Span, UserKey, Visibility,
};
use crate::store::tables::{FOLLOWEES, LATEST_REPOSTERS, PostRow, Rows};

/// With more reposts than this in the window, each of the viewer's followees is looked up instead.
const RIVALS_LISTED: usize = 1_024;

fn root(rows: &mut Rows<'_>, viewer: Option<UserKey>, reply: &PostRow) -> Option<Root> {
    let (id, author) = reply.root.zip(reply.root_author)?;
    Some(Root {
        id,
        visibility: posts::get(rows, id).map_or(Visibility::Private, |root| root.visibility),
        author: users::get(rows, author).state(),
        to_author: edges::relation(rows, viewer, author),
    })
}

/// A viewer without a key is a stranger to everyone.
pub fn facts(rows: &mut Rows<'_>, viewer: Option<UserKey>, post: &PostRow) -> Facts {
    Facts {
        visibility: post.visibility,
        author: users::get(rows, post.author).state(),
        to_author: edges::relation(rows, viewer, post.author),
        to_answered: post.parent_author.map(|author| edges::relation(rows, viewer, author)),
        root: root(rows, viewer, post),
        is_outsider: post.private_channel.is_some_and(|it| !channels::is_member(rows, viewer, it)),
        follows_channel: viewer != Some(post.author)
            && post.channels.iter().any(|&it| channels::is_followed(rows, viewer, it)),
        kind: post.kind.as_ref().map(PostKind::id),
    }
}

/// Whether the post is not deleted, and belongs in the viewer's list.
pub fn passes(rows: &mut Rows<'_>, viewer: Option<UserKey>, post: &PostRow, rule: &Rule) -> bool {
    if post.deleted {
        return false;
    }
    let own_facts = facts(rows, viewer, post);
    let Some(original) = post.original else { return rule.admits(own_facts) };
    let Some(original) = posts::get(rows, original).filter(|it| !it.deleted) else { return false };
    let window = rule.home.map(|window| window.before(post.id));
    let repost_facts = RepostFacts {
        original: facts(rows, viewer, &original),
        is_original_recent: window.is_some_and(|window| window.contains(original.id)),
        has_recent_rival: original.repost_count > 1
            && viewer
                .zip(window)
                .is_some_and(|(it, window)| has_rival(rows, it, original.id, window)),
    };
    rule.admits_repost(own_facts, repost_facts)
}

/// See [`RepostFacts::has_recent_rival`].
fn has_rival(rows: &mut Rows<'_>, viewer: UserKey, original: PostId, window: Span) -> bool {
    let followees: Vec<UserKey> = rows.list(FOLLOWEES.under(viewer));
    let listed: Vec<(PostId, UserKey)> =
        rows.list_pairs(LATEST_REPOSTERS.under(original).within(window).limit(RIVALS_LISTED));
    let rivals: Vec<_> = if listed.len() < RIVALS_LISTED {
        let is_near = |user: &UserKey| *user == viewer || followees.binary_search(user).is_ok();
        listed.into_iter().map(|(_, user)| user).filter(is_near).collect()
    } else {
        let has_reposted = |&user: &UserKey| {
            reactions::repost_by(rows, user, original).is_some_and(|it| window.contains(it))
        };
        followees.into_iter().chain([viewer]).filter(has_reposted).collect()
    };
    rivals.into_iter().any(|user| {
        Facts::is_reposter_heard(
            users::get(rows, user).state(),
            edges::relation(rows, Some(viewer), user),
        )
    })
}

pub fn is_visible(rows: &mut Rows<'_>, viewer: Option<UserKey>, post: &PostRow) -> bool {
    passes(rows, viewer, post, &Rule::VISIBLE)
}

/// Which quoted posts are embedded.
#[derive(Clone, Copy, PartialEq)]
pub enum Quotes {
    Visible,
    /// All that are not deleted, for a moderator.
    Stored,
    None,
}

/// The post, whether or not it is deleted or visible. It is `None` only if it has no row.
pub fn with_viewer(
    rows: &mut Rows<'_>,
    viewer: Option<UserKey>,
    id: PostId,
    quotes: Quotes,
) -> Option<PostWithViewer> {
    // These two need only the id, so a remote store fetches them together with the post's row.
    let liked = viewer.is_some_and(|viewer| reactions::has(rows, Reaction::Like, viewer, id));
    let content = posts::content(rows, id);
    let row = posts::get(rows, id)?;
    let facts = facts(rows, viewer, &row);
    let mut embed = |id: Option<PostId>, is_quoted: bool| {
        let post = posts::get(rows, id?).filter(|post| !post.deleted)?;
        let (is_shown, quotes) = match is_quoted {
            true => (quotes == Quotes::Stored || is_visible(rows, viewer, &post), Quotes::None),
            false => (true, quotes),
        };
        is_shown.then(|| with_viewer(rows, viewer, post.id, quotes)).flatten().map(Box::new)
    };
    let quoted = embed(row.quoted.filter(|_| quotes != Quotes::None), true);
    Some(PostWithViewer {
        embedded: Embedded { original: embed(row.original, false), quoted },
        author: users::account(rows, row.author),
        reason: if row.original.is_some() { Reason::Repost } else { facts.reason() },
        is_outsider: facts.is_outsider,
        liked,
        reposted: row.repost_count > 0
            && viewer.is_some_and(|viewer| reactions::has(rows, Reaction::Repost, viewer, id)),
        post: posts::assemble(rows, row, content),
    })
}
