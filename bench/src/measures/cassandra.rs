//! Two nodes on Cassandra, Kafka and Redis.
//!
//! These do not fit on one core, so they and the load share both. Cassandra has the lowest priority, and gets
//! what the others leave. Its hundreds of threads would otherwise take their turns from the log, which they
//! cannot do where it has machines of its own.

use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fanline::settings::Settings;
use fanline::store::cassandra::CassandraStore;
use fanline_testbed::{Cassandra, CassandraOptions, Kafka, KafkaOptions, Tuning};
use futures_util::future::try_join_all;
use tokio::time::sleep;

use super::Run;
use super::budgets::Budgets;
use super::cluster::Cluster;
use super::pair::{Pair, Spent};
use crate::baselines::cassandra::BareDriver;
use crate::data;
use crate::load::{Pace, SHARES_CORE, medians};
use crate::process::processor_time;
use crate::server::get;
use crate::workload::Workload;

/// Of the keyspace and of the topic.
pub const STORE_NAME: &str = "feeds";
const READS: &str = "fanline_cassandra_reads_total";
const WRITES: &str = "fanline_cassandra_writes_total";
const LOG_BYTES: &str = "fanline_log_read_bytes_total";
const LAG: &str = "fanline_applier_lag_seconds";
const PACED_POSTS_A_SECOND: f64 = 1_000.0;
const PACED_CLIENTS: usize = 256;
/// A burst has a size and not a length, so that it fits in `store.overlay` however fast the machine is.
const BURST_POSTS_PER_NODE: usize = 20_000;
/// While the applier is further behind than this, the load that keeps its lag level pauses.
const LEVEL_LAG_SECONDS: f64 = 2.0;
const FIRST_PAGES: usize = 300;
/// So few are delivered together that most readers get at most one of them.
const DELIVERED_POSTS: usize = 10;
const POLL_EVERY: Duration = Duration::from_millis(200);

pub struct Deployment {
    pub pair: Pair,
    settings: Vec<(&'static str, String)>,
    pub servers: Servers,
}

/// One of each.
pub struct Servers {
    cassandra: Cassandra,
    pub kafka: Kafka,
}

impl Servers {
    pub fn start() -> Result<Self> {
        let tuning = Tuning::ForMeasuring;
        Ok(Self {
            cassandra: Cassandra::start(CassandraOptions {
                tuning,
                niceness: 19,
                ..Default::default()
            })?,
            kafka: Kafka::start(&KafkaOptions { tuning, ..Default::default() })?,
        })
    }

    fn urls(&self) -> [String; 2] {
        [
            format!("cassandra://{}/{STORE_NAME}", self.cassandra.address()),
            format!("kafka://{}/{STORE_NAME}", self.kafka.address()),
        ]
    }

    pub fn settings(&self) -> Vec<(&'static str, String)> {
        let [url, log_url] = self.urls();
        vec![("STORE_URL", url), ("STORE_LOG_URL", log_url), ("STORE_REPLICAS", "1".into())]
    }

    pub fn processes(&self) -> Result<Vec<u32>> {
        Ok(vec![self.cassandra.id()?, self.kafka.id()?])
    }

    /// For opening the store in this process.
    pub fn own_settings(&self) -> Settings {
        let mut own = Settings::default();
        [own.store.url, own.store.log_url] = self.urls().map(Some);
        own.store.replicas = 1;
        own
    }
}

pub async fn all(run: &mut Run, workload: Workload) -> Result<()> {
    run.cores.share_both()?;
    SHARES_CORE.set(true);
    let mut deployment = Deployment::start(run, Rc::new(workload)).await?;
    deployment.warm_pages(run).await?;
    deployment.durable_deliveries(run).await?;
    deployment.warm_up_refills().await?;
    deployment.first_pages_after_a_flush(run).await?;
    deployment.first_pages_after_a_reset(run).await?;
    deployment.pair.start_nodes(run, deployment.settings.clone()).await?;
    deployment.pair.nodes[0].admin("POST /v1/admin/fanout/pause", "").await?;
    deployment.sustained_posts(run).await?;
    deployment.burst(run).await?;
    deployment.paced_posts(run).await?;
    for node in &deployment.pair.nodes {
        node.check().await?;
    }
    deployment.cost_of_each_write(run).await
}

impl Deployment {
    pub async fn start(run: &mut Run, workload: Rc<Workload>) -> Result<Self> {
        let servers = Servers::start()?;
        run.say_importing(&workload);
        let imported =
            data::import(&workload, &CassandraStore::open(&servers.own_settings()).await?).await?;
        run.report.alone(&workload.name, "Rows imported a second", imported);
        let pair =
            Pair::start(run, None, workload, servers.settings(), servers.processes()?).await?;
        pair.warm(run).await?;
        Ok(Self { pair, settings: servers.settings(), servers })
    }

    /// Each node's value of a metric.
    async fn metric(&self, name: &str) -> Result<Vec<f64>> {
        try_join_all(self.pair.nodes.iter().map(|node| node.metric(name))).await
    }

    async fn total(&self, name: &str) -> Result<f64> {
        Ok(self.metric(name).await?.iter().sum())
    }

    async fn lag(&self) -> Result<f64> {
        Ok(self.metric(LAG).await?.into_iter().fold(0.0, f64::max))
    }

    /// Waits until the applier has caught up, and no timeline waits to be rebuilt.
    async fn settle(&self) -> Result<()> {
        while self.lag().await? > 0.0 || self.total("fanline_rebuilds_waiting").await? > 0.0 {
            sleep(POLL_EVERY).await;
        }
        Ok(())
    }

    /// Also returns how many partitions the nodes have read for each thing done.
    async fn spend_and_count_reads(
        &self,
        work: impl Future<Output = Result<f64>>,
    ) -> Result<(Spent, f64)> {
        // Asking for the metrics makes some reads itself.
        let [earlier, before] = [self.total(READS).await?, self.total(READS).await?];
        let spent = self.pair.spend(work).await?;
        let reads = (self.total(READS).await? - before - (before - earlier)).max(0.0) / spent.done;
        Ok((spent, reads))
    }

    async fn warm_pages(&self, run: &mut Run) -> Result<()> {
        let postgres = Cluster::start(run, self.pair.workload.clone()).await?;
        let microseconds_each = |spent: Spent| spent.all * 1e6 / spent.done;
        // Java compiles what is hot only after a while.
        self.pair.read(Pace::FlatOut(run.round * 15)).await?;
        let (pace, mut rounds) = (run.flat_out(), Vec::new());
        for round in 1..=run.rounds {
            run.say(&format!("reading, round {round} of {}", run.rounds));
            let (ours, reads) = self.spend_and_count_reads(self.pair.read(pace)).await?;
            let theirs = postgres.pair.spend(postgres.pair.read(pace)).await?;
            let alone = self.pair.nodes[0].read(1, pace).await?.percentile_ms(50.0);
            let their_alone = postgres.pair.nodes[0].read(1, pace).await?.percentile_ms(50.0);
            rounds.push([
                microseconds_each(ours),
                microseconds_each(theirs),
                reads * 10_000.0,
                alone,
                their_alone,
            ]);
        }
        let ([ours, theirs, reads, alone, their_alone], name) =
            (medians(&rounds), &self.pair.workload.name);
        run.report.beside(
            name,
            "µs of all processes for a warm page, 32 clients a node",
            ours,
            ("on PostgreSQL", theirs),
        );
        run.report.alone(name, "Reads of Cassandra during 10,000 of them", reads);
        run.report.beside(
            name,
            "ms a page for a lone client, p50",
            alone,
            ("on PostgreSQL", their_alone),
        );
        Ok(())
    }

    async fn flush_redis(&self) -> Result<()> {
        self.pair.redis.call::<()>("FLUSHALL")?;
        // The workers find the buckets lost, and start them over.
        sleep(Duration::from_millis(2_500)).await;
        Ok(())
    }

    /// Java compiles the code that reads a durable timeline only after thousands of such reads. It has long
    /// compiled that of the other reads.
    async fn warm_up_refills(&self) -> Result<()> {
        for _ in 0..3 {
            self.flush_redis().await?;
            self.read_everyone().await?;
        }
        self.until_cassandra_rests().await
    }

    async fn read_everyone(&self) -> Result<()> {
        let node = &self.pair.nodes[0];
        for reads in node.reads.chunks(FIRST_PAGES) {
            get(node.address, 4, Pace::Count(reads.len()), reads, 0).await?;
            self.settle().await?;
        }
        Ok(())
    }

    /// Warm pages need no lists of pushed authors, so a large deployment has few of those in its caches when
    /// Redis is lost. Here that cache holds a tenth of them, and the others stay warm.
    async fn first_pages_after_a_flush(&mut self, run: &mut Run) -> Result<()> {
        let authors =
            Budgets::tenth_of(&self.pair.workload).settings().filter(|it| it.0 == "CACHE_AUTHORS");
        let settings = [self.settings.clone(), authors.collect()].concat();
        let mut costs = Vec::new();
        for is_durable in [true, false] {
            run.say(&format!("flushing Redis, with timelines.durable = {is_durable}"));
            let durable = ("TIMELINES_DURABLE", is_durable.to_string());
            self.pair.start_nodes(run, [&settings[..], &[durable]].concat()).await?;
            let node = &self.pair.nodes[0];
            node.until(|fanout| fanout["workers"] == 2).await?;
            let reads = &node.reads[..(FIRST_PAGES / run.scale).max(10)];
            let read_all = async || {
                get(node.address, 4, Pace::Count(reads.len()), reads, 0).await?;
                while node.metric("fanline_rebuilds_waiting").await? > 0.0 {
                    sleep(POLL_EVERY).await;
                }
                Ok(reads.len() as f64)
            };
            let mut rounds = Vec::new();
            for _ in 0..=run.rounds {
                self.flush_redis().await?;
                let (spent, partitions) = self.spend_and_count_reads(read_all()).await?;
                rounds.push([spent.rate_and_cost()[1], partitions]);
            }
            // The first round has built the timelines and filled the caches.
            costs.push(medians(&rounds[1..]));
            node.check().await?;
        }
        for (n, measure) in [
            "µs of Cassandra for a first page after a Redis flush, durable",
            "Partitions read for it",
        ]
        .into_iter()
        .enumerate()
        {
            run.report.beside(
                &self.pair.workload.name,
                measure,
                costs[0][n],
                ("not durable", costs[1][n]),
            );
        }
        Ok(())
    }

    async fn first_pages_after_a_reset(&self, run: &mut Run) -> Result<()> {
        let mut rounds = Vec::new();
        for _ in 0..run.rounds {
            let spent = self.pair.read_after_reset(run).await?;
            rounds.push([spent.done / spent.database]);
        }
        let measure = "First reads after a reset, for each second of Cassandra's processor time";
        run.report.alone(&self.pair.workload.name, measure, medians(&rounds)[0]);
        Ok(())
    }

    /// Every reader has a timeline.
    async fn durable_deliveries(&mut self, run: &mut Run) -> Result<()> {
        run.say("delivering to durable timelines");
        let durable = ("TIMELINES_DURABLE", true.to_string());
        self.pair.start_nodes(run, [&self.settings[..], &[durable]].concat()).await?;
        let (node, author) = (&self.pair.nodes[0], self.pair.nodes[0].anyone());
        node.until(|fanout| fanout["workers"] == 2).await?;
        node.delivered().await?;
        self.read_everyone().await?;
        self.until_cassandra_rests().await?;
        let mut rounds = Vec::new();
        for round in 0..run.rounds * 2 {
            node.admin("POST /v1/admin/fanout/pause", "").await?;
            node.post(1, Pace::Count(DELIVERED_POSTS), |n| author(round * DELIVERED_POSTS + n))
                .await?;
            let earlier = self.pair.inserts().await?;
            let spent = self.pair.spend(async {
                node.admin("POST /v1/admin/fanout/resume", "").await?;
                // Asking for the status reads every bucket's marks, so it waits for the work to end first.
                self.until_cassandra_rests().await?;
                node.delivered().await?;
                Ok(self.pair.inserts().await? - earlier)
            });
            rounds.push(spent.await?.rate_and_cost());
        }
        let measure = "µs of Cassandra for an insert into a durable timeline";
        run.report.alone(&self.pair.workload.name, measure, medians(&rounds[run.rounds..])[1]);
        Ok(())
    }

    /// After many writes, it goes on compacting for a while.
    async fn until_cassandra_rests(&self) -> Result<()> {
        let used = || processor_time(&[self.servers.cassandra.id()?]);
        loop {
            let before = used()?;
            sleep(POLL_EVERY).await;
            if used()? - before < POLL_EVERY / 3 {
                return Ok(());
            }
        }
    }

    /// Posts for so long, but only while the applier keeps up.
    async fn post_with_level_lag(&self, length: Duration) -> Result<f64> {
        let (began, mut posts) = (Instant::now(), 0.0);
        while began.elapsed() < length {
            if self.lag().await? < LEVEL_LAG_SECONDS {
                posts += self.pair.post(Pace::FlatOut(POLL_EVERY * 3)).await?;
            } else {
                sleep(POLL_EVERY).await;
            }
        }
        Ok(posts)
    }

    async fn sustained_posts(&self, run: &mut Run) -> Result<()> {
        run.say("posting with the applier's lag level");
        let bare = BareDriver::connect(&self.servers.cassandra.address()).await?;
        bare.rows_a_second(run.round * 5).await?;
        self.post_with_level_lag(run.round * 10).await?;
        self.settle().await?;
        let bare_before = bare.rows_a_second(run.round * 10).await?;
        let before = self.total(WRITES).await?;
        let spent = self.pair.spend(async {
            let posts = self.post_with_level_lag(run.round * 60).await?;
            self.settle().await.map(|()| posts)
        });
        let (spent, rows) = (spent.await?, self.total(WRITES).await? - before);
        let bare = bare_before.midpoint(bare.rows_a_second(run.round * 10).await?);
        let (name, seconds) = (&self.pair.workload.name, (run.round * 60).as_secs());
        run.report.alone(
            name,
            &format!("Posts a second for {seconds} s, with the applier's lag level"),
            spent.done / spent.seconds,
        );
        run.report.beside(
            name,
            "Rows a second that Cassandra takes meanwhile",
            rows / spent.seconds,
            ("the bare driver", bare),
        );
        run.report.alone(name, "Rows a post", rows / spent.done);
        Ok(())
    }

    async fn burst(&self, run: &mut Run) -> Result<()> {
        run.say("posting in a burst");
        let name = &self.pair.workload.name;
        let pace = Pace::Count(BURST_POSTS_PER_NODE / run.scale);
        let burst = self.pair.spend(self.pair.post(pace)).await?;
        let ended = Instant::now();
        self.settle().await?;
        let measure = format!(
            "Durable posts a second in a burst of {}, 64 clients a node, fan-out paused",
            burst.done
        );
        run.report.alone(name, &measure, burst.done / burst.seconds);
        run.report.alone(
            name,
            "Seconds until the applier has caught up",
            ended.elapsed().as_secs_f64(),
        );
        Ok(())
    }

    async fn paced_posts(&self, run: &mut Run) -> Result<()> {
        let (rate, name) = (PACED_POSTS_A_SECOND / run.scale as f64, &self.pair.workload.name);
        let (pace, author) =
            (Pace::Fixed(rate / 2.0, run.round * 15), &self.pair.nodes[0].anyone());
        let nodes = self.pair.nodes.iter().zip(0..);
        let loads = nodes
            .map(|(node, which)| node.post(PACED_CLIENTS, pace, move |n| author(n * 2 + which)));
        let timings = try_join_all(loads).await?;
        let slower =
            |percent| timings.iter().map(|it| it.percentile_ms(percent)).fold(0.0, f64::max);
        run.report.alone(
            name,
            &format!("ms a post at {rate} a second, on the slower node, p50"),
            slower(50.0),
        );
        run.report.alone(name, "The same, p99", slower(99.0));
        self.settle().await
    }

    /// What the sizing is made from. The follows change the graph, so this comes last.
    async fn cost_of_each_write(&self, run: &mut Run) -> Result<()> {
        run.say("finding what each write costs");
        let writer =
            self.metric("fanline_is_writer").await?.iter().position(|&it| it == 1.0).unwrap_or(0);
        let processes = [
            self.pair.nodes[writer].process.id(),
            self.pair.nodes[1 - writer].process.id(),
            self.servers.kafka.id()?,
            self.servers.cassandra.id()?,
        ];
        let counters = async || {
            let mut counters = vec![
                self.total(WRITES).await?,
                self.total(READS).await?,
                self.metric(LOG_BYTES).await?[writer],
            ];
            for process in processes {
                counters.push(processor_time(&[process])?.as_secs_f64() * 1e6);
            }
            anyhow::Ok(counters)
        };
        let columns = [
            "Rows written",
            "Rows read",
            "Bytes of log",
            "µs of the writer's node",
            "µs of the other node",
            "µs of Kafka",
            "µs of Cassandra",
        ];
        let pace = run.flat_out();
        for kind in ["A post", "A like", "A follow"] {
            let mut rounds = Vec::new();
            for _ in 0..3 {
                let before = counters().await?;
                let done = match kind {
                    "A post" => self.pair.post(pace).await?,
                    "A like" => self.pair.like(pace).await?,
                    _ => self.pair.follow(pace).await?,
                };
                self.settle().await?;
                let after = counters().await?;
                rounds.push(std::array::from_fn::<_, 7, _>(|n| (after[n] - before[n]) / done));
            }
            run.report.across("Cassandra: each write", &columns, kind, &medians(&rounds));
        }
        ensure!(self.metric("fanline_is_writer").await?[writer] == 1.0, "the writer has changed");
        Ok(())
    }
}
