//! PostgreSQL, and a pooler in front of it.

use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::Certificates;
use crate::process::{Home, Running, Signal, free_port, output, system_program, wait_until};

const RECENT_PROGRAMS: &str = "/opt/fanline-testbed/postgresql/bin";

pub struct Postgres {
    running: Option<Running>,
    home: Home,
    /// The folder of the server's programs.
    programs: PathBuf,
    pub port: u16,
    settings: Vec<String>,
}

impl Postgres {
    /// Debian keeps the server's programs off the path.
    pub fn program(name: &str) -> PathBuf {
        let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let installed =
            versions.map(|it| it.path().join("bin").join(name)).filter(|it| it.exists());
        installed.max().unwrap_or(name.into())
    }

    /// Each setting is `name=value`. Its one user is `app`, who needs no password.
    pub fn start(settings: &[&str]) -> Result<Self> {
        Self::start_from(Self::program("initdb").with_file_name(""), settings)
    }

    /// PostgreSQL 17 or later, which `testbed/install` adds if the system's is older.
    pub fn start_recent(settings: &[&str]) -> Result<Self> {
        match Path::new(RECENT_PROGRAMS).exists() {
            true => Self::start_from(RECENT_PROGRAMS.into(), settings),
            false => Self::start(settings),
        }
    }

    fn start_from(programs: PathBuf, settings: &[&str]) -> Result<Self> {
        let home = Home::new()?;
        let options = ["-D", "data", "-U", "app", "-A", "trust", "-E", "UTF8", "--locale=C", "-N"];
        output(home.command(&programs.join("initdb")).args(options))
            .context("see testbed/install")?;
        let local = ["listen_addresses=127.0.0.1", "unix_socket_directories="];
        let settings = local.iter().chain(settings).map(ToString::to_string).collect();
        let mut postgres = Self { running: None, home, programs, port: free_port(), settings };
        postgres.resume()?;
        Ok(postgres)
    }

    /// A server of its own on a copy that `pg_basebackup` makes of this one.
    pub fn copy(&self) -> Result<Self> {
        self.copy_with(self.port, free_port(), &[])
    }

    /// A copy that goes on to follow this server.
    pub fn standby(&self) -> Result<Self> {
        self.standby_through(self.port, free_port())
    }

    /// The same on a given port, by way of a proxy to this server.
    pub fn standby_through(&self, proxy_port: u16, port: u16) -> Result<Self> {
        self.copy_with(proxy_port, port, &["--write-recovery-conf"])
    }

    fn copy_with(&self, from_port: u16, port: u16, options: &[&str]) -> Result<Self> {
        let home = Home::new()?;
        let mut backup = home.command(&self.programs.join("pg_basebackup"));
        output(
            backup
                .args(["-d", &Self::url_at(from_port), "-D", "data", "-N", "-c", "fast"])
                .args(options),
        )?;
        let (programs, settings) = (self.programs.clone(), self.settings.clone());
        let mut copy = Self { running: None, home, programs, port, settings };
        copy.resume()?;
        Ok(copy)
    }

    /// Changes a setting as `ALTER SYSTEM` does, and returns once new sessions have it.
    pub fn set(&self, name: &str, value: &str) -> Result<()> {
        self.sql(&format!("ALTER SYSTEM SET {name} = '{value}'"))?;
        self.sql("SELECT pg_reload_conf()")?;
        wait_until("it has reloaded", || Ok(self.sql(&format!("SHOW {name}"))? == value))
    }

    /// From now on `app` needs TLS and this password.
    pub fn require_tls(&mut self, certificates: &Certificates, password: &str) -> Result<()> {
        self.sql(&format!("ALTER ROLE app PASSWORD '{password}'"))?;
        let mut install = self.home.command("install".as_ref());
        output(install.arg("-m600").args([certificates.server(), certificates.key()]).arg("data"))?;
        std::fs::write(
            self.home.path("data/pg_hba.conf"),
            "hostssl all all 127.0.0.1/32 scram-sha-256",
        )?;
        self.settings.push("ssl=on".into());
        self.resume()
    }

    pub fn url(&self) -> String {
        Self::url_at(self.port)
    }

    /// The URL by way of a proxy or a pooler.
    pub fn url_at(port: u16) -> String {
        format!("postgres://app@127.0.0.1:{port}/postgres")
    }

    /// The process that all its others are children of.
    pub fn id(&self) -> Result<u32> {
        Ok(self.running.as_ref().context("it is stopped")?.id())
    }

    /// Stops it at once, as a crash would.
    pub fn crash(&mut self) {
        self.running = None;
    }

    pub fn resume(&mut self) -> Result<()> {
        self.crash();
        let (mut server, port) =
            (self.home.command(&self.programs.join("postgres")), self.port.to_string());
        server
            .args(["-D", "data", "-p", &port])
            .args(self.settings.iter().flat_map(|it| ["-c", it]));
        let is_ready = || output(&mut self.client("pg_isready")).is_ok();
        self.running = Some(self.home.serve(&mut server, Signal::QUIT, is_ready)?);
        Ok(())
    }

    /// Runs a shell line in the folder that holds its `data`, while it is stopped.
    pub fn while_stopped(&mut self, line: &str) -> Result<()> {
        self.crash();
        output(self.home.command("sh".as_ref()).args(["-c", line]))?;
        self.resume()
    }

    /// One of its client programs, such as `pg_dump`.
    pub fn client(&self, name: &str) -> Command {
        let mut command = Command::new(Self::program(name));
        command.args(["-d", &self.url()]);
        command
    }

    /// The rows, one on each line.
    pub fn sql(&self, statement: &str) -> Result<String> {
        output(self.client("psql").args(["-XAtq", "-c", statement]))
    }
}

/// It lends a server connection for one transaction at a time, and never the same twice in a row.
pub struct PgBouncer {
    _running: Running,
    _home: Home,
    pub port: u16,
}

impl PgBouncer {
    pub fn start(postgres: &Postgres) -> Result<Self> {
        let (home, port) = (Home::new()?, free_port());
        let settings = format!(
            "[databases]\npostgres = host=127.0.0.1 port={} user=app\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n\
             pool_mode = transaction\ndefault_pool_size = 6\nserver_round_robin = 1\n\
             server_reset_query_always = 1\n",
            postgres.port
        );
        std::fs::write(home.path("pgbouncer.ini"), settings)?;
        let mut command = home.command(&system_program("pgbouncer"));
        let is_ready = || TcpStream::connect(("127.0.0.1", port)).is_ok();
        let running = home.serve(command.arg("pgbouncer.ini"), Signal::KILL, is_ready)?;
        Ok(Self { _running: running, _home: home, port })
    }
}
