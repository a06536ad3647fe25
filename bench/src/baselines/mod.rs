//! What Fanline is measured beside.

pub mod floor;
pub mod postgres;
pub mod redis;
pub mod sqlite;
