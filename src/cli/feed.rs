//! `fanline feed`.

use anyhow::{Context, Result};
use serde_json::Value;

use super::{remote, terminal};
use crate::model::UserId;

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
    #[command(flatten)]
    server: remote::Args,
}

pub fn run(Args { user, limit, ranked, json, server }: Args) -> Result<()> {
    let mode = if ranked { "ranked" } else { "chronological" };
    let (remote, _) = server.load()?;
    let page = remote.get(&format!("/v1/feed/home?limit={limit}&mode={mode}"), &user)?;
    Ok(terminal::print(if json { page } else { describe(&page)? })?)
}

/// A line for each post, and one that sums up the page.
pub fn describe(page: &str) -> Result<String> {
    let page: Value = serde_json::from_str(page).context("the server's answer is not JSON")?;
    let posts = page["items"].as_array().context("the server's answer is not a feed")?;
    let text = |value: &Value| terminal::one_line(value.as_str().unwrap_or_default());
    let mut lines = Vec::new();
    for item in posts {
        let post = Some(&item["repost_of"]).filter(|original| original.is_object()).unwrap_or(item);
        let mut parts = vec![text(&post["text"])];
        let media = post["media"].as_array().into_iter().flatten();
        parts.extend(media.map(|media| format!("[{}]", text(&media["ref"]))));
        parts.retain(|part| !part.is_empty());
        if parts.is_empty() {
            parts.push(format!("(post {} has no text)", text(&post["post_id"])));
        }
        let channels = post["channels"].as_array().into_iter().flatten();
        parts.extend(channels.map(|channel| format!("#{}", text(channel))));
        let (date, mut author) = (text(&item["created_at"]), text(&item["author"]["id"]));
        if item["repost_of"].is_object() {
            author += &format!(" reposted {}", text(&post["author"]["id"]));
        }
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
