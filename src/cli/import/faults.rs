//! Decides what a bad row means for the import, whether its reader or the store found it.

use std::sync::OnceLock;

use indicatif::ProgressBar;

use crate::cli::lines::BadLine;
use crate::cli::terminal;
use crate::store::{self, Finding, StoreError};

pub struct Faults {
    pub file: String,
    pub skip_invalid: bool,
    pub reading: ProgressBar,
    pub writing: ProgressBar,
    /// The row for which the store was told to stop.
    pub fatal: OnceLock<BadLine>,
}

impl Faults {
    /// The error stops the import.
    pub fn invalid(&self, line: u64, cause: &str) -> Result<(), BadLine> {
        if !self.skip_invalid {
            return Err(BadLine::new(
                line,
                format!("{cause} (--skip-invalid leaves such rows out)"),
            ));
        }
        self.note(line, cause);
        Ok(())
    }

    pub fn found(&self, line: u64, finding: Finding) -> store::Result<()> {
        let cause = match finding {
            Finding::MissingPost(id) => {
                format!("post: no post has the external_id {id:?}; import the posts first")
            }
            Finding::MissingParent(id) => {
                format!(
                    "reply_to: no valid post, stored or in this file, has the external_id {id:?}"
                )
            }
            Finding::StaysOpen => {
                self.note(
                    line,
                    "locked: the account stays open, as a request or an earlier row set it",
                );
                return Ok(());
            }
            Finding::RepeatedId(id) => {
                self.note(
                    line,
                    &format!("an earlier row is another post with the external_id {id:?}"),
                );
                return Ok(());
            }
        };
        self.invalid(line, &cause)
            .map_err(|bad| StoreError::new(&*self.fatal.get_or_init(|| bad).cause))
    }

    fn note(&self, line: u64, cause: &str) {
        let note = || terminal::note(format_args!("skipped {}, line {line}: {cause}", self.file));
        self.reading.suspend(|| self.writing.suspend(note));
    }
}
