//! Fills an empty store with a copy's rows, and refuses rows that contradict each other.
//!
//! A copy has no counts and no roots of threads. They are worked out here, by the rules' own helpers.

use std::mem::discriminant;

use foldhash::HashMap;

use super::{Head, PostRow, Restored, Row, Rows, UserRow};
use crate::model::{Change, Content, Edge, PostId, UserId, UserKey};
use crate::store::backend::Session;
use crate::store::queries::{edges, posts, users};
use crate::store::rules::Batch;
use crate::store::tables::{
    self, ALL_USERS, BLOCKED, BodyRow, CounterRow, IdempotencyKeyRow, Key, LikeRow, POSTS,
    ProfileRow, Row as _, UNLIKED, USER_COUNTER, edge_table, ended_edges_from,
};
use crate::store::{LogState, Result, StoreError};

const ROWS_PER_STEP: usize = 20_000;
const BYTES_PER_STEP: usize = 8 << 20;
const USERS_PER_STEP: usize = 500;
/// Bounds the cache of users' keys, to about 40 MB.
const KEYS_HELD: usize = 900_000;

struct Restorer<'a> {
    session: &'a mut dyn Session,
    keys: HashMap<UserId, UserKey>,
    last_user_number: u32,
    /// Replies that came before their parents, as imported ones may, and the replies below them.
    unlinked: Vec<PostId>,
}

pub fn restore(
    session: &mut dyn Session,
    head: &Head,
    rows: Rows,
    now_ms: u64,
) -> Result<Restored> {
    let (log, users) = session.read(|rows| {
        (rows.log_state(), rows.list_rows::<tables::UserRow>(ALL_USERS.all().limit(1)))
    })?;
    if !users.is_empty() {
        let is_same = (log.trimmed_through, log.last_reset) == (head.log.head, log.head);
        return Ok(if is_same { Restored::MaybeAlreadyRestored } else { Restored::NotEmpty });
    }
    session.expect_rows(edge_table(Edge::Follow), 1)?;
    session.expect_rows(&POSTS, 1)?;
    let mut restorer =
        Restorer { session, keys: HashMap::default(), last_user_number: 0, unlinked: Vec::new() };
    let (mut step, mut bytes) = (Vec::new(), 0);
    for row in rows {
        let row = row?;
        let is_next_table = step.last().is_some_and(|it| discriminant(it) != discriminant(&row));
        if is_next_table || step.len() >= ROWS_PER_STEP || bytes >= BYTES_PER_STEP {
            restorer.add(&std::mem::take(&mut step))?;
            bytes = 0;
        }
        bytes += row.content_bytes();
        step.push(row);
    }
    restorer.add(&step)?;
    restorer.link_replies()?;
    restorer.finish_users()?;
    restorer.finish(head, now_ms)?;
    Ok(Restored::Now)
}

impl Row {
    fn content_bytes(&self) -> usize {
        let texts = match self {
            Self::Post(PostRow { content: Content { text, media, data }, .. }) => {
                [text, media, data]
            }
            Self::User(UserRow { name, avatar_url, data, .. }) => [name, avatar_url, data],
            _ => return 0,
        };
        texts.into_iter().flatten().map(String::len).sum()
    }
}

impl Restorer<'_> {
    fn add(&mut self, rows: &[Row]) -> Result<()> {
        let keys = &self.keys;
        let unlinked = self.session.write(0, |batch| {
            let mut step = Step { batch, keys, unlinked: Vec::new() };
            rows.iter().for_each(|row| step.add(row));
            step.unlinked
        })?;
        self.unlinked.extend(unlinked);
        for row in rows {
            if let Row::User(user) = row {
                self.last_user_number = user.key.number().max(self.last_user_number);
                if self.keys.len() < KEYS_HELD {
                    self.keys.insert(user.id.clone(), user.key);
                }
            }
        }
        Ok(())
    }

    /// Each pass links the replies whose parents are linked by then.
    fn link_replies(&mut self) -> Result<()> {
        while let Some(&first) = self.unlinked.first() {
            let mut left = Vec::new();
            for replies in self.unlinked.chunks(ROWS_PER_STEP) {
                left.extend(self.session.write(0, |batch| {
                    let mut is_left = |&id: &PostId| {
                        posts::get(&mut batch.rows, id).is_none_or(|mut reply| {
                            let is_linked = link(batch, &mut reply);
                            batch.rows.put(reply);
                            !is_linked
                        })
                    };
                    replies.iter().copied().filter(&mut is_left).collect::<Vec<_>>()
                })?);
            }
            if left.len() == self.unlinked.len() {
                let cause =
                    format!("the post {first} answers one that has no row, or another author");
                return Err(StoreError::new(cause));
            }
            // A long chain may run in either direction of the ids.
            left.reverse();
            self.unlinked = left;
        }
        Ok(())
    }

    /// Counts every user's posts, and checks their blocks.
    fn finish_users(&mut self) -> Result<()> {
        let mut range = ALL_USERS.all().limit(USERS_PER_STEP);
        loop {
            let (last, is_settled) = self.session.write(0, |batch| {
                let users: Vec<tables::UserRow> = batch.rows.list_rows(range);
                let mut is_settled = true;
                for user in &users {
                    check_blocks(batch, user);
                    is_settled &= batch.settle_post_count(user.key);
                }
                (users.last().map(|user| user.key), is_settled)
            })?;
            match last {
                None => return Ok(()),
                Some(_) if is_settled => range = range.after(last),
                Some(_) => {}
            }
        }
    }

    /// The log goes on from the copy's head, with a reset.
    fn finish(self, head: &Head, now_ms: u64) -> Result<()> {
        self.session.write(now_ms, |batch| {
            if batch.last_user_number() > 0 {
                batch.rows.fail("a running node wrote to the store meanwhile");
            }
            batch.rows.put(CounterRow { id: USER_COUNTER, last: self.last_user_number.into() });
            batch.trim_log(head.log.head, usize::MAX);
            let log = batch.log();
            let trimmed_through = log.trimmed_through.max(head.log.head);
            *log = LogState { head: log.head.max(head.log.head), trimmed_through, ..head.log };
            batch.append(Change::Reset);
            batch.cursor_key = Some(head.cursor_key);
        })?;
        self.session.finish()
    }
}

/// Gives a reply its root and counts it. Returns false if its parent is missing or not linked yet.
fn link(batch: &mut Batch<'_>, reply: &mut tables::PostRow) -> bool {
    let parent = reply.parent.and_then(|parent| posts::get(&mut batch.rows, parent));
    let Some(parent) = parent.filter(|parent| {
        Some(parent.author) == reply.parent_author
            && parent.parent.is_some() == parent.root.is_some()
    }) else {
        return false;
    };
    reply.set_parent(&parent);
    if !reply.deleted {
        batch.count_reply(reply, 1);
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

fn check_blocks(batch: &mut Batch<'_>, user: &tables::UserRow) {
    let rows = &mut batch.rows;
    for other in rows.list::<UserKey>(BLOCKED.under(user.key)) {
        let mut forbidden = edges::ended_by_block(user.key, other).into_iter();
        if forbidden.any(|(edge, from, to)| edges::has(rows, edge, from, to)) {
            rows.fail(format!("a block by {} stands beside a follow or a request", user.id));
        }
    }
}

struct Step<'a, 'rows> {
    batch: &'a mut Batch<'rows>,
    keys: &'a HashMap<UserId, UserKey>,
    unlinked: Vec<PostId>,
}

impl Step<'_, '_> {
    fn key(&mut self, id: &UserId) -> UserKey {
        let rows = &mut self.batch.rows;
        let key = self.keys.get(id).copied().or_else(|| Some(users::find(rows, id)?.key));
        key.unwrap_or_else(|| {
            rows.fail(format!("no earlier row is the user {id}"));
            UserKey::default()
        })
    }

    /// A row that is there twice must break the store's unique key, so rows are appended where they
    /// can be, and otherwise checked here.
    fn put_new<R: tables::Row>(&mut self, row: R) {
        let values: Vec<_> = row.into_values().collect();
        if self.batch.rows.is_new(R::TABLE, R::TABLE.key_of(&values)) {
            self.batch.rows.fail(format!("two rows of {} have the same key", R::TABLE.name));
        }
        self.batch.rows.put_values(R::TABLE, values);
    }

    fn add(&mut self, row: &Row) {
        match row {
            Row::User(user) => self.add_user(user),
            Row::Post(post) => self.add_post(post),
            Row::Edge(edge, from, to) => {
                let (from, to) = (self.key(from), self.key(to));
                self.batch.rows.append(edge_table(*edge), Key::two(from, to).0);
                self.batch.count_edge(*edge, from, to, 1);
            }
            Row::EndedEdge(edge, from, to) => {
                let key = Key::two(self.key(from), self.key(to));
                self.batch.rows.append(ended_edges_from(*edge).table, key.0);
            }
            Row::EndedLike { user, post } => {
                let key = Key::two(self.key(user), *post);
                self.batch.rows.append(UNLIKED.table, key.0);
            }
            Row::Like { user, post, liked_ms } => {
                let like = LikeRow { actor: self.key(user), post: *post, liked_ms: *liked_ms };
                self.batch.rows.append(LikeRow::TABLE, like.into_values());
                self.batch.update_post(*post, |post| post.like_count += 1);
            }
            Row::Key { user, key, post, visibility } => {
                let (author, key) = (self.key(user), key.clone());
                let key = IdempotencyKeyRow { post: *post, author, key, visibility: *visibility };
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
        let [name, avatar_url, data] = [&user.name, &user.avatar_url, &user.data].map(Clone::clone);
        let profile = ProfileRow { key, name, avatar_url, data };
        if profile != ProfileRow::empty(key) {
            self.batch.rows.append(ProfileRow::TABLE, profile.into_values());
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
            ..tables::PostRow::new(post.id, self.key(&post.author), post.visibility)
        };
        if row.deleted && row.fingerprint.is_none() {
            self.batch.update_user(row.author, |author| extend_erasure(author, row.id));
        }
        if row.parent.is_some() && !link(self.batch, &mut row) {
            self.unlinked.push(post.id);
        }
        self.put_new(row);
        if !post.is_deleted {
            let body = BodyRow::new(post.id, post.content.clone());
            self.batch.rows.append(BodyRow::TABLE, body.into_values());
        }
    }
}
