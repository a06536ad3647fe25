//! Writers and readers who use all nodes at once, and whose history is checked at the end.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::deployment::until_delivered;
use super::history::{Fact, History, Page};
use crate::server::client::{Answer, Client, fields};
use crate::server::process::{Server, eventually};

const AUTHORS: usize = 6;
pub const READERS: usize = 8;
const THINK: Duration = Duration::from_millis(8);

struct Shared {
    /// Each node's admin, who acts for everyone.
    nodes: Vec<Client>,
    history: Mutex<History>,
    ticks: AtomicU64,
    is_over: AtomicBool,
    /// The largest position that any answer has named, if requests send it back as the clients do.
    position: Option<AtomicU64>,
}

pub struct Traffic {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

/// One thread's way to the nodes.
struct User {
    shared: Arc<Shared>,
    rng: Rng,
}

impl User {
    fn tick(&self) -> u64 {
        self.shared.ticks.fetch_add(1, SeqCst)
    }

    /// Returns a success, or else the node and the status that it gave.
    fn ask(
        &mut self,
        user: &str,
        key: u64,
        route: &str,
        body: &str,
    ) -> Result<(usize, Answer), (usize, u16)> {
        let node = self.rng.usize(..self.shared.nodes.len());
        let client = self.shared.nodes[node].header("Fanline-User", user);
        let position = self.shared.position.as_ref();
        let client = match position {
            Some(position) => client.header("Fanline-After", &position.load(SeqCst).to_string()),
            None => client,
        };
        match client.header("Idempotency-Key", &key.to_string()).try_send(route, body) {
            Ok(answer) if answer.status < 300 => {
                position.inspect(|it| _ = it.fetch_max(answer.position(), SeqCst));
                Ok((node, answer))
            }
            failed => Err((node, failed.map_or(0, |answer| answer.status))),
        }
    }

    /// Asks again, of any node, until it is acknowledged.
    fn write(&mut self, user: &str, route: &str, body: &str) -> Value {
        let key = self.tick();
        loop {
            match self.ask(user, key, route, body) {
                Ok((_, answer)) => return answer.json,
                Err(failure @ (_, 0 | 503)) => {
                    self.shared.history.lock().failed_writes.push(failure)
                }
                Err((_, status)) => panic!("{route} was refused with {status}"),
            }
            assert!(!self.shared.is_over.load(SeqCst), "writes still fail as the test ends");
            thread::sleep(THINK);
        }
    }

    fn post_or_delete(&mut self, own: &mut Vec<(usize, u64)>) {
        let began = self.tick();
        let (author, id, exists) = if own.len() > 3 && self.rng.u8(..5) == 0 {
            let (author, id) = own.remove(self.rng.usize(own.len() - 3..own.len()));
            self.write(&format!("a{author}"), &format!("DELETE /v1/posts/{id}"), "");
            (author, id, false)
        } else {
            let author = self.rng.usize(..AUTHORS);
            let post = self.write(
                &format!("a{author}"),
                "POST /v1/posts",
                &json!({ "text": "hi" }).to_string(),
            );
            own.push((author, post["post_id"].as_str().unwrap().parse().unwrap()));
            (author, own[own.len() - 1].1, true)
        };
        let change = (began..=self.tick(), exists);
        self.shared
            .history
            .lock()
            .posts
            .entry(id)
            .or_insert((author, Fact::default()))
            .1
            .0
            .push(change);
    }

    /// Only one thread may call it.
    fn set_hearing(&mut self, pair @ (reader, author): (usize, usize), hears: bool) {
        let (began, reader, author) = (self.tick(), format!("r{reader}"), format!("a{author}"));
        let [follow, mute] = ["following", "mutes"].map(|list| format!("/v1/me/{list}/{author}"));
        let block = format!("/v1/me/blocks/{reader}");
        let steps = match (hears, self.rng.u8(..4)) {
            (true, _) => vec![
                (&author, "DELETE", &block),
                (&reader, "DELETE", &mute),
                (&reader, "PUT", &follow),
            ],
            (false, 0) => vec![(&author, "PUT", &block)],
            (false, 1) => vec![(&reader, "PUT", &mute)],
            (false, _) => vec![(&reader, "DELETE", &follow)],
        };
        for (user, method, path) in steps {
            self.write(user, &format!("{method} {path}"), "");
        }
        let change = (began..=self.tick(), hears);
        self.shared.history.lock().hears.entry(pair).or_default().0.push(change);
    }

    /// Reads up to so many pages of the posts above `since`, each from any node.
    fn walk(&mut self, reader: usize, since: u64, limit: usize, pages: usize) {
        let (mut cursor, mut below) = (format!("&since_id={since}"), u64::MAX);
        for _ in 0..pages {
            let (began, route) = (self.tick(), format!("GET /v1/feed/home?limit={limit}{cursor}"));
            let (node, answer) = match self.ask(&format!("r{reader}"), 0, &route, "") {
                Ok(answered) => answered,
                Err(failure) => return self.shared.history.lock().failed_reads.push(failure),
            };
            let (during, page) = (began..=self.tick(), answer.json);
            let ids: Vec<u64> =
                fields(&page, "post_id").iter().map(|id| id.parse().unwrap()).collect();
            let (next, is_stale) = (page["next_cursor"].as_str(), page["stale"] == true);
            assert_eq!(answer.headers.contains_key("Fanline-Stale"), is_stale);
            let (last, has_more, is_precomputed) =
                (ids.last().copied(), next.is_some(), page["source"] == "precomputed");
            let page = Page {
                node,
                reader,
                during,
                below,
                since,
                limit,
                ids,
                has_more,
                is_precomputed,
                is_stale,
            };
            self.shared.history.lock().pages.push(page);
            let Some((next, last)) = next.zip(last) else { return };
            (cursor, below) = (format!("&cursor={next}"), last);
        }
    }
}

impl Traffic {
    /// Returns once every reader has a timeline.
    pub fn start(nodes: &[Server]) -> Self {
        Self::start_with(nodes.iter().map(Server::admin).collect(), None)
    }

    /// For nodes of several regions.
    pub fn start_across<'a>(nodes: impl Iterator<Item = &'a Server>) -> Self {
        Self::start_with(nodes.map(Server::admin).collect(), Some(AtomicU64::new(0)))
    }

    fn start_with(nodes: Vec<Client>, position: Option<AtomicU64>) -> Self {
        let (history, ticks, is_over) = Default::default();
        let shared = Arc::new(Shared { nodes, position, history, ticks, is_over });
        let user = |seed| User { shared: shared.clone(), rng: Rng::with_seed(seed) };
        shared.nodes[0].send("PUT /v1/admin/authors/a0/mode", r#"{"mode":"pull"}"#).expect(200);
        for reader in 0..READERS {
            (0..3).for_each(|n| user(0).set_hearing((reader, (reader + n) % AUTHORS), true));
        }
        let mut traffic = Self { shared: shared.clone(), threads: Vec::new() };
        for seed in 1..=2 {
            let mut own = Vec::new();
            traffic.repeat(user(seed), move |user| user.post_or_delete(&mut own));
            traffic.repeat(user(seed + 2), |user| {
                let (reader, limit, pages) =
                    (user.rng.usize(..READERS), user.rng.usize(1..12), user.rng.usize(1..4));
                let recent =
                    user.shared.history.lock().posts.keys().nth_back(user.rng.usize(..20)).copied();
                let since = recent.filter(|_| user.rng.u8(..3) == 0).unwrap_or(0);
                user.walk(reader, since, limit, pages);
            });
        }
        traffic.repeat(user(5), |user| {
            let (pair, hears) =
                ((user.rng.usize(..READERS), user.rng.usize(..AUTHORS)), user.rng.u8(..3) > 0);
            user.set_hearing(pair, hears);
            thread::sleep(THINK * 2);
        });
        traffic.until_precomputed();
        traffic
    }

    fn repeat(&mut self, mut user: User, mut step: impl FnMut(&mut User) + Send + 'static) {
        self.threads.push(thread::spawn(move || {
            while !user.shared.is_over.load(SeqCst) {
                step(&mut user);
                thread::sleep(THINK);
            }
        }));
    }

    /// Waits until something holds of the history, and of the pages that are begun from now on.
    #[track_caller]
    pub fn until(&self, holds: impl Fn(&History, &[Page]) -> bool) {
        let (now, earlier) =
            (self.shared.ticks.load(SeqCst), self.shared.history.lock().pages.len());
        eventually(|| {
            assert!(!self.threads.iter().any(JoinHandle::is_finished), "a client has failed");
            let history = self.shared.history.lock();
            let later = history.pages[earlier..].iter().filter(|page| *page.during.start() >= now);
            holds(&history, &later.cloned().collect::<Vec<_>>())
        });
    }

    /// Lets a good many more posts and pages pass.
    #[track_caller]
    pub fn go_on(&self) {
        let posts = self.shared.history.lock().posts.len();
        self.until(|history, pages| history.posts.len() > posts + 40 && pages.len() > 60);
    }

    #[track_caller]
    pub fn until_merged(&self) {
        self.until(|_, pages| {
            pages.iter().any(|page| page.below == u64::MAX && !page.is_precomputed)
        });
    }

    #[track_caller]
    pub fn until_precomputed(&self) {
        self.go_on();
        self.until(|_, pages| {
            (0..READERS).all(|n| pages.iter().any(|page| page.reader == n && page.is_precomputed))
        });
    }

    /// Checks every page. At rest, each reader's whole feed must then be just what was acknowledged.
    #[track_caller]
    pub fn finish(mut self, node: &Server) -> History {
        self.until_precomputed();
        self.shared.is_over.store(true, SeqCst);
        self.threads.drain(..).for_each(|thread| thread.join().unwrap());
        until_delivered(node);
        let failures = self.shared.history.lock().failed_reads.len();
        let mut user = User { shared: self.shared.clone(), rng: Rng::with_seed(0) };
        (0..READERS).for_each(|reader| user.walk(reader, 0, 19, usize::MAX));

        let history = std::mem::take(&mut *self.shared.history.lock());
        assert!(history.failed_reads.len() == failures && !history.pages.last().unwrap().is_stale);
        for page in &history.pages {
            if let Err(fault) = history.check(page) {
                panic!("this page {fault}: {page:?}");
            }
        }
        history
    }

    /// As [`Self::finish`], and no request may have failed, and no page been stale.
    #[track_caller]
    pub fn finish_unharmed(self, node: &Server) {
        let history = self.finish(node);
        assert_eq!((history.failed_reads, history.failed_writes), (vec![], vec![]));
        assert!(!history.pages.iter().any(|page| page.is_stale));
    }
}

impl Drop for Traffic {
    fn drop(&mut self) {
        self.shared.is_over.store(true, SeqCst);
    }
}
