//! `fanline token`.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::data_folder::DataFolder;
use super::settings::Sources;
use super::terminal;
use crate::http;
use crate::model::UserId;

#[derive(clap::Args)]
pub struct Args {
    /// The user's id
    user: UserId,
    /// Give the token the admin scope
    #[arg(long)]
    admin: bool,
    /// How long the token lasts, like 15m or 30d
    #[arg(long, default_value = "1h", value_parser = humantime::parse_duration)]
    ttl: Duration,
    #[command(flatten)]
    sources: Sources,
}

pub fn run(args: Args) -> Result<()> {
    ensure!(args.ttl.as_secs() > 0, "--ttl must be at least 1s");
    let settings = args.sources.load()?;
    let secret = DataFolder::of(&settings).secret()?;
    let scope = args.admin.then_some(http::ADMIN_SCOPE);
    Ok(terminal::print(http::mint(&secret, &settings.auth, &args.user, scope, args.ttl)?)?)
}
