//! What the servers have in common.

use std::fs::File;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::net::{self, AddressFamily, SocketType};
pub use rustix::process::Signal;
use rustix::process::{Pid, geteuid, kill_process};
use tempfile::TempDir;

const NOBODY: u32 = 65_534;
/// It only turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(60);

/// Below the ports that outgoing connections get, so it is still free when a server restarts.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    loop {
        let port = 12_000
            + ((std::process::id() % 40 * 500 + TAKEN.fetch_add(1, Relaxed)) % 20_000) as u16;
        if try_to_bind(port).is_ok() {
            return port;
        }
    }
}

/// The socket must not listen. A process that another thread is just starting holds a copy of it for a
/// moment, and a copy that listens would keep the server from binding the port.
fn try_to_bind(port: u16) -> rustix::io::Result<()> {
    let socket =
        net::socket_with(AddressFamily::INET, SocketType::STREAM, net::SocketFlags::CLOEXEC, None)?;
    net::sockopt::set_socket_reuseaddr(&socket, true)?;
    net::bind(&socket, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, port))
}

/// What a command that must succeed prints.
pub fn output(command: &mut Command) -> Result<String> {
    let output =
        command.output().with_context(|| format!("cannot run {:?}", command.get_program()))?;
    ensure!(
        output.status.success(),
        "{command:?} failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?.trim().into())
}

/// Debian puts some servers in a folder that only root has on the path.
pub fn system_program(name: &str) -> PathBuf {
    Some(Path::new("/usr/sbin").join(name)).filter(|it| it.exists()).unwrap_or(name.into())
}

pub fn signal(process: u32, signal: Signal) -> Result<()> {
    Ok(kill_process(Pid::from_raw(process.cast_signed()).context("no process")?, signal)?)
}

pub fn wait_until(what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    while !holds()? {
        ensure!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}

/// A folder for a server. PostgreSQL and PgBouncer refuse to run as root, so it is nobody's then.
pub struct Home(TempDir);

impl Home {
    pub fn new() -> Result<Self> {
        let home = Self(TempDir::new()?);
        std::os::unix::fs::chown(home.0.path(), geteuid().is_root().then_some(NOBODY), None)?;
        Ok(home)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path());
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    /// Returns once it is ready. Its output goes to the file `log`.
    pub fn serve(
        &self,
        command: &mut Command,
        stop: Signal,
        is_ready: impl Fn() -> bool,
    ) -> Result<Running> {
        let (log, name) = (File::create(self.path("log"))?, command.get_program().to_owned());
        let child = command.stdout(log.try_clone()?).stderr(log).spawn();
        let child = child.with_context(|| format!("cannot run {name:?}; see testbed/install"))?;
        let mut running = Running { child, stop };
        wait_until(&format!("{name:?} is ready"), || {
            if running.child.try_wait()?.is_some() {
                bail!("{name:?} stopped: {}", std::fs::read_to_string(self.path("log"))?);
            }
            Ok(is_ready())
        })?;
        Ok(running)
    }
}

/// Stopped by its signal when it is dropped.
pub struct Running {
    child: Child,
    stop: Signal,
}

impl Running {
    pub fn id(&self) -> u32 {
        self.child.id()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            drop(signal(self.id(), self.stop));
            drop(self.child.wait());
        }
    }
}
