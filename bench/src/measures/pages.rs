//! What some other kind of page costs, beside a plain page of the home feed.

use std::cell::Cell;

use anyhow::Result;
use serde_json::Value;

use super::reads::capacity;
use super::{READ_CLIENTS, Run};
use crate::client::Connection;
use crate::load::medians;
use crate::server::{self, CHECKED_READERS, Server};

/// The server's processor time for each of these reads, in microseconds. Each call goes on where the last ended.
async fn cost(run: &Run, server: &Server, reads: &[Vec<u8>], first: &Cell<usize>) -> Result<f64> {
    let load = async {
        let timings =
            server::get(server.address, READ_CLIENTS, run.flat_out(), reads, first.get()).await?;
        first.set(first.get() + timings.answered);
        Ok(timings)
    };
    Ok(1e6 / capacity(&[server.process.id()], load).await?)
}

/// The cost of `reads`, and of the plain server's first pages.
pub async fn costs(
    run: &Run,
    server: &Server,
    reads: &[Vec<u8>],
    plain: &Server,
) -> Result<[f64; 2]> {
    run.warm(server, reads).await?;
    let (mut rounds, firsts) = (Vec::new(), [Cell::new(0), Cell::new(0)]);
    for _ in 0..run.rounds {
        rounds.push([
            cost(run, server, reads, &firsts[0]).await?,
            cost(run, plain, &plain.reads, &firsts[1]).await?,
        ]);
    }
    Ok(medians(&rounds))
}

/// The items of the first few of these pages.
pub async fn sample(server: &Server, reads: &[Vec<u8>]) -> Result<Vec<Vec<Value>>> {
    let (mut connection, mut pages) = (Connection::open(server.address).await?, Vec::new());
    for read in reads.iter().take(CHECKED_READERS) {
        pages.push(serde_json::from_value(connection.json(read).await?["items"].take())?);
    }
    Ok(pages)
}

/// The mean size of the first few of these pages, as they are sent.
pub async fn mean_bytes(server: &Server, reads: &[Vec<u8>]) -> Result<f64> {
    let (mut connection, mut bytes) = (Connection::open(server.address).await?, 0);
    let reads = &reads[..reads.len().min(CHECKED_READERS)];
    for read in reads {
        bytes += connection.send(read).await?.len();
    }
    Ok(bytes as f64 / reads.len() as f64)
}
