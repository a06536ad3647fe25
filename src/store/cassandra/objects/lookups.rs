//! Answers the lookups of rules and queries from objects.

use super::list::List;
use super::tree::{Bounds, Tree};
use super::{Gaps, NoAnswer, Object, ObjectKey, Objects, Stored, failed};
use crate::store::tables::{Answer, Key, Lookup, Range, Source, Table, Value};
use crate::store::{self, LogState, codes};

pub struct ObjectSource<'a> {
    pub objects: Objects<'a>,
    /// Those of the missing objects that tell which others to read. See [`Lookup::leads_to_other_rows`].
    pub missing_leads: Vec<ObjectKey>,
    log: LogState,
}

impl<'a> ObjectSource<'a> {
    pub fn new(find: &'a dyn Fn(&ObjectKey) -> Option<Stored>, log: LogState) -> Self {
        Self { objects: Objects::new(find), missing_leads: Vec::new(), log }
    }

    fn answer(&mut self, lookup: &Lookup) -> Result<Answer, NoAnswer> {
        let rows = |values| Answer { numbers: Vec::new(), values };
        match lookup {
            Lookup::LogState => {
                Ok(Answer { numbers: codes::state_numbers(&self.log).into(), values: Vec::new() })
            }
            Lookup::ByKey(table, key) => self.objects.row(table, key).map(rows),
            Lookup::ByAlternateKey(table, key) => {
                match self.objects.get(&ObjectKey::Alternate(table, key.clone()))?.as_deref() {
                    Some(Object::Row(key)) => self.objects.row(table, &table.key_of(key)).map(rows),
                    _ => Ok(Answer::default()),
                }
            }
            &Lookup::Range(range) => self.objects.range(range),
        }
    }
}

impl Source for ObjectSource<'_> {
    fn fetch(&mut self, lookup: Lookup) -> store::Result<Answer> {
        let missing_before = self.objects.missing.len();
        match self.answer(&lookup) {
            Ok(answer) => Ok(answer),
            Err(NoAnswer::Failed(error)) => Err(error),
            Err(NoAnswer::NotLoaded) => {
                if lookup.leads_to_other_rows() {
                    self.missing_leads.extend_from_slice(&self.objects.missing[missing_before..]);
                }
                Ok(Answer::default())
            }
        }
    }

    fn is_complete(&self) -> bool {
        self.objects.missing.is_empty()
    }
}

impl Objects<'_> {
    /// The row's values, or none if there is no such row.
    pub(super) fn row(&mut self, table: &'static Table, key: &Key) -> Result<Vec<Value>, NoAnswer> {
        let Some(list) = List::with_rows_of(table) else {
            return Ok(match self.get(&ObjectKey::Row(table, key.clone()))?.as_deref() {
                Some(Object::Row(values)) => values.clone(),
                _ => Vec::new(),
            });
        };
        let (owner, number) = (list.owner_of(&key.0), list.first_number_of(&key.0));
        let bounds = Bounds { above: number - 1, through: number, limit: 1, is_descending: false };
        let entry = Tree { list, owner }.read(self, bounds)?;
        Ok(if entry.is_empty() { Vec::new() } else { list.row_of(owner, &entry) })
    }

    fn range(&mut self, range: Range) -> Result<Answer, NoAnswer> {
        let Range { order, partition, above, through, limit } = range;
        let (list, owner) =
            (List::of(order), if order.partition.is_some() { partition } else { 0 });
        let bounds = Bounds { above, through, limit, is_descending: order.is_descending };
        let entries = Tree { list, owner }.read(self, bounds)?;
        let (mut answer, mut gaps) = (Answer::default(), Gaps::default());
        for entry in entries.chunks_exact(list.width()) {
            if !order.has_whole_rows {
                answer.numbers.extend(&entry[..order.sort.len()]);
            } else if list.holds_rows {
                answer.values.extend(list.row_of(owner, entry));
            } else {
                let key = order.table.key_of(&list.row_of(owner, entry));
                let row = gaps.pass_over(self.row(order.table, &key))?;
                if row.as_ref().is_some_and(Vec::is_empty) {
                    return Err(failed(format!(
                        "the list {} names a row that is missing",
                        list.name
                    )));
                }
                answer.values.extend(row.into_iter().flatten());
            }
        }
        gaps.finish(answer)
    }
}
