//! What Fanline is measured beside.

#[cfg(feature = "cassandra")]
pub mod cassandra;
pub mod floor;
pub mod postgres;
pub mod redis;
pub mod released;
pub mod sqlite;

use std::process::Command;

use anyhow::{Context, Result};
use fanline_testbed::{Postgres, Redis, output};

pub fn check_installed() -> Result<()> {
    for program in [Postgres::program("initdb"), Redis::program()] {
        output(Command::new(program).arg("--version"))
            .context("the baselines need PostgreSQL and Redis; testbed/install installs them")?;
    }
    Ok(())
}
