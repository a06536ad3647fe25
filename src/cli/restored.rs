//! `fanline restored`.

use anyhow::{Context, Result};

use super::settings::Sources;
use super::{serve, terminal};
use crate::store::postgres::PostgresStore;

pub fn run(sources: Sources) -> Result<()> {
    let store = sources.load()?.store;
    let url = store
        .url
        .as_ref()
        .context("store.url is not set; a restored data folder needs no further step")?;
    serve::runtime()?
        .block_on(PostgresStore::note_restored(url, &store))
        .context("cannot use store.url")?;
    Ok(terminal::print(format_args!(
        "No earlier timeline of the schema {} will be used. Start the nodes.",
        store.schema
    ))?)
}
