//! Two nodes on PostgreSQL and Redis, which all share the servers' core.

use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use fanline::store::postgres::PostgresStore;
use fanline_testbed::Postgres;

use super::pair::Pair;
use super::reads::capacity;
use super::{Run, WRITE_CLIENTS};
use crate::baselines;
use crate::data;
use crate::load::{Pace, medians};
use crate::process::processor_time;
use crate::workload::Workload;

/// Commits are synced, as by default. The last one counts statements.
pub const POSTGRES: [&str; 3] =
    ["shared_buffers=2GB", "max_wal_size=8GB", "shared_preload_libraries=pg_stat_statements"];
const STEADY_POSTS_A_SECOND: f64 = 500.0;

pub struct Cluster {
    pub pair: Pair,
    pub postgres: Postgres,
    rows_imported_a_second: f64,
}

pub async fn all(run: &mut Run, workload: Workload) -> Result<()> {
    let cluster = Cluster::start(run, Rc::new(workload)).await?;
    run.report.alone(
        &cluster.pair.workload.name,
        "Rows imported a second",
        cluster.rows_imported_a_second,
    );
    cluster.reads(run).await?;
    cluster.posts(run).await?;
    cluster.pair.check().await?;
    cluster.primary(run).await
}

/// Starts two nodes on a database that has just imported the workload.
pub async fn start_pair(
    run: &Run,
    program: Option<&Path>,
    workload: Rc<Workload>,
    postgres: &Postgres,
) -> Result<Pair> {
    for statement in ["CREATE EXTENSION pg_stat_statements", "VACUUM", "CHECKPOINT"] {
        postgres.sql(statement)?;
    }
    Pair::start(run, program, workload, vec![("STORE_URL", postgres.url())], vec![postgres.id()?])
        .await
}

impl Cluster {
    pub async fn start(run: &Run, workload: Rc<Workload>) -> Result<Self> {
        let cluster = Self::start_cold(run, workload).await?;
        cluster.pair.warm(run).await.map(|()| cluster)
    }

    pub async fn start_cold(run: &Run, workload: Rc<Workload>) -> Result<Self> {
        let postgres = run.cores.on_servers_core(|| Postgres::start(&POSTGRES))?;
        run.say_importing(&workload);
        let store = PostgresStore::open(&postgres.url(), &Default::default()).await?;
        let rows_imported_a_second = data::import(&workload, &store).await?;
        let pair = start_pair(run, None, workload, &postgres).await?;
        Ok(Self { pair, postgres, rows_imported_a_second })
    }

    /// So far: script calls to Redis, reads of the log, and all other statements.
    fn calls(&self) -> Result<[f64; 3]> {
        let stats: String = self.pair.redis.call("INFO commandstats")?;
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
        let alone =
            baselines::postgres::Postgres::load(&run.cores, self.pair.workload.clone()).await?;
        let sessions = alone.warm_sessions(run.round * 3).await?;
        let (pace, backends) = (run.flat_out(), Vec::from_iter(sessions.iter().map(|it| it.pid)));
        let mut rounds = Vec::new();
        for round in 1..=run.rounds {
            run.say(&format!("reading, round {round} of {}", run.rounds));
            let before = self.calls()?;
            let pages = self.pair.spend(self.pair.read(pace)).await?;
            let after = self.calls()?;
            let [scripts, barriers, others] =
                [0, 1, 2].map(|n| (after[n] - before[n]) * 100.0 / pages.done);
            let single = self.pair.nodes[0].read(1, pace).await?.percentile_ms(50.0);
            let query = capacity(&backends, alone.read(&sessions, pace)).await?;
            rounds.push([pages.done / pages.all, query, scripts, barriers, others, single]);
        }
        let ([pages, query, scripts, barriers, others, single], name) =
            (medians(&rounds), &self.pair.workload.name);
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
        Ok(redis::cmd("EVAL").arg(count).arg(0).query(&mut self.pair.redis.connect()?)?)
    }

    /// Posts come so slowly that each is delivered at once, and hardly any two ids share an append.
    async fn inserts_without_backlog(&self, run: &Run) -> Result<f64> {
        let (node, redis) = (&self.pair.nodes[0], [self.pair.redis.id()?]);
        let (earlier, before) = (self.pair.inserts().await?, processor_time(&redis)?);
        node.post(WRITE_CLIENTS, Pace::Fixed(STEADY_POSTS_A_SECOND, run.round), node.anyone())
            .await?;
        node.delivered().await?;
        Ok((self.pair.inserts().await? - earlier)
            / (processor_time(&redis)? - before).as_secs_f64())
    }

    async fn posts(&self, run: &mut Run) -> Result<()> {
        let (node, before) = (&self.pair.nodes[0], self.pair.redis.figure("used_memory")?);
        let mut sorted_sets =
            baselines::redis::Redis::load(self.pair.redis.clone(), &self.pair.workload)?;
        let theirs = self.pair.redis.figure("used_memory")? - before;
        let mut rounds = Vec::new();
        for round in 1..=run.rounds {
            run.say(&format!("writing, round {round} of {}", run.rounds));
            node.admin("POST /v1/admin/fanout/pause", "").await?;
            let posts = self.pair.spend(self.pair.post(run.flat_out())).await?;
            let earlier = self.pair.inserts().await?;
            let inserts = self.pair.spend(async {
                node.admin("POST /v1/admin/fanout/resume", "").await?;
                node.delivered().await?;
                Ok(self.pair.inserts().await? - earlier)
            });
            let (inserts, theirs) = (inserts.await?, sorted_sets.inserts_a_second(run.round)?);
            let delivered = self.pair.spend(async {
                let posts = self.pair.post(run.flat_out()).await?;
                node.delivered().await.map(|_| posts)
            });
            let delivered = delivered.await?;
            rounds.push([
                posts.done / posts.seconds,
                delivered.done / delivered.seconds,
                inserts.done / inserts.all,
                self.inserts_without_backlog(run).await?,
                theirs,
            ]);
        }
        let ([posts, delivered, inserts, steady_inserts, their_inserts], name) =
            (medians(&rounds), &self.pair.workload.name);
        run.report.alone(name, "Durable posts a second, 64 clients a node, fan-out paused", posts);
        run.report.alone(name, "The same, delivered on the same core", delivered);
        run.report.beside(
            name,
            "Timeline inserts a processor-second, from the log",
            inserts,
            ("sorted sets", their_inserts),
        );
        let measure = "The same without a backlog, for each second of Redis's processor time";
        run.report.beside(name, measure, steady_inserts, ("sorted sets", their_inserts));
        let bytes = (self.pair.redis.figure("used_memory")? - theirs) / self.entries()?;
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
        let (node, pace) = (&self.pair.nodes[0], run.flat_out());
        node.admin("POST /v1/admin/fanout/pause", "").await?;
        let mut rounds = Vec::new();
        for _ in 0..run.rounds {
            rounds.push([
                self.pair.spend(self.pair.post(pace)).await?,
                self.pair.spend(self.pair.like(pace)).await?,
                self.pair.spend(self.pair.follow(pace)).await?,
            ]);
        }
        let table = "Cluster: the primary";
        let columns = ["A second", "µs of PostgreSQL each"];
        for (n, kind) in ["Posts", "Likes", "Follows"].into_iter().enumerate() {
            let figures: Vec<_> = rounds.iter().map(|it| it[n].rate_and_cost()).collect();
            run.report.across(table, &columns, kind, &medians(&figures));
        }
        Ok(())
    }
}
