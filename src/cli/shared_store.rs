//! Opens the store that `store.url` names. Only this file knows which stores a build has.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use crate::settings::Settings;
use crate::store::postgres::PostgresStore;
use crate::store::{Found, SharedStore};
use crate::timelines::Timelines;

const CANNOT_OPEN: &str = "cannot open store.url";

pub struct Opened {
    pub store: Arc<dyn SharedStore>,
    /// `None` unless `timelines.durable` is set.
    pub durable_timelines: Option<Arc<dyn Timelines>>,
}

pub async fn open(url: &str, settings: &Settings) -> Result<Opened> {
    if settings.store.is_cassandra() {
        return cassandra::open(settings).await;
    }
    let store = match settings.region.is_reading() {
        true => PostgresStore::open_replica(url, &settings.store).await,
        false => PostgresStore::open(url, &settings.store).await,
    };
    Ok(Opened { store: Arc::new(store.context(CANNOT_OPEN)?), durable_timelines: None })
}

pub async fn open_read_only(url: &str, settings: &Settings) -> Result<Arc<dyn SharedStore>> {
    if settings.store.is_cassandra() {
        return cassandra::open_read_only(settings).await;
    }
    let store = match settings.region.is_reading() {
        true => PostgresStore::open_replica(url, &settings.store).await,
        false => PostgresStore::open_read_only(url, &settings.store).await,
    };
    Ok(Arc::new(store.context(CANNOT_OPEN)?))
}

/// Connects as a node would, and changes nothing.
pub async fn check(url: &str, settings: &Settings) -> Result<Found> {
    if settings.region.is_reading() {
        open_read_only(url, settings).await.map(|_| Found::Current)
    } else if settings.store.is_cassandra() {
        cassandra::check(settings).await
    } else {
        Ok(PostgresStore::check(url, &settings.store).await?)
    }
}

/// For the commands that change the store.
pub fn refuse_in_reading_region(settings: &Settings) -> Result<()> {
    ensure!(
        !settings.region.is_reading(),
        "region.writer_url is set, so store.url names a replica; run this with the writing region's settings"
    );
    Ok(())
}

/// Voids all that was derived from the store before it went back in time. Returns what to call the store.
pub async fn note_restored(url: &str, settings: &Settings) -> Result<String> {
    refuse_in_reading_region(settings)?;
    if settings.store.is_cassandra() {
        return cassandra::note_restored(settings).await.map(|()| "the keyspace".into());
    }
    PostgresStore::note_restored(url, &settings.store).await.context("cannot use store.url")?;
    Ok(format!("the schema {}", settings.store.schema))
}

#[cfg(feature = "cassandra")]
mod cassandra {
    use super::*;
    use crate::store::cassandra::CassandraStore;

    const CANNOT_OPEN: &str = "cannot open the store";

    pub async fn open(settings: &Settings) -> Result<Opened> {
        let store = Arc::new(CassandraStore::open(settings).await.context(CANNOT_OPEN)?);
        let timelines = || Arc::new(store.timelines(&settings.timelines)) as _;
        Ok(Opened { durable_timelines: settings.timelines.durable.then(timelines), store })
    }

    pub async fn open_read_only(settings: &Settings) -> Result<Arc<dyn SharedStore>> {
        Ok(Arc::new(CassandraStore::open_read_only(settings).await.context(CANNOT_OPEN)?))
    }

    pub async fn check(settings: &Settings) -> Result<Found> {
        Ok(CassandraStore::check(settings).await?)
    }

    pub async fn note_restored(settings: &Settings) -> Result<()> {
        CassandraStore::note_restored(settings).await.context("cannot use the store")
    }
}

#[cfg(not(feature = "cassandra"))]
mod cassandra {
    pub use self::refuse as check;
    pub use self::refuse as open;
    pub use self::refuse as open_read_only;
    pub use self::refuse as note_restored;
    use super::*;

    pub async fn refuse<T>(_: &Settings) -> Result<T> {
        anyhow::bail!(
            "store.url names Cassandra, and this build lacks the Cargo feature `cassandra`; \
             build it with --features cassandra"
        )
    }
}
