//! Processes that run on the servers' core, and what they use. It reads `/proc`, so it needs Linux.

use std::net::{SocketAddr, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use fanline_testbed::output;

/// In a Fanline process's data folder.
pub const DATABASE: &str = "fanline.db";
const START_TIMEOUT: Duration = Duration::from_secs(60);
/// Linux reports times in hundredths of a second, whatever its own tick.
const TICK: Duration = Duration::from_millis(10);

pub fn runtime() -> Result<tokio::runtime::Runtime> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?)
}

pub fn free_address() -> SocketAddr {
    ([127, 0, 0, 1], fanline_testbed::free_port()).into()
}

/// This program in one of the roles that `main` knows.
pub fn role(name: &str) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg0(name).env_clear();
    Ok(command)
}

/// Another build of Fanline, or else this one.
pub fn fanline(program: Option<&Path>) -> Result<Command> {
    let Some(program) = program else { return role("fanline") };
    let mut command = Command::new(program);
    command.env_clear();
    Ok(command)
}

fn status_field(pid: u32, name: &str) -> Result<String> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let field = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    Ok(field.with_context(|| format!("/proc has no {name}"))?.trim().into())
}

/// `VmRSS` for now, or `VmHWM` for the peak.
pub fn memory_bytes(pid: u32, field: &str) -> Result<f64> {
    Ok(status_field(pid, field)?.trim_end_matches(" kB").parse::<f64>()? * 1_024.0)
}

/// Of the processes and of their children, whether or not those have ended.
pub fn processor_time(pids: &[u32]) -> Result<Duration> {
    let of_one = |pid: &str| -> Result<Duration> {
        let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"))?;
        let after_name = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
        let own_and_ended = after_name.skip(11).take(4).map(str::parse::<u32>);
        Ok(TICK * own_and_ended.sum::<Result<u32, _>>()?)
    };
    let of_family = |pid: &u32| loop {
        let children = || std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children"));
        let (before, own) = (children()?, of_one(&pid.to_string())?);
        let theirs = before.split_whitespace().map(of_one).sum::<Result<Duration>>();
        // A child that has just ended would count twice, or not at all.
        if children()? == before {
            return Ok(own + theirs?);
        }
    };
    pids.iter().map(of_family).sum()
}

/// Returns as soon as none of the process's threads has run or waited for the disk, in a few looks in a row.
pub fn until_idle(pid: u32) -> Result<()> {
    let mut idle_looks = 0;
    while idle_looks < 3 {
        let threads = std::fs::read_dir(format!("/proc/{pid}/task"))?;
        let mut stats =
            threads.filter_map(|it| std::fs::read_to_string(it.ok()?.path().join("stat")).ok());
        idle_looks = if stats.all(|stat| stat.contains(") S ")) { idle_looks + 1 } else { 0 };
    }
    Ok(())
}

/// The first and the last core that this process may use.
pub struct Cores {
    servers: String,
    load: String,
}

impl Cores {
    pub fn take() -> Result<Self> {
        let allowed = status_field(std::process::id(), "Cpus_allowed_list")?;
        let mut numbers = allowed.split([',', '-']);
        let servers = numbers.next().unwrap_or_default();
        let cores =
            Self { servers: servers.into(), load: numbers.next_back().unwrap_or(servers).into() };
        if cores.servers == cores.load {
            eprintln!("warning: the load shares the servers' only core, so no figure means much");
        }
        move_to(&cores.load)?;
        Ok(cores)
    }

    /// A child inherits the core of the thread that starts it.
    pub fn on_servers_core<T>(&self, start: impl FnOnce() -> Result<T>) -> Result<T> {
        move_to(&self.servers)?;
        let started = start();
        move_to(&self.load).and(started)
    }

    pub fn on_both_cores<T>(&self, start: impl FnOnce() -> Result<T>) -> Result<T> {
        move_to(&format!("{},{}", self.servers, self.load))?;
        let started = start();
        move_to(&self.load).and(started)
    }

    /// From now on, the load and the servers that start may each use either core.
    pub fn share_both(&mut self) -> Result<()> {
        if self.load != self.servers {
            self.load = format!("{},{}", self.servers, self.load);
        }
        self.servers = self.load.clone();
        move_to(&self.load)
    }

    pub fn output(&self, command: &mut Command) -> Result<String> {
        self.on_servers_core(|| output(command))
    }

    /// Returns once it takes connections.
    pub fn serve(&self, command: &mut Command, address: SocketAddr) -> Result<Process> {
        let (name, began) = (command.get_program().to_owned(), Instant::now());
        let spawn = || {
            command.stdout(Stdio::null()).spawn().with_context(|| format!("cannot run {name:?}"))
        };
        let mut process = Process(self.on_servers_core(spawn)?);
        while TcpStream::connect(address).is_err() {
            if process.0.try_wait()?.is_some() || began.elapsed() > START_TIMEOUT {
                bail!("{name:?} did not start");
            }
            std::thread::sleep(TICK);
        }
        Ok(process)
    }
}

/// Moves the main thread, which is the one that makes the load and starts the servers.
fn move_to(core: &str) -> Result<()> {
    output(Command::new("taskset").args(["-pc", core, &std::process::id().to_string()])).map(drop)
}

/// Killed when dropped.
pub struct Process(Child);

impl Process {
    pub fn id(&self) -> u32 {
        self.0.id()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        drop(self.0.kill());
        drop(self.0.wait());
    }
}
