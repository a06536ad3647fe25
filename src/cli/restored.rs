//! `fanline restored`.

use anyhow::{Result, bail};

use super::backends::Opened;
use super::settings::Sources;
use super::{serve, terminal};

pub fn run(sources: Sources) -> Result<()> {
    let settings = sources.load()?;
    if settings.store.url.is_none() {
        bail!("store.url is not set; a restored data folder needs no further step");
    }
    serve::runtime()?.block_on(async {
        if let Opened::Postgres(store) = Opened::new(&settings, 0).await? {
            store.note_restored().await?;
        }
        Ok(terminal::print("No earlier timeline will be used. Start the nodes.")?)
    })
}
