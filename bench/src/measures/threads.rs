//! Warm pages on two threads against one. The requests are made in this process, so that no load takes a core.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use axum::body::{Body, to_bytes};
use axum::http::{HeaderValue, Request, Uri, header};
use fanline::clock::Clock;
use fanline::engine::{Backends, Engine};
use fanline::http::wire::RENDER;
use fanline::http::{Routes, Service};
use fanline::region::Region;
use fanline::settings::Settings;
use fanline::store::sqlite::SqliteStore;
use fanline::timelines::memory::MemoryTimelines;
use futures_util::future::try_join_all;

use super::{LIVE_POSTS_EACH, Run, WARMED_AT_ONCE};
use crate::data::Data;
use crate::load::medians;
use crate::process;
use crate::server::{SECRET, token};
use crate::workload::{Workload, text};

const POSTS_AT_ONCE: usize = 50;
const POSTS_EVERY: Duration = Duration::from_millis(100);

struct Clients {
    routes: Routes,
    /// Each user's `Authorization` header.
    tokens: Vec<String>,
    readers: Vec<u32>,
    authors: Vec<u32>,
}

impl Clients {
    async fn send(&self, user: u32, mut request: Request<Body>) -> Result<()> {
        let token = HeaderValue::from_str(&self.tokens[user as usize])?;
        request.headers_mut().insert(header::AUTHORIZATION, token);
        let answer = self.routes.answer(request).await;
        ensure!(answer.status().is_success(), "the server answered {}", answer.status());
        Ok(to_bytes(answer.into_body(), usize::MAX).await.map(drop)?)
    }

    async fn read(&self, n: usize) -> Result<()> {
        let mut request = Request::new(Body::empty());
        *request.uri_mut() = Uri::from_static("/v1/feed/home");
        self.send(self.readers[n % self.readers.len()], request).await
    }

    async fn post(&self, count: usize) -> Result<()> {
        let post = async |_| {
            let body = format!(r#"{{"text":"{}"}}"#, text(fastrand::u32(..)));
            let author = self.authors[fastrand::usize(..self.authors.len())];
            self.send(author, Request::post("/v1/posts").body(body.into())?).await
        };
        try_join_all((0..count).map(post)).await.map(drop)
    }

    /// Pages a second, by the clock, of so many threads that each read without a pause.
    fn pages_a_second(&self, threads: usize, length: Duration) -> Result<f64> {
        let read = || {
            process::runtime()?.block_on(async {
                let (began, first) = (Instant::now(), fastrand::usize(..self.readers.len()));
                let mut pages = 0;
                while began.elapsed() < length {
                    self.read(first + pages).await?;
                    pages += 1;
                }
                Ok(pages as f64 / began.elapsed().as_secs_f64())
            })
        };
        std::thread::scope(|scope| {
            let readers: Vec<_> = (0..threads).map(|_| scope.spawn(read)).collect();
            readers.into_iter().map(|it| it.join().map_err(|_| anyhow!("a reader panicked"))?).sum()
        })
    }
}

fn settings(workload: &Workload) -> Settings {
    let mut settings = Settings::default();
    settings.fanout.pull_followers = workload.pull_followers.into();
    (settings.limits.reads_per_minute, settings.limits.posts_per_minute) = (u32::MAX, u32::MAX);
    settings
}

pub async fn all(run: &mut Run, data: &Data) -> Result<()> {
    run.say("starting Fanline in this process");
    let (workload, folder) = (&*data.workload, tempfile::tempdir()?);
    let (settings, store) = (settings(workload), SqliteStore::open(&data.copy_to(folder.path())?)?);
    let bearer = |user| Ok(format!("Bearer {}", token(user, None)?));
    let tokens = (0..workload.followees.len() as u32).map(bearer).collect::<Result<_>>()?;
    let (readers, authors) = (workload.readers.clone(), workload.authors.clone());
    let (rounds, length) = (run.rounds * 3, run.round / 2);

    let measure = async move {
        let backends = Backends {
            store: Arc::new(store),
            timelines: Arc::new(MemoryTimelines::new(&settings.timelines)),
            ranker: fanline::ranking::ranker(&settings.ranking)?,
            clock: Clock::system(),
            lease: None,
            peers: None,
            writing_region: None,
        };
        let (engine, _tasks) = Engine::start(backends, RENDER, &settings).await?;
        let rebuilder = engine.feed.rebuilder.clone();
        let routes =
            Service::new(engine, Region::Writing(None), SECRET, &settings)?.without_listener();
        let clients = Arc::new(Clients { routes, tokens, readers, authors });
        for _ in 0..(clients.authors.len() as f64 * LIVE_POSTS_EACH) as usize / POSTS_AT_ONCE {
            clients.post(POSTS_AT_ONCE).await?;
        }
        for first in (0..clients.readers.len()).step_by(WARMED_AT_ONCE) {
            for n in first..clients.readers.len().min(first + WARMED_AT_ONCE) {
                clients.read(n).await?;
            }
            while rebuilder.waiting() > 0 {
                tokio::time::sleep(POSTS_EVERY).await;
            }
        }
        let readers = clients.clone();
        let reading = tokio::task::spawn_blocking(move || {
            let round =
                |_| Ok([readers.pages_a_second(2, length)?, readers.pages_a_second(1, length)?]);
            (0..rounds).map(round).collect::<Result<Vec<_>>>()
        });
        let mut schedule = tokio::time::interval(POSTS_EVERY);
        while !reading.is_finished() {
            schedule.tick().await;
            clients.post(POSTS_AT_ONCE).await?;
        }
        reading.await?
    };
    let thread = run
        .cores
        .on_both_cores(|| Ok(std::thread::spawn(|| process::runtime()?.block_on(measure))))?;
    let [two, one] = medians(&thread.join().map_err(|_| anyhow!("the measure panicked"))??);
    let posts = POSTS_AT_ONCE as f64 / POSTS_EVERY.as_secs_f64();
    let measure = format!("Warm pages a second on two threads, beside {posts} posts a second");
    run.report.beside(&workload.name, &measure, two, ("one thread", one));
    Ok(())
}
