//! Sends numbered requests over several connections, and times them.

use std::cell::Cell;
use std::task::Poll;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::stream::FuturesUnordered;
use futures_util::{StreamExt, poll};
use tokio::task::yield_now;
use tokio::time::sleep_until;

thread_local! {
    /// A server uses the load's core too, so the load must sleep when it has nothing to do.
    pub static SHARES_CORE: Cell<bool> = const { Cell::new(false) };
}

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

/// Runs a load, and takes one sample after another until it ends.
pub async fn sampled<T>(
    load: impl Future<Output = Result<T>>,
    mut sample: impl AsyncFnMut() -> Result<f64>,
) -> Result<(T, Vec<f64>)> {
    let is_over = Cell::new(false);
    let load = async {
        let result = load.await;
        is_over.set(true);
        result
    };
    let samples = async {
        let mut samples = Vec::new();
        while !is_over.get() {
            samples.push(sample().await?);
        }
        Ok(samples)
    };
    tokio::try_join!(load, samples)
}

/// The median of each figure over the rounds.
pub fn medians<const N: usize>(rounds: &[[f64; N]]) -> [f64; N] {
    std::array::from_fn(|n| percentile(&Vec::from_iter(rounds.iter().map(|round| round[n])), 50.0))
}

/// It takes the connection that was used last, as clients' pools do. On a core of its own it never sleeps, so it sends on
/// time, and the server does not pay for waking it, which it would not over a network.
pub async fn drive<C>(
    mut idle: Vec<C>,
    pace: Pace,
    send: impl AsyncFn(&mut C, usize) -> Result<()>,
) -> Result<Timings> {
    let (start, mut sent, mut milliseconds) = (Instant::now(), 0, Vec::new());
    let due = |n: usize, rate: f64| start + Duration::from_secs_f64(n as f64 / rate);
    let mut record = |since: Instant| milliseconds.push(since.elapsed().as_secs_f64() * 1e3);
    let request = async |mut connection, n, since| {
        send(&mut connection, n).await.map(|()| (connection, since))
    };
    let mut waiting = FuturesUnordered::new();
    loop {
        let now = Instant::now();
        let next = match pace {
            Pace::FlatOut(length) => (now < start + length).then_some(now),
            Pace::Count(count) => (sent < count).then_some(now),
            Pace::Fixed(rate, length) => {
                Some(due(sent, rate)).filter(|&due| now.max(due) < start + length)
            }
        };
        if let Some(since) = next.filter(|&since| since <= now)
            && let Some(connection) = idle.pop()
        {
            waiting.push(request(connection, sent, since));
            sent += 1;
        } else if next.is_none() && waiting.is_empty() {
            break;
        }
        if let Poll::Ready(Some(answer)) = poll!(waiting.next()) {
            let (connection, since) = answer?;
            record(since);
            idle.push(connection);
        } else if idle.is_empty() || next.is_none_or(|since| since > now) {
            if !SHARES_CORE.get() {
                yield_now().await;
                continue;
            }
            let due = next.filter(|_| !idle.is_empty());
            tokio::select! {
                Some(answer) = waiting.next() => {
                    let (connection, since) = answer?;
                    record(since);
                    idle.push(connection);
                }
                () = sleep_until(due.unwrap_or(now).into()), if due.is_some() => {}
                else => {}
            }
        }
    }
    // What was due and never sent has waited until now at least.
    if let Pace::Fixed(rate, length) = pace {
        (sent..(rate * length.as_secs_f64()) as usize).for_each(|n| record(due(n, rate)));
    }
    Ok(Timings { answered: sent, elapsed: start.elapsed(), milliseconds })
}
