//! The textbook design: a sorted set for each reader, and a string for each post. It has no HTTP,
//! token or filter. It holds a sample of the readers, which fits the processor's caches better than
//! all of them would.

use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fanline::settings;
use redis::{Connection, pipe};

use crate::process::processor_time;
use crate::workload::{PAGE, Posts, Workload, text};

const READERS: usize = 2_000;
/// Reads that share a round trip, and deliveries that do.
const READ_BATCH: usize = 32;
const WRITE_BATCH: usize = 500;
/// Members are as long as real post ids.
const FIRST_ID: u64 = 1 << 61;

pub struct Redis {
    db: Connection,
    readers: Vec<u32>,
    cap: usize,
    next_number: u32,
    pub bytes_per_entry: f64,
    server: Rc<fanline_testbed::Redis>,
}

fn id(number: u32) -> u64 {
    FIRST_ID + u64::from(number)
}

impl Redis {
    pub fn load(server: Rc<fanline_testbed::Redis>, workload: &Workload) -> Result<Self> {
        let posts = Posts::of(workload);
        // Redis has no empty sets.
        let has_posts = |&reader: &u32| !posts.feed(workload, reader, 1).is_empty();
        let readers: Vec<_> =
            workload.readers.iter().copied().filter(has_posts).take(READERS).collect();
        ensure!(!readers.is_empty(), "no reader's feed has a post");
        let mut redis = Self {
            db: server.connect()?,
            readers,
            cap: settings::Timelines::default().cap,
            next_number: posts.next_number,
            bytes_per_entry: 0.0,
            server,
        };

        let (empty, mut entries, mut pages) = (redis.server.figure("used_memory")?, 0, pipe());
        for &reader in &redis.readers {
            let feed = posts.feed(workload, reader, redis.cap);
            let members: Vec<_> = feed.iter().map(|&number| (number, id(number))).collect();
            pipe().zadd_multiple(reader, &members).exec(&mut redis.db)?;
            entries += feed.len();
            feed.iter()
                .take(PAGE)
                .for_each(|&number| _ = pages.set(id(number), text(number)).ignore());
        }
        redis.bytes_per_entry = (redis.server.figure("used_memory")? - empty) / entries as f64;
        pages.exec(&mut redis.db)?;
        for (page, &reader) in redis.pages(0)?.iter().zip(&redis.readers) {
            posts.check(workload, reader, &page.iter().map(String::as_str).collect::<Vec<_>>())?;
        }
        Ok(redis)
    }

    fn reader(&self, n: usize) -> u32 {
        self.readers[n % self.readers.len()]
    }

    fn pages(&mut self, first: usize) -> Result<Vec<Vec<String>>> {
        let (mut ranges, mut bodies) = (pipe(), pipe());
        for n in first..first + READ_BATCH {
            ranges.zrevrange(self.reader(n), 0, PAGE as isize - 1);
        }
        for ids in ranges.query::<Vec<Vec<u64>>>(&mut self.db)? {
            bodies.cmd("MGET").arg(ids);
        }
        Ok(bodies.query(&mut self.db)?)
    }

    pub fn pages_a_second(&mut self, length: Duration) -> Result<f64> {
        self.repeat(length, READ_BATCH, |redis, first| redis.pages(first).map(drop))
    }

    /// After this, pages name posts that it does not hold.
    pub fn inserts_a_second(&mut self, length: Duration) -> Result<f64> {
        self.repeat(length, WRITE_BATCH, |redis, first| {
            let (mut batch, number) = (pipe(), redis.next_number);
            redis.next_number += 1;
            for reader in (first..first + WRITE_BATCH).map(|n| redis.reader(n)) {
                batch.zadd(reader, id(number), number).ignore();
                batch.zremrangebyrank(reader, 0, -(redis.cap as isize) - 1).ignore();
            }
            Ok(batch.exec(&mut redis.db)?)
        })
    }

    /// By the server's own processor time, since one client leaves it idle between batches.
    fn repeat(
        &mut self,
        length: Duration,
        each: usize,
        batch: impl Fn(&mut Self, usize) -> Result<()>,
    ) -> Result<f64> {
        let now = |redis: &Self| processor_time(&[redis.server.id()?]);
        let (began, used, mut done) = (Instant::now(), now(self)?, 0);
        while began.elapsed() < length || now(self)? == used {
            batch(self, done)?;
            done += each;
        }
        Ok(done as f64 / (now(self)? - used).as_secs_f64())
    }
}
