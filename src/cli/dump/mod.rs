//! The dump is a whole store written as JSON Lines. `docs/backup.md` describes the format. Every
//! version of it that was released must stay readable.

mod lines;
mod notifications;
pub mod read;
pub mod write;

const VERSION: u32 = 2;
