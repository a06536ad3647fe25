//! Two nodes on a shared store and one Redis.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Instant;

use anyhow::{Result, ensure};
use fanline_testbed::Redis;
use futures_util::future::try_join_all;
use tempfile::TempDir;

use super::budgets::Budgets;
use super::writes::{LANES, inserts};
use super::{READ_CLIENTS, Run, WRITE_CLIENTS};
use crate::load::{Pace, Timings};
use crate::process::processor_time;
use crate::server::Server;
use crate::workload::Workload;

const COLD_READS: usize = 200;

pub struct Pair {
    pub nodes: Vec<Server>,
    pub redis: Rc<Redis>,
    pub workload: Rc<Workload>,
    /// The ids of the store's processes. The first holds the tables.
    store: Vec<u32>,
    /// Another build of Fanline, or `None` for this one.
    program: Option<PathBuf>,
}

/// What a load came to.
pub struct Spent {
    pub done: f64,
    pub seconds: f64,
    /// Of processor time, by all processes and by those that hold the tables.
    pub all: f64,
    pub database: f64,
}

impl Spent {
    /// How many a second, and the database's microseconds for each.
    pub fn rate_and_cost(&self) -> [f64; 2] {
        [self.done / self.seconds, self.database * 1e6 / self.done]
    }
}

impl Pair {
    /// The store holds the workload, and `own_settings` name it. The nodes take live posts.
    pub async fn start(
        run: &Run,
        program: Option<&Path>,
        workload: Rc<Workload>,
        own_settings: Vec<(&'static str, String)>,
        store: Vec<u32>,
    ) -> Result<Self> {
        let program = program.map(Into::into);
        let mut pair = Self { nodes: Vec::new(), redis: run.redis()?, workload, store, program };
        pair.start_nodes(run, own_settings).await?;
        Run::post_live(&pair.nodes[0]).await.map(|()| pair)
    }

    /// Starts and warms two nodes of a reading region, on a replica of this pair's store.
    pub async fn start_readers(
        &self,
        run: &Run,
        own_settings: Vec<(&'static str, String)>,
        store: Vec<u32>,
    ) -> Result<Self> {
        let mut pair = Self {
            nodes: Vec::new(),
            redis: run.redis()?,
            workload: self.workload.clone(),
            store,
            program: None,
        };
        pair.start_nodes(run, own_settings).await?;
        pair.nodes.iter_mut().for_each(|node| node.posts = self.nodes[0].posts.clone());
        pair.warm(run).await.map(|()| pair)
    }

    pub async fn warm(&self, run: &Run) -> Result<()> {
        for node in &self.nodes {
            run.warm(node, &node.reads).await?;
            run.warm(node, &Server::reads_of(&node.workload.wide_readers)?).await?;
        }
        self.check().await
    }

    /// They replace the nodes that are running.
    pub async fn start_nodes(
        &mut self,
        run: &Run,
        own_settings: Vec<(&'static str, String)>,
    ) -> Result<()> {
        let mut settings: Vec<_> = Budgets::warm(&self.workload).settings().collect();
        settings.push(("TIMELINES_URL", self.redis.url()));
        settings.push(("LIMITS_FOLLOWS_PER_MINUTE", u32::MAX.to_string()));
        settings.extend(own_settings);
        let mut posts = std::mem::take(&mut self.nodes).pop().map(|node| node.posts);
        for _ in 0..2 {
            let mut node = Server::start_in(
                self.program.as_deref(),
                TempDir::new()?,
                &run.cores,
                self.workload.clone(),
                &settings,
            )
            .await?;
            node.posts = posts.get_or_insert(node.posts.clone()).clone();
            self.nodes.push(node);
        }
        self.nodes[1].reads.reverse();
        Ok(())
    }

    pub async fn check(&self) -> Result<()> {
        for node in &self.nodes {
            ensure!(node.check().await?.1 == 1.0, "timelines do not serve every first page");
        }
        Ok(())
    }

    /// The work says how much it did.
    pub async fn spend(&self, work: impl Future<Output = Result<f64>>) -> Result<Spent> {
        let (database, rest_of_store) = self.store.split_at(1);
        let nodes = self.nodes.iter().map(|it| it.process.id());
        let others: Vec<_> =
            nodes.chain([self.redis.id()?]).chain(rest_of_store.iter().copied()).collect();
        let now = || {
            anyhow::Ok(
                [processor_time(database)?, processor_time(&others)?].map(|it| it.as_secs_f64()),
            )
        };
        let (before, began) = (now()?, Instant::now());
        let (done, seconds, after) = (work.await?, began.elapsed().as_secs_f64(), now()?);
        let database = after[0] - before[0];
        Ok(Spent { done, seconds, all: database + after[1] - before[1], database })
    }

    /// The first reads of some readers after a reset. It includes the rebuilds that they cause, and what both nodes read to
    /// start over.
    pub async fn read_after_reset(&self, run: &Run) -> Result<Spent> {
        let (node, count) = (&self.nodes[0], Pace::Count((COLD_READS / run.scale).max(4)));
        self.spend(async {
            node.admin("DELETE /v1/admin/timelines", "").await?;
            let pages = node.read(4, count).await?.answered;
            while node.metric("fanline_rebuilds_waiting").await? > 0.0 {
                node.at_rest().await?;
            }
            node.at_rest().await.map(|()| pages as f64)
        })
        .await
    }

    /// The timeline inserts that both nodes' workers have made so far.
    pub async fn inserts(&self) -> Result<f64> {
        let statuses = try_join_all(self.nodes.iter().map(Server::fanout)).await?;
        Ok(statuses.iter().map(|fanout| inserts(fanout, LANES)).sum())
    }

    pub async fn on_both(
        &self,
        load: impl AsyncFn(&Server, usize) -> Result<Timings>,
    ) -> Result<f64> {
        let loads = self.nodes.iter().zip(0..).map(|(node, n)| load(node, n));
        Ok(try_join_all(loads).await?.iter().map(|it| it.answered as f64).sum())
    }

    pub async fn read(&self, pace: Pace) -> Result<f64> {
        self.on_both(async |node, _| node.read(READ_CLIENTS, pace).await).await
    }

    pub async fn post(&self, pace: Pace) -> Result<f64> {
        let author = self.nodes[0].anyone();
        self.on_both(async |node, which| {
            node.post(WRITE_CLIENTS, pace, |n| author(n * 2 + which)).await
        })
        .await
    }

    /// Random likes of the live posts.
    pub async fn like(&self, pace: Pace) -> Result<f64> {
        let ids = self.nodes[0].posts.borrow().live_ids(&self.workload);
        let like = |_| format!("PUT /v1/posts/{}/like", ids[fastrand::usize(..ids.len())]);
        self.on_both(async |node, _| node.write(WRITE_CLIENTS, pace, like).await).await
    }

    /// Random follows. They change the graph, so no page can be checked after them.
    pub async fn follow(&self, pace: Pace) -> Result<f64> {
        let users = self.workload.authors.len();
        let follow =
            |n| format!("PUT /v1/me/following/u{}", (n + fastrand::usize(1..users)) % users);
        self.on_both(async |node, _| node.write(WRITE_CLIENTS, pace, follow).await).await
    }
}
