//! `fanline feed`.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::data_folder::DataFolder;
use super::settings::Sources;
use super::terminal;
use crate::http;
use crate::model::UserId;

const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Args {
    /// The reader's id
    user: UserId,
    /// How many posts to print
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u8).range(1..=50))]
    limit: u8,
    /// Ask for the ranked feed
    #[arg(long)]
    ranked: bool,
    /// Print the server's answer as it is
    #[arg(long)]
    json: bool,
    /// Where the server listens [default: the server that holds the data folder, or http.listen]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    #[command(flatten)]
    sources: Sources,
}

pub fn run(args: Args) -> Result<()> {
    let settings = args.sources.load()?;
    let folder = DataFolder::of(&settings);
    let secret = folder.existing_secret()?.with_context(|| {
        let folder = settings.store.data.display();
        format!("no token secret in {folder}; give the server's --data, or set auth.secret")
    })?;
    let token = http::mint(&secret, &settings.auth, &args.user, None, TIMEOUT)?;
    let announced = folder.address().map(|address| address.to_string());
    let address = args.listen.or(announced).unwrap_or_else(|| settings.http.listen.clone());

    let page = fetch(&address, &token, args.limit, args.ranked)?;
    Ok(terminal::print(if args.json { page } else { describe(&page)? })?)
}

pub fn fetch(address: &str, token: &str, limit: u8, ranked: bool) -> Result<String> {
    let mode = if ranked { "ranked" } else { "chronological" };
    let mut answer = ureq::get(format!("http://{address}/v1/feed/home?limit={limit}&mode={mode}"))
        .header("Authorization", format!("Bearer {token}"))
        .config()
        .proxy(None)
        .http_status_as_error(false)
        .timeout_global(Some(TIMEOUT))
        .build()
        .call()
        .with_context(|| format!("no Fanline server answers at {address}"))?;
    let body = answer.body_mut().read_to_string()?;
    if !answer.status().is_success() {
        let problem: Value = serde_json::from_str(&body).unwrap_or_default();
        let detail = problem["detail"].as_str().unwrap_or("is it a Fanline server?");
        bail!("{address} answered {}: {detail}", answer.status());
    }
    Ok(body)
}

/// A line for each post, and one that sums up the page.
pub fn describe(page: &str) -> Result<String> {
    let page: Value = serde_json::from_str(page).context("the server's answer is not JSON")?;
    let posts = page["items"].as_array().context("the server's answer is not a feed")?;
    let text = |value: &Value| terminal::one_line(value.as_str().unwrap_or_default());
    let mut lines = Vec::new();
    for post in posts {
        let mut parts = vec![text(&post["text"])];
        let media = post["media"].as_array().into_iter().flatten();
        parts.extend(media.map(|media| format!("[{}]", text(&media["ref"]))));
        parts.retain(|part| !part.is_empty());
        if parts.is_empty() {
            parts.push(format!("(post {} has no text)", text(&post["post_id"])));
        }
        let (date, author) = (text(&post["created_at"]), text(&post["author"]["id"]));
        lines.push(format!("{date}  {author}: {}", parts.join(" ")));
    }
    let more = match (page["next_cursor"].is_null(), page["order"] == "ranked") {
        (true, _) => "",
        (false, true) => ", and there are more",
        (false, false) => ", and there are older ones",
    };
    let noun = if posts.len() == 1 { "post" } else { "posts" };
    let mut how = text(&page["source"]);
    if page["cohort"].is_string() {
        how += &format!(", {} order, cohort {}", text(&page["order"]), text(&page["cohort"]));
    }
    lines.push(format!("({} {noun}, {how}{more})", posts.len()));
    Ok(lines.join("\n"))
}
