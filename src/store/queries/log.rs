//! The log's events.

use crate::model::Event;
use crate::store::tables::{EventRow, Range, Rows};

pub fn events(rows: &mut Rows<'_>, range: Range) -> Vec<Event> {
    let mut events = Vec::new();
    for row in rows.list_rows::<EventRow>(range) {
        match row.event() {
            Some(event) => events.push(event),
            None => rows.fail(format!("the log has an event of the unknown kind {}", row.kind)),
        }
    }
    events
}
