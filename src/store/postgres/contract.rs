//! Each call of [`Store`] as a call of a routine.

use async_trait::async_trait;
use foldhash::HashMap;

use super::columns::{after, limit, tie_kind};
use super::pool::no_row;
use super::{PostgresStore, commit, import};
use crate::model::{
    Account, AuthorFigures, Event, Position, Post, PostId, Profile, Reader, Recent, Side, Sighting,
    Signal, Span, UserId, UserKey, UserList,
};
use crate::store::{Committed, Depths, Import, Imported, Names, Result, Rules, Seen, Store, Write};

#[async_trait]
impl Store for PostgresStore {
    fn cursor_key(&self) -> [u8; 32] {
        self.cursor_key
    }

    fn is_shared(&self) -> bool {
        true
    }

    async fn commit(&self, writes: Vec<Write>, rules: Rules, now_ms: u64) -> Result<Committed> {
        commit::run(&self.writes, &writes, rules, now_ms).await
    }

    async fn import(&self, import: Import) -> Result<Imported> {
        import::run(&self.writes, import).await
    }

    async fn trim(&self, events_below: Position, keys_below: PostId, most: usize) -> Result<bool> {
        let sql = "SELECT fanline.fn_trim($1, $2, $3)";
        let rows =
            self.writes.query_locked(sql, params![events_below, keys_below, limit(most)]).await?;
        let more: bool = rows.first().ok_or_else(no_row)?.try_get(0)?;
        if !more {
            self.writes.query("SELECT fanline.fn_import_clear_abandoned()", &[]).await?;
        }
        Ok(more)
    }

    async fn log(&self, span: Span, most: usize) -> Result<Seen<Vec<Event>>> {
        let given = params![span.above, span.through, limit(most)];
        self.log.seen("fanline.fn_log($1, $2, $3)", given, |row| row.event()).await
    }

    async fn log_backwards(&self, through: Position, most: usize) -> Result<Seen<Vec<Event>>> {
        let given = params![through, limit(most)];
        self.reads.seen("fanline.fn_log_backwards($1, $2)", given, |row| row.event()).await
    }

    async fn user_key(&self, id: &UserId) -> Result<Option<UserKey>> {
        self.reads
            .one("SELECT fanline.fn_user_key($1)", params![id.as_str()], |row| row.get())
            .await
    }

    async fn names(&self, users: Vec<UserKey>, posts: Vec<PostId>) -> Result<Names> {
        let mut names = Names::default();
        for row in self
            .reads
            .query("SELECT * FROM fanline.fn_names($1, $2)", params![users, posts])
            .await?
        {
            match row.try_get(0)? {
                Some(user) => names.users.extend([(user, row.try_get(2)?)]),
                None => names.posts.extend(
                    row.try_get::<_, Option<PostId>>(1)?.zip(row.try_get::<_, Option<String>>(2)?),
                ),
            }
        }
        Ok(names)
    }

    async fn find_posts(&self, external_ids: Vec<String>) -> Result<Vec<Option<PostId>>> {
        let sql = "SELECT * FROM fanline.fn_find_posts($1)";
        self.reads.all(sql, params![external_ids], |row| row.get()).await
    }

    async fn posts(&self, ids: Vec<PostId>) -> Result<Seen<Vec<Option<Post>>>> {
        let Seen { log, value } =
            self.reads.seen("fanline.fn_posts($1)", params![ids], |row| row.post()).await?;
        let found: HashMap<_, _> = value.into_iter().map(|post| (post.id, post)).collect();
        Ok(Seen { log, value: ids.iter().map(|id| found.get(id).cloned()).collect() })
    }

    async fn sightings(&self, viewer: &UserId, ids: Vec<PostId>) -> Result<Vec<Sighting>> {
        let sql = concat!(
            "SELECT ",
            sighting_columns!(),
            " FROM fanline.fn_sightings(fanline.fn_user_key($1), $2) AS seen"
        );
        self.reads.all(sql, params![viewer.as_str(), ids], |row| row.sighting()).await
    }

    async fn reply_ids(&self, parent: PostId, span: Span, most: usize) -> Result<Vec<PostId>> {
        let given = params![parent, span.above, span.through, limit(most)];
        self.reads.one("SELECT fanline.fn_reply_ids($1, $2, $3, $4)", given, |row| row.get()).await
    }

    async fn liked(&self, pairs: Vec<(UserKey, PostId)>) -> Result<Seen<Vec<bool>>> {
        let (users, posts): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        self.reads.seen("fanline.fn_liked($1, $2)", params![users, posts], |row| row.get()).await
    }

    async fn accounts(&self, users: Vec<UserKey>) -> Result<Seen<Vec<Account>>> {
        self.reads.seen("fanline.fn_accounts($1)", params![users], |row| row.account()).await
    }

    async fn post_ids(
        &self,
        authors: Vec<UserKey>,
        span: Span,
        most: usize,
    ) -> Result<Seen<Vec<Vec<PostId>>>> {
        let given = params![authors, span.above, span.through, limit(most)];
        self.reads.seen("fanline.fn_post_ids($1, $2, $3, $4)", given, |row| row.get()).await
    }

    async fn readers(&self, users: Vec<UserKey>, depths: Depths) -> Result<Seen<Vec<Reader>>> {
        type Keys = Vec<UserKey>;
        let given = params![users, limit(depths.likes + 1), limit(depths.blocks + 1)];
        let read = self.reads.seen("fanline.fn_readers($1, $2, $3)", given, |row| {
            Ok((row.get::<Keys>()?, row.get::<Option<Keys>>()?, row.get::<Keys>()?, row.get()?))
        });
        let Seen { log, value } = read.await?;
        let readers =
            users.into_iter().zip(value).map(|(key, (followees, muted, mut blocked, likes))| {
                blocked.sort_unstable();
                Reader {
                    key,
                    followees: followees.into(),
                    muted: muted.map(Into::into),
                    blocked: (blocked.len() <= depths.blocks).then(|| blocked.into()),
                    likes: Recent::new(likes, depths.likes),
                }
            });
        Ok(Seen { log, value: readers.collect() })
    }

    async fn signals(&self, readers: Vec<UserKey>, most: usize) -> Result<Seen<Vec<Vec<Signal>>>> {
        let given = params![readers, limit(most)];
        let read = self.reads.seen("fanline.fn_signals($1, $2)", given, |row| {
            let (place, post, is_reply) = (row.count()?, row.get()?, row.get()?);
            Ok((place, Signal { post, is_reply, unix_ms: row.count()?, author: row.get()? }))
        });
        let Seen { log, value } = read.await?;
        let of = |reader| value.iter().filter(|it| it.0 == reader).map(|it| it.1).collect();
        Ok(Seen { log, value: (1..=readers.len() as u64).map(of).collect() })
    }

    async fn followers(
        &self,
        authors: Vec<UserKey>,
        last: Option<UserKey>,
        most: usize,
    ) -> Result<Seen<Vec<Vec<UserKey>>>> {
        let given = params![authors, after(last), limit(most)];
        self.reads.seen("fanline.fn_followers($1, $2, $3)", given, |row| row.get()).await
    }

    async fn last_pulled(&self, most: usize) -> Result<Seen<Vec<(UserKey, PostId)>>> {
        let call = "fanline.fn_last_pulled($1)";
        self.log.seen(call, params![limit(most)], |row| Ok((row.get()?, row.get()?))).await
    }

    async fn profile(&self, user: UserKey, viewer: Option<UserKey>) -> Result<Profile> {
        let sql = "SELECT * FROM fanline.fn_profiles(ARRAY[$1], $2)";
        self.reads.one(sql, params![user, viewer], |row| Ok(row.profile()?.1)).await
    }

    async fn neighbours(
        &self,
        user: UserKey,
        list: UserList,
        viewer: Option<UserKey>,
        last: Option<UserKey>,
        most: usize,
    ) -> Result<Vec<(UserKey, Profile)>> {
        let (tie, side) = list.ties();
        let sql = "SELECT * FROM fanline.fn_profiles(fanline.fn_others($1, $2, $3, $4, $5), $6)";
        let given =
            params![user, tie_kind(tie), side == Side::From, after(last), limit(most), viewer];
        self.reads.all(sql, given, |row| row.profile()).await
    }

    async fn authors(
        &self,
        keys: Vec<UserKey>,
        recent_above: PostId,
    ) -> Result<Vec<AuthorFigures>> {
        let sql = "SELECT * FROM fanline.fn_figures($1, $2)";
        self.reads.all(sql, params![keys, recent_above], |row| row.figures()).await
    }

    async fn followed_authors(
        &self,
        last: Option<UserKey>,
        recent_above: PostId,
        most: usize,
    ) -> Result<Vec<AuthorFigures>> {
        let sql = "SELECT * FROM fanline.fn_figures(fanline.fn_followed($1, $2), $3)";
        self.reads
            .all(sql, params![after(last), limit(most), recent_above], |row| row.figures())
            .await
    }

    async fn count_pulled(&self) -> Result<u64> {
        self.reads.one("SELECT fanline.fn_count_pulled()", &[], |row| row.count()).await
    }
}
