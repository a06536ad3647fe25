//! Fills an empty store with a copy's rows, and refuses rows that contradict each other.
//!
//! A copy has no counts and no roots of threads. They are worked out here, by the rules' own helpers.

use std::mem::discriminant;

use foldhash::HashMap;

use super::restore_rows::{Step, link};
use super::{ChannelRow, Head, Restored, Row, Rows, UserRow};
use crate::model::{Change, Content, Edge, PostId, UserId, UserKey};
use crate::store::backend::Session;
use crate::store::queries::{edges, posts};
use crate::store::rules::Batch;
use crate::store::tables::{self, ALL_USERS, BLOCKED, CounterRow, POSTS, USER_COUNTER, edge_table};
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
            Self::Post(post) => {
                let Content { text, media, data, app_data, .. } = &post.content;
                [text, media, data, app_data]
            }
            Self::User(UserRow { name, avatar_url, data, app_data, .. }) => {
                [name, avatar_url, data, app_data]
            }
            Self::Channel(ChannelRow { name, data, .. }) => [name, data, &None, &None],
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
            if batch.counter(USER_COUNTER) > 0 {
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

fn check_blocks(batch: &mut Batch<'_>, user: &tables::UserRow) {
    let rows = &mut batch.rows;
    for other in rows.list::<UserKey>(BLOCKED.under(user.key)) {
        let mut forbidden = edges::ended_by_block(user.key, other).into_iter();
        if forbidden.any(|(edge, from, to)| edges::has(rows, edge, from, to)) {
            rows.fail(format!("a block by {} stands beside a follow or a request", user.id));
        }
    }
}
