use std::sync::Arc;

use crate::model::{
    ACTIONS_EXAMINED, AccountChange, Change, Event, Group, Inbox, MarkerName, Notification,
    NotificationChange, NotificationKey, Position, Span, UserKey,
};
use crate::store::{Result, Store, WithLogState};
use crate::view::cache::{Kind, Load};

/// Each user's `depth` newest notifications. An inbox may also have some whose post has been deleted.
pub struct Inboxes {
    pub depth: usize,
}

impl Kind for Inboxes {
    type Key = UserKey;
    type Value = Arc<Inbox>;

    fn bytes(inbox: &Self::Value) -> usize {
        size_of::<Inbox>() + inbox.newest.capacity() * size_of::<Notification>()
    }

    fn keys(event: &Event) -> impl IntoIterator<Item = Option<UserKey>> {
        [match event.change {
            Change::Marker { user, name: MarkerName::Notifications, .. }
            | Change::Account { user, change: AccountChange::Erase | AccountChange::Erased } => {
                Some(user)
            }
            _ => event.notification.map(|change| change.recipient),
        }]
    }

    fn apply(&self, _: UserKey, mut value: Self::Value, event: &Event) -> Option<Self::Value> {
        if let Change::Marker { id, .. } = event.change {
            Arc::make_mut(&mut value).read_through = id;
            return Some(value);
        }
        let (NotificationChange { key, kind, .. }, (action, post)) =
            event.notification.zip(event.notified_action())?;
        let inbox = Arc::make_mut(&mut value);
        let earlier_actors = match inbox.newest.iter().position(|it| it.key == key) {
            Some(index) => inbox.newest.remove(index).actor_count,
            None if key == event.position || inbox.floor == Position::ZERO => 0,
            // The group may lie below the floor, and only the store knows its count.
            None => return None,
        };
        let (place, latest, actor_count) = (action.position, Some(action), earlier_actors + 1);
        inbox.newest.reserve_exact(1);
        inbox.newest.insert(0, Notification { key, kind, post, place, latest, actor_count });
        inbox.shorten_to(self.depth);
        Some(value)
    }
}

impl Load for Inboxes {
    async fn load(
        &self,
        store: &dyn Store,
        users: Vec<UserKey>,
    ) -> Result<WithLogState<Vec<Self::Value>>> {
        Ok(store.inboxes(users, self.depth).await?.map_each(|mut inbox| {
            inbox.newest.shrink_to_fit();
            Arc::new(inbox)
        }))
    }
}

/// The latest actions of each notification. `None` stands for a notification that is gone.
pub struct Groups;

impl Kind for Groups {
    type Key = NotificationKey;
    type Value = Option<Arc<Group>>;

    fn bytes(group: &Self::Value) -> usize {
        group.as_ref().map_or(0, |group| size_of::<Group>() + size_of_val(&*group.actions))
    }

    fn keys(event: &Event) -> impl IntoIterator<Item = Option<NotificationKey>> {
        [event.notification.map(|change| change.key)]
    }

    fn apply(&self, _: NotificationKey, group: Self::Value, event: &Event) -> Option<Self::Value> {
        let (mut value, (action, _)) = group.zip(event.notified_action())?;
        let Group { notification, actions } = Arc::make_mut(&mut value);
        (notification.place, notification.latest) = (action.position, Some(action));
        notification.actor_count += 1;
        actions.truncate(ACTIONS_EXAMINED - 1);
        actions.reserve_exact(1);
        actions.insert(0, action);
        Some(Some(value))
    }
}

impl Load for Groups {
    async fn load(
        &self,
        store: &dyn Store,
        keys: Vec<NotificationKey>,
    ) -> Result<WithLogState<Vec<Self::Value>>> {
        Ok(store
            .groups(keys, Span::ALL, ACTIONS_EXAMINED)
            .await?
            .map_each(|group| group.map(Arc::new)))
    }
}
