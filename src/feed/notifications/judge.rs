//! Decides which notifications a user is shown, and with which actors.

use crate::feed::page::MAX_HIDDEN;
use crate::feed::{Feed, Item, Viewer};
use crate::model::{
    ACTIONS_EXAMINED, Group, Notification, NotificationKey, NotificationType, NotifiedAction,
    PostId, Reader, Relation, Rule, Span,
};
use crate::store::Result;
use crate::view::{Dependencies, RenderedAuthor};

/// Judges for one read.
pub struct Judge<'a> {
    pub feed: &'a Feed,
    pub viewer: &'a Viewer<'a>,
    pub reader: &'a Reader,
    /// Actions from before this time are past their retention.
    pub oldest_ms: u64,
    /// How many notifications and actions it has passed over.
    pub hidden: usize,
}

/// An action that the user may see.
#[derive(Clone)]
pub struct ShownAction {
    pub action: NotifiedAction,
    pub actor: RenderedAuthor,
}

/// A notification that the user may see.
pub struct Found {
    pub notification: Notification,
    /// The latest of its actions that they may see. Its position is the item's id.
    pub latest: ShownAction,
    pub post: Option<Item>,
}

impl Found {
    pub fn id(&self) -> PostId {
        self.latest.action.position
    }
}

/// What has been seen of a group's actions.
#[derive(Default)]
pub struct Actors {
    /// The latest few that the user may see.
    pub shown: Vec<ShownAction>,
    /// All actions but those that were found to be hidden.
    pub count: u64,
    /// The last action that was looked at, if there may be earlier ones.
    more_below: Option<PostId>,
}

impl Judge<'_> {
    pub fn may_go_on(&self) -> bool {
        self.hidden < MAX_HIDDEN
    }

    /// The notifications with these keys as they are now, without those that are gone.
    pub async fn by_keys(&self, keys: &[NotificationKey]) -> Result<Vec<Notification>> {
        let groups = self.feed.view.groups(self.viewer.context, keys).await?;
        Ok(groups.iter().flatten().map(|group| group.notification).collect())
    }

    /// Those of the candidates whose id is above `above`, and that the user may see. They come in any order.
    pub async fn find(&mut self, candidates: &[Notification], above: PostId) -> Result<Vec<Found>> {
        let posts = self.posts_of(candidates).await?;
        let post_of =
            |it: &Notification| posts.binary_search_by_key(&it.post?, |item| item.post.id).ok();
        let mut with_post = candidates.to_vec();
        with_post.retain(|it| it.post.is_none() || post_of(it).is_some());

        // Nearly always the latest action may be shown, and the others need not be looked at.
        let latest: Vec<_> =
            with_post.iter().filter_map(|it| Some((it.kind, it.latest?))).collect();
        let mut latest = self.show(&latest).await?.into_iter();
        let (mut shown, mut unsure) = (Vec::with_capacity(with_post.len()), Vec::new());
        for notification in with_post {
            match notification.latest.and_then(|_| latest.next().flatten()) {
                Some(latest) => shown.push((notification, latest)),
                None if notification.has_earlier_actions() => unsure.push(notification),
                None => {}
            }
        }
        for (actors, notification) in self.actors(&unsure, 1).await?.into_iter().zip(unsure) {
            shown.extend(actors.shown.into_iter().next().map(|latest| (notification, latest)));
        }

        shown.retain(|(_, it)| it.action.position > above && it.action.unix_ms >= self.oldest_ms);
        self.hidden += candidates.len() - shown.len();
        let found = |(notification, latest)| {
            let post = post_of(&notification).map(|index| posts[index].clone());
            Found { notification, latest, post }
        };
        Ok(shown.into_iter().map(found).collect())
    }

    /// Those of the candidates' posts that the user may be notified of, in the order of their ids.
    async fn posts_of(&self, candidates: &[Notification]) -> Result<Vec<Item>> {
        let mut ids: Vec<_> = candidates.iter().filter_map(|it| it.post).collect();
        ids.sort_unstable();
        ids.dedup();
        let mut posts = self.feed.show(self.viewer, &ids, &Rule::VISIBLE).await?;
        posts.retain(|item| !item.is_outsider);
        Ok(posts)
    }

    /// Finds the `wanted` latest actors of each notification, in order. A group may have millions, so this looks
    /// at its latest [`ACTIONS_EXAMINED`], and at more only while it has not found enough.
    pub async fn actors(
        &mut self,
        notifications: &[Notification],
        wanted: usize,
    ) -> Result<Vec<Actors>> {
        let keys: Vec<_> = notifications.iter().map(|it| it.key).collect();
        let groups = self.feed.view.groups(self.viewer.context, &keys).await?;
        let groups: Vec<_> =
            notifications.iter().zip(groups.iter().map(Option::as_deref)).collect();
        let count_of = |group: Option<&Group>| group.map_or(0, |it| it.notification.actor_count);
        let mut found: Vec<_> = groups
            .iter()
            .map(|&(_, group)| Actors { count: count_of(group), ..Actors::default() })
            .collect();
        self.examine(&groups, &mut found, wanted).await?;

        for (notification, actors) in notifications.iter().zip(&mut found) {
            while actors.shown.len() < wanted && actors.more_below.is_some() && self.may_go_on() {
                let span = Span::ALL.through(notification.place).below(actors.more_below);
                let store = self.feed.store.admit(self.viewer.context).await?;
                let group = store
                    .groups(vec![notification.key], span, ACTIONS_EXAMINED)
                    .await?
                    .value
                    .pop()
                    .flatten();
                self.examine(
                    &[(notification, group.as_ref())],
                    std::slice::from_mut(actors),
                    wanted,
                )
                .await?;
                self.hidden += ACTIONS_EXAMINED;
            }
        }
        Ok(found)
    }

    /// Adds the actions of each group to what is known of its actors. A group may be newer than its
    /// notification. Its later actions are then left to the next read, whose poll finds them.
    async fn examine(
        &self,
        groups: &[(&Notification, Option<&Group>)],
        found: &mut [Actors],
        wanted: usize,
    ) -> Result<()> {
        let mut all = Vec::new();
        for &(notification, group) in groups {
            all.extend(
                actions_of(notification, group).iter().map(|&action| (notification.kind, action)),
            );
        }
        let mut judged = self.show(&all).await?.into_iter();
        for (&(notification, group), actors) in groups.iter().zip(found) {
            let loaded = group.map_or(&[][..], |group| &group.actions);
            let mut left_out = loaded.len();
            for shown in judged.by_ref().take(actions_of(notification, group).len()).flatten() {
                left_out -= 1;
                if actors.shown.len() < wanted {
                    actors.shown.push(shown);
                }
            }
            actors.count = actors.count.saturating_sub(left_out as u64);
            actors.more_below = loaded.get(ACTIONS_EXAMINED - 1).map(|last| last.position);
        }
        Ok(())
    }

    /// Returns each action with its actor, or `None` if it is hidden. As for posts, one snapshot of the store
    /// decides if the caches cannot, or if the facts may have changed while they were read.
    async fn show(
        &self,
        actions: &[(NotificationType, NotifiedAction)],
    ) -> Result<Vec<Option<ShownAction>>> {
        let Self { feed, viewer, reader, .. } = *self;
        let judge = |(&(kind, action), (actor, relation)): (
            &(NotificationType, NotifiedAction),
            (RenderedAuthor, Relation),
        )| {
            let is_shown = kind.may_come_from(actor.state, relation)
                && !actor.state.has_erased(action.position);
            is_shown.then_some(ShownAction { action, actor })
        };
        let accounts = actions.iter().map(|(_, action)| action.actor).collect();
        let dependencies = Dependencies { accounts, posts: Vec::new() };
        let relations: Option<Vec<_>> =
            dependencies.accounts.iter().map(|&it| reader.relation(it)).collect();
        if let Some(relations) = relations {
            let actors = feed.view.accounts(viewer.context, &dependencies.accounts).await?;
            if actions.is_empty() || feed.view.is_unchanged(viewer.now, reader, &dependencies) {
                return Ok(actions
                    .iter()
                    .zip(actors.into_iter().zip(relations))
                    .map(judge)
                    .collect());
            }
        }
        let loaded = feed
            .store
            .admit(viewer.context)
            .await?
            .accounts_with_viewer(reader.key, dependencies.accounts)
            .await?;
        let loaded = loaded
            .iter()
            .map(|(account, relation)| (RenderedAuthor::new(account, feed.view.render), *relation));
        Ok(actions.iter().zip(loaded).map(judge).collect())
    }
}

fn actions_of<'a>(notification: &Notification, group: Option<&'a Group>) -> &'a [NotifiedAction] {
    let actions = group.map_or(&[][..], |group| &group.actions);
    &actions[actions.partition_point(|it| it.position > notification.place)..]
}
