//! The log's events.

use crate::model::{Event, Subjects};
use crate::store::codes;
use crate::store::tables::{EventRow, Range, Rows};

pub fn events(rows: &mut Rows<'_>, range: Range) -> Vec<Event> {
    let mut events = Vec::new();
    for row in rows.list_rows::<EventRow>(range) {
        let EventRow { position, kind, actor, target, post, parent, root, .. } = row;
        let unix_ms = row.clock_ms.unwrap_or(position.unix_ms());
        match codes::change(&kind, Subjects { user: actor, target, post, parent, root }) {
            Some(change) => {
                events.push(Event { position, unix_ms, is_imported: row.imported, change })
            }
            None => rows.fail(format!("the log has an event of the unknown kind {kind}")),
        }
    }
    events
}
