//! A workload's history in a store.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Instant;

use anyhow::Result;
use fanline::clock::Clock;
use fanline::model::{Edge, UserId};
use fanline::settings::Limits;
use fanline::store::sqlite::SqliteStore;
use fanline::store::{DatedPost, Import, ImportPart, Store};
use fanline::write::PostFields;
use tempfile::TempDir;

use crate::process::DATABASE;
use crate::workload::{Workload, text};

pub const HISTORY_MS: u64 = 30 * 86_400_000;
const ROWS_PER_PART: usize = 4_096;

pub fn id(user: u32) -> Result<UserId> {
    Ok(format!("u{user}").parse()?)
}

/// Returns how many rows it imported a second.
pub async fn import(workload: &Workload, store: &dyn Store) -> Result<f64> {
    let (clock, began) = (Clock::system(), Instant::now());
    let (sender, parts) = tokio::sync::mpsc::channel(4);
    let (start_ms, posts) = (clock.now_ms() - HISTORY_MS, workload.history.len() as u64);
    let dated = |(number, &author): (u32, &u32)| {
        let fields = PostFields { text: Some(text(number)), ..PostFields::default() };
        let created_ms = start_ms + HISTORY_MS * u64::from(number) / posts;
        let draft = fields.validate(&Limits::default())?;
        Ok(DatedPost { line: 0, author: id(author)?, created_ms, draft })
    };
    let feed = async {
        let mut follows = workload.follows().map(|(from, to)| Ok((id(from)?, id(to)?))).peekable();
        while follows.peek().is_some() {
            let part = follows.by_ref().take(ROWS_PER_PART).collect::<Result<_>>()?;
            sender.send(ImportPart::Edges(Edge::Follow, part)).await?;
        }
        let mut posts = (0..).zip(&workload.history).map(dated).peekable();
        while posts.peek().is_some() {
            let part = posts.by_ref().take(ROWS_PER_PART).collect::<Result<_>>()?;
            sender.send(ImportPart::Posts(part)).await?;
        }
        anyhow::Ok(sender.send(ImportPart::End).await?)
    };
    let (progress, report) = (Box::new(drop), Box::new(|_, _| Ok(())));
    let import = async {
        Ok(store.import(Import { parts, progress, report, clock, keep_orphans: false }).await?)
    };
    tokio::try_join!(feed, import)?;
    Ok((workload.follows().count() + workload.history.len()) as f64 / began.elapsed().as_secs_f64())
}

/// In SQLite, imported once and copied for each server.
pub struct Data {
    pub workload: Rc<Workload>,
    folder: TempDir,
}

impl Data {
    pub async fn import(workload: Workload) -> Result<Self> {
        let folder = TempDir::new()?;
        let store = SqliteStore::open(&folder.path().join(DATABASE))?;
        import(&workload, &store).await?;
        Ok(Self { workload: Rc::new(workload), folder })
    }

    /// Synced, so that no measure pays for writing it out.
    pub fn copy_to(&self, folder: &Path) -> Result<PathBuf> {
        let copy = folder.join(DATABASE);
        std::fs::copy(self.folder.path().join(DATABASE), &copy)?;
        std::fs::File::open(&copy)?.sync_all()?;
        Ok(copy)
    }
}
