//! Parameters that know their SQL types, so that a statement needs no round trip to be described.

use tokio_postgres::types::{ToSql, Type};

pub trait Param: ToSql + Sync {
    fn sql_type(&self) -> Type;
}

pub fn typed<'a>(params: &[&'a dyn Param]) -> Vec<(&'a (dyn ToSql + Sync), Type)> {
    params.iter().map(|&param| (param as _, param.sql_type())).collect()
}

macro_rules! params {
    ($($value:expr),*) => { &[$(&$value as &dyn $crate::store::postgres::params::Param),*] };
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
    bool: BOOL, i64: INT8, String: TEXT, Option<String>: TEXT, Option<Vec<u8>>: BYTEA,
    Vec<i32>: INT4_ARRAY, Vec<i64>: INT8_ARRAY, Option<Vec<i64>>: INT8_ARRAY,
    Vec<Option<i64>>: INT8_ARRAY, Vec<Option<&str>>: TEXT_ARRAY
}
