//! Turns the rows of a copy into the rows of the tables, for one step of a restore.

use foldhash::HashMap;

use super::{ChannelRow, PostRow, Row, UserRow};
use crate::model::{
    ChannelId, ChannelKey, Edge, MAX_USER_NUMBER, PostId, Reaction, UserId, UserKey,
};
use crate::store::WebhookProgress;
use crate::store::queries::{channels, markers, posts, reactions, users};
use crate::store::rules::Batch;
use crate::store::tables::{
    self, BodyRow, CHANNEL_COUNTER, CounterRow, IdempotencyKeyRow, Key, LikeRow, ProfileRow,
    Row as _, edge_table, ended_edges_from, ended_reactions_of,
};

/// Gives a reply its root and counts it. Returns false if its parent is missing or not linked yet.
pub fn link(batch: &mut Batch<'_>, reply: &mut tables::PostRow) -> bool {
    let parent = reply.parent.and_then(|parent| posts::get(&mut batch.rows, parent));
    let Some(parent) = parent.filter(|parent| {
        Some(parent.author) == reply.parent_author
            && parent.parent.is_some() == parent.root.is_some()
    }) else {
        return false;
    };
    reply.set_parent(&parent);
    if !reply.deleted {
        batch.count_unsettled_post(reply, 1);
    }
    true
}

/// A dump of version 1 has only the time of an erasure. If ids were ahead of the clock, the erased
/// posts lie above the position that was derived from it.
fn extend_erasure(author: &mut tables::UserRow, erased_post: PostId) {
    if author.erased_through.is_some_and(|through| through < erased_post) {
        if author.locked_through == author.erased_through {
            author.locked_through = Some(erased_post);
        }
        author.erased_through = Some(erased_post);
    }
}

pub struct Step<'a, 'rows> {
    pub batch: &'a mut Batch<'rows>,
    pub keys: &'a HashMap<UserId, UserKey>,
    /// The replies whose parents are missing or not linked yet.
    pub unlinked: Vec<PostId>,
}

impl Step<'_, '_> {
    pub fn key(&mut self, id: &UserId) -> UserKey {
        let rows = &mut self.batch.rows;
        let key = self.keys.get(id).copied().or_else(|| Some(users::find(rows, id)?.key));
        key.unwrap_or_else(|| {
            rows.fail(format!("no earlier row is the user {id}"));
            UserKey::default()
        })
    }

    fn channel_key(&mut self, id: &ChannelId) -> ChannelKey {
        channels::find(&mut self.batch.rows, id).map(|channel| channel.key).unwrap_or_else(|| {
            self.batch.rows.fail(format!("no earlier row is the channel {id}"));
            ChannelKey::default()
        })
    }

    fn far_end(&mut self, edge: Edge, id: &UserId) -> UserKey {
        if edge.leads_to_channel() {
            self.channel_key(&ChannelId(id.clone()))
        } else {
            self.key(id)
        }
    }

    /// A row that is there twice must break the store's unique key, so rows are appended where they
    /// can be, and otherwise checked here.
    pub fn put_new<R: tables::Row>(&mut self, row: R) {
        let values: Vec<_> = row.into_values().collect();
        if self.batch.rows.is_new(R::TABLE, R::TABLE.key_of(&values)) {
            self.batch.rows.fail(format!("two rows of {} have the same key", R::TABLE.name));
        }
        self.batch.rows.put_values(R::TABLE, values);
    }

    pub fn add(&mut self, row: &Row) {
        match row {
            Row::User(user) => self.add_user(user),
            Row::Channel(channel) => self.add_channel(channel),
            Row::Post(post) => self.add_post(post),
            Row::Edge(edge, from, to) => {
                let (from, to) = (self.key(from), self.far_end(*edge, to));
                self.batch.rows.append(edge_table(*edge), Key::two(from, to).0);
                self.batch.count_edge(*edge, from, to, 1);
            }
            Row::EndedEdge(edge, from, to) => {
                let key = Key::two(self.key(from), self.far_end(*edge, to));
                self.batch.rows.append(ended_edges_from(*edge).table, key.0);
            }
            Row::EndedReaction { reaction, user, post } => {
                let key = Key::two(self.key(user), *post);
                self.batch.rows.append(ended_reactions_of(*reaction).table, key.0);
            }
            Row::Like { user, post, liked_ms, position } => {
                let mut like = LikeRow::from_the_past(self.key(user), *post, *liked_ms);
                like.position = position.unwrap_or(like.position);
                self.batch.rows.append(LikeRow::TABLE, like.into_values());
                self.batch.update_post(*post, |post| post.like_count += 1);
            }
            Row::Notification(notification) => self.add_notification(notification),
            Row::EarlierAction { notification, actor, at } => {
                self.add_earlier_action(*notification, actor, *at)
            }
            Row::UndoneAction(undone) => self.add_undone_action(undone),
            Row::Marker { user, name, id } => {
                let user = self.key(user);
                let mut row = markers::of_user(&mut self.batch.rows, user);
                *row.marker(*name) = *id;
                self.batch.rows.put(row);
            }
            Row::Webhook(delivered) => {
                // A node that has run on the empty store may have left a position of its own.
                let stored = markers::webhook_progress(&mut self.batch.rows);
                self.batch.set_webhook_progress(stored, WebhookProgress::idle_at(*delivered));
            }
            Row::Key { user, key, post, visibility, position } => {
                let (author, key) = (self.key(user), key.clone());
                let key = IdempotencyKeyRow {
                    post: position.unwrap_or(*post),
                    author,
                    key,
                    visibility: *visibility,
                    backdated_post: position.and(Some(*post)),
                };
                self.batch.rows.append(IdempotencyKeyRow::TABLE, key.into_values());
                // It fails if there is no such post.
                self.batch.update_post(*post, |_| {});
            }
        }
    }

    fn add_user(&mut self, user: &UserRow) {
        let UserRow { key, state, fields_set, mode, over_threshold, .. } = *user;
        self.put_new(tables::UserRow {
            locked: state.locked,
            suspended: state.suspended,
            erasing: state.erasing,
            erased_ms: user.erased_ms,
            erased_through: Some(state.erased_through).filter(|&it| it > PostId::ZERO),
            locked_through: Some(state.locked_through).filter(|&it| it > PostId::ZERO),
            fields_set,
            mode,
            over_threshold,
            ..tables::UserRow::new(key, user.id.clone())
        });
        let [name, avatar_url, data, app_data] =
            [&user.name, &user.avatar_url, &user.data, &user.app_data].map(Clone::clone);
        self.add_profile(ProfileRow { key, name, avatar_url, data, app_data });
    }

    fn add_profile(&mut self, profile: ProfileRow) {
        if profile != ProfileRow::empty(profile.key) {
            self.batch.rows.append(ProfileRow::TABLE, profile.into_values());
        }
    }

    fn add_channel(&mut self, channel: &ChannelRow) {
        let ChannelRow { key, access, fields_set, mode, over_threshold, .. } = *channel;
        let row = tables::ChannelRow::new(key, channel.id.clone());
        self.put_new(tables::ChannelRow { access, fields_set, mode, over_threshold, ..row });
        let (name, data) = (channel.name.clone(), channel.data.clone());
        self.add_profile(ProfileRow { name, data, ..ProfileRow::empty(key) });
        let last = self.batch.counter(CHANNEL_COUNTER).max((key.number() - MAX_USER_NUMBER).into());
        self.batch.rows.put(CounterRow { id: CHANNEL_COUNTER, last });
    }

    /// An original comes before its reposts, because its id is smaller.
    fn link_repost(&mut self, repost: &mut tables::PostRow, original: PostId) {
        let rows = &mut self.batch.rows;
        let Some(original) = posts::get(rows, original).filter(|it| it.original.is_none()) else {
            return rows.fail(format!("the repost {} is not of an earlier post", repost.id));
        };
        (repost.original, repost.original_author) = (Some(original.id), Some(original.author));
        if !repost.deleted && reactions::has(rows, Reaction::Repost, repost.author, original.id) {
            rows.fail(format!("the repost {} repeats another of its author's", repost.id));
        }
        if original.deleted && !repost.deleted {
            self.batch.begin_sweep_of(original.id);
        }
    }

    fn add_post(&mut self, post: &PostRow) {
        let mut row = tables::PostRow {
            deleted: post.is_deleted,
            parent: post.parent.as_ref().map(|(parent, _)| *parent),
            parent_author: post.parent.as_ref().map(|(_, author)| self.key(author)),
            clock_ms: Some(post.created_ms).filter(|&created_ms| created_ms != post.id.unix_ms()),
            edited_ms: post.edited_ms,
            fingerprint: post.fingerprint,
            external_id: post.external_id.clone(),
            quoted: post.quoted,
            kind: post.kind.clone(),
            ..tables::PostRow::new(post.id, self.key(&post.author), post.visibility)
        };
        if row.deleted && row.fingerprint.is_none() {
            self.batch.update_user(row.author, |author| extend_erasure(author, row.id));
        }
        row.set_channels(post.channels.iter().map(|id| self.channel_key(id)).collect());
        if let Some(original) = post.original {
            self.link_repost(&mut row, original);
        }
        if row.parent.is_none() && !row.deleted {
            self.batch.count_unsettled_post(&row, 1);
        } else if row.parent.is_some() && !link(self.batch, &mut row) {
            self.unlinked.push(post.id);
        }
        self.put_new(row);
        if !post.is_deleted && post.original.is_none() {
            let body = BodyRow::new(post.id, post.content.clone());
            self.batch.rows.append(BodyRow::TABLE, body.into_values());
        }
    }
}
