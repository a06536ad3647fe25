//! Runs PostgreSQL and Redis for the tests that run on Node, until its input ends.
//!
//! It prints their addresses and a certificate's files as one line of JSON. Then it takes lines like
//! `crash redis`, and answers each with a line once that is done.

use anyhow::{Result, bail};
use fanline_testbed::{Certificates, Postgres, Redis, free_port};
use serde_json::json;

fn main() -> Result<()> {
    let (mut postgres, mut redis) = (Postgres::start(&["fsync=off"])?, Redis::start(&[])?);
    let certificates = Certificates::new()?;
    let started = json!({
        "postgres": postgres.url(),
        "redis": redis.url(),
        "certificate": certificates.server(),
        "key": certificates.key(),
        "ports": [free_port(), free_port(), free_port()],
    });
    println!("{started}");
    for line in std::io::stdin().lines() {
        match line?.as_str() {
            "crash postgres" => postgres.crash(),
            "resume postgres" => postgres.resume()?,
            "crash redis" => redis.crash(),
            "resume redis" => redis.resume()?,
            other => bail!("unknown command: {other}"),
        }
        println!("done");
    }
    Ok(())
}
