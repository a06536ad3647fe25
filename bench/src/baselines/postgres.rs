//! PostgreSQL alone, with everything in its buffers, and no HTTP or JSON.

use std::cell::Cell;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;
use tokio_postgres::binary_copy::BinaryCopyInWriter;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, NoTls, Statement};

use crate::load::{self, Pace, Timings};
use crate::process::Cores;
use crate::workload::{Posts, Workload, text};

/// Durability is off to load faster. It does not touch reads.
const SETTINGS: [&str; 7] = [
    "shared_buffers=2GB",
    "maintenance_work_mem=1GB",
    "jit=off",
    "random_page_cost=1",
    "plan_cache_mode=force_generic_plan",
    "autovacuum=off",
    "fsync=off",
];

const CLIENTS: usize = 4;

/// A connection with the feed's query prepared.
pub struct Session {
    db: Client,
    feed: Statement,
    /// The process that serves it.
    pub pid: u32,
}

pub struct Postgres {
    workload: Rc<Workload>,
    server: fanline_testbed::Postgres,
    turn: Cell<usize>,
}

impl Postgres {
    pub async fn load(cores: &Cores, workload: Rc<Workload>) -> Result<Self> {
        let server = cores.on_servers_core(|| fanline_testbed::Postgres::start(&SETTINGS))?;
        let postgres = Self { workload, server, turn: Cell::new(0) };
        postgres.fill().await?;
        postgres.check().await?;
        Ok(postgres)
    }

    async fn connect(&self) -> Result<Client> {
        let (client, connection) = tokio_postgres::connect(&self.server.url(), NoTls).await?;
        tokio::spawn(connection);
        Ok(client)
    }

    async fn fill(&self) -> Result<()> {
        let db = self.connect().await?;
        db.batch_execute(
            "CREATE UNLOGGED TABLE follows (follower int, followee int);
             CREATE UNLOGGED TABLE posts (id int, author int, text text)",
        )
        .await?;
        let sink = db.copy_in("COPY follows FROM STDIN BINARY").await?;
        let mut rows = pin!(BinaryCopyInWriter::new(sink, &[Type::INT4, Type::INT4]));
        for (from, to) in self.workload.follows() {
            rows.as_mut().write(&[&from.cast_signed(), &to.cast_signed()]).await?;
        }
        rows.finish().await?;
        let sink = db.copy_in("COPY posts FROM STDIN BINARY").await?;
        let mut rows = pin!(BinaryCopyInWriter::new(sink, &[Type::INT4, Type::INT4, Type::TEXT]));
        for (number, author) in (0_u32..).zip(&self.workload.history) {
            rows.as_mut()
                .write(&[&number.cast_signed(), &author.cast_signed(), &text(number)])
                .await?;
        }
        rows.finish().await?;
        for statement in [
            "ALTER TABLE follows ADD PRIMARY KEY (follower, followee)",
            "ALTER TABLE posts ADD PRIMARY KEY (id)",
            "CREATE INDEX ON posts (author, id DESC)",
            "VACUUM (FREEZE, ANALYZE)",
        ] {
            db.batch_execute(statement).await?;
        }
        Ok(())
    }

    /// A new session is slow until it has touched the shared buffers, so each has read for a while.
    pub async fn warm_sessions(&self, length: Duration) -> Result<Vec<Session>> {
        let sessions = try_join_all((0..CLIENTS).map(|_| self.session())).await?;
        self.read(&sessions, Pace::FlatOut(length)).await?;
        Ok(sessions)
    }

    async fn session(&self) -> Result<Session> {
        let db = self.connect().await?;
        let feed = db.prepare_typed(include_str!("feed.sql"), &[Type::INT4]).await?;
        let pid =
            db.query_one("SELECT pg_backend_pid()", &[]).await?.get::<_, i32>(0).cast_unsigned();
        Ok(Session { db, feed, pid })
    }

    /// It also warms the buffers.
    async fn check(&self) -> Result<()> {
        let (Session { db, feed, .. }, posts) = (self.session().await?, Posts::of(&self.workload));
        for &reader in self.workload.readers.iter().take(1_000) {
            let rows = db.query(&feed, &[&reader.cast_signed()]).await?;
            posts.check(
                &self.workload,
                reader,
                &rows.iter().map(|row| row.get(2)).collect::<Vec<_>>(),
            )?;
        }
        Ok(())
    }

    /// First pages, going on with the readers whom the last call did not reach.
    pub async fn read(&self, sessions: &[Session], pace: Pace) -> Result<Timings> {
        let readers = &self.workload.readers;
        load::drive(sessions.iter().collect(), pace, async |Session { db, feed, .. }, _| {
            let turn = self.turn.replace(self.turn.get() + 1);
            db.query(feed, &[&readers[turn % readers.len()].cast_signed()]).await?;
            Ok(())
        })
        .await
    }
}
