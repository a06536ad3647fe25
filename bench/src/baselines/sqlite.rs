//! One transaction for each post, with Fanline's schema and sync, and without HTTP.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use fanline::clock::Clock;
use fanline::settings::Settings;
use fanline::store::sqlite::SqliteStore;
use fanline::store::{Action, Rules, Store, Write};
use fanline::write::PostFields;

use crate::workload::text;

/// Prints the posts a second.
pub fn run(database: &str, ms: &str) -> Result<()> {
    let (store, settings, clock) =
        (SqliteStore::open(Path::new(database))?, Settings::default(), Clock::system());
    let (runtime, length) = (crate::process::runtime()?, Duration::from_millis(ms.parse()?));
    let commit = |n: u32| -> Result<()> {
        let draft = PostFields { text: Some(text(n)), ..PostFields::default() }
            .validate(&settings.limits)?;
        // So few authors that their pages stay cached, which favours this baseline.
        let author = format!("u{}", n % 100).parse()?;
        let post = Write::By(author, Action::Post { draft, idempotency_key: None });
        let commit = store.commit(vec![post], Rules::of(&settings), clock.now_ms());
        Ok(runtime.block_on(commit)?.outcomes.remove(0).map(drop)?)
    };
    // Until the write-ahead log has its full size, each sync also writes the file's metadata.
    let mut size = None;
    while size.replace(std::fs::metadata(format!("{database}-wal"))?.len()) != size {
        (0..100).try_for_each(commit)?;
    }
    let (began, mut posts) = (Instant::now(), 0);
    while began.elapsed() < length {
        commit(posts)?;
        posts += 1;
    }
    println!("{}", f64::from(posts) / began.elapsed().as_secs_f64());
    Ok(())
}
