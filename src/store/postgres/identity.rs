//! The id under which a store's timelines are kept in Redis.
//!
//! A physical copy of a database equals the original in every table, so nothing that is stored can
//! tell the two apart. But the copy runs on a server that was started at another time. So an id is
//! good for one run of one server, and only running nodes carry it over to the next:
//!
//! - After a restart or a failover, the first node that renews its lease records its id for the new
//!   run. The timelines are kept.
//! - On a copy or a restored snapshot no node comes back, so the first new node records a new id.
//!   It can then neither share the original's timelines nor trust those of a lost future.
//!
//! With each renewal of its lease, a node takes over the id that is recorded. So does a node of a reading
//! region, from its standby.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_postgres::Row;

use super::PostgresStore;
use super::pool::Pool;
use crate::clock::Clock;
use crate::store::{Result, SharedStore};

/// Running nodes renew their leases every second, and need a moment to connect again.
const RETURN_TIME: Duration = Duration::from_millis(2_500);
const CHECK_EVERY: Duration = Duration::from_millis(100);

const MAY_RETURN: &str = "SELECT server_started IS DISTINCT FROM pg_postmaster_start_time()
    AND EXISTS (SELECT FROM fanline.nodes) FROM fanline.state";

const RECORDED_ID_AND_TIME: &str = "SELECT recorded.*,
    (extract(epoch FROM clock_timestamp()) * 1000)::bigint AS now_ms
    FROM fanline.state, fanline.fn_identity(state.id::text) AS recorded";

#[derive(Default)]
pub struct Identity {
    /// As `state.id` holds it.
    stored: Mutex<String>,
    /// The short form for keys.
    name: watch::Sender<String>,
}

impl Identity {
    pub async fn load(&self, pool: &Pool) -> Result<()> {
        self.take_from(&pool.row("SELECT * FROM fanline.fn_identity(NULL)", &[]).await?)
    }

    /// Reads the two columns of `fn_identity`.
    pub fn take_from(&self, row: &Row) -> Result<()> {
        *self.stored.lock() = row.try_get("o_store_id")?;
        self.name.send_replace(row.try_get("o_store_name")?);
        Ok(())
    }

    pub fn stored(&self) -> String {
        self.stored.lock().clone()
    }
}

#[async_trait]
impl SharedStore for PostgresStore {
    fn clock(&self) -> Clock {
        self.clock.clone().into_clock()
    }

    /// It also tells the store from its copies, and from what it was before it was restored.
    fn id(&self) -> watch::Receiver<String> {
        self.identity.name.subscribe()
    }

    async fn refresh_replica(&self) -> Result<()> {
        let asked = Instant::now();
        let row = self.lease.row(RECORDED_ID_AND_TIME, &[]).await?;
        self.clock.set(row.try_get::<_, i64>("now_ms")?.cast_unsigned(), asked);
        self.identity.take_from(&row)
    }

    /// Gives nodes that ran before the server's restart the time to bring their id back.
    async fn wait_for_running_nodes(&self) -> Result<()> {
        let began = Instant::now();
        while began.elapsed() < RETURN_TIME && self.log.value(MAY_RETURN, &[]).await? {
            tokio::time::sleep(CHECK_EVERY).await;
        }
        self.identity.load(&self.log).await
    }
}
