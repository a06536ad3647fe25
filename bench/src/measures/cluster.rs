//! Two nodes on PostgreSQL and Redis, which all share the servers' core.

use std::rc::Rc;
use std::time::Instant;

use anyhow::{Result, ensure};
use fanline::store::postgres::PostgresStore;
use fanline_testbed::{Postgres, Redis};
use futures_util::future::try_join_all;
use tempfile::TempDir;

use super::budgets::Budgets;
use super::reads::capacity;
use super::writes::{LANES, inserts};
use super::{READ_CLIENTS, ROUNDS, Run, WRITE_CLIENTS};
use crate::baselines;
use crate::data;
use crate::load::{Pace, Timings, medians};
use crate::process::processor_time;
use crate::server::Server;
use crate::workload::Workload;

/// Commits are synced, as by default. The last one counts statements.
const POSTGRES: [&str; 3] =
    ["shared_buffers=2GB", "max_wal_size=8GB", "shared_preload_libraries=pg_stat_statements"];
const COLD_READS: usize = 200;

struct Cluster {
    nodes: Vec<Server>,
    postgres: Postgres,
    redis: Rc<Redis>,
    workload: Rc<Workload>,
}

/// What a load came to.
struct Spent {
    done: f64,
    seconds: f64,
    /// Of processor time, by all processes and by PostgreSQL's.
    all: f64,
    postgres: f64,
}

pub async fn all(run: &mut Run, workload: Workload) -> Result<()> {
    let cluster = Cluster::start(run, Rc::new(workload)).await?;
    cluster.reads(run).await?;
    cluster.posts(run).await?;
    cluster.check().await?;
    cluster.primary(run).await
}

impl Cluster {
    async fn start(run: &mut Run, workload: Rc<Workload>) -> Result<Self> {
        let (postgres, redis) =
            (run.cores.on_servers_core(|| Postgres::start(&POSTGRES))?, run.redis()?);
        run.say_importing(&workload);
        let (store, began) =
            (PostgresStore::open(&postgres.url(), &Default::default()).await?, Instant::now());
        data::import(&workload, &store).await?;
        let rows = (workload.follows().count() + workload.history.len()) as f64;
        run.report.alone(
            &workload.name,
            "Rows imported a second",
            rows / began.elapsed().as_secs_f64(),
        );
        for statement in ["CREATE EXTENSION pg_stat_statements", "VACUUM", "CHECKPOINT"] {
            postgres.sql(statement)?;
        }

        let mut settings: Vec<_> = Budgets::warm(&workload).settings().collect();
        settings.extend([("STORE_URL", postgres.url()), ("TIMELINES_URL", redis.url())]);
        settings.extend(
            ["LIMITS_LIKES_PER_MINUTE", "LIMITS_FOLLOWS_PER_MINUTE"]
                .map(|name| (name, u32::MAX.to_string())),
        );
        let first =
            Server::start_in(TempDir::new()?, &run.cores, workload.clone(), &settings).await?;
        let mut second =
            Server::start_in(TempDir::new()?, &run.cores, workload.clone(), &settings).await?;
        second.posts = first.posts.clone();
        second.reads.reverse();
        Run::post_live(&first).await?;
        let cluster = Self { nodes: vec![first, second], postgres, redis, workload };
        for node in &cluster.nodes {
            run.warm(node, &node.reads).await?;
            run.warm(node, &Server::reads_of(&node.workload.wide_readers)?).await?;
        }
        cluster.check().await?;
        Ok(cluster)
    }

    async fn check(&self) -> Result<()> {
        for node in &self.nodes {
            ensure!(node.check().await?.1 == 1.0, "timelines do not serve every first page");
        }
        Ok(())
    }

    /// The work says how much it did.
    async fn spend(&self, work: impl Future<Output = Result<f64>>) -> Result<Spent> {
        let others: Vec<_> =
            self.nodes.iter().map(|it| it.process.id()).chain([self.redis.id()?]).collect();
        let now = || {
            anyhow::Ok(
                [processor_time(&[self.postgres.id()?])?, processor_time(&others)?]
                    .map(|it| it.as_secs_f64()),
            )
        };
        let (before, began) = (now()?, Instant::now());
        let (done, seconds, after) = (work.await?, began.elapsed().as_secs_f64(), now()?);
        let postgres = after[0] - before[0];
        Ok(Spent { done, seconds, all: postgres + after[1] - before[1], postgres })
    }

    async fn on_both(&self, load: impl AsyncFn(&Server, usize) -> Result<Timings>) -> Result<f64> {
        let loads = self.nodes.iter().zip(0..).map(|(node, n)| load(node, n));
        Ok(try_join_all(loads).await?.iter().map(|it| it.answered as f64).sum())
    }

    async fn post(&self, pace: Pace) -> Result<f64> {
        let author = self.nodes[0].anyone();
        self.on_both(async |node, which| {
            node.post(WRITE_CLIENTS, pace, |n| author(n * 2 + which)).await
        })
        .await
    }

    /// So far: script calls to Redis, reads of the log, and all other statements.
    fn calls(&self) -> Result<[f64; 3]> {
        let stats: String = self.redis.call("INFO commandstats")?;
        let scripts =
            stats.split("cmdstat_evalsha:calls=").nth(1).and_then(|it| it.split(',').next());
        let statements = |test| {
            let sql =
                format!("SELECT sum(calls) FROM pg_stat_statements WHERE query {test} '%\\_log(%'");
            anyhow::Ok(self.postgres.sql(&sql)?.parse()?)
        };
        Ok([scripts.unwrap_or_default().parse()?, statements("LIKE")?, statements("NOT LIKE")?])
    }

    async fn reads(&self, run: &mut Run) -> Result<()> {
        run.say("loading PostgreSQL alone");
        let alone = baselines::postgres::Postgres::load(&run.cores, self.workload.clone()).await?;
        let sessions = alone.warm_sessions(run.round * 3).await?;
        let (pace, backends) = (run.flat_out(), Vec::from_iter(sessions.iter().map(|it| it.pid)));
        let mut rounds = Vec::new();
        for round in 1..=ROUNDS {
            run.say(&format!("reading, round {round} of {ROUNDS}"));
            let before = self.calls()?;
            let pages = self
                .spend(self.on_both(async |node, _| node.read(READ_CLIENTS, pace).await))
                .await?;
            let after = self.calls()?;
            let [scripts, barriers, others] =
                [0, 1, 2].map(|n| (after[n] - before[n]) * 100.0 / pages.done);
            let single = self.nodes[0].read(1, pace).await?.percentile_ms(50.0);
            let query = capacity(&backends, alone.read(&sessions, pace)).await?;
            rounds.push([pages.done / pages.all, query, scripts, barriers, others, single]);
        }
        let ([pages, query, scripts, barriers, others, single], name) =
            (medians(&rounds), &self.workload.name);
        run.report.beside(
            name,
            "Warm pages a processor-second, 32 clients a node",
            pages,
            ("PostgreSQL", query),
        );
        run.report.alone(name, "Calls to Redis for 100 of them", scripts);
        run.report.alone(name, "Reads of the log for 100 of them, which they share", barriers);
        run.report.alone(name, "Other statements for 100 of them", others);
        run.report.alone(name, "ms a page for a lone client, who shares with nobody, p50", single);
        Ok(())
    }

    /// The ids in all timelines, which have a header of five ids' length.
    fn entries(&self) -> Result<f64> {
        let count = "local ids = 0 for _, key in ipairs(redis.call('KEYS', 'fl1:*}[0-9]*')) do
            ids = ids + redis.call('STRLEN', key) / 8 - 5 end return ids";
        Ok(redis::cmd("EVAL").arg(count).arg(0).query(&mut self.redis.connect()?)?)
    }

    async fn posts(&self, run: &mut Run) -> Result<()> {
        let (node, before) = (&self.nodes[0], self.redis.figure("used_memory")?);
        let mut sorted_sets = baselines::redis::Redis::load(self.redis.clone(), &self.workload)?;
        let theirs = self.redis.figure("used_memory")? - before;
        let inserted = async || {
            let statuses = try_join_all(self.nodes.iter().map(Server::fanout)).await?;
            anyhow::Ok(statuses.iter().map(|fanout| inserts(fanout, LANES)).sum::<f64>())
        };
        let mut rounds = Vec::new();
        for round in 1..=ROUNDS {
            run.say(&format!("writing, round {round} of {ROUNDS}"));
            node.admin("POST /v1/admin/fanout/pause", "").await?;
            let posts = self.spend(self.post(run.flat_out())).await?;
            let earlier = inserted().await?;
            let inserts = self.spend(async {
                node.admin("POST /v1/admin/fanout/resume", "").await?;
                node.delivered().await?;
                Ok(inserted().await? - earlier)
            });
            let (inserts, theirs) = (inserts.await?, sorted_sets.inserts_a_second(run.round)?);
            let delivered = self.spend(async {
                let posts = self.post(run.flat_out()).await?;
                node.delivered().await.map(|_| posts)
            });
            let delivered = delivered.await?;
            rounds.push([
                posts.done / posts.seconds,
                delivered.done / delivered.seconds,
                inserts.done / inserts.all,
                theirs,
            ]);
        }
        let ([posts, delivered, inserts, their_inserts], name) =
            (medians(&rounds), &self.workload.name);
        run.report.alone(name, "Durable posts a second, 64 clients a node, fan-out paused", posts);
        run.report.alone(name, "The same, delivered on the same core", delivered);
        run.report.beside(
            name,
            "Timeline inserts a processor-second, from the log",
            inserts,
            ("sorted sets", their_inserts),
        );
        let bytes = (self.redis.figure("used_memory")? - theirs) / self.entries()?;
        run.report.beside(
            name,
            "Bytes a timeline entry",
            bytes,
            ("sorted sets", sorted_sets.bytes_per_entry),
        );
        Ok(())
    }

    /// What each kind of request costs the one primary. It changes the graph, so it comes last.
    async fn primary(&self, run: &mut Run) -> Result<()> {
        run.say("loading the primary");
        let (node, pace, users) = (&self.nodes[0], run.flat_out(), self.workload.authors.len());
        let ids = node.posts.borrow().live_ids(&self.workload);
        let write = async |route: &dyn Fn(usize) -> String| {
            self.spend(self.on_both(async |node, _| node.write(WRITE_CLIENTS, pace, route).await))
                .await
        };
        let like = |_| format!("PUT /v1/posts/{}/like", ids[fastrand::usize(..ids.len())]);
        let follow =
            |n| format!("PUT /v1/me/following/u{}", (n + fastrand::usize(1..users)) % users);
        node.admin("POST /v1/admin/fanout/pause", "").await?;
        let mut rounds = Vec::new();
        for _ in 0..ROUNDS {
            rounds.push([
                self.spend(self.post(pace)).await?,
                write(&like).await?,
                write(&follow).await?,
            ]);
        }
        let table = "Cluster: the primary";
        let columns = ["A second", "µs of PostgreSQL each"];
        for (n, kind) in ["Posts", "Likes", "Follows"].into_iter().enumerate() {
            let figures: Vec<_> = rounds.iter().map(|it| it[n].rate_and_cost()).collect();
            run.report.across(table, &columns, kind, &medians(&figures));
        }

        node.admin("POST /v1/admin/fanout/resume", "").await?;
        let mut rounds = Vec::new();
        for _ in 0..ROUNDS {
            node.admin("DELETE /v1/admin/timelines", "").await?;
            let count = Pace::Count((COLD_READS / run.scale).max(4));
            let cold = self.spend(async {
                let pages = node.read(4, count).await?.answered;
                node.at_rest().await.map(|()| pages as f64)
            });
            rounds.push(cold.await?.rate_and_cost());
        }
        run.report.across(
            table,
            &columns,
            "First reads after a reset, with their rebuilds",
            &medians(&rounds),
        );
        Ok(())
    }
}

impl Spent {
    fn rate_and_cost(&self) -> [f64; 2] {
        [self.done / self.seconds, self.postgres * 1e6 / self.done]
    }
}
