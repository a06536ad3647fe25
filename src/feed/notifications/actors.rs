//! Finds the actors of a group whom the user may see.

use super::judge::{Judge, ShownAction};
use crate::model::{ACTIONS_EXAMINED, Group, Notification, NotifiedAction, Position, Span};
use crate::store::Result;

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
