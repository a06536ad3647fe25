//! A workload's history in a store.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Instant;

use anyhow::Result;
use fanline::clock::{Clock, rfc_3339};
use fanline::model::{Edge, UserId};
use fanline::settings::Limits;
use fanline::store::sqlite::SqliteStore;
use fanline::store::{DatedPost, Import, ImportPart, Store};
use fanline::write::PostFields;
use fanline_testbed::output;
use tempfile::TempDir;

use crate::process::{self, DATABASE};
use crate::workload::{LARGE_CHANNEL, RARE_KIND, Workload, text};

pub const HISTORY_MS: u64 = 30 * 86_400_000;
const ROWS_PER_PART: usize = 4_096;

pub fn id(user: u32) -> Result<UserId> {
    Ok(format!("u{user}").parse()?)
}

fn created_ms(workload: &Workload, now_ms: u64, post: u32) -> u64 {
    now_ms - HISTORY_MS + HISTORY_MS * u64::from(post) / workload.history.len() as u64
}

/// Returns how many rows it imported a second.
pub async fn import(workload: &Workload, store: &dyn Store) -> Result<f64> {
    let (clock, began) = (Clock::system(), Instant::now());
    let (sender, parts) = tokio::sync::mpsc::channel(4);
    let now_ms = clock.now_ms();
    let dated = |(number, &author): (u32, &u32)| {
        let kind = RARE_KIND.parse().ok().filter(|_| workload.is_of_rare_kind(number));
        let fields = PostFields { text: Some(text(number)), kind, ..PostFields::default() };
        let created_ms = created_ms(workload, now_ms, number);
        let draft = fields.validate(&Limits::default())?;
        Ok(DatedPost { line: 0, author: id(author)?, created_ms, draft })
    };
    let feed = async {
        let mut follows = workload.follows().map(|(from, to)| Ok((id(from)?, id(to)?))).peekable();
        while follows.peek().is_some() {
            let part = follows.by_ref().take(ROWS_PER_PART).collect::<Result<_>>()?;
            sender.send(ImportPart::Edges(Edge::Follow, part)).await?;
        }
        let fans = Vec::from_iter(workload.first_fan()..workload.first_fan() + workload.fans);
        for fans in fans.chunks(ROWS_PER_PART) {
            let part = fans
                .iter()
                .map(|&fan| Ok((id(fan)?, LARGE_CHANNEL.parse()?)))
                .collect::<Result<_>>()?;
            sender.send(ImportPart::Edges(Edge::ChannelFollow, part)).await?;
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
    /// The build of Fanline that has made it, and that serves it. `None` for this one.
    pub program: Option<PathBuf>,
    folder: TempDir,
}

impl Data {
    pub async fn import(workload: Workload) -> Result<Self> {
        let folder = TempDir::new()?;
        let store = SqliteStore::open(&folder.path().join(DATABASE))?;
        import(&workload, &store).await?;
        Ok(Self { workload: Rc::new(workload), program: None, folder })
    }

    /// Has another build of Fanline import the follows and the history, so that they are in its own format. With
    /// a `store_url` they go there, and the folder stays empty.
    pub fn import_with(
        program: &Path,
        workload: Rc<Workload>,
        store_url: Option<&str>,
    ) -> Result<Self> {
        let (folder, now_ms) = (TempDir::new()?, Clock::system().now_ms());
        let import = |kind: &str, header: &str, rows: &mut dyn Iterator<Item = String>| {
            let path = folder.path().join("rows.csv");
            let mut file = BufWriter::new(File::create(&path)?);
            [header.to_owned()]
                .into_iter()
                .chain(rows)
                .try_for_each(|row| writeln!(file, "{row}"))?;
            file.flush()?;
            let mut command = process::fanline(Some(program))?;
            command.envs(store_url.map(|url| ("FANLINE_STORE_URL", url)));
            output(command.args(["import", kind]).arg(&path).arg("--data").arg(folder.path()))?;
            anyhow::Ok(std::fs::remove_file(path)?)
        };
        import(
            "follows",
            "follower,followee",
            &mut workload.follows().map(|(from, to)| format!("u{from},u{to}")),
        )?;
        let post = |(number, author): (u32, &u32)| {
            format!(
                "u{author},{},{}",
                rfc_3339(created_ms(&workload, now_ms, number)),
                text(number)
            )
        };
        import("posts", "author,created_at,text", &mut (0..).zip(&workload.history).map(post))?;
        Ok(Self { workload, program: Some(program.into()), folder })
    }

    /// Synced, so that no measure pays for writing it out.
    pub fn copy_to(&self, folder: &Path) -> Result<PathBuf> {
        let copy = folder.join(DATABASE);
        std::fs::copy(self.folder.path().join(DATABASE), &copy)?;
        File::open(&copy)?.sync_all()?;
        Ok(copy)
    }
}
