//! A writing and a reading region, 40 ms apart. Each has two nodes, its own servers of the store, and one Redis.
//!
//! All of them and the load share both cores.

use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fanline_testbed::{Direction, Proxy, free_port};
use tokio::time::sleep;

use super::Run;
use super::cluster::Cluster;
use super::pair::Pair;
use crate::client::request;
use crate::load::{Pace, SHARES_CORE, drive, medians, percentile};
use crate::server::{connect, token};
use crate::workload::{Workload, text};

const ONE_WAY: Duration = Duration::from_millis(40);
const POSTS_A_SECOND: f64 = 50.0;
const POSTING_CLIENTS: usize = 32;
const LOOK_EVERY: Duration = Duration::from_millis(5);
/// It is below the default of `feed.stale_after`.
const LINK_HELD_FOR: Duration = Duration::from_millis(500);

struct Regions<'a> {
    writing: &'a Pair,
    reading: Pair,
    /// The paths of replication and of the nodes' calls.
    link: [Proxy; 2],
}

pub async fn on_postgres(run: &mut Run, workload: Workload) -> Result<()> {
    share_both_cores(run)?;
    let cluster = Cluster::start(run, Rc::new(workload)).await?;
    let path = Proxy::to(cluster.postgres.port)?;
    let standby = cluster.postgres.standby_through(path.port, free_port())?;
    let (settings, processes) = (vec![("STORE_URL", standby.url())], vec![standby.id()?]);
    Regions::start(run, &cluster.pair, path, settings, processes).await?.measure(run).await
}

#[cfg(feature = "cassandra")]
pub async fn on_cassandra(run: &mut Run, workload: Workload) -> Result<()> {
    use fanline::store::cassandra::CassandraStore;

    use super::cassandra::{Deployment, STORE_NAME, Servers};

    share_both_cores(run)?;
    let (writing, replica) = (Deployment::start(run, Rc::new(workload)).await?, Servers::start()?);
    let mirror =
        fanline_testbed::Mirror::start(&writing.servers.kafka, &replica.kafka, STORE_NAME)?;
    run.say("waiting for the mirror and the reading region's applier");
    let mut own = replica.own_settings();
    (own.region.name, own.region.writer_url) = (Some("west".into()), Some(String::new()));
    let head =
        writing.pair.nodes[0].admin("GET /v1/admin/status", "").await?["log_position"].take();
    let head = head.as_str().context("no position")?.parse().map_err(anyhow::Error::msg)?;
    let began = Instant::now();
    let store = loop {
        match CassandraStore::open(&own).await {
            Err(_) if began.elapsed() < Duration::from_secs(120) => {
                sleep(Duration::from_secs(1)).await
            }
            opened => break opened?,
        }
    };
    until_applied(&store, head).await;
    drop(store);
    let (path, processes) =
        (writing.servers.kafka.proxy.clone(), [replica.processes()?, vec![mirror.id()?]].concat());
    Regions::start(run, &writing.pair, path, replica.settings(), processes)
        .await?
        .measure(run)
        .await
}

#[cfg(feature = "cassandra")]
async fn until_applied(store: &dyn fanline::store::Store, head: fanline::model::Position) {
    let has_head =
        async || store.log(fanline::model::Span::ALL, 0).await.is_ok_and(|it| it.log.head >= head);
    while !has_head().await || store.applier_status().is_some_and(|it| it.overlay.bytes > 0) {
        sleep(Duration::from_millis(200)).await;
    }
}

fn share_both_cores(run: &mut Run) -> Result<()> {
    SHARES_CORE.set(true);
    run.cores.share_both()
}

impl<'a> Regions<'a> {
    /// The settings and the processes are those of a replica that gets its log by way of `replication`.
    async fn start(
        run: &Run,
        writing: &'a Pair,
        replication: Proxy,
        mut settings: Vec<(&'static str, String)>,
        processes: Vec<u32>,
    ) -> Result<Self> {
        let calls = Proxy::to(writing.nodes[0].address.port())?;
        settings.extend([
            ("REGION_NAME", "west".into()),
            ("REGION_WRITER_URL", format!("http://127.0.0.1:{}", calls.port)),
        ]);
        let reading = writing.start_readers(run, settings, processes).await?;
        let link = [replication, calls];
        link.iter().for_each(|path| path.set_delay(ONE_WAY));
        Ok(Self { writing, reading, link })
    }

    async fn measure(&self, run: &mut Run) -> Result<()> {
        self.warm_pages(run).await?;
        self.forwarded_posts(run).await?;
        self.time_to_show(run).await?;
        self.bytes_a_post(run).await?;
        // A forwarded write is answered only when the replica has all that came before it.
        self.reading.nodes[0].post(1, Pace::Count(1), self.reading.nodes[0].anyone()).await?;
        self.reading.check().await
    }

    async fn warm_pages(&self, run: &mut Run) -> Result<()> {
        let (pace, mut rounds) = (run.flat_out(), Vec::new());
        for round in 0..=run.rounds {
            run.say(&format!("reading in both regions, round {round} of {}", run.rounds));
            // The first round is longer, and only lets Java compile what is hot.
            let busy = if round == 0 { Pace::FlatOut(run.round * 8) } else { pace };
            let mut figures = [0.0; 4];
            for (n, pair) in [&self.reading, self.writing].into_iter().enumerate() {
                let spent = pair.spend(pair.read(busy)).await?;
                figures[n] = spent.all * 1e6 / spent.done;
                figures[n + 2] = pair.nodes[0].read(1, pace).await?.percentile_ms(50.0);
            }
            rounds.push(figures);
        }
        let ([cost, their_cost, time, their_time], name) =
            (medians(&rounds[1..]), &self.writing.workload.name);
        let there = "the writing region";
        run.report.beside(
            name,
            "ms a warm page in the reading region, for a lone client, p50",
            time,
            (there, their_time),
        );
        run.report.beside(
            name,
            "µs of the region's processes for one, 32 clients a node",
            cost,
            (there, their_cost),
        );

        for path in &self.link {
            path.hold(Direction::ToServer);
            path.hold(Direction::ToClient);
        }
        let pages = self.reading.nodes[0].read(1, Pace::FlatOut(LINK_HELD_FOR)).await?;
        self.link.iter().for_each(Proxy::mend);
        run.report.alone(
            name,
            "ms for the slowest page while nothing crosses the link",
            pages.percentile_ms(100.0),
        );
        Ok(())
    }

    fn steady_pace(run: &Run, rounds: u32) -> Pace {
        Pace::Fixed(POSTS_A_SECOND, run.round * rounds)
    }

    async fn forwarded_posts(&self, run: &mut Run) -> Result<()> {
        run.say("forwarding posts");
        let (node, name) = (&self.reading.nodes[0], &self.writing.workload.name);
        // This opens the connections between the regions.
        node.post(POSTING_CLIENTS, Pace::Count(POSTING_CLIENTS * 4), node.anyone()).await?;
        let posts = node.post(POSTING_CLIENTS, Self::steady_pace(run, 10), node.anyone()).await?;
        let round_trip = ("a round trip", (ONE_WAY * 2).as_secs_f64() * 1e3);
        let measure = format!("ms a forwarded post at {POSTS_A_SECOND} a second, p50");
        run.report.beside(name, &measure, posts.percentile_ms(50.0), round_trip);
        run.report.beside(name, "The same, p99", posts.percentile_ms(99.0), round_trip);
        Ok(())
    }

    /// Each client posts in the writing region, and then asks the reading one for the post until it is there.
    async fn time_to_show(&self, run: &mut Run) -> Result<()> {
        run.say("waiting for posts to show");
        let (near, far) = (&self.writing.nodes[0], &self.reading.nodes[0]);
        let clients = connect(near.address, POSTING_CLIENTS)
            .await?
            .into_iter()
            .zip(connect(far.address, POSTING_CLIENTS).await?);
        // Nobody follows this author, so these posts are in no page that is checked.
        let token = token(self.writing.workload.followees.len() as u32, None)?;
        let waits = std::cell::RefCell::new(Vec::new());
        drive(clients.collect(), Self::steady_pace(run, 10), async |(near, far), n| {
            let (began, body) = (Instant::now(), format!(r#"{{"text":"{}"}}"#, text(n as u32)));
            let post = near.json(&request("POST /v1/posts", &token, &body)).await?;
            let id = post["post_id"].as_str().context("a post has no id")?;
            while far.exchange(&request(&format!("GET /v1/posts/{id}"), &token, "")).await?.0 == 404
            {
                sleep(LOOK_EVERY).await;
            }
            far.send(&request(&format!("GET /v1/posts/{id}"), &token, "")).await?;
            waits.borrow_mut().push(began.elapsed().as_secs_f64() * 1e3);
            Ok(())
        })
        .await?;
        let name = &self.writing.workload.name;
        run.report.alone(
            name,
            "ms from sending a post until the reading region shows it, p50",
            percentile(&waits.borrow(), 50.0),
        );
        run.report.alone(name, "The same, p99", percentile(&waits.borrow(), 99.0));
        Ok(())
    }

    /// Both authors are pushed, and all their followers have timelines in both regions.
    async fn bytes_a_post(&self, run: &mut Run) -> Result<()> {
        run.say("counting the bytes that cross the link");
        let (node, workload) = (&self.writing.nodes[0], &self.writing.workload);
        let followers = |author: &&u32| workload.followers[**author as usize];
        let [most, fewest] = [
            workload.authors.iter().max_by_key(followers),
            workload.authors.iter().min_by_key(followers),
        ];
        let authors = [most.context("no authors")?, fewest.context("no authors")?];
        let (carried, mut rounds) =
            (|| self.link.iter().map(Proxy::bytes).sum::<u64>(), Vec::new());
        for _ in 0..3 {
            let mut figures = [0.0; 2];
            for (figure, &author) in figures.iter_mut().zip(authors) {
                node.set_mode(author, "push").await?;
                let before = carried();
                let posts =
                    node.post(POSTING_CLIENTS, Self::steady_pace(run, 2), |_| author).await?;
                sleep(ONE_WAY * 4).await;
                *figure = (carried() - before) as f64 / posts.answered as f64;
            }
            rounds.push(figures);
        }
        let ([many, few], [most, fewest]) = (medians(&rounds), authors.each_ref().map(followers));
        let measure = format!("Bytes across the link for a post to {most} followers");
        run.report.beside(&workload.name, &measure, many, (&format!("to {fewest}"), few));
        Ok(())
    }
}
