//! The dump: a store as JSON Lines. `docs/backup.md` describes it, and a released version stays readable.

mod lines;
pub mod read;
pub mod write;

const VERSION: u32 = 2;
