//! Holds an import's rows until all are checked, and sorts them, in bounded memory.
//!
//! It is a temporary SQLite database whatever the store, so it disappears however the process ends.

use std::sync::mpsc::sync_channel;
use std::thread;

use rusqlite::{Connection, Params, Row, ToSql, params, params_from_iter};

use super::posts::too_many;
use super::{BYTES_PER_STEP, DatedPost, Finding, PastProfile};
use crate::model::{Content, Draft, Edge, Position, PostId, PostRef, ProfileEdit, UserId};
use crate::store::rules::import::PlacedPost;
use crate::store::tables::{Field, Value};
use crate::store::{Result, StoreError, codes};

pub struct Staging {
    db: Connection,
    /// How many posts were added.
    pub posts: u64,
    may_have_orphans: bool,
    keep_orphans: bool,
}

pub struct StagedPost {
    pub post: DatedPost,
    /// How many staged posts lead down to this one.
    pub parent_depth: i64,
}

fn field<T: Field>(row: &Row<'_>, column: usize) -> Result<T> {
    let value: Value = row.get(column)?;
    T::from_value(&value).ok_or_else(|| StoreError::new("a staged row is damaged"))
}

/// Reads the columns `fingerprint, external_id, parent, visibility, text, media, data`.
fn draft(row: &Row<'_>) -> Result<Draft> {
    Ok(Draft {
        fingerprint: row.get(0)?,
        external_id: row.get(1)?,
        reply_to: row.get::<_, Option<_>>(2)?.map(PostRef::External),
        visibility: field(row, 3)?,
        content: Content { text: row.get(4)?, media: row.get(5)?, data: row.get(6)? },
    })
}

impl Staging {
    pub fn new(keep_orphans: bool) -> Result<Self> {
        let db = Connection::open("")?;
        db.execute_batch(include_str!("sql/begin.sql"))?;
        Ok(Self { db, posts: 0, may_have_orphans: false, keep_orphans })
    }

    fn insert(&self, sql: &str, values: impl Params) -> Result<()> {
        Ok(self.db.prepare_cached(sql)?.execute(values).map(drop)?)
    }

    /// Visits a query's rows in steps of up to `limit` rows and about [`BYTES_PER_STEP`].
    fn in_steps<T>(
        &self,
        sql: &str,
        limit: usize,
        read: impl Fn(&Row<'_>) -> Result<T>,
        mut visit: impl FnMut(Vec<T>) -> Result<()>,
    ) -> Result<()> {
        let mut select = self.db.prepare(sql)?;
        let columns = select.column_count();
        let (mut rows, mut step, mut bytes) = (select.query([])?, Vec::new(), 0);
        while let Some(row) = rows.next()? {
            step.push(read(row)?);
            let length = |column| Some(row.get_ref(column).ok()?.as_bytes().ok()?.len());
            bytes += (0..columns).filter_map(length).sum::<usize>();
            if step.len() >= limit || bytes >= BYTES_PER_STEP {
                visit(std::mem::take(&mut step))?;
                bytes = 0;
            }
        }
        if step.is_empty() { Ok(()) } else { visit(step) }
    }

    pub fn add_edges(&self, edge: Edge, pairs: &[(UserId, UserId)]) -> Result<()> {
        pairs.iter().try_for_each(|(from, to)| {
            self.insert(
                "INSERT INTO edges VALUES (?, ?, ?)",
                (edge as u8, from.as_str(), to.as_str()),
            )
        })
    }

    pub fn edges(
        &self,
        edge: Edge,
        limit: usize,
        visit: impl FnMut(Vec<(UserId, UserId)>) -> Result<()>,
    ) -> Result<()> {
        let sql = format!("SELECT actor, target FROM edges WHERE kind = {}", edge as u8);
        self.in_steps(&sql, limit, |row| Ok((field(row, 0)?, field(row, 1)?)), visit)
    }

    pub fn add_like(&self, user: &UserId, post: PostId) -> Result<()> {
        self.insert("INSERT INTO likes VALUES (?, ?)", (user.as_str(), post.into_value()))
    }

    /// By post, so that a step changes the counts of few posts.
    pub fn likes(
        &self,
        limit: usize,
        visit: impl FnMut(Vec<(UserId, PostId)>) -> Result<()>,
    ) -> Result<()> {
        let sql = "SELECT actor, post FROM likes ORDER BY post, rowid";
        self.in_steps(sql, limit, |row| Ok((field(row, 0)?, field(row, 1)?)), visit)
    }

    pub fn add_profiles(&self, profiles: Vec<PastProfile>) -> Result<()> {
        for PastProfile { line, user, fields } in profiles {
            let given = codes::profile_fields(&fields);
            let [name, url, data] =
                [fields.name, fields.avatar_url, fields.data].map(Option::flatten);
            let values = (line.cast_signed(), user.as_str(), given, name, url, data, fields.locked);
            self.insert("INSERT INTO profiles VALUES (?, ?, ?, ?, ?, ?, ?)", values)?;
        }
        Ok(())
    }

    pub fn profiles(
        &self,
        limit: usize,
        visit: impl FnMut(Vec<PastProfile>) -> Result<()>,
    ) -> Result<()> {
        let read = |row: &Row<'_>| {
            let (name, avatar_url, data) = (row.get(3)?, row.get(4)?, row.get(5)?);
            let all = ProfileEdit {
                name: Some(name),
                avatar_url: Some(avatar_url),
                data: Some(data),
                locked: row.get(6)?,
            };
            let fields = codes::only_profile_fields(all, row.get(2)?);
            Ok(PastProfile { line: field(row, 0)?, user: field(row, 1)?, fields })
        };
        self.in_steps("SELECT * FROM profiles", limit, read, visit)
    }

    /// The statement takes the columns that [`draft`] reads, and then `more`.
    fn insert_draft(&self, sql: &str, draft: &Draft, more: &[Value]) -> Result<()> {
        let Draft { fingerprint, external_id, content: Content { text, media, data }, .. } = draft;
        let (parent, visibility) = (draft.imported_parent()?, draft.visibility.into_value());
        let first = params![fingerprint, external_id, parent, visibility, text, media, data];
        let more = more.iter().map(|value| value as &dyn ToSql);
        self.insert(sql, params_from_iter(first.iter().copied().chain(more)))
    }

    /// A reply lacks its parent if that is not stored yet.
    pub fn add_post(&mut self, post: &DatedPost, lacks_parent: bool) -> Result<()> {
        self.posts += 1;
        self.may_have_orphans |= lacks_parent;
        let more = [
            post.author.clone().into_value(),
            post.created_ms.into_value(),
            post.line.into_value(),
            lacks_parent.into_value(),
        ];
        self.insert_draft(
            "INSERT INTO staged VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            &post.draft,
            &more,
        )
    }

    /// For a row whose external id a stored post has.
    pub fn add_finding(&self, line: u64, finding: &Finding) -> Result<()> {
        let (name, external_id) = match finding {
            Finding::TakenId(id) => ("taken_id", id),
            Finding::OtherContent(id) => ("other_content", id),
            _ => return Ok(()),
        };
        self.insert(
            "INSERT INTO findings VALUES (?, ?, ?)",
            (line.cast_signed(), name, external_id),
        )
    }

    /// Drops the posts that repeat an external id, and the replies without a clear parent. Then it
    /// visits every finding, in the order of the lines.
    pub fn check_posts(&self, mut visit: impl FnMut(u64, Finding) -> Result<()>) -> Result<()> {
        self.db.execute_batch(include_str!("sql/drop_repeats.sql"))?;
        if self.may_have_orphans {
            if self.keep_orphans {
                self.db.execute_batch(include_str!("sql/keep_orphans.sql"))?;
            }
            self.db.execute_batch(include_str!("sql/drop_orphans.sql"))?;
        }
        let crowded = "SELECT 1 FROM staged GROUP BY created_ms HAVING count(*) > ?";
        let most = Position::IMPORTED_PER_MS;
        if self.posts > most && self.db.prepare(crowded)?.exists([most.cast_signed()])? {
            return Err(too_many());
        }
        let read = |row: &Row<'_>| {
            Ok((field(row, 0)?, Finding::named(&row.get::<_, String>(1)?, row.get(2)?)?))
        };
        self.in_steps("SELECT * FROM findings ORDER BY line", 1, read, |findings| {
            findings.into_iter().try_for_each(|(line, finding)| visit(line, finding))
        })
    }

    /// Posts of the same date come in the order in which they were added. Another thread sorts and
    /// reads them while the last step is visited.
    pub fn posts_by_date(
        self,
        limit: usize,
        visit: impl FnMut(Vec<StagedPost>) -> Result<()>,
    ) -> Result<()> {
        let sql = "SELECT *, iif(parent IS NULL, 0, (SELECT depth FROM depths WHERE external_id = parent))
            FROM staged ORDER BY created_ms, rowid";
        let read = |row: &Row<'_>| {
            let (author, created_ms, line) = (field(row, 7)?, field(row, 8)?, field(row, 9)?);
            let post = DatedPost { line, author, created_ms, draft: draft(row)? };
            Ok(StagedPost { post, parent_depth: row.get::<_, Option<_>>(11)?.unwrap_or(0) })
        };
        let (sender, steps) = sync_channel(0);
        let send =
            move |step| sender.send(step).map_err(|_| StoreError::new("the import has ended"));
        thread::scope(|scope| {
            let reader = scope.spawn(move || self.in_steps(sql, limit, read, send));
            steps.into_iter().try_for_each(visit)?;
            reader.join().map_err(|_| StoreError::new("reading the staged posts has failed"))?
        })
    }

    pub fn defer_reply(&self, reply: &PlacedPost, parent_depth: i64) -> Result<()> {
        let more =
            [reply.author.clone().into_value(), reply.id.into_value(), Value::Number(parent_depth)];
        self.insert_draft(
            "INSERT INTO replies VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            &reply.draft,
            &more,
        )
    }

    /// Each reply comes after its parent.
    pub fn replies_by_depth(
        &self,
        limit: usize,
        visit: impl FnMut(Vec<PlacedPost>) -> Result<()>,
    ) -> Result<()> {
        let read = |row: &Row<'_>| {
            Ok(PlacedPost { author: field(row, 7)?, id: field(row, 8)?, draft: draft(row)? })
        };
        self.in_steps("SELECT * FROM replies ORDER BY parent_depth, id", limit, read, visit)
    }
}
