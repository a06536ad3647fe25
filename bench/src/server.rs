//! A Fanline server on a workload, and the requests that the measures make of it.

use std::cell::{Cell, RefCell};
use std::net::SocketAddr;
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fanline::http::{ADMIN_SCOPE, mint};
use fanline::settings::Auth;
use fanline_testbed::output;
use futures_util::future::try_join_all;
use serde_json::Value;
use tempfile::TempDir;

use crate::client::{Connection, request};
use crate::data::{Data, id};
use crate::load::{self, Pace, Timings};
use crate::process::{self, Cores, Process, processor_time};
use crate::workload::{Posts, Workload, text};

pub const SECRET: &str = "a secret that only the benchmark knows";
pub const CHECKED_READERS: usize = 100;
const PATIENCE: Duration = Duration::from_secs(600);

pub fn token(user: u32, scope: Option<&str>) -> Result<String> {
    Ok(mint(SECRET, &Auth::default(), &id(user)?, scope, Duration::from_secs(86_400))?)
}

pub fn home(reader: u32, query: &str) -> Result<Vec<u8>> {
    Ok(request(&format!("GET /v1/feed/home?{query}"), &token(reader, None)?, ""))
}

pub struct Server {
    pub workload: Rc<Workload>,
    pub address: SocketAddr,
    pub process: Process,
    /// The first page of each ordinary reader, with their own token.
    pub reads: Vec<Vec<u8>>,
    /// The nodes of a cluster share them.
    pub posts: Rc<RefCell<Posts>>,
    tokens: Vec<String>,
    admin: String,
    /// So that each run goes on with the readers whom the last did not reach.
    turn: Cell<usize>,
    folder: TempDir,
}

impl Server {
    /// Settings are named as in variables, without `FANLINE_`.
    pub async fn start(cores: &Cores, data: &Data, settings: &[(&str, String)]) -> Result<Self> {
        let folder = TempDir::new()?;
        data.copy_to(folder.path())?;
        Self::start_in(data.program.as_deref(), folder, cores, data.workload.clone(), settings)
            .await
    }

    /// `program` is another build of Fanline, or `None` for this one.
    pub async fn start_in(
        program: Option<&Path>,
        folder: TempDir,
        cores: &Cores,
        workload: Rc<Workload>,
        settings: &[(&str, String)],
    ) -> Result<Self> {
        let (mut command, address) = (process::fanline(program)?, process::free_address());
        command.args(["serve", "--listen", &address.to_string(), "--data"]).arg(folder.path());
        let common = [
            ("AUTH_SECRET", SECRET.into()),
            ("FANOUT_PULL_FOLLOWERS", workload.pull_followers.to_string()),
            // A smaller page must not pass for a faster one.
            ("OVERLOAD_HIGHEST_STEP", "0".into()),
            // Requests are counted as ever, but the few users of a small graph are not refused.
            ("LIMITS_POSTS_PER_MINUTE", u32::MAX.to_string()),
            ("LIMITS_LIKES_PER_MINUTE", u32::MAX.to_string()),
            ("LIMITS_READS_PER_MINUTE", u32::MAX.to_string()),
        ];
        command.envs(
            common.iter().chain(settings).map(|(name, value)| (format!("FANLINE_{name}"), value)),
        );
        let tokens: Vec<_> =
            workload.authors.iter().map(|&user| token(user, None)).collect::<Result<_>>()?;
        let server = Self {
            process: cores.serve(&mut command, address)?,
            reads: Self::reads_of(&workload.readers)?,
            posts: Rc::new(Posts::of(&workload).into()),
            admin: token(0, Some(ADMIN_SCOPE))?,
            turn: Cell::new(0),
            folder,
            tokens,
            workload,
            address,
        };
        for &author in &server.workload.set_to_pull {
            server.set_mode(author, "pull").await?;
        }
        let pulled = server.workload.pulled_authors().len() as u64;
        server
            .until(|it| it["mode"] != "hybrid" || it["pulled_authors"].as_u64() >= Some(pulled))
            .await?;
        Ok(server)
    }

    pub fn reads_of(readers: &[u32]) -> Result<Vec<Vec<u8>>> {
        readers
            .iter()
            .map(|&reader| Ok(request("GET /v1/feed/home", &token(reader, None)?, "")))
            .collect()
    }

    pub async fn admin(&self, route: &str, body: &str) -> Result<Value> {
        let mut connection = Connection::open(self.address).await?;
        let answer = connection.send(&request(route, &self.admin, body)).await?;
        Ok(if answer.is_empty() { Value::Null } else { serde_json::from_slice(answer)? })
    }

    /// The value of a metric that has no labels.
    pub async fn metric(&self, name: &str) -> Result<f64> {
        let mut connection = Connection::open(self.address).await?;
        let text =
            str::from_utf8(connection.send(&request("GET /metrics", &self.admin, "")).await?)?;
        let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        Ok(value.with_context(|| format!("there is no metric {name}"))?.parse()?)
    }

    /// What a command prints that is run on the server's data folder.
    pub fn run(&self, line: &str) -> Result<String> {
        let mut command = process::fanline(None)?;
        command.env("FANLINE_AUTH_SECRET", SECRET).args(line.split(' '));
        output(command.arg("--data").arg(self.folder.path()))
    }

    pub async fn set_mode(&self, author: u32, mode: &str) -> Result<()> {
        let route = format!("PUT /v1/admin/authors/u{author}/mode");
        self.admin(&route, &format!(r#"{{"mode":"{mode}"}}"#)).await.map(drop)
    }

    pub async fn fanout(&self) -> Result<Value> {
        Ok(self.admin("GET /v1/admin/status", "").await?["fanout"].take())
    }

    /// Waits for a state of fan-out, and returns it.
    pub async fn until(&self, holds: impl Fn(&Value) -> bool) -> Result<Value> {
        let began = Instant::now();
        loop {
            let fanout = self.fanout().await?;
            if holds(&fanout) {
                return Ok(fanout);
            }
            ensure!(began.elapsed() < PATIENCE, "fan-out is stuck at {fanout}");
            // Asking costs the server something, and a long wait need not end so precisely.
            tokio::time::sleep((began.elapsed() / 20).max(Duration::from_millis(20))).await;
        }
    }

    pub async fn delivered(&self) -> Result<Value> {
        self.until(|fanout| fanout["oldest_pending_ms"] == 0).await
    }

    pub async fn read(&self, clients: usize, pace: Pace) -> Result<Timings> {
        let first = self.turn.get();
        let timings = get(self.address, clients, pace, &self.reads, first).await?;
        self.turn.set(first + timings.answered);
        Ok(timings)
    }

    /// The `n`th post is by `author(n)`.
    pub async fn post(
        &self,
        clients: usize,
        pace: Pace,
        author: impl Fn(usize) -> u32,
    ) -> Result<Timings> {
        load::drive(connect(self.address, clients).await?, pace, async |connection, n| {
            let (author, number) = (author(n), self.posts.borrow().next_number);
            self.posts.borrow_mut().next_number += 1;
            let body = format!(r#"{{"text":"{}"}}"#, text(number));
            let post = request("POST /v1/posts", &self.tokens[author as usize], &body);
            let post = connection.json(&post).await?;
            let id = post["post_id"].as_str().context("a post has no id")?.parse()?;
            self.posts.borrow_mut().add(author, id, number);
            Ok(())
        })
        .await
    }

    /// The `n`th write is `route(n)`, by the `n`th author.
    pub async fn write(
        &self,
        clients: usize,
        pace: Pace,
        route: impl Fn(usize) -> String,
    ) -> Result<Timings> {
        load::drive(connect(self.address, clients).await?, pace, async |connection, n| {
            connection
                .send(&request(&route(n), &self.tokens[n % self.tokens.len()], ""))
                .await
                .map(drop)
        })
        .await
    }

    /// Picks among the authors at random.
    pub fn anyone(&self) -> impl Fn(usize) -> u32 + use<> {
        let (workload, first) = (self.workload.clone(), self.posts.borrow().next_number);
        move |n| workload.author_of(first + n as u32)
    }

    /// Compares some readers' first pages with the definition. Returns their mean size, and the
    /// share of them that timelines served.
    pub async fn check(&self) -> Result<(usize, f64)> {
        let Workload { readers, wide_readers, .. } = &*self.workload;
        let readers: Vec<_> =
            readers.iter().take(CHECKED_READERS).chain(wide_readers.first()).copied().collect();
        let mut connection = Connection::open(self.address).await?;
        let (mut bytes, mut precomputed) = (0, 0.0);
        for (&reader, read) in readers.iter().zip(Self::reads_of(&readers)?) {
            let answer = connection.send(&read).await?;
            let page: Value = serde_json::from_slice(answer)?;
            let items = page["items"].as_array().context("a page has no items")?;
            let texts: Vec<_> = items.iter().filter_map(|item| item["text"].as_str()).collect();
            self.posts.borrow().check(&self.workload, reader, &texts)?;
            bytes += answer.len();
            precomputed += f64::from(page["source"] == "precomputed");
        }
        Ok((bytes / readers.len(), precomputed / readers.len() as f64))
    }

    /// Brings its files into the operating system's cache, so that the disk is not what is measured.
    pub fn read_files(&self) -> Result<()> {
        for file in std::fs::read_dir(&self.folder)? {
            std::io::copy(&mut std::fs::File::open(file?.path())?, &mut std::io::sink())?;
        }
        Ok(())
    }

    /// Waits until the server has next to nothing to do.
    pub async fn at_rest(&self) -> Result<()> {
        loop {
            let before = processor_time(&[self.process.id()])?;
            tokio::time::sleep(Duration::from_millis(50)).await;
            if processor_time(&[self.process.id()])? - before < Duration::from_millis(20) {
                return Ok(());
            }
        }
    }
}

/// Each has made a request, because the server soon closes a connection that makes none.
pub async fn connect(address: SocketAddr, clients: usize) -> Result<Vec<Connection>> {
    let open = async |_| {
        let mut connection = Connection::open(address).await?;
        connection.send(&request("GET /healthz", "", "")).await?;
        Ok(connection)
    };
    try_join_all((0..clients).map(open)).await
}

/// Sends the requests in turn, from the one at `first`.
pub async fn get(
    address: SocketAddr,
    clients: usize,
    pace: Pace,
    requests: &[Vec<u8>],
    first: usize,
) -> Result<Timings> {
    load::drive(connect(address, clients).await?, pace, async |connection, n| {
        connection.send(&requests[(first + n) % requests.len()]).await.map(drop)
    })
    .await
}
