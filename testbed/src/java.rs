//! What Cassandra and Kafka have in common: they run on Java, from the jars that `testbed/install` fetches.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Result, ensure};

use crate::process::{Home, Running, Signal};

const INSTALLED: &str = "/opt/fanline-testbed";

/// How a server's Java is tuned.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Tuning {
    /// It starts sooner, and runs slower.
    #[default]
    ForTests,
    ForMeasuring,
}

pub fn jars(server: &str) -> Result<PathBuf> {
    let folder = Path::new(INSTALLED).join(server);
    ensure!(folder.is_dir(), "{} is missing; run testbed/install", folder.display());
    Ok(folder)
}

/// The caller adds further options, and then the main class.
pub fn java(server: &str, heap_mib: u32, tuning: Tuning) -> Result<Command> {
    let mut command = Command::new("java");
    command.arg("-cp").arg(jars(server)?.join("*")).arg(format!("-Xmx{heap_mib}m"));
    command.args(["-XX:+UseSerialGC", "-XX:-UsePerfData"]);
    command.args((tuning == Tuning::ForTests).then_some("-XX:TieredStopAtLevel=1"));
    Ok(command)
}

/// A server that is killed when this is dropped. Tests share these servers through statics, which are never
/// dropped, so a small process also waits for ours to end, and then kills the server and removes its folder.
pub struct Jvm {
    running: Running,
    reaper: Child,
}

impl Jvm {
    pub fn start(home: &Home, command: &mut Command, is_ready: impl Fn() -> bool) -> Result<Self> {
        let running = home.serve(command.current_dir(home.path("")), Signal::KILL, is_ready)?;
        let mut reaper = Command::new("sh");
        reaper
            .args(["-c", r#"trap '' INT TERM; read -r _; kill -KILL "$0"; sleep 1; rm -rf "$1""#]);
        reaper.arg(running.id().to_string()).arg(home.path(""));
        let reaper =
            reaper.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Self { running, reaper })
    }

    pub fn id(&self) -> u32 {
        self.running.id()
    }
}

impl Drop for Jvm {
    fn drop(&mut self) {
        drop(self.reaper.kill());
        drop(self.reaper.wait());
    }
}
