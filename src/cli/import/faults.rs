//! Decides what a bad row means for the import, whether its reader or the store found it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use indicatif::ProgressBar;

use super::options::RowOptions;
use crate::cli::lines::BadLine;
use crate::cli::terminal::{self, counted};
use crate::store::{self, Finding, StoreError};

const OTHER_TABLE: &str = "if the file is from another table, keep its ids apart with --id-prefix, \
    and give --parent-prefix if its reply_to names posts of the first table";

pub struct Faults {
    pub file: String,
    skip_invalid: bool,
    /// The advice that is shown when the store refuses a reply because its parent is missing.
    orphan_advice: &'static str,
    kept_orphans: AtomicU64,
    pub reading: ProgressBar,
    pub writing: ProgressBar,
    /// The invalid row, found by the store, that stopped the import.
    pub fatal: OnceLock<BadLine>,
}

impl Faults {
    pub fn new(file: String, options: &RowOptions, reading: ProgressBar) -> Self {
        let orphan_advice = if options.keeps_orphans() {
            "its chain of parents ends at an invalid row, or runs in a circle"
        } else if options.id_prefix.is_some() && options.parent_prefix.is_none() {
            "give --parent-prefix if the parents are from another table, or --orphans keep to \
             import such a post without its parent, and so outside that parent's audience"
        } else {
            "--orphans keep imports such a post without its parent, and so outside that parent's audience"
        };
        Self {
            file,
            skip_invalid: options.skip_invalid,
            orphan_advice,
            kept_orphans: AtomicU64::new(0),
            reading,
            writing: ProgressBar::hidden(),
            fatal: OnceLock::new(),
        }
    }

    /// Handles an invalid row. With `--skip-invalid` it is only reported. Otherwise this returns an
    /// error, which stops the import.
    pub fn invalid(&self, BadLine { line, cause }: BadLine) -> Result<(), BadLine> {
        if !self.skip_invalid {
            return Err(BadLine::new(
                line,
                format!("{cause} (--skip-invalid leaves such rows out)"),
            ));
        }
        self.note(line, &cause);
        Ok(())
    }

    pub fn found(&self, line: u64, finding: Finding) -> store::Result<()> {
        let cause = match &finding {
            Finding::MissingPost(id) => format!(
                "post: no post has the external_id {id:?}; import the posts first, and give both \
                 files the same --id-prefix if they need one"
            ),
            Finding::MissingParent(id) => format!(
                "reply_to: no valid post, stored or in this file, has the external_id {id:?}; {}",
                self.orphan_advice
            ),
            Finding::MissingQuote(id) => format!(
                "quote_of: not exactly one valid post, stored or in this file, has the external_id \
                 {id:?}; --orphans keep imports such a post without its quote"
            ),
            Finding::Refused(cause) => cause.clone(),
            Finding::KeptAccess => {
                "access: the channel keeps the access that a request or an earlier row gave it"
                    .into()
            }
            Finding::TakenId(id) => {
                format!("external_id: {id:?} belongs to another post; {OTHER_TABLE}")
            }
            Finding::OtherContent(id) => format!(
                "external_id: the stored post {id:?} has other content, and is kept; {OTHER_TABLE}"
            ),
            Finding::AmbiguousParent(id) => {
                format!("reply_to: two posts have the external_id {id:?}; {OTHER_TABLE}")
            }
            Finding::StaysOpen => {
                "locked: the account stays open, as a request or an earlier row set it".into()
            }
            Finding::RepeatedId(id) => {
                format!("external_id: an earlier row is another post with the external_id {id:?}")
            }
            Finding::KeptOrphan => {
                self.kept_orphans.fetch_add(1, Ordering::Relaxed);
                return Ok(());
            }
        };
        if !finding.is_invalid() {
            self.note(line, &cause);
            return Ok(());
        }
        self.invalid(BadLine { line, cause })
            .map_err(|bad| StoreError::new(&*self.fatal.get_or_init(|| bad).cause))
    }

    /// Reports the replies that were kept without a parent. One line covers them all, because they
    /// can be a fifth of a file and the user expects them.
    pub fn note_orphans(&self) {
        let count = self.kept_orphans.load(Ordering::Relaxed);
        if count > 0 {
            terminal::note(format_args!(
                "kept {} without a parent or a quoted post",
                counted(count, "post")
            ));
        }
    }

    fn note(&self, line: u64, cause: &str) {
        let note = || terminal::note(format_args!("skipped {}, line {line}: {cause}", self.file));
        self.reading.suspend(|| self.writing.suspend(note));
    }
}
