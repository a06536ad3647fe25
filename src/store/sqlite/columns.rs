//! How the model's values are stored.

use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Result, Row, ToSql};

use crate::model::{AuthorMode, Change, Event, Lane, Position, Route, UserId, UserKey};

impl ToSql for Position {
    fn to_sql(&self, to: Assign<'_>) -> Result<()> {
        self.get().cast_signed().to_sql(to)
    }
}

impl FromSql for Position {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let number = value.as_i64()?;
        Self::new(number.cast_unsigned()).ok_or(FromSqlError::OutOfRange(number))
    }
}

impl ToSql for UserKey {
    fn to_sql(&self, to: Assign<'_>) -> Result<()> {
        self.get().to_sql(to)
    }
}

impl FromSql for UserKey {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let number = u32::column_result(value)?;
        Self::new(number).ok_or(FromSqlError::OutOfRange(number.into()))
    }
}

impl ToSql for UserId {
    fn to_sql(&self, to: Assign<'_>) -> Result<()> {
        self.as_str().to_sql(to)
    }
}

impl FromSql for UserId {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_str()?.parse().map_err(FromSqlError::other)
    }
}

impl ToSql for AuthorMode {
    fn to_sql(&self, to: Assign<'_>) -> Result<()> {
        match self {
            Self::Auto => "auto".to_sql(to),
            Self::Push => "push".to_sql(to),
            Self::Pull => "pull".to_sql(to),
        }
    }
}

impl FromSql for AuthorMode {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        match value.as_str()? {
            "auto" => Ok(Self::Auto),
            "push" => Ok(Self::Push),
            "pull" => Ok(Self::Pull),
            _ => Err(FromSqlError::InvalidType),
        }
    }
}

/// The `kind`, `actor` and `subject` of a log row.
pub fn log_columns(change: Change) -> (&'static str, Option<UserKey>, Option<i64>) {
    let pair = |kind, actor, subject: UserKey| (kind, Some(actor), Some(subject.get().into()));
    match change {
        Change::Post { author, route } => {
            let kind = match route {
                Route::Pulled => "post_pulled",
                Route::Pushed(Lane::Small) => "post_small",
                Route::Pushed(Lane::Large) => "post_large",
            };
            (kind, Some(author), None)
        }
        Change::Delete { author, post } => ("delete", Some(author), Some(post.get().cast_signed())),
        Change::Follow { follower, followee } => pair("follow", follower, followee),
        Change::Unfollow { follower, followee } => pair("unfollow", follower, followee),
        Change::Pause => ("pause", None, None),
        Change::Resume => ("resume", None, None),
        Change::Reset => ("reset", None, None),
    }
}

/// Reads `position, kind, actor, subject`.
pub fn event(row: &Row<'_>) -> Result<Event> {
    let post = |route| row.get(2).map(|author| Change::Post { author, route });
    let change = match row.get_ref(1)?.as_str()? {
        "post_pulled" => post(Route::Pulled)?,
        "post_small" => post(Route::Pushed(Lane::Small))?,
        "post_large" => post(Route::Pushed(Lane::Large))?,
        "delete" => Change::Delete { author: row.get(2)?, post: row.get(3)? },
        "follow" => Change::Follow { follower: row.get(2)?, followee: row.get(3)? },
        "unfollow" => Change::Unfollow { follower: row.get(2)?, followee: row.get(3)? },
        "pause" => Change::Pause,
        "resume" => Change::Resume,
        "reset" => Change::Reset,
        _ => return Err(FromSqlError::InvalidType.into()),
    };
    Ok(Event { position: row.get(0)?, change })
}

pub fn count(row: &Row<'_>, index: usize) -> Result<u64> {
    row.get(index).map(i64::cast_unsigned)
}

pub fn limit(limit: usize) -> i64 {
    limit.try_into().unwrap_or(i64::MAX)
}

/// The bound for `key > ?`.
pub fn after(key: Option<UserKey>) -> i64 {
    key.map_or(-1, |key| key.get().into())
}
