//! Pages of notifications with their badge, and webhooks.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fanline::clock::{Clock, Time};
use fanline_testbed::{Reply, Webhook};
use serde_json::{Value, json};

use super::Run;
use super::budgets::Budgets;
use super::pages::costs;
use crate::client::{Connection, request};
use crate::data::Data;
use crate::load::{self, Pace, percentile};
use crate::report::figure;
use crate::server::{Server, connect, token};
use crate::workload::{PAGE, text};

const RECIPIENTS: usize = 1_000;
/// Each of a recipient's posts gets a group of likes and a reply, so they have more than a full badge.
const POSTS_EACH: usize = 55;
/// The sizes of those groups, in turn.
const LIKES: [usize; 5] = [1, 1, 2, 4, 12];
const VIRAL_LIKES: usize = 1_000_000;
/// So many make the largest batches, and so fill the store soonest.
const FILLING_CLIENTS: usize = 1_000;
const EVENTS_A_SECOND: f64 = 5_000.0;
/// Enough that a slow answer does not keep the next request from being sent on time.
const PACED_CLIENTS: usize = 256;

pub async fn all(run: &mut Run, data: &Data) -> Result<()> {
    pages(run, data).await?;
    webhooks(run, data).await
}

async fn send(connection: &mut Connection, user: usize, route: &str, body: Value) -> Result<Value> {
    let body = if body.is_null() { String::new() } else { body.to_string() };
    let answer = connection.send(&request(route, &token(user as u32, None)?, &body)).await?;
    Ok(if answer.is_empty() { Value::Null } else { serde_json::from_slice(answer)? })
}

async fn post(connection: &mut Connection, user: usize, mut body: Value) -> Result<String> {
    body["text"] = text(fastrand::u32(..)).into();
    let post = send(connection, user, "POST /v1/posts", body).await?;
    Ok(post["post_id"].as_str().context("a post has no id")?.into())
}

async fn like(connection: &mut Connection, user: usize, post: &str) -> Result<()> {
    send(connection, user, &format!("PUT /v1/posts/{post}/like"), Value::Null).await.map(drop)
}

async fn pages(run: &mut Run, data: &Data) -> Result<()> {
    let (plain, server) = (run.warm_server(data).await?, run.warm_server(data).await?);
    let (users, recipients) = (data.workload.authors.len(), RECIPIENTS / run.scale);
    run.say("liking and answering");
    let receive = async |connection: &mut Connection, n: usize| {
        let (recipient, first_actor) = (n % recipients, fastrand::usize(recipients..users - 20));
        let id = post(connection, recipient, json!({})).await?;
        for actor in (first_actor..).take(LIKES[n / recipients % LIKES.len()]) {
            like(connection, actor, &id).await?;
        }
        post(connection, first_actor, json!({ "reply_to": id })).await.map(drop)
    };
    load::drive(
        connect(server.address, FILLING_CLIENTS).await?,
        Pace::Count(recipients * POSTS_EACH),
        receive,
    )
    .await?;
    server.delivered().await?;
    let reads = (0..recipients as u32)
        .map(|user| Ok(request("GET /v1/me/notifications", &token(user, None)?, "")));
    let reads: Vec<_> = reads.collect::<Result<_>>()?;
    let compare = async |run: &mut Run, reads: &[Vec<u8>], unread: usize, measure: &str| {
        let [cost, plain] = costs(run, &server, reads, &plain).await?;
        let page = Connection::open(server.address).await?.json(&reads[0]).await?;
        let is_right =
            page["unread_count"] == unread && page["items"].as_array().map(Vec::len) == Some(PAGE);
        ensure!(is_right, "a page of notifications is {page}");
        run.report.beside(&data.workload.name, measure, cost, ("a plain page", plain));
        Ok(page)
    };
    compare(run, &reads, 100, "µs a warm page of notifications, with a full badge").await?;

    let (mut connection, likes) =
        (Connection::open(server.address).await?, VIRAL_LIKES / run.scale);
    run.say("liking one post very often");
    let viral = post(&mut connection, 0, json!({})).await?;
    let by_fan = async |connection: &mut Connection, n| like(connection, n + 1, &viral).await;
    load::drive(connect(server.address, FILLING_CLIENTS).await?, Pace::Count(likes), by_fan)
        .await?;
    let measure = format!("The same for an author whose post has {} likes", figure(likes as f64));
    let page = compare(run, &reads[..1], 100, &measure).await?;
    // At midnight a second group begins.
    let groups =
        page["items"].as_array().into_iter().flatten().filter(|it| it["post"]["post_id"] == viral);
    ensure!(
        groups.filter_map(|it| it["actor_count"].as_u64()).sum::<u64>() == likes as u64,
        "the page is {page}"
    );

    // The server has closed the first connection as idle by now.
    let mut connection = Connection::open(server.address).await?;
    for (user, read) in reads.iter().enumerate() {
        let id = connection.json(read).await?["items"][5]["id"].take();
        send(&mut connection, user, "PUT /v1/me/markers/notifications", json!({ "id": id }))
            .await?;
    }
    compare(run, &reads, 5, "µs a warm page of notifications, of which 5 are unread")
        .await
        .map(drop)
}

/// Waits until the endpoint has taken every event.
async fn caught_up(server: &Server) -> Result<()> {
    while server.metric("fanline_webhook_lag_seconds").await? > 0.0 {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}

async fn webhooks(run: &mut Run, data: &Data) -> Result<()> {
    let webhook = Webhook::start()?;
    let own = [("WEBHOOKS_URL", webhook.url.clone()), ("WEBHOOKS_SECRET", Webhook::SECRET.into())];
    let settings: Vec<_> = Budgets::warm(&data.workload).settings().chain(own).collect();
    let server = Server::start(&run.cores, data, &settings).await?;
    Run::post_live(&server).await?;
    caught_up(&server).await?;
    webhook.take_calls();

    let (rate, length, name) =
        (EVENTS_A_SECOND / run.scale as f64, run.round * 15, &data.workload.name);
    run.say(&format!("{rate} likes a second, with a webhook"));
    let ids = server.posts.borrow().live_ids(&data.workload);
    // No user likes a post twice, so each request makes an event.
    let users = data.workload.authors.len();
    let like =
        |n: usize| format!("PUT /v1/posts/{}/like", ids[(n % users + n / users) % ids.len()]);
    let likes = server.write(PACED_CLIENTS, Pace::Fixed(rate, length), like).await?;
    caught_up(&server).await?;
    let lags = lags_ms(&webhook)?;
    ensure!(lags.len() == likes.answered, "{} of {} events arrived", lags.len(), likes.answered);
    let measure = format!("Events a second to a webhook, for {} s", length.as_secs());
    run.report.beside(name, &measure, likes.rate(), ("asked for", rate));
    run.report.alone(
        name,
        "Their time from the commit to the endpoint, p99 ms",
        percentile(&lags, 99.0),
    );

    run.say("catching a webhook up");
    webhook.reply([], Reply::Head("503 \r\nRetry-After: 1".into()));
    let backlog = server
        .write(PACED_CLIENTS, Pace::Count(likes.answered), |n| like(n + likes.answered))
        .await?;
    webhook.reply([], Reply::Accept);
    caught_up(&server).await?;
    let accepted: Vec<_> =
        webhook.take_calls().into_iter().filter(|call| call.reply == Reply::Accept).collect();
    let events: usize = accepted.iter().map(|call| call.items().len()).sum();
    ensure!(events == backlog.answered, "{events} of {} events arrived", backlog.answered);
    let first = accepted.first().context("no call arrived")?.arrived;
    let seconds = accepted.last().map_or(f64::NAN, |last| (last.arrived - first).as_secs_f64());
    run.report.alone(name, "Events a second from a backlog", events as f64 / seconds.max(1e-3));
    Ok(())
}

/// For each event that the endpoint has got since the last call, how old it was then.
fn lags_ms(webhook: &Webhook) -> Result<Vec<f64>> {
    let (now, now_ms) = (Instant::now(), Clock::system().now_ms() as f64);
    let mut lags = Vec::new();
    for call in webhook.take_calls() {
        let arrived_ms = now_ms - (now - call.arrived).as_secs_f64() * 1e3;
        for item in call.items() {
            let Time(created_ms) = item["created_at"]
                .as_str()
                .unwrap_or_default()
                .parse()
                .map_err(anyhow::Error::msg)?;
            lags.push(arrived_ms - created_ms as f64);
        }
    }
    Ok(lags)
}
