//! Runs `fanline` on a throwaway data folder.

use std::cell::RefCell;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use fanline_testbed::Signal;
use parking_lot::Mutex;
use tempfile::TempDir;

use super::client::Client;

pub const SECRET: &str = "a secret that only these tests know";

thread_local! {
    /// Variables that move every command of this thread's test to other back ends. In a value,
    /// `FOLDER` stands for a name that differs from folder to folder.
    pub static BACK_ENDS: RefCell<Vec<(&'static str, String)>> = const { RefCell::new(Vec::new()) };
}

pub struct Folder(TempDir);

/// Killed when dropped.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        drop(self.0.kill());
        drop(self.0.wait());
    }
}

impl Running {
    pub fn signal(&self, signal: Signal) {
        fanline_testbed::signal(self.0.id(), signal).unwrap();
    }

    /// Sends SIGTERM, and does not wait.
    pub fn terminate(&self) {
        self.signal(Signal::TERM);
    }
}

pub struct Server {
    pub process: Running,
    pub address: String,
    /// The lines after the first that says where it listens.
    pub log: Arc<Mutex<Vec<String>>>,
}

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    /// The data folder is the default one, within this folder.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fanline"));
        command.args(line.split(' ')).current_dir(self.0.path()).env_clear();
        let own = blake3::hash(self.0.path().as_os_str().as_encoded_bytes()).to_hex();
        BACK_ENDS.with_borrow(|variables| {
            command.envs(
                variables.iter().map(|(name, value)| (name, value.replace("FOLDER", &own[..8]))),
            );
        });
        command
    }

    /// What a command that must succeed prints.
    pub fn run(&self, line: &str) -> String {
        stdout(self.command(line).output().unwrap())
    }

    /// With the secret that [`Self::serve`] uses.
    pub fn as_operator(&self, line: &str) -> Output {
        self.command(line).env("FANLINE_AUTH_SECRET", SECRET).output().unwrap()
    }

    /// The one line that a command which must fail prints.
    pub fn refuse(&self, line: &str) -> String {
        error_line(self.command(line).output().unwrap())
    }

    pub fn serve(&self) -> Server {
        self.serve_with(&[])
    }

    pub fn serve_with(&self, variables: &[(&str, &str)]) -> Server {
        let mut command = self.command("serve --listen 127.0.0.1:0");
        Server::start(command.env("FANLINE_AUTH_SECRET", SECRET).envs(variables.iter().copied()))
    }

    /// Every file of the data folder, as text.
    pub fn disk(&self) -> String {
        let files = std::fs::read_dir(self.path("fanline-data")).unwrap();
        let bytes: Vec<u8> =
            files.flat_map(|file| std::fs::read(file.unwrap().path()).unwrap()).collect();
        String::from_utf8_lossy(&bytes).into()
    }

    pub fn query<T: rusqlite::types::FromSql>(&self, sql: &str) -> Vec<T> {
        let db = rusqlite::Connection::open(self.path("fanline-data/fanline.db")).unwrap();
        let mut select = db.prepare(sql).unwrap();
        select.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    }
}

pub fn stdout(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim_end().into()
}

pub fn error_line(output: Output) -> String {
    let error = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), error.lines().count()), (Some(1), 1), "{error}");
    error.trim_end().into()
}

/// A server that starts after all fails the test, and does not hang it. No refusal may quote the
/// password `hunter2`.
#[track_caller]
pub fn check_refuses(serve: &mut Command, cause: &str) {
    let mut node = Running(serve.stderr(Stdio::piped()).spawn().unwrap());
    let error = BufReader::new(node.0.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
    assert!(
        error.starts_with("error: ") && error.contains(cause) && !error.contains("hunter2"),
        "{error}"
    );
    assert_eq!(node.0.wait().unwrap().code(), Some(1));
}

impl Server {
    pub fn start(command: &mut Command) -> Self {
        let mut process = Running(command.stderr(Stdio::piped()).spawn().unwrap());
        let mut log = BufReader::new(process.0.stderr.take().unwrap()).lines().map(Result::unwrap);
        let address = log
            .by_ref()
            .inspect(|line| eprintln!("{line}"))
            .find_map(|line| {
                Some(line.split_once("listening on http://")?.1.split('"').next()?.to_owned())
            })
            .expect("the server stopped before it listened");
        let server = Self { process, address, log: Arc::default() };
        let kept = server.log.clone();
        std::thread::spawn(move || {
            for line in log {
                eprintln!("{line}");
                kept.lock().push(line);
            }
        });
        server
    }

    pub fn user(&self, id: &str) -> Client {
        Client::with_claims(&self.address, serde_json::json!({ "sub": id }))
    }

    pub fn admin(&self) -> Client {
        Client::with_claims(
            &self.address,
            serde_json::json!({ "sub": "root", "scope": "fanline:admin" }),
        )
    }
}

/// Waits for background work. The deadline only turns a hang into a failure.
#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "it never came true");
        std::thread::sleep(Duration::from_millis(10));
    }
}
