//! Fanline is a feed server: an application runs it beside its own backend to give its users a home
//! timeline.
//!
//! **This crate has no public Rust API.** What is public, and keeps working from one release to the
//! next, is the `fanline` command line, its settings, the HTTP API and the file formats. The modules
//! are visible only so that the binary and the tests can reach them, and may change in any release.
//!
//! Start with the README, and see `docs/architecture.md` for a map of the code.

#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod clock;
mod cores;
#[doc(hidden)]
pub mod engine;
#[doc(hidden)]
pub mod fanout;
#[doc(hidden)]
pub mod feed;
#[doc(hidden)]
pub mod http;
mod http_client;
#[doc(hidden)]
pub mod live;
mod log_limiter;
#[doc(hidden)]
pub mod metrics;
#[doc(hidden)]
pub mod model;
#[doc(hidden)]
pub mod overload;
mod prefetch;
#[doc(hidden)]
pub mod ranking;
#[doc(hidden)]
pub mod region;
#[doc(hidden)]
pub mod settings;
#[doc(hidden)]
pub mod store;
#[doc(hidden)]
pub mod timelines;
mod tls;
mod trace;
#[doc(hidden)]
pub mod view;
#[doc(hidden)]
pub mod webhooks;
#[doc(hidden)]
pub mod write;
