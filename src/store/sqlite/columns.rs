//! How the model's values are stored.

use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Result, Row, ToSql};

use crate::model::{AuthorMode, Position, UserId, UserKey, Visibility};
use crate::store::codes;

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
        codes::mode_name(*self).to_sql(to)
    }
}

impl FromSql for AuthorMode {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        codes::mode(value.as_str()?).ok_or(FromSqlError::InvalidType)
    }
}

impl ToSql for Visibility {
    fn to_sql(&self, to: Assign<'_>) -> Result<()> {
        codes::visibility_number(*self).to_sql(to)
    }
}

impl FromSql for Visibility {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let number = i16::column_result(value)?;
        codes::visibility(number).ok_or(FromSqlError::OutOfRange(number.into()))
    }
}

pub fn count(row: &Row<'_>, index: usize) -> Result<u64> {
    row.get(index).map(i64::cast_unsigned)
}

pub fn optional_count(row: &Row<'_>, index: usize) -> Result<Option<u64>> {
    Ok(row.get::<_, Option<i64>>(index)?.map(i64::cast_unsigned))
}

pub fn limit(limit: usize) -> i64 {
    limit.try_into().unwrap_or(i64::MAX)
}

/// The bound for `key > ?`.
pub fn after(key: Option<UserKey>) -> i64 {
    key.map_or(-1, |key| key.get().into())
}
