//! How a viewer stands to a post.

use super::{channels, edges, posts, reactions, users};
use crate::model::{
    Embedded, Facts, PostId, PostKind, PostWithViewer, Reaction, Rivals, Root, Rule, UserKey,
    Visibility,
};
use crate::store::tables::{PostRow, Rows};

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
pub fn passes(
    rows: &mut Rows<'_>,
    viewer: Option<UserKey>,
    post: &PostRow,
    rule: &Rule,
    rivals: &Rivals,
) -> bool {
    if post.deleted {
        return false;
    }
    let own_facts = facts(rows, viewer, post);
    let Some(original) = post.original else { return rule.admits(own_facts) };
    let Some(original) = posts::get(rows, original).filter(|it| !it.deleted) else { return false };
    rule.admits_repost((post.id, own_facts), (original.id, facts(rows, viewer, &original)), rivals)
}

pub fn is_visible(rows: &mut Rows<'_>, viewer: Option<UserKey>, post: &PostRow) -> bool {
    passes(rows, viewer, post, &Rule::VISIBLE, &Rivals::default())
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
        reason: facts.reason(row.original.is_some()),
        is_outsider: facts.is_outsider,
        liked,
        reposted: row.repost_count > 0
            && viewer.is_some_and(|viewer| reactions::has(rows, Reaction::Repost, viewer, id)),
        post: posts::assemble(rows, row, content),
    })
}
