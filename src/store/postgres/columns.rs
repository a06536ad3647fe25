//! How the model's values travel to and from PostgreSQL.

use std::error::Error;

use tokio_postgres::types::private::BytesMut;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};

use crate::model::{AuthorMode, Position, Tie, UserId, UserKey, Visibility};
use crate::store::codes;

type Converted<T> = Result<T, Box<dyn Error + Send + Sync>>;

/// A value that knows its SQL type, so that a statement needs no round trip to be described.
pub trait Param: ToSql + Sync {
    fn sql_type(&self) -> Type;
}

pub fn typed<'a>(params: &[&'a dyn Param]) -> Vec<(&'a (dyn ToSql + Sync), Type)> {
    params.iter().map(|&param| (param as _, param.sql_type())).collect()
}

macro_rules! params {
    ($($value:expr),*) => { &[$(&$value as &dyn $crate::store::postgres::columns::Param),*] };
}

macro_rules! sql_types {
    ($($rust:ty: $sql:ident),*) => {
        $(impl Param for $rust {
            fn sql_type(&self) -> Type {
                Type::$sql
            }
        })*
    };
}

sql_types! {
    bool: BOOL, i32: INT4, i64: INT8, String: TEXT, &str: TEXT, Option<String>: TEXT,
    Position: INT8, UserKey: INT4, Option<UserKey>: INT4,
    Vec<u8>: BYTEA, Vec<i64>: INT8_ARRAY, Vec<Position>: INT8_ARRAY, Vec<UserKey>: INT4_ARRAY, Vec<String>: TEXT_ARRAY
}

macro_rules! sent_as {
    ($model:ty, $sql:ty, $convert:expr) => {
        impl ToSql for $model {
            fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Converted<IsNull> {
                $convert(*self).to_sql(kind, out)
            }

            fn accepts(kind: &Type) -> bool {
                <$sql as ToSql>::accepts(kind)
            }

            to_sql_checked!();
        }
    };
}

macro_rules! read_as {
    ($model:ty, $sql:ty, $convert:expr) => {
        impl FromSql<'_> for $model {
            fn from_sql(kind: &Type, raw: &[u8]) -> Converted<Self> {
                let value = $convert(<$sql>::from_sql(kind, raw)?);
                value.ok_or_else(|| concat!("not a valid ", stringify!($model)).into())
            }

            fn accepts(kind: &Type) -> bool {
                <$sql as FromSql>::accepts(kind)
            }
        }
    };
}

sent_as!(Position, i64, |it: Position| it.get().cast_signed());
sent_as!(UserKey, i32, |it: UserKey| it.get().cast_signed());
read_as!(Position, i64, |it: i64| Position::new(it.cast_unsigned()));
read_as!(UserKey, i32, |it: i32| UserKey::new(it.cast_unsigned()));
read_as!(UserId, &str, |it: &str| it.parse().ok());
read_as!(AuthorMode, &str, codes::mode);
read_as!(Visibility, i16, codes::visibility);

pub fn limit(limit: usize) -> i64 {
    limit.try_into().unwrap_or(i64::MAX)
}

/// The bound for `key > ?`.
pub fn after(key: Option<UserKey>) -> i32 {
    key.map_or(-1, |key| key.get().cast_signed())
}

pub fn tie_kind(tie: Tie) -> i32 {
    match tie {
        Tie::Follow => 0,
        Tie::Request => 1,
        Tie::Block => 2,
        Tie::Mute => 3,
    }
}
