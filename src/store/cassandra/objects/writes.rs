//! Turns the rows that the rules have changed into the objects that must be written.

use std::sync::Arc;

use foldhash::HashMap;

use super::list::List;
use super::tree::{Edits, Tree};
use super::{Gaps, NoAnswer, Object, ObjectKey, Objects, Stored, bytes_of, failed};
use crate::store::tables::{Change, Operation, Table, Value};

/// By default Cassandra refuses a write of more than 16 MiB.
const MAX_ROW_BYTES: usize = 15 << 20;

pub struct Rewrite {
    pub key: ObjectKey,
    pub before: Stored,
    pub after: Stored,
}

/// Returns at most one rewrite for each object. New pages are numbered after `last_page`.
pub fn rewrites_of(
    objects: &mut Objects<'_>,
    changes: &[Change],
    last_page: &mut i64,
) -> Result<Vec<Rewrite>, NoAnswer> {
    let (mut found, mut gaps) = (Found::default(), Gaps::default());
    for change in changes {
        let table = change.table;
        let lists: Vec<_> = List::all().filter(|list| list.table == table).collect();
        for row in change.values.chunks_exact(change.values_per_row()) {
            // An insert saves the read. If its key is taken, the table's list finds that out.
            let before = match change.operation {
                Operation::Insert => Ok(Vec::new()),
                _ => objects.row(table, &table.key_of(row)),
            };
            let Some(before) = gaps.pass_over(before)? else { continue };
            let before = Some(&before[..]).filter(|row| !row.is_empty());
            let after = Some(row).filter(|_| change.operation != Operation::Delete);
            found.add_row(table, row, before, after)?;
            gaps.pass_over(found.add_alternate_key(objects, table, before, after))?;
            lists.iter().try_for_each(|list| found.add_entries(list, before, after))?;
        }
    }
    let mut rewrites: Vec<_> = found.rows.into_values().collect();
    for (tree, EntryEdits { removed, added }) in found.lists {
        let edits = Edits { removed: &sorted_run(removed), added: &sorted_run(added) };
        rewrites.extend(gaps.pass_over(tree.edit(objects, edits, last_page))?.unwrap_or_default());
    }
    gaps.finish(rewrites)
}

fn sorted_run(mut entries: Vec<Vec<i64>>) -> Vec<i64> {
    entries.sort_unstable();
    entries.concat()
}

fn row_object(values: &[Value]) -> Arc<Object> {
    Arc::new(Object::Row(values.into()))
}

#[derive(Default)]
struct Found {
    rows: HashMap<ObjectKey, Rewrite>,
    lists: HashMap<Tree, EntryEdits>,
}

#[derive(Default)]
struct EntryEdits {
    removed: Vec<Vec<i64>>,
    added: Vec<Vec<i64>>,
}

/// A row's values, if there is such a row.
type RowValues<'a> = Option<&'a [Value]>;

impl Found {
    fn add(&mut self, key: ObjectKey, before: Stored, after: Stored) -> Result<(), NoAnswer> {
        if !key.can_be_stored() {
            return Err(failed("a key is empty, or too long for Cassandra".into()));
        }
        // The applier could never write it, and so would never get past its batch.
        if bytes_of(&after) > MAX_ROW_BYTES {
            return Err(failed(
                "a post or a profile is larger than the 15 MiB that Cassandra takes".into(),
            ));
        }
        self.rows.entry(key.clone()).or_insert(Rewrite { key, before, after: None }).after = after;
        Ok(())
    }

    fn add_row(
        &mut self,
        table: &'static Table,
        key: &[Value],
        before: RowValues<'_>,
        after: RowValues<'_>,
    ) -> Result<(), NoAnswer> {
        if List::with_rows_of(table).is_some() {
            return Ok(());
        }
        self.add(
            ObjectKey::Row(table, table.key_of(key)),
            before.map(row_object),
            after.map(row_object),
        )
    }

    /// An alternate key never changes, so it only comes and goes with its row.
    fn add_alternate_key(
        &mut self,
        objects: &mut Objects<'_>,
        table: &'static Table,
        before: RowValues<'_>,
        after: RowValues<'_>,
    ) -> Result<(), NoAnswer> {
        let Some(row) = before.xor(after) else { return Ok(()) };
        let Some(key) = table.alternate_key_of(row) else { return Ok(()) };
        let (key, object) =
            (ObjectKey::Alternate(table, key), row_object(&row[..table.key_length]));
        if after.is_none() {
            return self.add(key, Some(object), None);
        }
        let holder = match self.rows.get(&key) {
            Some(rewrite) => rewrite.after.clone(),
            None => objects.get(&key)?,
        };
        if holder.is_some() {
            let columns = table.alternate_key.join(" and ");
            return Err(failed(format!(
                "two rows of {} have the same {columns}, against a unique constraint",
                table.name
            )));
        }
        self.add(key, None, Some(object))
    }

    fn add_entries(
        &mut self,
        list: &'static List,
        before: RowValues<'_>,
        after: RowValues<'_>,
    ) -> Result<(), NoAnswer> {
        let place = |row: RowValues<'_>| {
            let Some(row) = row else { return Ok(None) };
            Ok(list.entry_of(row)?.map(|entry| (Tree { list, owner: list.owner_of(row) }, entry)))
        };
        let (old, new) = (place(before)?, place(after)?);
        if old != new {
            if let Some((tree, entry)) = old {
                self.lists.entry(tree).or_default().removed.push(entry);
            }
            if let Some((tree, entry)) = new {
                self.lists.entry(tree).or_default().added.push(entry);
            }
        }
        Ok(())
    }
}
