//! The rules for imported rows. They are history, so they need no consent and obey no limit, but they
//! never overwrite what is stored.

use foldhash::HashMap;

use super::notifications::Undo;
use super::{Batch, check_access, visibility_in};
use crate::model::{
    AccountChange, Change, ChannelKey, Draft, Edge, PostId, PostRef, Reaction, Span, UserId,
    UserKey, Visibility,
};
use crate::store::queries::{channels, edges, posts, reactions, users};
use crate::store::tables::{
    BLOCKED, BLOCKERS, BODIES, BodyRow, ERASED_USERS, Key, LikeRow, NEWEST_POSTS, Order, POSTS,
    PostRow, REQUESTS_SENT, Range, Row, edge_table, edges_from, ended_edges_from,
    ended_reactions_of,
};
use crate::store::{Imported, PastChannel, PastProfile, codes};

/// An imported post that has been given its id.
pub struct PlacedPost {
    pub id: PostId,
    pub author: UserId,
    pub draft: Draft,
}

/// An imported like or repost, once its user and its post have been looked up.
pub struct StoredReaction {
    pub user: UserKey,
    pub post: PostId,
    pub created_ms: Option<u64>,
}

/// Follows that are stored, and are not in their users' counts yet.
#[derive(Default)]
pub struct UncountedFollows(HashMap<UserKey, FollowCounts>);

#[derive(Default)]
struct FollowCounts {
    following: u64,
    followers: u64,
}

impl UncountedFollows {
    pub fn add(&mut self, follows: &[(UserKey, UserKey)]) {
        for &(from, to) in follows {
            self.0.entry(from).or_default().following += 1;
            self.0.entry(to).or_default().followers += 1;
        }
    }

    pub fn users(&self) -> usize {
        self.0.len()
    }

    /// Removes the counts of up to so many users, and returns them.
    pub fn take(&mut self, users: usize) -> Self {
        Self(self.0.extract_if(|_, _| true).take(users).collect())
    }
}

impl Batch<'_> {
    /// Lets a large import skip the lookups that can find nothing.
    pub fn has_erased_users(&mut self) -> bool {
        !self.rows.list::<UserKey>(ERASED_USERS.all().limit(1)).is_empty()
            || !self.rows.is_complete()
    }

    fn was_erased(&mut self, user: UserKey) -> bool {
        users::get(&mut self.rows, user).erased_through.is_some()
    }

    /// The pairs are sorted. Returns the edges that it added. Follows of users among them must be counted
    /// with [`Self::count_follows`].
    pub fn import_edges(
        &mut self,
        edge: Edge,
        pairs: &[(UserKey, UserKey)],
        imported: &mut Imported,
    ) -> Vec<(UserKey, UserKey)> {
        let has_erased = self.has_erased_users();
        let mut added = Vec::new();
        for of_one_user in pairs.chunk_by(|one, other| one.0 == other.0) {
            let (from, first) = of_one_user[0];
            let last = of_one_user[of_one_user.len() - 1].1;
            let mut among_targets = |order: &'static Order| -> Vec<UserKey> {
                let (above, through) = (i64::from(first.get()) - 1, last.get().into());
                self.rows.list(Range { above, through, ..order.under(from) })
            };
            let stored = among_targets(edges_from(edge));
            let ended = among_targets(ended_edges_from(edge));
            let [requested, blocked, blockers] = match edge {
                Edge::Follow => [&REQUESTS_SENT, &BLOCKED, &BLOCKERS].map(among_targets),
                _ => Default::default(),
            };
            for copies in of_one_user.chunk_by(PartialEq::eq) {
                let to = copies[0].1;
                let is_among = |list: &[UserKey]| list.binary_search(&to).is_ok();
                // Others' blocks and mutes of an erased user are theirs, and count.
                if has_erased
                    && (self.was_erased(from) || (edge == Edge::Follow && self.was_erased(to)))
                {
                    imported.of_erased_users += copies.len() as u64;
                } else if is_among(&blocked)
                    || is_among(&blockers)
                    || (edge == Edge::ChannelFollow && !self.may_read(from, to))
                {
                    imported.inapplicable += 1;
                } else if is_among(&ended) && !is_among(&stored) {
                    imported.removed += 1;
                } else if !is_among(&stored) {
                    if is_among(&requested) {
                        self.remove_edge_for_import(Edge::Request, from, to);
                    }
                    self.import_edge(edge, from, to);
                    added.push((from, to));
                }
            }
        }
        imported.added += added.len() as u64;
        added
    }

    fn may_read(&mut self, user: UserKey, channel: ChannelKey) -> bool {
        let is_member = edges::has(&mut self.rows, Edge::Member, user, channel);
        channels::get(&mut self.rows, channel).access.lets_read(is_member)
    }

    fn import_edge(&mut self, edge: Edge, from: UserKey, to: UserKey) {
        self.rows.append(edge_table(edge), Key::two(from, to).0);
        if edge.leads_to_channel() {
            self.count_edge(edge, from, to, 1);
        }
        if edge == Edge::Block {
            for (edge, from, to) in edges::ended_by_block(from, to) {
                if edges::has(&mut self.rows, edge, from, to) {
                    self.remove_edge_for_import(edge, from, to);
                }
            }
        }
        self.append_imported(Change::EdgeAdded { edge, from, to });
    }

    fn remove_edge_for_import(&mut self, edge: Edge, from: UserKey, to: UserKey) {
        self.delete_edge_row(edge, from, to);
        let notification = self.withdraw_edge(edge, from, to, Undo::Forgotten);
        if self.logs_imported_rows {
            self.append_event(Change::EdgeRemoved { edge, from, to }, notification, true);
        }
    }

    pub fn count_follows(&mut self, uncounted: &UncountedFollows) {
        for (&user, counts) in &uncounted.0 {
            self.update_user(user, |user| {
                user.following_count += counts.following;
                user.follower_count += counts.followers;
            });
        }
    }

    /// The row of the post, if the user's reaction to it is to be added. Otherwise it counts why not.
    fn target_of_import(
        &mut self,
        reaction: Reaction,
        &StoredReaction { user, post, .. }: &StoredReaction,
        is_of_erased_user: bool,
        imported: &mut Imported,
    ) -> Option<PostRow> {
        let has_reacted = reactions::has(&mut self.rows, reaction, user, post);
        let was_undone = self.rows.has(ended_reactions_of(reaction).table, Key::two(user, post));
        match posts::get(&mut self.rows, post).filter(|post| !post.deleted) {
            None => imported.inapplicable += 1,
            Some(_) if is_of_erased_user => imported.of_erased_users += 1,
            Some(_) if has_reacted => {}
            Some(_) if was_undone => imported.removed += 1,
            Some(post) => {
                imported.added += 1;
                return Some(post);
            }
        }
        None
    }

    pub fn import_likes(&mut self, likes: &[StoredReaction], imported: &mut Imported) {
        let has_erased = self.has_erased_users();
        for like @ &StoredReaction { user, post, created_ms } in likes {
            let is_erased = has_erased && self.was_erased(user);
            if let Some(liked) = self.target_of_import(Reaction::Like, like, is_erased, imported) {
                self.rows.put(LikeRow::from_the_past(user, post, created_ms));
                self.update_post(post, |post| post.like_count += 1);
                self.append_imported(Change::Like { user, post, author: liked.author });
            }
        }
    }

    /// A repost that is dated before its original gets the original's date, so that it is always the newer
    /// of the two. Returns the largest id that it has given out.
    pub fn import_reposts(
        &mut self,
        reposts: &[StoredReaction],
        imported: &mut Imported,
    ) -> PostId {
        let mut last_ids: HashMap<u64, PostId> = HashMap::default();
        for repost in reposts {
            let unix_ms = repost.created_ms.unwrap_or_default().max(repost.post.unix_ms());
            let last_id = last_ids.entry(unix_ms).or_insert_with(|| {
                let millisecond = NEWEST_POSTS.all().within(Span::of_millisecond(unix_ms));
                self.rows.list(millisecond.limit(1)).pop().unwrap_or_default()
            });
            let is_erased = self.was_erased(repost.user);
            let Some(original) =
                self.target_of_import(Reaction::Repost, repost, is_erased, imported)
            else {
                continue;
            };
            let Some(id) = PostId::imported(unix_ms, *last_id) else {
                self.rows.fail("too many posts and reposts have the same created_at");
                break;
            };
            *last_id = id;
            let row = PostRow::repost_of(&original, id, repost.user);
            self.count_post(&row, 1);
            self.skip_past(id);
            if self.logs_imported_rows {
                self.log_backdated_post(&row, &[], true);
            }
            self.rows.put(row);
        }
        last_ids.into_values().max().unwrap_or_default()
    }

    /// Sets only the fields that have never been set. Returns whether the row asks for another access than the
    /// channel then has.
    pub fn import_channel(&mut self, channel: &PastChannel, imported: &mut Imported) -> bool {
        let key = self.ensure_channel_by_id(&channel.id);
        let stored = channels::get(&mut self.rows, key);
        let mut edit = codes::only_channel_fields(channel.fields.clone(), !stored.fields_set);
        edit.access.take_if(|access| check_access(&mut self.rows, &stored, *access).is_err());
        if codes::channel_fields(&edit) & !stored.fields_set != 0 {
            for change in self.edit_channel(key, edit) {
                self.append_imported(change);
            }
            imported.added += 1;
        }
        channel
            .fields
            .access
            .is_some_and(|access| access != channels::get(&mut self.rows, key).access)
    }

    /// Sets only the fields that have never been set. Returns whether the row locks an account that
    /// stays open.
    pub fn import_profile(&mut self, profile: &PastProfile, imported: &mut Imported) -> bool {
        let key = self.ensure_key_by_id(&profile.user);
        if self.was_erased(key) {
            imported.of_erased_users += 1;
            return false;
        }
        let (set, edit) = (users::get(&mut self.rows, key).fields_set, profile.fields.clone());
        if codes::profile_fields(&edit) & !set != 0 {
            self.edit_profile(key, codes::only_profile_fields(edit, !set));
            self.append_imported(Change::Account { user: key, change: AccountChange::Profile });
            imported.added += 1;
        }
        profile.fields.locked == Some(true) && !users::get(&mut self.rows, key).locked
    }

    /// The post's parent must be stored, or have come earlier in this batch. Unless `skips_author_row`, the
    /// author's row is read to find out about an erasure and to keep their count.
    pub fn import_post(
        &mut self,
        placed: &PlacedPost,
        author: UserKey,
        skips_author_row: bool,
        imported: &mut Imported,
    ) {
        let PlacedPost { id, draft, .. } = placed;
        let erased = (!skips_author_row).then(|| users::get(&mut self.rows, author).erased_ms);
        let erased_ms = erased.flatten();
        let mut post = PostRow::new(*id, author, Visibility::Private);
        post.external_id.clone_from(&draft.external_id);
        if let Some(parent) = &draft.reply_to {
            match posts::find(&mut self.rows, parent) {
                Some(parent) => post.set_parent(&parent),
                None => self.rows.fail(format!("the parent {parent} has disappeared")),
            }
        }
        if erased_ms.is_some_and(|erased_ms| id.unix_ms() <= erased_ms) {
            imported.of_erased_users += 1;
            // It leaves its external id behind, because others' replies and likes name it. Nobody knows
            // whether its author was locked, so a thread under it is shown to nobody.
            if post.external_id.is_some() {
                self.rows.put(PostRow { deleted: true, ..post });
            }
            return;
        }
        self.fill_in(&mut post, draft);
        if skips_author_row {
            self.count_unsettled_post(&post, 1);
        } else {
            self.count_post(&post, 1);
        }
        if self.logs_imported_rows {
            self.log_backdated_post(&post, &[], true);
        }
        self.rows.append(&BODIES, BodyRow::new(*id, draft.content.clone()).into_values());
        // A later reply of this batch may answer a reply or a quote, and must find it. Other posts come in
        // batches without replies, so they can take the cheaper way.
        if draft.names_another_post() {
            self.rows.put(post);
        } else {
            self.rows.append(&POSTS, post.into_values());
        }
        imported.added += 1;
    }

    /// A quoted post that is named by its id may come later in the import.
    fn fill_in(&mut self, post: &mut PostRow, draft: &Draft) {
        post.fingerprint = Some(draft.fingerprint);
        post.kind.clone_from(&draft.kind);
        post.quoted = draft.quote_of.as_ref().and_then(|quoted| match quoted {
            PostRef::Id(id) => Some(*id),
            PostRef::External(id) => Some(posts::by_external_id(&mut self.rows, id)?.id),
        });
        let keys: Vec<_> = draft.channels.iter().map(|id| self.ensure_channel_by_id(id)).collect();
        let access: Vec<_> =
            keys.iter().map(|&key| channels::get(&mut self.rows, key).access).collect();
        match visibility_in(&access, draft.visibility) {
            Ok(visibility) => post.visibility = visibility,
            Err(refusal) => {
                self.rows.fail(format!("a channel's access has changed meanwhile; {refusal}"))
            }
        }
        post.set_channels(keys);
    }
}
