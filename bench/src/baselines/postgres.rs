//! PostgreSQL alone, with everything in its buffers, and no HTTP or JSON.

use std::cell::Cell;
use std::net::SocketAddr;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::pin::pin;
use std::process::{Command, Stdio};
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use tempfile::TempDir;
use tokio_postgres::binary_copy::BinaryCopyInWriter;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, NoTls, Statement};

use crate::load::{self, Pace, Timings};
use crate::process::{self, Cores, Process};
use crate::workload::{Posts, Workload, text};

/// Durability is off to load faster. It does not touch reads.
const SETTINGS: [&str; 9] = [
    "shared_buffers=2GB",
    "maintenance_work_mem=1GB",
    "jit=off",
    "random_page_cost=1",
    "plan_cache_mode=force_generic_plan",
    "autovacuum=off",
    "fsync=off",
    "unix_socket_directories=",
    "listen_addresses=127.0.0.1",
];
const NOBODY: u32 = 65_534;

/// A connection with the feed's query prepared.
pub struct Session {
    db: Client,
    feed: Statement,
    /// The process that serves it.
    pub pid: u32,
}

pub struct Postgres {
    workload: Rc<Workload>,
    address: SocketAddr,
    process: Process,
    turn: Cell<usize>,
    _folder: TempDir,
}

/// Debian keeps the server's programs off the path.
pub fn program(name: &str) -> PathBuf {
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    versions
        .map(|it| it.path().join("bin").join(name))
        .filter(|it| it.exists())
        .max()
        .unwrap_or(name.into())
}

impl Postgres {
    pub async fn load(cores: &Cores, workload: Rc<Workload>) -> Result<Self> {
        let (folder, address) = (TempDir::new()?, process::free_address()?);
        // PostgreSQL refuses to run as root.
        let is_root = folder.path().metadata()?.uid() == 0;
        chown(folder.path(), is_root.then_some(NOBODY), None)?;
        let command = |name| {
            let mut command = Command::new(program(name));
            command.current_dir(folder.path()).args(["-D", "data"]);
            if is_root {
                command.uid(NOBODY).gid(NOBODY);
            }
            command
        };
        process::output(command("initdb").args([
            "-U",
            "bench",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--locale=C",
            "-N",
        ]))?;
        let mut server = command("postgres");
        server
            .args(["-p", &address.port().to_string()])
            .args(SETTINGS.iter().flat_map(|it| ["-c", it]));
        let process = cores.serve(server.stderr(Stdio::null()), address)?;
        let postgres = Self { workload, address, process, turn: Cell::new(0), _folder: folder };
        postgres.fill().await?;
        postgres.check().await?;
        Ok(postgres)
    }

    /// It listens a moment before it takes logins.
    async fn connect(&self) -> Result<Client> {
        let config =
            format!("host=127.0.0.1 port={} user=bench dbname=postgres", self.address.port());
        let mut tries = 0..300;
        loop {
            match tokio_postgres::connect(&config, NoTls).await {
                Ok((client, connection)) => {
                    tokio::spawn(connection);
                    return Ok(client);
                }
                Err(_) if tries.next().is_some() => {
                    tokio::time::sleep(Duration::from_millis(100)).await
                }
                Err(error) => return Err(error.into()),
            }
        }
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

    pub async fn session(&self) -> Result<Session> {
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

impl Drop for Postgres {
    fn drop(&mut self) {
        drop(self.process.interrupt());
    }
}
