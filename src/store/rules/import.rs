//! The rules for imported rows. They are history, so they need no consent and obey no limit, but they
//! never overwrite what is stored.

use foldhash::HashMap;

use super::Batch;
use crate::model::{AccountChange, Change, Draft, Edge, PostId, UserId, UserKey, Visibility};
use crate::store::queries::{edges, posts, users};
use crate::store::tables::{
    BLOCKED, BLOCKERS, BODIES, BodyRow, ERASED_USERS, Key, LikeRow, Order, POSTS, PostRow,
    REQUESTS_SENT, Range, Row, UNLIKED, edge_table, edges_from, ended_edges_from,
};
use crate::store::{Imported, PastProfile, codes};

/// An imported post that has been given its id.
pub struct PlacedPost {
    pub id: PostId,
    pub author: UserId,
    pub draft: Draft,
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

    /// The pairs are sorted. Returns the edges that it added. Follows among them must be counted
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
                } else if is_among(&blocked) || is_among(&blockers) {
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

    fn import_edge(&mut self, edge: Edge, from: UserKey, to: UserKey) {
        self.rows.append(edge_table(edge), Key::two(from, to).0);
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
        self.append_imported(Change::EdgeRemoved { edge, from, to });
    }

    pub fn count_follows(&mut self, uncounted: &UncountedFollows) {
        for (&user, counts) in &uncounted.0 {
            self.update_user(user, |user| {
                user.following_count += counts.following;
                user.follower_count += counts.followers;
            });
        }
    }

    pub fn import_likes(&mut self, likes: &[(UserKey, PostId)], imported: &mut Imported) {
        let has_erased = self.has_erased_users();
        for &(user, post) in likes {
            let is_liked = posts::is_liked(&mut self.rows, user, post);
            let was_unliked = self.rows.has(UNLIKED.table, Key::two(user, post));
            let Some(PostRow { author, deleted: false, .. }) = posts::get(&mut self.rows, post)
            else {
                imported.inapplicable += 1;
                continue;
            };
            if has_erased && self.was_erased(user) {
                imported.of_erased_users += 1;
            } else if !is_liked && was_unliked {
                imported.removed += 1;
            } else if !is_liked {
                self.rows.put(LikeRow { actor: user, post, liked_ms: None });
                self.update_post(post, |post| post.like_count += 1);
                self.append_imported(Change::Like { user, post, author });
                imported.added += 1;
            }
        }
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
        let mut post = PostRow::new(*id, author, draft.visibility);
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
                self.rows.put(PostRow { deleted: true, visibility: Visibility::Private, ..post });
            }
            return;
        }
        post.fingerprint = Some(draft.fingerprint);
        if skips_author_row {
            self.count_reply(&post, 1);
        } else {
            self.count_post(&post, 1);
        }
        if self.logs_imported_rows {
            self.log_imported_post(&post);
        }
        self.rows.append(&BODIES, BodyRow::new(*id, draft.content.clone()).into_values());
        // A later reply of this batch may answer a reply, and must find it. Other posts come in
        // batches without replies, so they can take the cheaper way.
        match post.parent {
            Some(_) => self.rows.put(post),
            None => self.rows.append(&POSTS, post.into_values()),
        }
        imported.added += 1;
    }

    fn log_imported_post(&mut self, post: &PostRow) {
        let (author, parent, is_private) = (post.author, post.parent(), post.is_private());
        if !is_private {
            self.mark_as_pulled(author, post.id);
        }
        self.skip_past(post.id);
        self.append_imported(Change::BackdatedPost { author, post: post.id, parent, is_private });
    }
}
