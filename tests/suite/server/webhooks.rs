//! Calls to `webhooks.url`. The Python client's tests check their signatures with the specification's own library.

use std::time::Duration;

use fanline_testbed::{Reply, Webhook, WebhookCall};
use serde_json::{Value, json};

use super::operating::Scrape;
use super::process::{Folder, Server, check_refuses, eventually};

pub fn serve(folder: &Folder, webhook: &Webhook, more: &[(&str, &str)]) -> Server {
    let variables =
        [("FANLINE_WEBHOOKS_URL", &*webhook.url), ("FANLINE_WEBHOOKS_SECRET", Webhook::SECRET)];
    folder.serve_with(&[&variables, more].concat())
}

fn failing(status: u16) -> Reply {
    Reply::Head(format!("{status} "))
}

pub fn until_caught_up(server: &Server) {
    eventually(|| Scrape::of(server).sum("fanline_webhook_lag_seconds") == 0.0);
}

/// The items of the calls, without the repeats. A repeat must come right after its call, with the same id and body.
#[track_caller]
pub fn received(calls: &[WebhookCall]) -> Vec<Value> {
    let messages = calls.chunk_by(|one, next| one.id() == next.id());
    let items = messages.flat_map(|calls| {
        assert!(calls.iter().all(|call| call.request.body == calls[0].request.body));
        assert!(
            matches!(calls[calls.len() - 1].reply, Reply::Accept | Reply::Flood),
            "a call was given up"
        );
        calls[0].items()
    });
    items.collect()
}

pub fn all_events(server: &Server) -> Vec<Value> {
    serde_json::from_value(server.admin().get("/v1/admin/events?limit=1000")["items"].take())
        .unwrap()
}

#[test]
pub fn an_endpoint_gets_the_event_feed_in_order_whatever_fails_and_whenever_the_node_is_killed() {
    let (folder, webhook, elsewhere) =
        (Folder::new(), Webhook::start().unwrap(), Webhook::start().unwrap());
    let settings = [("FANLINE_WEBHOOKS_BATCH", "3"), ("FANLINE_WEBHOOKS_TIMEOUT", "2s")];
    let server = serve(&folder, &webhook, &settings);
    let redirect = Reply::Head(format!("307 \r\nLocation: {}", elsewhere.url));
    let faults = [redirect, failing(410), Reply::HangUp, Reply::Hang];
    webhook.reply(
        faults.into_iter().flat_map(|fault| [fault, Reply::Accept]).chain([Reply::Flood]),
        Reply::Hang,
    );
    let (ana, bo) = (server.user("ana"), server.user("bo"));
    for _ in 0..9 {
        let post =
            ana.publish(json!({ "text": "hi", "mentions": ["bo", "cy"], "channels": ["a"] }));
        bo.done(&format!("PUT /v1/posts/{post}/like"));
        bo.send("PUT /v1/me/markers/home", json!({ "id": post }).to_string()).expect(200);
    }
    eventually(|| webhook.calls().len() >= 10);
    // The endpoint now hangs, and that delays no write and no feed.
    let last = bo.post("last");
    assert_eq!(bo.get("/v1/feed/home")["items"][0]["post_id"], last);
    let scrape = Scrape::of(&server);
    assert!(scrape.sum("fanline_webhook_lag_seconds") > 0.0);
    assert!(scrape.sum("fanline_webhook_calls_total result=failed") >= 4.0);

    drop(server);
    webhook.reply([], Reply::Accept);
    let server = serve(&folder, &webhook, &[]);
    until_caught_up(&server);
    let (calls, events) = (webhook.calls(), all_events(&server));
    assert_eq!((received(&calls), events.len()), (events.clone(), 19));
    assert_eq!(
        (&events[0]["notify"], &events[1]["notify"]),
        (&json!(["bo", "cy"]), &json!(["ana"]))
    );
    assert!(calls[..10].iter().all(|call| call.items().len() <= 3) && elsewhere.calls().is_empty());
}

#[test]
fn a_retry_waits_as_long_as_the_endpoint_asks() {
    let (folder, webhook) = (Folder::new(), Webhook::start().unwrap());
    let server = serve(&folder, &webhook, &[]);
    let date = jiff::Timestamp::now() + Duration::from_secs(9);
    let printed =
        jiff::fmt::rfc2822::DateTimePrinter::new().timestamp_to_rfc9110_string(&date).unwrap();
    let replies = ["429 \r\nRetry-After: 3".to_owned(), format!("503 \r\nRetry-After: {printed}")];
    webhook.reply(replies.map(Reply::Head), Reply::Accept);
    server.user("ana").post("hi");
    eventually(|| webhook.calls().len() == 3);
    let calls = webhook.calls();
    assert!(calls[1].arrived - calls[0].arrived >= Duration::from_secs(3));
    let sent: i64 = calls[2].request.header("webhook-timestamp").unwrap().parse().unwrap();
    assert!(sent >= date.as_second());
}

#[test]
fn it_begins_with_the_first_event_after_it_is_set_up_and_gets_only_the_chosen_types() {
    let (folder, webhook) = (Folder::new(), Webhook::start().unwrap());
    let post = folder.serve().user("ana").post("before");
    folder.serve().user("bo").done(&format!("PUT /v1/posts/{post}/like"));
    let server = serve(&folder, &webhook, &[("FANLINE_WEBHOOKS_TYPES", "like,follow")]);
    server.user("cy").post("unwanted");
    until_caught_up(&server);
    assert!(webhook.calls().is_empty());
    server.user("cy").done(&format!("PUT /v1/posts/{post}/like"));
    until_caught_up(&server);
    assert_eq!(received(&webhook.calls()), all_events(&server)[3..]);
}

#[test]
fn an_endpoint_that_the_log_has_left_behind_gets_a_gap() {
    let (folder, webhook) = (Folder::new(), Webhook::start().unwrap());
    webhook.reply([], failing(500));
    let server = serve(
        &folder,
        &webhook,
        &[("FANLINE_LOG_RETENTION", "2s"), ("FANLINE_WEBHOOKS_TYPES", "post")],
    );
    let ana = server.user("ana");
    let first = ana.post("it is on its way");
    eventually(|| !webhook.calls().is_empty());
    let lost = ana.post("lost");
    eventually(|| all_events(&server).is_empty());
    assert!(Scrape::of(&server).sum("fanline_webhook_lag_seconds") > 0.0);
    webhook.reply([], Reply::Accept);
    until_caught_up(&server);
    let next = ana.post("next");
    until_caught_up(&server);
    let items = received(&webhook.calls());
    let items: Vec<_> = items.iter().map(|it| [&it["type"], &it["position"]]).collect();
    assert_eq!(json!(items), json!([["post", first], ["gap", lost], ["post", next]]));
}

#[test]
fn a_restored_store_tells_the_endpoint_what_it_has_missed() {
    let (folder, other, webhook) = (Folder::new(), Folder::new(), Webhook::start().unwrap());
    drop(serve(&folder, &webhook, &[]));
    folder.serve().user("ana").post("while there was no webhook");
    other.write("dump", folder.run("export") + "\n");
    other.run("import dump dump");
    until_caught_up(&serve(&other, &webhook, &[]));
    assert_eq!(
        Vec::from_iter(received(&webhook.calls()).iter().map(|it| &it["type"])),
        ["gap", "reset"]
    );
}

#[test]
fn bad_settings_are_refused_by_name() {
    let folder = Folder::new();
    let (url, secret) = (
        ("FANLINE_WEBHOOKS_URL", "http://127.0.0.1:9/"),
        ("FANLINE_WEBHOOKS_SECRET", Webhook::SECRET),
    );
    for (variables, cause) in [
        (vec![url], "webhooks.url needs webhooks.secret"),
        (vec![url, ("FANLINE_WEBHOOKS_SECRET", "hunter2")], "webhooks.secret must be whsec_"),
        (vec![url, ("FANLINE_WEBHOOKS_SECRET", "whsec_hunter2=")], "24 to 64"),
        (vec![url, secret, ("FANLINE_WEBHOOKS_PREVIOUS_SECRET", "")], "webhooks.previous_secret"),
        (vec![secret, ("FANLINE_WEBHOOKS_URL", "ftp://127.0.0.1/")], "webhooks.url must be"),
        (vec![secret, ("FANLINE_WEBHOOKS_URL", "http://me:hunter2@127.0.0.1/")], "a password"),
        (
            vec![url, secret, ("FANLINE_WEBHOOKS_TYPES", "like,mention")],
            "\"mention\" is none of post, ",
        ),
    ] {
        check_refuses(folder.command("serve --listen 127.0.0.1:0").envs(variables), cause);
    }
}
