//! Finds the actors of a group whom the user may see.

use super::judge::{Found, Judge, ShownAction};
use crate::feed::page::MAX_HIDDEN;
use crate::model::{
    ACTIONS_EXAMINED, Group, Notification, NotificationKey, NotifiedAction, Position, Span,
};
use crate::store::Result;

/// When a group's latest action is undone or hidden, one of so many earlier ones nearly always may be shown.
const ACTIONS_TRIED_FIRST: usize = 3;

/// What has been seen of a group's actions.
#[derive(Default)]
pub struct Actors {
    /// The latest few that the user may see.
    pub shown: Vec<ShownAction>,
    /// All actions but those that were found to be hidden.
    pub count: u64,
    /// The last action that was looked at, if there may be earlier ones.
    more_below: Option<Position>,
}

impl Judge<'_> {
    /// Adds each of these groups to `found`, with the latest of its actions that the user may see, if there is one. Returns the
    /// first group that it has not searched, because the read has passed over too much. The next page then begins with that
    /// one, and so each group is searched equally far.
    pub async fn search_groups(
        &mut self,
        notifications: &[Notification],
        found: &mut Vec<Found>,
    ) -> Result<Option<NotificationKey>> {
        let keys: Vec<_> = notifications.iter().map(|it| it.key).collect();
        let groups = self.feed.view.groups(self.viewer.context, &keys).await?;
        let (mut tried, mut counts) = (Vec::new(), Vec::new());
        for (notification, group) in notifications.iter().zip(&groups) {
            let first = actions_of(notification, group.as_deref()).iter().take(ACTIONS_TRIED_FIRST);
            counts.push(first.len());
            tried.extend(first.map(|&action| (notification.kind, action)));
        }
        let mut tried = tried.iter().zip(self.are_shown(&tried).await?);
        for ((&notification, group), count) in notifications.iter().zip(&groups).zip(counts) {
            let shown: Vec<_> =
                tried.by_ref().take(count).filter(|&(_, is_shown)| is_shown).collect();
            let mut latest = shown.first().map(|&(&(_, action), _)| action);
            if latest.is_none() && group.as_ref().is_some_and(|it| it.actions.len() > count) {
                if !self.may_go_on() {
                    return Ok(Some(notification.key));
                }
                let actors = self.actors(&[notification], 1).await?;
                latest = actors.first().and_then(|it| it.shown.first()).map(|it| it.action);
            }
            found.extend(latest.map(|latest| Found { notification, latest }));
        }
        Ok(None)
    }

    /// Finds the `wanted` latest actors of each notification, in order. A group may have millions, so this looks
    /// at its latest [`ACTIONS_EXAMINED`], and at up to [`MAX_HIDDEN`] more in all while it has not found enough.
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

        let most_hidden = self.hidden + MAX_HIDDEN;
        for (notification, actors) in notifications.iter().zip(&mut found) {
            while actors.shown.len() < wanted
                && actors.more_below.is_some()
                && self.hidden < most_hidden
            {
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
            }
        }
        Ok(found)
    }

    /// Adds the actions of each group to what is known of its actors. A group may be newer than its
    /// notification. Its later actions are then left to the next read, whose poll finds them.
    async fn examine(
        &mut self,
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
        let mut judged = self.show_actions(&all).await?.into_iter();
        for (&(notification, group), actors) in groups.iter().zip(found) {
            let loaded = group.map_or(&[][..], |group| &group.actions);
            let mut left_out = loaded.len();
            for shown in judged.by_ref().take(actions_of(notification, group).len()).flatten() {
                left_out -= 1;
                if actors.shown.len() < wanted {
                    actors.shown.push(shown);
                }
            }
            self.hidden += left_out;
            actors.count = actors.count.saturating_sub(left_out as u64);
            actors.more_below = loaded.get(ACTIONS_EXAMINED - 1).map(|last| last.position);
        }
        Ok(())
    }
}

fn actions_of<'a>(notification: &Notification, group: Option<&'a Group>) -> &'a [NotifiedAction] {
    let actions = group.map_or(&[][..], |group| &group.actions);
    &actions[actions.partition_point(|it| it.position > notification.place)..]
}
