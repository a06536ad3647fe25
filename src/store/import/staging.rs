//! Holds an import's rows until all are checked, and sorts them, in bounded memory.
//!
//! It is a temporary SQLite database whatever the store, so it disappears however the process ends.

use std::sync::mpsc::sync_channel;
use std::thread;

use rusqlite::{Connection, Params, Row, ToSql, params, params_from_iter};

use super::posts::too_many;
use super::{BYTES_PER_STEP, DatedPost, Finding, PastChannel, PastProfile};
use crate::model::{
    Access, ChannelEdit, ChannelId, Content, Draft, Edge, Position, PostId, PostRef, ProfileEdit,
    Reaction, UserId,
};
use crate::store::rules::import::PlacedPost;
use crate::store::tables::{Field, Value};
use crate::store::{Result, StoreError, codes};

pub struct Staging {
    db: Connection,
    /// How many posts were added.
    pub posts: u64,
    may_have_orphans: bool,
    has_quotes: bool,
    keep_orphans: bool,
}

pub struct StagedPost {
    pub post: DatedPost,
    /// How many staged posts lead down to this one.
    pub parent_depth: i64,
}

/// Which of the posts that a row names are not stored yet.
#[derive(Clone, Copy)]
pub struct Awaited {
    pub parent: bool,
    pub quoted: bool,
}

pub struct StagedReaction {
    pub user: UserId,
    pub post: PostId,
    pub created_ms: Option<u64>,
}

/// A draft takes so many columns, which are the first of its table.
const DRAFT_COLUMNS: usize = 11;

fn field<T: Field>(row: &Row<'_>, column: usize) -> Result<T> {
    let value: Value = row.get(column)?;
    T::from_value(&value).ok_or_else(|| StoreError::new("a staged row is damaged"))
}

fn draft(row: &Row<'_>) -> Result<Draft> {
    let channels: String = row.get(9)?;
    Ok(Draft {
        fingerprint: row.get(0)?,
        external_id: row.get(1)?,
        reply_to: row.get::<_, Option<_>>(2)?.map(PostRef::External),
        visibility: field(row, 3)?,
        content: Content {
            text: row.get(4)?,
            media: row.get(5)?,
            data: row.get(6)?,
            app_data: row.get(7)?,
            mentions: None,
        },
        kind: field(row, 8)?,
        channels: channels
            .lines()
            .map(str::parse)
            .collect::<std::result::Result<_, _>>()
            .map_err(StoreError::new)?,
        quote_of: row.get::<_, Option<_>>(10)?.map(PostRef::External),
        created_ms: None,
    })
}

impl Staging {
    pub fn new(keep_orphans: bool) -> Result<Self> {
        let db = Connection::open("")?;
        db.execute_batch(include_str!("sql/begin.sql"))?;
        Ok(Self { db, posts: 0, may_have_orphans: false, has_quotes: false, keep_orphans })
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

    pub fn add_reaction(&self, reaction: Reaction, row: StagedReaction) -> Result<()> {
        let values =
            (reaction as u8, row.user.as_str(), row.post.into_value(), row.created_ms.into_value());
        self.insert("INSERT INTO reactions VALUES (?, ?, ?, ?)", values)
    }

    /// By post, so that a step changes the counts of few posts.
    pub fn reactions(
        &self,
        reaction: Reaction,
        limit: usize,
        visit: impl FnMut(Vec<StagedReaction>) -> Result<()>,
    ) -> Result<()> {
        let sql =
            format!("SELECT * FROM reactions WHERE kind = {} ORDER BY post, rowid", reaction as u8);
        let read = |row: &Row<'_>| {
            Ok(StagedReaction {
                user: field(row, 1)?,
                post: field(row, 2)?,
                created_ms: field(row, 3)?,
            })
        };
        self.in_steps(&sql, limit, read, visit)
    }

    pub fn add_channel(&self, PastChannel { line, id, fields }: PastChannel) -> Result<()> {
        let given = codes::channel_fields(&fields);
        let (access, name, data) =
            (fields.access.into_value(), fields.name.flatten(), fields.data.flatten());
        let values = (line.cast_signed(), id.as_str(), given, access, name, data);
        self.insert("INSERT INTO channels VALUES (?, ?, ?, ?, ?, ?)", values)
    }

    /// Whether a row so far makes this channel open or restricted.
    pub fn has_public_channel(&self, id: &ChannelId) -> Result<bool> {
        let mut select =
            self.db.prepare_cached("SELECT 1 FROM channels WHERE id = ? AND access != ?")?;
        Ok(select.exists((id.as_str(), Access::Private.into_value()))?)
    }

    pub fn channels(
        &self,
        limit: usize,
        visit: impl FnMut(Vec<PastChannel>) -> Result<()>,
    ) -> Result<()> {
        let read = |row: &Row<'_>| {
            let all = ChannelEdit {
                access: field(row, 3)?,
                name: Some(row.get(4)?),
                data: Some(row.get(5)?),
            };
            let fields = codes::only_channel_fields(all, row.get(2)?);
            Ok(PastChannel { line: field(row, 0)?, id: field(row, 1)?, fields })
        };
        self.in_steps("SELECT * FROM channels", limit, read, visit)
    }

    pub fn add_profiles(&self, profiles: Vec<PastProfile>) -> Result<()> {
        for PastProfile { line, user, fields } in profiles {
            let given = codes::profile_fields(&fields);
            let [name, url, data, app_data] =
                [fields.name, fields.avatar_url, fields.data, fields.app_data].map(Option::flatten);
            let values = (
                line.cast_signed(),
                user.as_str(),
                given,
                name,
                url,
                data,
                fields.locked,
                app_data,
            );
            self.insert("INSERT INTO profiles VALUES (?, ?, ?, ?, ?, ?, ?, ?)", values)?;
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
                app_data: Some(row.get(7)?),
            };
            let fields = codes::only_profile_fields(all, row.get(2)?);
            Ok(PastProfile { line: field(row, 0)?, user: field(row, 1)?, fields })
        };
        self.in_steps("SELECT * FROM profiles", limit, read, visit)
    }

    /// The statement takes the columns that [`draft`] reads, and then `more`.
    fn insert_draft(&self, sql: &str, draft: &Draft, more: &[Value]) -> Result<()> {
        let Draft {
            fingerprint,
            external_id,
            content: Content { text, media, data, app_data, .. },
            ..
        } = draft;
        let [parent, quoted] =
            [&draft.reply_to, &draft.quote_of].map(|it| it.as_ref().map(PostRef::imported_id));
        let (parent, quoted) = (parent.transpose()?, quoted.transpose()?);
        let (visibility, kind) = (draft.visibility.into_value(), draft.kind.clone().into_value());
        // No id has a line break.
        let channels: String = draft.channels.iter().flat_map(|id| [id.as_str(), "\n"]).collect();
        let first = params![
            fingerprint,
            external_id,
            parent,
            visibility,
            text,
            media,
            data,
            app_data,
            kind,
            channels,
            quoted
        ];
        let more = more.iter().map(|value| value as &dyn ToSql);
        self.insert(sql, params_from_iter(first.iter().copied().chain(more)))
    }

    pub fn add_post(&mut self, post: &DatedPost, awaited: Awaited) -> Result<()> {
        self.posts += 1;
        self.may_have_orphans |= awaited.parent;
        self.has_quotes |= post.draft.quote_of.is_some();
        let more = [
            post.author.clone().into_value(),
            post.created_ms.into_value(),
            post.line.into_value(),
            awaited.parent.into_value(),
            awaited.quoted.into_value(),
        ];
        self.insert_draft(
            "INSERT INTO staged VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            &post.draft,
            &more,
        )
    }

    /// For a row that is left out because of what is stored.
    pub fn add_finding(&self, line: u64, finding: &Finding) -> Result<()> {
        let (name, external_id) = match finding {
            Finding::TakenId(id) => ("taken_id", id),
            Finding::OtherContent(id) => ("other_content", id),
            Finding::Refused(cause) => ("refused", cause),
            _ => return Ok(()),
        };
        self.insert(
            "INSERT INTO findings VALUES (?, ?, ?)",
            (line.cast_signed(), name, external_id),
        )
    }

    pub fn add_refused(&self, external_id: &str) -> Result<()> {
        self.insert("INSERT INTO refused VALUES (?)", [external_id])
    }

    /// Drops the posts that repeat an external id, and those without a clear parent or quoted post. Then it
    /// visits every finding, in the order of the lines.
    pub fn check_posts(&self, mut visit: impl FnMut(u64, Finding) -> Result<()>) -> Result<()> {
        self.db.execute_batch(include_str!("sql/drop_repeats.sql"))?;
        if self.has_quotes && !self.keep_orphans {
            self.db.execute_batch(include_str!("sql/drop_lost_quotes.sql"))?;
        }
        if self.may_have_orphans {
            if self.keep_orphans {
                self.db.execute_batch(include_str!("sql/keep_orphans.sql"))?;
            }
            self.db.execute_batch(include_str!("sql/drop_orphans.sql"))?;
        }
        if self.has_quotes {
            self.db.execute_batch(include_str!("sql/keep_lost_quotes.sql"))?;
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
            let [author, created_ms, line, .., depth] =
                std::array::from_fn::<_, 6, _>(|n| DRAFT_COLUMNS + n);
            let (author, created_ms, line) =
                (field(row, author)?, field(row, created_ms)?, field(row, line)?);
            let post = DatedPost { line, author, created_ms, draft: draft(row)? };
            Ok(StagedPost { post, parent_depth: row.get::<_, Option<_>>(depth)?.unwrap_or(0) })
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
            "INSERT INTO replies VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            &reply.draft,
            &more,
        )
    }

    /// Each reply comes after its parent. A quoted post that waits here too is named by its id.
    pub fn replies_by_depth(
        &self,
        limit: usize,
        visit: impl FnMut(Vec<PlacedPost>) -> Result<()>,
    ) -> Result<()> {
        let sql = "SELECT *, iif(quoted IS NULL, NULL, (SELECT id FROM replies AS other WHERE other.external_id = replies.quoted))
            FROM replies ORDER BY parent_depth, id";
        if self.db.prepare("SELECT 1 FROM replies WHERE quoted IS NOT NULL")?.exists([])? {
            self.db
                .execute_batch("CREATE INDEX replies_by_external_id ON replies (external_id)")?;
        }
        let read = |row: &Row<'_>| {
            let [author, id, _, quoted] = std::array::from_fn(|n| DRAFT_COLUMNS + n);
            let mut draft = draft(row)?;
            draft.quote_of = field::<Option<_>>(row, quoted)?.map(PostRef::Id).or(draft.quote_of);
            Ok(PlacedPost { author: field(row, author)?, id: field(row, id)?, draft })
        };
        self.in_steps(sql, limit, read, visit)
    }
}
