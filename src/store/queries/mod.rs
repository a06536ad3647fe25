//! What the rows say, written once for every store. The rules ask here too.

pub mod authors;
pub mod channels;
pub mod dates;
pub mod defined_feed;
pub mod edges;
pub mod log;
pub mod markers;
pub mod notifications;
pub mod posts;
pub mod reactions;
pub mod readers;
pub mod rivals;
pub mod users;
pub mod viewing;

use super::Result;
use super::tables::{Rows, Source};

pub fn run<T>(source: &mut dyn Source, query: impl Fn(&mut Rows<'_>) -> T) -> Result<T> {
    let mut rows = Rows::new(source);
    let answer = query(&mut rows);
    rows.finish().map(|_| answer)
}
