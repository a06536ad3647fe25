//! Which batches count.
//!
//! A batch names the one that it follows, and counts only if that is the last batch that counted. Its
//! writer then decided it on exactly the rows that it changes. Every node reads the same records in the
//! same order and so reaches the same verdicts, which makes repeated, late and rival batches harmless.

use super::records::{Assembly, Checkpoint, Id, Link, Part};

pub struct Chain {
    last_id: Id,
    last_number: u64,
    assembly: Assembly,
}

/// A batch's writer had seen a batch count that this node has not, so the topic lacks records.
#[derive(Debug, PartialEq)]
pub struct MissingRecords;

#[derive(Debug, PartialEq)]
pub struct Counted {
    pub number: u64,
    pub bytes: Vec<u8>,
}

impl Chain {
    pub fn after(checkpoint: &Checkpoint) -> Self {
        Self {
            last_id: checkpoint.id,
            last_number: checkpoint.number,
            assembly: Assembly::default(),
        }
    }

    /// Returns the batch that this part completes, if it counts.
    pub fn add(&mut self, link: Link, part: &Part<'_>) -> Result<Option<Counted>, MissingRecords> {
        if link.follows != self.last_id {
            return if link.seen > self.last_number { Err(MissingRecords) } else { Ok(None) };
        }
        Ok(self.assembly.add(part).map(|bytes| {
            (self.last_id, self.last_number) = (part.id, self.last_number + 1);
            Counted { number: self.last_number, bytes }
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each record is a batch's id, the id that it follows, and its part's index and count.
    fn counted(records: &[(Id, Id, usize, usize)]) -> Vec<Vec<u8>> {
        let mut chain = Chain::after(&Checkpoint::default());
        let add = |&(id, follows, index, count)| {
            let part = Part { id, index, count, bytes: &[id as u8] };
            Some(chain.add(Link { follows, seen: 0 }, &part).unwrap()?.bytes)
        };
        records.iter().filter_map(add).collect()
    }

    #[test]
    fn repeated_late_and_rival_batches_do_not_count() {
        let repeated = [(1, 0, 0, 1), (2, 1, 0, 1), (1, 0, 0, 1), (2, 1, 0, 1), (3, 2, 0, 1)];
        assert_eq!(counted(&repeated), [[1], [2], [3]]);
        let rival_and_its_sequel = [(1, 0, 0, 1), (2, 1, 0, 1), (8, 1, 0, 1), (9, 8, 0, 1)];
        assert_eq!(counted(&rival_and_its_sequel), [[1], [2]]);
        let sent_ahead_of_a_lost_one = [(1, 0, 0, 1), (3, 2, 0, 1), (4, 1, 0, 1), (2, 1, 0, 1)];
        assert_eq!(counted(&sent_ahead_of_a_lost_one), [[1], [4]]);
    }

    #[test]
    fn a_batch_counts_whole_or_not_at_all() {
        assert_eq!(counted(&[(1, 0, 0, 3), (1, 0, 2, 3), (2, 0, 0, 1)]), [[2]]);
        assert_eq!(counted(&[(1, 0, 0, 2), (2, 0, 0, 2), (1, 0, 1, 2), (2, 0, 1, 2)]), [[2, 2]]);
        assert_eq!(counted(&[(1, 0, 0, 3), (1, 0, 1, 3), (1, 0, 1, 3), (1, 0, 2, 3)]), [[1, 1, 1]]);
    }

    #[test]
    fn missing_records_are_told_from_a_rival() {
        let mut chain = Chain::after(&Checkpoint { number: 5, id: 50, ..Checkpoint::default() });
        let part = Part { id: 70, index: 0, count: 1, bytes: &[0] };
        assert_eq!(chain.add(Link { follows: 60, seen: 5 }, &part), Ok(None));
        assert_eq!(chain.add(Link { follows: 60, seen: 6 }, &part), Err(MissingRecords));
    }
}
