//! Decides which notifications a user is shown, and with which actors.

use crate::feed::page::MAX_HIDDEN;
use crate::feed::{Feed, Item, Viewer};
use crate::model::{
    Facts, Notification, NotificationKey, NotificationType, NotifiedAction, Position, PostId,
    Reader, Relation, Rule, UserKey,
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
pub struct ShownAction {
    pub action: NotifiedAction,
    pub actor: RenderedAuthor,
}

/// A notification that the user may see.
#[derive(Clone, Copy)]
pub struct Found {
    pub notification: Notification,
    /// The latest of its actions that they may see.
    pub latest: NotifiedAction,
}

impl Found {
    pub fn id(&self) -> Position {
        self.latest.position
    }
}

pub struct Judged {
    /// In any order.
    pub found: Vec<Found>,
    /// The first candidate that could not be judged, because the read has passed over too much.
    pub unfinished: Option<NotificationKey>,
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

    /// Finds those of the candidates, which are newest first, whose id is above `above` and that the user may see.
    pub async fn find(&mut self, candidates: &[Notification], above: Position) -> Result<Judged> {
        // Nearly always the latest action may be shown, and the others need not be looked at.
        let latest: Vec<_> =
            candidates.iter().filter_map(|it| Some((it.kind, it.latest?))).collect();
        let mut is_shown = self.are_shown(&latest).await?.into_iter();
        let (mut found, mut unsure) = (Vec::with_capacity(candidates.len()), Vec::new());
        for &notification in candidates {
            match notification.latest.filter(|_| is_shown.next() == Some(true)) {
                Some(latest) => found.push(Found { notification, latest }),
                None if notification.has_earlier_actions() => unsure.push(notification),
                None => {}
            }
        }
        let mut unfinished = None;
        if !unsure.is_empty() {
            // Boxed, so that the usual read does not carry this future's state.
            unfinished = Box::pin(self.search_groups(&unsure, &mut found)).await?;
        }
        found.retain(|it| it.id() > above && it.latest.unix_ms >= self.oldest_ms);

        let posts: Vec<_> = found.iter().filter_map(|it| it.notification.post).collect();
        let mut has_post = self.may_notify_of(&posts).await?.into_iter();
        found.retain(|it| it.notification.post.is_none() || has_post.next() == Some(true));
        self.hidden += candidates.len() - found.len();
        Ok(Judged { found, unfinished })
    }

    /// Those of the posts that the user may be notified of, whole and in the order of their ids. An [`Item`] has no
    /// [`Facts`], so this asks for the two parts of [`Facts::may_notify`] in turn.
    pub async fn show_posts(&self, mut ids: Vec<PostId>) -> Result<Vec<Item>> {
        ids.sort_unstable();
        ids.dedup();
        let mut posts = self.feed.show(self.viewer, &ids, &Rule::VISIBLE).await?;
        posts.retain(|item| !item.is_outsider);
        Ok(posts)
    }

    /// Whether the user may be notified of each post. A badge asks this of 100 posts, so it leaves their content and
    /// counts alone, unless the caches cannot judge them.
    async fn may_notify_of(&self, ids: &[PostId]) -> Result<Vec<bool>> {
        let Self { feed, viewer, reader, .. } = *self;
        let left = feed.screen(viewer, ids, &Rule::VISIBLE, self.hidden).await?;
        let answers: Vec<_> = match feed.facts_of_posts(viewer, reader, &left).await? {
            Some(facts) => facts.into_iter().map(|it| it.is_some_and(Facts::may_notify)).collect(),
            None => {
                let shown = self.show_posts(left.to_vec()).await?;
                left.iter()
                    .map(|id| shown.binary_search_by_key(id, |item| item.post.id).is_ok())
                    .collect()
            }
        };
        let mut answers = left.iter().zip(answers).peekable();
        Ok(ids
            .iter()
            .map(|id| answers.next_if(|(it, _)| *it == id).is_some_and(|(_, may)| may))
            .collect())
    }

    /// Whether the user may see each action. Like [`Self::may_notify_of`], it spares what only a page needs.
    pub async fn are_shown(
        &self,
        actions: &[(NotificationType, NotifiedAction)],
    ) -> Result<Vec<bool>> {
        let actors: Vec<_> = actions.iter().map(|(_, action)| action.actor).collect();
        let states = self.feed.view.account_states(self.viewer.context, &actors).await?;
        Ok(match self.cached_relations(actors) {
            Some(relations) => {
                let facts = actions.iter().zip(states).zip(relations);
                facts
                    .map(|((&(kind, action), state), relation)| {
                        action.is_shown(kind, state, relation)
                    })
                    .collect()
            }
            None => self.show_actions(actions).await?.iter().map(Option::is_some).collect(),
        })
    }

    /// Returns each action with its actor, or `None` if it is hidden.
    pub async fn show_actions(
        &self,
        actions: &[(NotificationType, NotifiedAction)],
    ) -> Result<Vec<Option<ShownAction>>> {
        let Self { feed, viewer, reader, .. } = *self;
        let actors: Vec<_> = actions.iter().map(|(_, action)| action.actor).collect();
        let accounts = feed.view.accounts(viewer.context, &actors).await?;
        let (accounts, relations): (Vec<_>, Vec<_>) = match self.cached_relations(actors.clone()) {
            Some(relations) => (accounts, relations),
            None => {
                let loaded = feed
                    .store
                    .admit(viewer.context)
                    .await?
                    .accounts_with_viewer(reader.key, actors)
                    .await?;
                loaded
                    .iter()
                    .map(|(account, relation)| {
                        (RenderedAuthor::new(account, feed.view.render), *relation)
                    })
                    .unzip()
            }
        };
        let facts = actions.iter().zip(accounts).zip(relations);
        let shown = facts.map(|((&(kind, action), actor), relation)| {
            action.is_shown(kind, actor.state, relation).then_some(ShownAction { action, actor })
        });
        Ok(shown.collect())
    }

    /// The user's relation to each actor. Call it after their accounts were read from the view. As for posts, it is `None` if the
    /// caches cannot tell, or if the facts may have changed meanwhile, and one snapshot of the store must then decide.
    fn cached_relations(&self, actors: Vec<UserKey>) -> Option<Vec<Relation>> {
        let relations: Option<Vec<_>> = actors.iter().map(|&it| self.reader.relation(it)).collect();
        let dependencies = Dependencies { accounts: actors, posts: Vec::new() };
        relations.filter(|it| {
            it.is_empty()
                || self.feed.view.is_unchanged(self.viewer.now, self.reader, &dependencies)
        })
    }
}
