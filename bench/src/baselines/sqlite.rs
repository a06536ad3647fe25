//! One transaction for each post, with Fanline's schema and sync, and without HTTP.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use fanline::clock::Clock;
use fanline::settings::Settings;
use fanline::store::sqlite::SqliteStore;
use fanline::store::{Action, Rules, Store, Write};
use fanline::write::PostFields;

use crate::load::{self, Pace};
use crate::workload::text;

/// Prints the posts a second.
pub fn run(database: &str, ms: &str) -> Result<()> {
    let (store, settings, clock) =
        (SqliteStore::open(Path::new(database))?, Settings::default(), Clock::system());
    let pace = Pace::FlatOut(Duration::from_millis(ms.parse()?));
    let timings =
        crate::process::runtime()?.block_on(load::drive(vec![()], pace, async |(), n| {
            let draft = PostFields { text: Some(text(n as u32)), ..PostFields::default() }
                .validate(&settings.limits)?;
            // So few authors that their pages stay cached, which favours this baseline.
            let post = Write::By(
                format!("u{}", n % 100).parse()?,
                Action::Post { draft, idempotency_key: None },
            );
            store
                .commit(vec![post], Rules::of(&settings), clock.now_ms())
                .await?
                .outcomes
                .remove(0)?;
            Ok(())
        }))?;
    println!("{}", timings.rate());
    Ok(())
}
