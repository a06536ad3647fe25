//! What happens to a reader's home feed, as it happens.
//!
//! A stream stands at a log position, and nothing else of it needs to last. So it resumes on any node.

mod hub;
mod note;
mod stream;

pub use self::hub::Hub;
pub use self::stream::{Message, Start, Stream};
