//! A Prometheus server.

use std::net::TcpStream;
use std::path::Path;

use anyhow::Result;

use crate::process::{Home, Running, Signal, free_port};

pub struct Prometheus {
    port: u16,
    _running: Running,
    _home: Home,
}

impl Prometheus {
    /// `files` are put beside the configuration.
    pub fn start(config: &str, files: &[(&str, &str)]) -> Result<Self> {
        let (home, port) = (Home::new()?, free_port());
        for (name, text) in files.iter().chain([&("prometheus.yml", config)]) {
            std::fs::write(home.path(name), text)?;
        }
        let mut command = home.command(Path::new("prometheus"));
        command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
        command.arg(format!("--web.listen-address=127.0.0.1:{port}"));
        let running = home.serve(&mut command, Signal::KILL, || {
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        })?;
        Ok(Self { port, _running: running, _home: home })
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }
}
