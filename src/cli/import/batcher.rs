//! Sends valid rows to the store in batches, and counts what became of every row.

use std::mem;

use indicatif::HumanCount;
use tokio::sync::mpsc::Sender;

use super::dates::Dates;
use super::record::Record;
use super::rows::{self, Kind, Prefixes};
use crate::cli::terminal::counted;
use crate::model::{Edge, Reaction};
use crate::settings::Limits;
use crate::store::{ImportPart, Imported};

const ROWS_PER_PART: u64 = 512;

pub struct Batcher {
    kind: Kind,
    store: Sender<ImportPart>,
    dates: Dates,
    prefixes: Prefixes,
    limits: Limits,
    part: ImportPart,
    tally: Tally,
}

#[derive(Default)]
pub struct Tally {
    /// The number of rows that were sent to the store.
    pub valid: u64,
    to_self: u64,
    invalid: u64,
}

fn empty_part(kind: Kind) -> ImportPart {
    match kind {
        Kind::Users => ImportPart::Profiles(Vec::new()),
        Kind::Follows => ImportPart::Edges(Edge::Follow, Vec::new()),
        Kind::Blocks => ImportPart::Edges(Edge::Block, Vec::new()),
        Kind::Mutes => ImportPart::Edges(Edge::Mute, Vec::new()),
        Kind::Posts => ImportPart::Posts(Vec::new()),
        Kind::Likes => ImportPart::Reactions(Reaction::Like, Vec::new()),
        Kind::Reposts => ImportPart::Reactions(Reaction::Repost, Vec::new()),
        Kind::Channels => ImportPart::Channels(Vec::new()),
        Kind::Members => ImportPart::Edges(Edge::Member, Vec::new()),
        Kind::ChannelFollows => ImportPart::Edges(Edge::ChannelFollow, Vec::new()),
    }
}

impl Batcher {
    pub fn new(
        kind: Kind,
        store: Sender<ImportPart>,
        dates: Dates,
        prefixes: Prefixes,
        limits: Limits,
    ) -> Self {
        let part = empty_part(kind);
        Self { kind, store, dates, prefixes, limits, part, tally: Tally::default() }
    }

    /// Validates a row and adds it to the current batch. An error says why the row is invalid.
    pub fn add(&mut self, line: u64, record: Result<Record<'_>, String>) -> Result<(), String> {
        record.and_then(|record| self.push(line, &record)).inspect_err(|_| self.tally.invalid += 1)
    }

    /// Returns false once the store has stopped, after which there is no point in reading on.
    pub fn is_store_listening(&self) -> bool {
        !self.store.is_closed()
    }

    /// Ends the import. With `keep`, it sends the last batch and the end marker. Otherwise the
    /// channel closes without the marker, which tells the store to abandon the import.
    pub fn finish(mut self, keep: bool) -> Tally {
        if keep {
            self.flush();
            self.send(ImportPart::End);
        }
        self.tally
    }

    fn push(&mut self, line: u64, record: &Record<'_>) -> Result<(), String> {
        match &mut self.part {
            ImportPart::Edges(edge, pairs) if edge.leads_to_channel() => {
                pairs.push(rows::channel_edge(record)?)
            }
            ImportPart::Edges(_, pairs) => match rows::edge(record, self.kind.fields())? {
                (from, to) if from == to => {
                    self.tally.to_self += 1;
                    return Ok(());
                }
                pair => pairs.push(pair),
            },
            ImportPart::Posts(posts) => {
                posts.push(rows::post(line, record, &self.dates, &self.prefixes, &self.limits)?)
            }
            ImportPart::Profiles(profiles) => {
                profiles.push(rows::profile(line, record, &self.limits)?)
            }
            ImportPart::Channels(channels) => {
                channels.push(rows::channel(line, record, &self.limits)?)
            }
            ImportPart::Reactions(reaction, reactions) => reactions.push(rows::reaction(
                *reaction,
                line,
                record,
                &self.dates,
                &self.prefixes,
            )?),
            ImportPart::End => {}
        }
        self.tally.valid += 1;
        if self.tally.valid.is_multiple_of(ROWS_PER_PART) {
            self.flush();
        }
        Ok(())
    }

    fn flush(&mut self) {
        let part = mem::replace(&mut self.part, empty_part(self.kind));
        self.send(part);
    }

    /// A failed send is ignored, because a store that has stopped listening returns its own error.
    fn send(&self, part: ImportPart) {
        drop(self.store.blocking_send(part));
    }
}

impl Tally {
    /// Whether the file had rows, and the reader or the store refused every one.
    pub fn is_all_invalid(&self, imported: Imported) -> bool {
        self.invalid + imported.invalid > 0 && self.valid + self.to_self == imported.invalid
    }

    pub fn summary(&self, kind: Kind, imported: Imported) -> String {
        let Imported { added, inapplicable, removed, of_erased_users, invalid } = imported;
        let mut parts = vec![
            counted(added, kind.noun()) + " added",
            format!(
                "{} already there",
                HumanCount(self.valid - added - inapplicable - removed - of_erased_users - invalid)
            ),
        ];
        if matches!(kind, Kind::Follows | Kind::Blocks | Kind::Mutes) {
            parts.push(counted(self.to_self, &format!("self-{}", kind.noun())));
        }
        if inapplicable > 0 {
            let why = match kind {
                Kind::Likes | Kind::Reposts => "of deleted posts",
                Kind::ChannelFollows => "of private channels by others than their members",
                _ => "across a block",
            };
            parts.push(format!("{} {why}", HumanCount(inapplicable)));
        }
        if removed > 0 {
            parts.push(format!("{} removed since", HumanCount(removed)));
        }
        if of_erased_users > 0 {
            parts.push(format!("{} of erased users", HumanCount(of_erased_users)));
        }
        let rows = counted(self.valid + self.to_self + self.invalid, "row");
        format!("{}, {} invalid ({rows})", parts.join(", "), HumanCount(self.invalid + invalid))
    }
}
