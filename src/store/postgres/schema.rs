//! Creates the schema or brings it up to date, and installs this release's routines in it.
//!
//! Every call to the store is a call of a PL/pgSQL routine. The server prepares a routine's
//! statements once for each of its processes, and a routine carries its own planner settings, so
//! nothing depends on a session and any pooler will do. A routine's name begins with a hash of all
//! their text, so nodes of two releases with the same format can run side by side, each with its own.

use std::time::Instant;

use tokio_postgres::{Client, Transaction};

use super::params::typed;
use super::pool::NO_TIMEOUTS;
use super::{HAS_RUNNING_NODES, OpenError, routines};
use crate::log_limiter::LogLimiter;
use crate::store::sql::log_upgrade;
use crate::store::{Found, LEASE};

/// Entry `n` takes the format from version `n` to `n + 1`. A released entry never changes.
const MIGRATIONS: &[&str] = &[
    include_str!("sql/001_initial.sql"),
    include_str!("sql/002_ranking.sql"),
    include_str!("sql/003_tuning.sql"),
    include_str!("sql/004_rows.sql"),
    include_str!("sql/005_sources.sql"),
    include_str!("sql/006_notifications.sql"),
];

/// For a routine whose every query is a lookup or a range in an index, however small the tables
/// were when it was planned. Those that it calls inherit the settings. It waits only briefly for
/// any lock, since a pooler may not pass a cancellation on.
const BY_INDEX: &str = "LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET jit = off
    SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off
    SET enable_hashjoin = off SET enable_mergejoin = off SET enable_memoize = off SET enable_material = off
    SET max_parallel_workers_per_gather = 0 SET lock_timeout = '1s'";

/// A node that is frozen or cut off serves stale answers for `feed.stale_limit`, by default a minute.
const MAY_SERVE_STALE_ANSWERS: &str = "SELECT EXISTS (SELECT FROM fanline.nodes
    WHERE expires BETWEEN clock_timestamp() - interval '1 minute' AND clock_timestamp() + interval '1 minute')";

const OLDEST_SERVER: i32 = 15;

macro_rules! refuse {
    ($cause:literal) => {
        return Err(OpenError::Unfit(format!($cause)))
    };
}

/// The most that opening may do to the tables.
#[derive(Clone, Copy, PartialEq)]
pub enum Permission {
    /// It cannot even install routines.
    ReadReplica,
    Read,
    Migrate,
    Create,
}

#[derive(Clone)]
pub struct Schema {
    name: String,
    tables: String,
    /// How the names of this release's routines begin.
    prefix: String,
    routines: String,
}

/// What a schema has, if Fanline can use it at all.
struct Survey {
    exists: bool,
    may_create: bool,
    /// It is 0 if the schema has no store.
    version: usize,
    missing_migrations: &'static [&'static str],
    has_routines: bool,
}

fn routines() -> String {
    [include_str!("sql/locking.sql"), &routines::text()].concat().replace("BY_INDEX", BY_INDEX)
}

impl Schema {
    /// The name needs no escaping.
    pub fn new(name: &str) -> Self {
        let prefix = format!("r{}_", &blake3::hash(routines().as_bytes()).to_hex()[..8]);
        let (tables, routines) = (format!("\"{name}\"."), format!("\"{name}\".{prefix}"));
        Self { name: name.into(), tables, prefix, routines }
    }

    /// SQL is written with `fanline.` for the schema, and `fanline.fn_` for a routine.
    pub fn qualify(&self, sql: &str) -> String {
        sql.replace("fanline.fn_", &self.routines).replace("fanline.", &self.tables)
    }

    /// Running nodes could not live with a new format. One that has just been killed still holds its
    /// lease for a moment.
    async fn wait_for_nodes_to_stop(&self, tx: &Transaction<'_>) -> Result<(), OpenError> {
        let holds = async |sql| tx.query_typed_one(&self.qualify(sql), &[]).await?.try_get(0);
        let (began, warnings) = (Instant::now(), LogLimiter::default());
        while holds(MAY_SERVE_STALE_ANSWERS).await? {
            if began.elapsed() > LEASE && holds(HAS_RUNNING_NODES).await? {
                refuse!(
                    "its format must be upgraded, and nodes of an older release are running \
                    on it; stop all of them first"
                );
            } else if began.elapsed() > LEASE && warnings.is_due() {
                tracing::warn!("a node did not stop cleanly, so the upgrade waits up to a minute");
            }
            tokio::time::sleep(LEASE / 20).await;
        }
        Ok(())
    }

    async fn survey(&self, tx: &Transaction<'_>) -> Result<Survey, OpenError> {
        let (name, survey) = (&self.name, include_str!("sql/survey.sql"));
        let found = tx.query_typed_one(survey, &typed(params![self.name, self.prefix])).await?;
        let (server, encoding): (i32, String) =
            (found.try_get("server")?, found.try_get("encoding")?);
        if server < OLDEST_SERVER {
            refuse!("it is PostgreSQL {server}; Fanline needs {OLDEST_SERVER} or later");
        }
        if !["UTF8", "SQL_ASCII"].contains(&&*encoding) {
            refuse!("its encoding is {encoding}; Fanline needs UTF8");
        }
        let version = if found.try_get("is_ours")? {
            let version = self.qualify("SELECT version FROM fanline.fanline_format");
            tx.query_typed_one(&version, &[]).await?.try_get::<_, i32>(0)? as usize
        } else if found.try_get("has_tables")? {
            refuse!("the schema {name} has another program's tables; set store.schema");
        } else {
            0
        };
        let Some(missing_migrations) = MIGRATIONS.get(version..) else {
            let known = MIGRATIONS.len();
            refuse!(
                "it has format version {version} and this Fanline reads up to {known}; use a newer release"
            );
        };
        Ok(Survey {
            exists: found.try_get("has_schema")?,
            may_create: found.try_get("may_create")?,
            version,
            missing_migrations,
            has_routines: found.try_get("has_routines")?,
        })
    }

    /// Fails if [`Self::prepare`] could not do its work, and does none of it.
    pub async fn check(&self, db: &mut Client) -> Result<Found, OpenError> {
        let (name, survey) = (&self.name, self.survey(&db.transaction().await?).await?);
        let is_ready = survey.missing_migrations.is_empty() && survey.has_routines;
        if !is_ready && !survey.may_create {
            refuse!(
                "its user lacks the privilege CREATE, which setting up the schema {name} needs"
            );
        }
        Ok(match survey.version {
            0 => Found::Nothing,
            _ if survey.missing_migrations.is_empty() => Found::Current,
            _ => Found::Older,
        })
    }

    /// In one transaction, under a lock, so any number of nodes can start at once. A schema that it
    /// refuses is left untouched.
    pub async fn prepare(&self, db: &mut Client, permission: Permission) -> Result<(), OpenError> {
        let tx = db.transaction().await?;
        tx.batch_execute(&format!(
            "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; {NO_TIMEOUTS};
             SET LOCAL idle_in_transaction_session_timeout = '10s';
             SELECT pg_advisory_xact_lock(x'46616e6c'::integer, 0)",
        ))
        .await?;
        let Survey { exists, version, missing_migrations: missing, has_routines, .. } =
            self.survey(&tx).await?;
        let name = &self.name;
        if version == 0 && permission != Permission::Create {
            refuse!("it has no Fanline store in the schema {name} (store.schema)");
        }
        let run = async |sql: &str| tx.batch_execute(&self.qualify(sql)).await;
        if !exists {
            run(&format!("CREATE SCHEMA \"{name}\"")).await?;
        }
        if version == 0 {
            run("CREATE TABLE fanline.fanline_format AS SELECT 0 AS version").await?;
        }
        let is_current = missing.is_empty() && has_routines;
        if permission == Permission::ReadReplica && !is_current {
            refuse!("it is of another release; start this release in the writing region first");
        }
        if permission == Permission::Read && !missing.is_empty() {
            refuse!(
                "it is of an older release; use that release's binary, or take a backup with it and then upgrade"
            );
        }
        if version > 0 && !missing.is_empty() {
            self.wait_for_nodes_to_stop(&tx).await?;
            // An import holds no lease. Its steps take the tables in any order, and could deadlock with ours.
            run("SELECT pg_advisory_xact_lock(x'46616e6c'::integer, 'fanline.log'::regclass::integer)")
                .await?;
            run(include_str!("sql/drop_routines.sql")).await?;
        }
        if !missing.is_empty() {
            // The table has no key, and a publication of all tables forbids updating such a one.
            run("ALTER TABLE fanline.fanline_format REPLICA IDENTITY FULL").await?;
        }
        for migration in missing {
            run(migration).await?;
            run("UPDATE fanline.fanline_format SET version = version + 1").await?;
        }
        if !is_current {
            run(&routines()).await?;
        }
        tx.commit().await?;
        log_upgrade(name, version, missing.len());
        Ok(())
    }
}
