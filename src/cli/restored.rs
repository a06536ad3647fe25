//! `fanline restored`.

use anyhow::{Context, Result};

use super::settings::Sources;
use super::{serve, shared_store, terminal};

pub fn run(sources: Sources) -> Result<()> {
    let settings = sources.load()?;
    let url = settings.store.url.as_ref();
    let url = url.context("store.url is not set; a restored data folder needs no further step")?;
    let store = serve::runtime()?.block_on(shared_store::note_restored(url, &settings))?;
    Ok(terminal::print(format_args!(
        "No earlier timeline of {store} will be used. Start the nodes."
    ))?)
}
