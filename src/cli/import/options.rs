//! The options that say how a file's rows are read. A dump takes none of them.

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;

use super::rows::Kind;

#[derive(clap::Args, Default, PartialEq)]
pub struct RowOptions {
    /// Report invalid rows and import the others
    #[arg(long)]
    pub skip_invalid: bool,
    /// Read a field from a column of another name, or from a nested JSON key like tweet.id
    #[arg(long, value_name = "FIELD=COLUMN", value_parser = assignment)]
    pub map: Vec<Assignment>,
    /// Give a field the same value in every row
    #[arg(long, value_name = "FIELD=VALUE", value_parser = assignment)]
    pub set: Vec<Assignment>,
    /// Columns of the file to leave out, separated by commas
    #[arg(long, value_name = "COLUMNS")]
    pub ignore: Vec<String>,
    /// Read an unquoted cell that holds this word, like NULL or NA, as empty
    #[arg(long, value_name = "WORD")]
    pub null: Vec<String>,
    /// Read an unquoted cell that holds this word, like NULL or NA, as that word
    #[arg(long, value_name = "WORD")]
    pub literal: Vec<String>,
    /// How created_at is written: like '%d/%m/%Y %H:%M', %s for Unix seconds, or ms for Unix
    /// milliseconds [default: ISO 8601]
    #[arg(long, value_name = "FORMAT")]
    pub date_format: Option<String>,
    /// Put this before each post id in the file: external_id, reply_to, quote_of, and the post of a like or a repost
    #[arg(long, value_name = "PREFIX")]
    pub id_prefix: Option<String>,
    /// Put this before reply_to, for parents from another table [default: the --id-prefix]
    #[arg(long, value_name = "PREFIX")]
    pub parent_prefix: Option<String>,
    /// What to do with a post whose parent or quoted post is neither stored nor in the file [default: refuse]
    #[arg(long)]
    pub orphans: Option<Orphans>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Orphans {
    /// Treat the row as invalid
    Refuse,
    /// Import it without that link
    Keep,
}

/// The two sides of `FIELD=COLUMN` or `FIELD=VALUE`.
#[derive(Clone, PartialEq)]
pub struct Assignment {
    pub field: String,
    pub value: String,
}

fn assignment(text: &str) -> Result<Assignment, &'static str> {
    match text.split_once('=') {
        Some((field, value)) if !value.is_empty() => {
            Ok(Assignment { field: field.into(), value: value.into() })
        }
        _ => Err("expected a field, an equals sign and something after it"),
    }
}

impl RowOptions {
    /// Refuses an option that would have no effect, because its user expects one.
    pub fn check(&self, kind: Kind, is_json: bool) -> Result<()> {
        ensure!(
            self.id_prefix.is_none() || matches!(kind, Kind::Posts | Kind::Likes | Kind::Reposts),
            "--id-prefix is for the ids of posts, which only posts, likes and reposts have"
        );
        ensure!(
            kind == Kind::Posts || (self.parent_prefix.is_none() && self.orphans.is_none()),
            "--parent-prefix and --orphans are only for posts"
        );
        ensure!(
            !is_json || (self.null.is_empty() && self.literal.is_empty()),
            "--null and --literal are for unquoted cells; in JSON a string is always read as it is"
        );
        if let Some(word) = self.null.iter().find(|word| self.literal.contains(word)) {
            bail!("--null and --literal both name {word:?}");
        }
        Ok(())
    }

    pub fn keeps_orphans(&self) -> bool {
        self.orphans == Some(Orphans::Keep)
    }
}
