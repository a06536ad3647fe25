//! Reposts, a rare kind, and a very large channel.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::pages::{costs, sample};
use super::{Run, WRITE_CLIENTS};
use crate::client::{Connection, request};
use crate::data::Data;
use crate::load::{self, Pace, medians};
use crate::report::figure;
use crate::server::{self, CHECKED_READERS, Server, connect, home, token};
use crate::workload::{LARGE_CHANNEL, PAGE, RARE_KIND, text};

/// The reposts of one round are of so few posts that each is reposted about this often.
const REPOSTS_PER_ORIGINAL: usize = 5;
const VIRAL_REPOSTS: usize = 100_000;
/// A round has a feed item for one author in so many, which is a few more than a first page holds.
const AUTHORS_PER_ITEM: usize = 6;
const TIMED_POSTS: usize = 100;

pub async fn all(run: &mut Run, data: &Data) -> Result<()> {
    let (plain, with_reposts) = (run.warm_server(data).await?, run.warm_server(data).await?);
    rare_kind(run, &plain).await?;

    run.say("reposting");
    let originals = with_reposts.posts.borrow().live_ids(&data.workload);
    let (viral, originals) = originals.split_first().context("there is no live post")?;
    post_and_repost(&with_reposts, originals, None).await?;
    compare_pages(run, &with_reposts, &plain, "µs a warm page").await?;

    run.say("reposting one post very often");
    let (first_fan, count) = (data.workload.first_fan(), VIRAL_REPOSTS / run.scale);
    let connections = connect(with_reposts.address, WRITE_CLIENTS).await?;
    let by_fan = async |connection: &mut Connection, n| {
        repost(connection, first_fan + n as u32, *viral).await
    };
    load::drive(connections, Pace::Count(count), by_fan).await?;
    post_and_repost(&with_reposts, originals, Some(*viral)).await?;
    let measure = format!("The same when one original has over {} reposts", figure(count as f64));
    compare_pages(run, &with_reposts, &plain, &measure).await?;
    drop(with_reposts);

    large_channel(run, &plain).await
}

async fn repost(connection: &mut Connection, user: u32, post: u64) -> Result<()> {
    let route = format!("PUT /v1/posts/{post}/repost");
    connection.send(&request(&route, &token(user, None)?, "")).await.map(drop)
}

/// Replaces every reader's first page with items of which a quarter are reposts. Beside those, about two of
/// each reader's followees repost `viral`, so that most pages show it once and pass over a repeat.
async fn post_and_repost(server: &Server, originals: &[u64], viral: Option<u64>) -> Result<()> {
    let (authors, mut rng) =
        (&server.workload.authors, fastrand::Rng::with_seed(viral.unwrap_or(1)));
    let quarters = authors.len() / AUTHORS_PER_ITEM / 4;
    let originals = &originals[..originals.len().min(quarters / REPOSTS_PER_ORIGINAL + 1)];
    let mut connection = Connection::open(server.address).await?;
    for quarter in 0..quarters {
        server.post(3, Pace::Count(3), server.anyone()).await?;
        let original = originals[rng.usize(..originals.len())];
        for post in viral.filter(|_| quarter % 5 < 2).into_iter().chain([original]) {
            repost(&mut connection, authors[rng.usize(..authors.len())], post).await?;
        }
    }
    server.delivered().await.map(drop)
}

async fn compare_pages(
    run: &mut Run,
    server: &Server,
    plain: &Server,
    measure: &str,
) -> Result<()> {
    let [with_reposts, without] = costs(run, server, &server.reads, plain).await?;
    let items = sample(server, &server.reads).await?.concat();
    let reposts = items.iter().filter(|item| item["reason"] == "repost").count();
    ensure!(reposts > 0, "no first page has a repost");
    // It fails if any feed differs from its definition.
    server.run(&format!("verify --sample {CHECKED_READERS} --depth {}", PAGE * 2))?;
    let measure = format!("{measure}, of which {}% are reposts", reposts * 100 / items.len());
    run.report.beside(&server.workload.name, &measure, with_reposts, ("a plain page", without));
    Ok(())
}

async fn rare_kind(run: &mut Run, server: &Server) -> Result<()> {
    run.say("reading a rare kind");
    let (workload, query) = (&server.workload, format!("kind={RARE_KIND}"));
    let reads: Vec<_> =
        workload.readers.iter().map(|&it| home(it, &query)).collect::<Result<_>>()?;
    let [filtered, plain] = costs(run, server, &reads, server).await?;
    let pages = sample(server, &reads).await?;
    for (&reader, items) in workload.readers.iter().zip(&pages) {
        let feed = server.posts.borrow().feed(workload, reader, usize::MAX).into_iter();
        let expected = feed.filter(|&post| workload.is_of_rare_kind(post)).take(PAGE).map(text);
        let is_right = expected.map(Value::from).eq(items.iter().map(|item| item["text"].clone()));
        ensure!(
            is_right,
            "the page of one kind of reader {reader} is not what the definition says"
        );
    }
    let length = pages.concat().len() as f64 / pages.len() as f64;
    let measure =
        format!("µs a warm page of a kind that is 1% of posts, {} items each", figure(length));
    run.report.beside(&workload.name, &measure, filtered, ("a plain page", plain));
    Ok(())
}

async fn large_channel(run: &mut Run, server: &Server) -> Result<()> {
    run.say("posting to a large channel");
    let time = async |author: u32, channels: &str| {
        let body = format!(r#"{{"text":"{}","channels":[{channels}]}}"#, text(author));
        let post = request("POST /v1/posts", &token(author, None)?, &body);
        let timings = server::get(server.address, 1, Pace::Count(1), &[post], 0).await?;
        server.delivered().await.map(|_| timings.percentile_ms(50.0))
    };
    for mode in ["pull", "push"] {
        let route = format!("PUT /v1/admin/channels/{LARGE_CHANNEL}/mode");
        let channel = server.admin(&route, &format!(r#"{{"mode":"{mode}"}}"#)).await?;
        ensure!(channel["follower_count"] == server.workload.fans, "the channel is {channel}");
        let mut rounds = Vec::new();
        for &author in server.workload.readers.iter().take(TIMED_POSTS / run.scale.min(20)) {
            rounds.push([
                time(author, &format!("{LARGE_CHANNEL:?}")).await?,
                time(author, "").await?,
            ]);
        }
        let ([to_channel, ordinary], fans) =
            (medians(&rounds), figure(server.workload.fans.into()));
        let measure =
            format!("ms for a post to a channel with {fans} followers, in the mode {mode}");
        run.report.beside(
            &server.workload.name,
            &measure,
            to_channel,
            ("any other post", ordinary),
        );
    }
    Ok(())
}
