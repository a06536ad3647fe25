//! Sends numbered requests over several connections, and times them.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;
use tokio::time::{Instant, sleep_until};

#[derive(Clone, Copy)]
pub enum Pace {
    /// Each connection sends again as soon as it has an answer.
    FlatOut(Duration),
    /// The same, for so many requests.
    Count(usize),
    /// So many a second. Each is timed from when it was due, however late it could be sent.
    Fixed(f64, Duration),
}

pub struct Timings {
    pub answered: usize,
    pub elapsed: Duration,
    milliseconds: Vec<f64>,
}

impl Timings {
    pub fn rate(&self) -> f64 {
        self.answered as f64 / self.elapsed.as_secs_f64()
    }

    pub fn percentile_ms(&self, percent: f64) -> f64 {
        percentile(&self.milliseconds, percent)
    }
}

pub fn percentile(values: &[f64], percent: f64) -> f64 {
    let mut values = values.to_vec();
    values.sort_by(f64::total_cmp);
    let rank = (values.len() as f64 * percent / 100.0).ceil() as usize;
    values.get(rank.saturating_sub(1)).copied().unwrap_or(f64::NAN)
}

pub fn median(values: &[f64]) -> f64 {
    percentile(values, 50.0)
}

pub async fn drive<C>(
    connections: Vec<C>,
    pace: Pace,
    send: impl AsyncFn(&mut C, usize) -> Result<()>,
) -> Result<Timings> {
    let (start, sent, milliseconds) = (Instant::now(), Cell::new(0), RefCell::new(Vec::new()));
    let due = |n: usize, rate: f64| start + Duration::from_secs_f64(n as f64 / rate);
    let record =
        |since: Instant| milliseconds.borrow_mut().push(since.elapsed().as_secs_f64() * 1e3);
    let work = async |mut connection: C| -> Result<()> {
        loop {
            let (n, now) = (sent.get(), Instant::now());
            let since = match pace {
                Pace::FlatOut(length) if now < start + length => now,
                Pace::Count(count) if n < count => now,
                Pace::Fixed(rate, length) if now.max(due(n, rate)) < start + length => due(n, rate),
                _ => return Ok(()),
            };
            sent.set(n + 1);
            if since > now {
                sleep_until(since).await;
            }
            send(&mut connection, n).await?;
            record(since);
        }
    };
    try_join_all(connections.into_iter().map(work)).await?;
    // What was due and never sent has waited until now at least.
    if let Pace::Fixed(rate, length) = pace {
        (sent.get()..(rate * length.as_secs_f64()) as usize).for_each(|n| record(due(n, rate)));
    }
    Ok(Timings {
        answered: sent.get(),
        elapsed: start.elapsed(),
        milliseconds: milliseconds.into_inner(),
    })
}
