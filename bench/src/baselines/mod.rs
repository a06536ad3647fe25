//! What Fanline is measured beside.

pub mod floor;
pub mod postgres;
pub mod redis;
pub mod sqlite;

use std::process::Command;

use anyhow::{Context, Result};

use crate::process;

pub fn check_installed() -> Result<()> {
    for program in [postgres::program("initdb"), redis::PROGRAM.into()] {
        process::output(Command::new(program).arg("--version"))
            .context("the baselines need Debian's postgresql and redis-server, or their like")?;
    }
    Ok(())
}
