//! The real binary, over real sockets and files.

pub mod access;
pub mod accounts;
mod auth;
pub mod backend;
pub mod channels;
pub mod client;
mod commands;
mod data_folder;
mod docs;
mod durability;
pub mod edits;
pub mod events;
pub mod feeds;
pub mod filters;
mod guards;
pub mod import;
mod jwks;
pub mod operating;
mod positions;
pub mod posts;
pub mod process;
mod proxies;
pub mod ranking;
pub mod reposts;
pub mod stream_crowds;
pub mod streams;
pub mod threads;
