//! A user's notifications: their pages, their badge, and what is new for a stream.
//!
//! Notifications are stored in the order of their **place**, which is the position of the latest action that they
//! have ever had. An item's id is the position of the latest action that the user may see, so it is lower than
//! its place if a later action was undone or is hidden. A walk goes by places, which never fall, and so it meets no
//! notification twice. One that it has met before its id is due is **deferred**: the cursor carries its key.
//!
//! For example, Ana likes a post at 10, Bo replies at 20, and Cy likes the post at 30 and is then muted. The first page
//! of one item meets the likes first, at their place 30, but shows the reply. Its cursor says "places below 20, and
//! the likes".

mod actors;
mod judge;
mod scan;

use std::cmp::Reverse;

use self::judge::{Found, Judge, ShownAction};
use self::scan::Scan;
use super::page::MAX_EXTRA;
use super::{Feed, Item, Read, Requester, Viewer};
use crate::model::{
    Inbox, MarkerName, Notification, NotificationKey, NotificationType, NotificationTypes,
    Position, Span,
};
use crate::store::Result;
use crate::view::RenderedAuthor;

const ACTORS_NAMED: usize = 3;
/// Once so many items are deferred, a page shows the newest of them although their ids are not due yet.
const MAX_DEFERRED: usize = 64;

/// Where a walk through a user's notifications stands. A cursor carries one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NotificationWalk {
    /// The places that are left. Its lower end is the `since_id`.
    pub span: Span,
    pub types: NotificationTypes,
    /// `None` before the first page.
    pub newest_id: Option<Position>,
    /// The log's position at the first page.
    pub began: Position,
    pub deferred: Vec<NotificationKey>,
}

impl NotificationWalk {
    pub fn from_the_top(types: NotificationTypes) -> Self {
        Self { span: Span::ALL, types, newest_id: None, began: Position::MAX, deferred: Vec::new() }
    }

    pub fn since(self, id: Position) -> Self {
        Self { span: self.span.above(id), ..self }
    }
}

#[derive(Debug)]
pub struct NotificationItem {
    pub id: Position,
    pub kind: NotificationType,
    pub unix_ms: u64,
    pub post: Option<Item>,
    /// The latest first.
    pub actors: Vec<RenderedAuthor>,
    pub actor_count: u64,
    pub is_unread: bool,
}

impl NotificationItem {
    /// The size of the cached JSON that it is written from.
    pub fn json_bytes(&self) -> usize {
        self.actors
            .iter()
            .map(|actor| actor.json.len())
            .chain(self.post.as_ref().map(Item::json_bytes))
            .sum()
    }
}

#[derive(Debug, Default)]
pub struct NotificationPage {
    pub items: Vec<NotificationItem>,
    pub next: Option<NotificationWalk>,
    pub newest_id: Position,
    pub unread_count: usize,
}

/// A notification that a stream has yet to send.
#[derive(Clone, Copy)]
pub struct NewNotification {
    pub id: Position,
    key: NotificationKey,
    /// The stream has sent all that is new up to here.
    above: Position,
}

impl Feed {
    /// `None` if the user has no notifications, because they are unknown or being erased.
    fn judge<'a>(&'a self, viewer: &'a Viewer<'a>) -> Option<Judge<'a>> {
        let reader = viewer.reader.as_deref().filter(|reader| !reader.is_erasing)?;
        let oldest_ms = self.clock.ago_ms(self.notification_retention);
        Some(Judge { feed: self, viewer, reader, oldest_ms, hidden: 0 })
    }

    pub async fn notifications(
        &self,
        user: Requester<'_>,
        walk: NotificationWalk,
        limit: usize,
    ) -> Result<Read<NotificationPage>> {
        let viewer = self.viewer(user).await?;
        let Some(mut judge) = self.judge(&viewer) else {
            let newest_id = walk.newest_id.unwrap_or_default().max(walk.span.above);
            return Ok(viewer.answer(NotificationPage { newest_id, ..NotificationPage::default() }));
        };
        let inbox = self.view.inbox(viewer.context, judge.reader.key).await?;
        let mut scan = Scan::new(&judge, &inbox, walk.types, walk.span);
        let (found, mut next) = next_page(&mut judge, &mut scan, &walk, limit).await?;
        let items = items_of(&mut judge, &inbox, found).await?;
        // As in the home feed, a first page that has found nothing among many hidden items reports the log's head.
        let first = items.first().map(|it| it.id).or(next.as_ref().map(|_| viewer.now));
        let newest_id = walk.newest_id.or(first).unwrap_or_default().max(walk.span.above);
        if let Some(next) = &mut next {
            (next.newest_id, next.began) =
                (Some(newest_id), walk.began.min(self.view.progress().position));
        }
        // The badge goes on from where a first page of all types has stopped.
        if walk != NotificationWalk::from_the_top(NotificationTypes::ALL) {
            scan = Scan::of_all(&judge, &inbox);
        }
        let unread_count = scan.count_unread(Judge { hidden: 0, ..judge }).await?;
        Ok(viewer.answer(NotificationPage { items, next, newest_id, unread_count }))
    }

    /// The notifications that have gained an action in the span, oldest first. `None` if there are more than `most`.
    pub async fn new_notifications(
        &self,
        viewer: &Viewer<'_>,
        span: Span,
        most: usize,
    ) -> Result<Option<Vec<NewNotification>>> {
        let Some(mut judge) = self.judge(viewer) else { return Ok(Some(Vec::new())) };
        let inbox = self.view.inbox(viewer.context, judge.reader.key).await?;
        let places = Span::ALL.above(span.above);
        let mut scan =
            Scan::new(&judge, &inbox, NotificationTypes::ALL, places).seen_at(span.through);
        scan.find_any(&mut judge, most + 1).await?;
        scan.found.sort_unstable_by_key(Found::id);
        let new = |it: &Found| NewNotification {
            id: it.id(),
            key: it.notification.key,
            above: span.above,
        };
        Ok((scan.rest.is_empty() && scan.found.len() <= most)
            .then(|| scan.found.iter().map(new).collect()))
    }

    /// The item as the user may see it now, and their badge. `None` if nothing is left of what was new.
    pub async fn show_notification(
        &self,
        viewer: &Viewer<'_>,
        new: NewNotification,
    ) -> Result<Option<(NotificationItem, usize)>> {
        let Some(mut judge) = self.judge(viewer) else { return Ok(None) };
        let inbox = self.view.inbox(viewer.context, judge.reader.key).await?;
        let candidate = judge.by_keys(&[new.key]).await?.pop().map(|it| it.as_of(new.id));
        let found = judge.find(candidate.as_slice(), new.above).await?.found;
        let Some(item) = items_of(&mut judge, &inbox, found).await?.pop() else { return Ok(None) };
        Ok(Some((item, Scan::of_all(&judge, &inbox).count_unread(judge).await?)))
    }

    pub async fn marker(&self, user: Requester<'_>, name: MarkerName) -> Result<Position> {
        match self.view.user_key(user.context, user.id).await? {
            Some(key) => self.store.admit(user.context).await?.marker(key, name).await,
            None => Ok(Position::ZERO),
        }
    }
}

/// The page's notifications, newest first, and the walk after them.
async fn next_page(
    judge: &mut Judge<'_>,
    scan: &mut Scan<'_>,
    walk: &NotificationWalk,
    limit: usize,
) -> Result<(Vec<Found>, Option<NotificationWalk>)> {
    if !walk.deferred.is_empty() {
        let deferred = judge.by_keys(&walk.deferred).await?;
        scan.found = judge.find(&deferred, scan.rest.above).await?.found;
        // One that has gained an action has moved to the top, where the next poll finds it.
        scan.found.retain(|it| it.id() <= walk.began);
    }
    // An item is due once no place that is left is above its id. One more than the page holds shows that there
    // is a next page.
    while scan.can_go_on(judge) && scan.found.len() < limit + MAX_DEFERRED {
        let due = scan.found.iter().filter(|it| it.id() > scan.rest.through).count();
        if due > limit {
            break;
        }
        let displaced = scan.found.len() - due;
        scan.advance(judge, limit + 1 - due + (displaced + judge.hidden).min(MAX_EXTRA)).await?;
        scan.keep_first(limit + MAX_DEFERRED);
    }

    let (mut found, rest) = (scan.found.clone(), scan.rest);
    found.sort_unstable_by_key(|it| Reverse(it.id()));
    let left_over = found.split_off(limit.min(found.len()));
    // The next page meets again whatever is left over below the last item, so only the others are deferred.
    let below_last =
        found.last().filter(|_| !left_over.is_empty()).map(|last| last.id().previous());
    let span = walk.span.through(rest.through.max(below_last.unwrap_or_default()));
    let deferred = left_over.iter().map(|it| it.notification).filter(|it| it.place > span.through);
    let deferred = deferred.map(|it| it.key).collect();
    let has_more = !left_over.is_empty() || !rest.is_empty();
    Ok((found, has_more.then_some(NotificationWalk { span, deferred, ..*walk })))
}

/// Judges each notification again with its post and its actors. One that was hidden meanwhile is left out.
async fn items_of(
    judge: &mut Judge<'_>,
    inbox: &Inbox,
    found: Vec<Found>,
) -> Result<Vec<NotificationItem>> {
    let posts =
        judge.show_posts(found.iter().filter_map(|it| it.notification.post).collect()).await?;
    let groups: Vec<_> =
        found.iter().map(|it| it.notification).filter(Notification::has_earlier_actions).collect();
    let mut groups = judge.actors(&groups, ACTORS_NAMED).await?.into_iter();
    let latest: Vec<_> = found.iter().map(|it| (it.notification.kind, it.latest)).collect();
    let latest = judge.show_actions(&latest).await?;

    let item = |(found, latest): (&Found, Option<ShownAction>)| {
        let Notification { kind, post, .. } = found.notification;
        let group = found.notification.has_earlier_actions().then(|| groups.next()).flatten();
        // The search of a group finds nobody if the page's other groups have used up its bound.
        let (shown, actor_count) = match group.filter(|it| !it.shown.is_empty()) {
            Some(actors) => (actors.shown, actors.count),
            None => (vec![latest?], 1),
        };
        let post = match post {
            Some(id) => Some(posts[posts.binary_search_by_key(&id, |it| it.post.id).ok()?].clone()),
            None => None,
        };
        Some(NotificationItem {
            id: found.id(),
            kind,
            unix_ms: shown.first()?.action.unix_ms,
            post,
            actor_count: actor_count.max(shown.len() as u64),
            actors: shown.into_iter().map(|it| it.actor).collect(),
            is_unread: found.id() > inbox.read_through,
        })
    };
    let mut items = Vec::with_capacity(found.len());
    items.extend(found.iter().zip(latest).filter_map(item));
    Ok(items)
}
