//! The real binary, over real sockets and files.

mod access;
mod accounts;
mod auth;
mod client;
mod commands;
mod docs;
mod durability;
mod edits;
mod events;
mod feeds;
mod guards;
mod import;
mod import_properties;
mod jwks;
mod posts;
mod process;
