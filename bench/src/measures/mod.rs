//! The measures, and what they share within one run.

pub mod baseline;
mod budgets;
#[cfg(feature = "cassandra")]
pub mod cassandra;
pub mod cluster;
pub mod cold;
pub mod compression;
pub mod memory;
pub mod modes;
pub mod notifications;
pub mod overload;
mod pages;
mod pair;
pub mod plan;
pub mod ranking;
pub mod reads;
pub mod regions;
pub mod sources;
pub mod star;
pub mod streams;
pub mod threads;
pub mod writes;

use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fanline_testbed::Redis;

use self::budgets::Budgets;
use crate::data::Data;
use crate::load::Pace;
use crate::process::Cores;
use crate::report::Report;
use crate::server::{self, Server};
use crate::workload::Workload;

pub const READ_CLIENTS: usize = 32;
pub const WRITE_CLIENTS: usize = 64;
/// Imported posts have no route. After so many live ones for each author, first pages are made of
/// pushed and pulled posts.
const LIVE_POSTS_EACH: f64 = 0.4;
/// Fewer than the rebuilds that may wait.
const WARMED_AT_ONCE: usize = 5_000;

pub struct Run {
    pub report: Report,
    cores: Cores,
    /// Many short rounds in turn, so that a slow spell of the machine falls on all sides alike.
    rounds: usize,
    /// The length of one round of a measure.
    round: Duration,
    /// What sizes and rates are divided by.
    scale: usize,
    began: Instant,
}

impl Run {
    pub fn new(rounds: usize, round: Duration, scale: usize) -> Result<Self> {
        let (report, began) = (Report::default(), Instant::now());
        Ok(Self { report, cores: Cores::take()?, rounds, round, scale, began })
    }

    pub fn say(&self, step: &str) {
        let seconds = self.began.elapsed().as_secs();
        eprintln!("[{}:{:02}] {step}", seconds / 60, seconds % 60);
    }

    fn redis(&self) -> Result<Rc<Redis>> {
        self.cores.on_servers_core(|| Redis::start(&[])).map(Rc::new)
    }

    fn flat_out(&self) -> Pace {
        Pace::FlatOut(self.round)
    }

    pub async fn prepare(&self, workload: Workload) -> Result<Data> {
        self.say_importing(&workload);
        Data::import(workload).await
    }

    fn say_importing(&self, workload: &Workload) {
        let (follows, posts) = (workload.follows().count(), workload.history.len());
        let pulled = workload.pulled_authors().len();
        self.say(&format!(
            "{}: importing {follows} follows and {posts} posts; {pulled} authors are pulled",
            workload.name
        ));
    }

    /// A server that has taken live posts, and that every reader has read from once.
    pub async fn warm_server(&self, data: &Data) -> Result<Server> {
        self.say("starting Fanline");
        let server = self.live_server(data, &Budgets::warm(&data.workload), "hybrid").await?;
        self.warm_all(&server).await.map(|()| server)
    }

    async fn warm_all(&self, server: &Server) -> Result<()> {
        self.warm(server, &server.reads).await?;
        self.warm(server, &Server::reads_of(&server.workload.wide_readers)?).await?;
        let (_, precomputed) = server.check().await?;
        ensure!(precomputed == 1.0, "timelines do not serve every first page");
        Ok(())
    }

    async fn live_server(&self, data: &Data, budgets: &Budgets, mode: &str) -> Result<Server> {
        let settings: Vec<_> = budgets.settings().chain([("FANOUT_MODE", mode.into())]).collect();
        let server = Server::start(&self.cores, data, &settings).await?;
        Self::post_live(&server).await?;
        Ok(server)
    }

    async fn post_live(server: &Server) -> Result<()> {
        // Reads merge in only those pulled authors who have posted as such.
        let pulled = server.workload.pulled_authors();
        server.post(WRITE_CLIENTS, Pace::Count(pulled.len()), |n| pulled[n]).await?;
        let posts = (server.workload.authors.len() as f64 * LIVE_POSTS_EACH) as usize;
        server.post(WRITE_CLIENTS, Pace::Count(posts), server.anyone()).await?;
        server.delivered().await.map(drop)
    }

    async fn warm(&self, server: &Server, reads: &[Vec<u8>]) -> Result<()> {
        for (part, reads) in reads.chunks(WARMED_AT_ONCE).enumerate() {
            if part % 20 == 0 {
                self.say(&format!("warming it, {} readers so far", part * WARMED_AT_ONCE));
            }
            server::get(server.address, READ_CLIENTS, Pace::Count(reads.len()), reads, 0).await?;
            server.at_rest().await?;
            // A node also looks idle while its rebuilds wait for another server.
            while server.metric("fanline_rebuilds_waiting").await? > 0.0 {
                server.at_rest().await?;
            }
        }
        Ok(())
    }
}
