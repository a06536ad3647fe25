//! The real binary, over real sockets and files.

mod auth;
mod client;
mod commands;
mod docs;
mod durability;
mod feeds;
mod import;
mod posts;
mod process;
