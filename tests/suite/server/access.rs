//! Every route, for every relationship between the caller and an owner, with every kind of token.
//!
//! A cell of `access.txt` is the status, and `+` if the answer gives away the owner's name or text.
//! A row with one cell holds for all relationships. The caller follows the owner first in each but
//! `self`, `stranger` and `requester`, and the owner is locked in `requester` and `accepted`. The caller is a
//! member of the owner's private channel in each but `stranger`, `requester` and `ex-member`.

use std::collections::BTreeSet;

use jsonwebtoken::Algorithm;
use serde_json::{Value, json};

use super::client::{Answer, Client, fields, sign};
use super::docs::{openapi, routes};
use super::process::{BACK_ENDS, Folder, SECRET, Server, eventually};

const TABLE: &str = include_str!("access.txt");
const MARK: &str = "Sesame";

fn rows() -> impl Iterator<Item = (&'static str, Vec<&'static str>)> {
    let rows = TABLE.lines().map(|line| line.split_once('|').unwrap());
    rows.map(|(route, cells)| (route.trim(), cells.split_whitespace().collect()))
}

/// The route as the OpenAPI document names it.
fn template(route: &str) -> String {
    let name = if route.contains("/timelines/") { "{user}" } else { "{id}" };
    let segments = route.split('?').next().unwrap().split('/');
    let segments: Vec<_> =
        segments.map(|part| if part.contains('{') { name } else { part }).collect();
    segments
        .join("/")
        .replace("members/{id}", "members/{user}")
        .replace("markers/home", "markers/{name}")
}

/// Users and posts of its own, so that no write disturbs another cell.
struct Scene {
    me: String,
    names: Vec<(&'static str, String)>,
}

impl Scene {
    /// Only a scene that is `whole` has the private channel, the reposts and the quote, which take many writes.
    fn new(server: &Server, relationship: &str, n: usize, is_whole: bool) -> Self {
        let [me, owner, host] = ["me", "owner", "host"].map(|role| format!("{role}{n}"));
        let me = if relationship == "self" { owner.clone() } else { me };
        let backend = server.admin();
        let [as_me, as_owner, as_host] =
            [&me, &owner, &host].map(|id| backend.header("Fanline-User", id));
        let locked = ["requester", "accepted"].contains(&relationship);
        let [club, topic] = ["club", "topic"].map(|name| format!("{name}{n}"));
        as_owner.done(&format!("PUT /v1/me/following/{host}"));
        let root = as_host.post("root");
        as_owner.publish(json!({ "text": MARK, "reply_to": root }));
        let post = |visibility| {
            let external_id = format!("{visibility}{n}");
            (
                visibility,
                as_owner.publish(
                    json!({ "text": MARK, "visibility": visibility, "external_id": external_id, "channels": [topic], "mentions": [me] }),
                ),
            )
        };
        let mut names = Vec::from(["public", "followers", "private"].map(post));
        let membership = |user: &str| format!("/v1/admin/channels/{club}/members/{user}");
        if is_whole {
            backend
                .send(&format!("PUT /v1/admin/channels/{club}"), r#"{"access": "private"}"#)
                .expect(200);
            backend.done(&format!("PUT {}", membership(&owner)));
            if !["stranger", "requester"].contains(&relationship) {
                backend.done(&format!("PUT {}", membership(&me)));
                as_me.done(&format!("PUT /v1/me/channels/{club}"));
            }
            let public = names[0].1.clone();
            names.push(("members", as_owner.publish(json!({ "text": MARK, "channels": [club] }))));
            names.push(("quote", as_host.publish(json!({ "text": "look", "quote_of": public }))));
            as_host.done(&format!("PUT /v1/posts/{public}/repost"));
            names.push(("repost", fields(&as_host.get("/v1/feed/home"), "post_id").remove(0)));
            ["like", "repost"]
                .iter()
                .for_each(|it| as_owner.done(&format!("PUT /v1/posts/{root}/{it}")));
        }
        as_owner.patch("/v1/me", json!({ "name": MARK, "locked": locked })).expect(200);

        match relationship {
            "self" => {}
            "stranger" => drop(as_me.post("hi")),
            _ => drop(as_me.call(&format!("PUT /v1/me/following/{owner}")).expect(if locked {
                202
            } else {
                204
            })),
        }
        // The caches are warm, so the change has to reach them.
        as_me.get("/v1/feed/home");
        match relationship {
            "accepted" => as_owner.done(&format!("PUT /v1/me/followers/{me}")),
            "blocking" => as_me.done(&format!("PUT /v1/me/blocks/{owner}")),
            "blocked" => as_owner.done(&format!("PUT /v1/me/blocks/{me}")),
            "muting" => as_me.done(&format!("PUT /v1/me/mutes/{owner}")),
            "suspended" => backend.done(&format!("PUT /v1/admin/users/{owner}/suspension")),
            "me-suspended" => backend.done(&format!("PUT /v1/admin/users/{me}/suspension")),
            "erasing" | "erased" => as_owner.done("DELETE /v1/me"),
            "ex-member" => backend.done(&format!("DELETE {}", membership(&me))),
            "me-erasing" => as_me.done("DELETE /v1/me"),
            _ => {}
        }
        if relationship == "erased" {
            eventually(|| as_owner.call("DELETE /v1/me/mutes/x").status == 204);
        }
        names.extend([
            ("owner", owner),
            ("host", host),
            ("root", root),
            ("club", club),
            ("topic", topic),
            ("external", format!("public{n}")),
        ]);
        Self { me, names }
    }

    fn send(&self, client: &Client, route: &str) -> Answer {
        let body = match route {
            "POST /v1/posts" => r#"{"text": "hi", "reply_to": "{public}"}"#,
            "POST /v1/posts?to={club}" => r#"{"text": "hi", "channels": ["{club}"]}"#,
            "POST /v1/posts?quoting={public}" => r#"{"text": "hi", "quote_of": "{public}"}"#,
            "PUT /v1/admin/channels/{topic}" => r#"{"access": "restricted"}"#,
            "PUT /v1/me/markers/home" => r#"{"id": "{root}"}"#,
            "PATCH /v1/me" => r#"{"avatar_url": "a"}"#,
            "PATCH /v1/admin/ranking" => r#"{"mode": "on"}"#,
            "PATCH /v1/admin/fanout" => r#"{"large_lane_writes": 1000}"#,
            _ if route.starts_with("PATCH") => r#"{"data": {}}"#,
            _ if route.starts_with("PUT") && route.ends_with("mode") => r#"{"mode": "pull"}"#,
            _ => "",
        };
        let fill = |text: &str| {
            self.names
                .iter()
                .fold(text.to_owned(), |text, (name, id)| text.replace(&format!("{{{name}}}"), id))
        };
        client.send(&fill(route), fill(body))
    }
}

/// Also checks that the OpenAPI document lists the answer's status and code for the route.
fn cell(document: &Value, route: &str, answer: &Answer) -> String {
    let template = template(route);
    let (method, path) = template.split_once(' ').unwrap();
    let listed =
        &document["paths"][path][method.to_lowercase()]["responses"][answer.status.to_string()];
    let code = answer.json["code"].as_str().unwrap_or_default();
    assert!(
        listed["description"].as_str().is_some_and(|it| it.contains(code)),
        "{route}: {answer:?}"
    );
    format!("{}{}", answer.status, if answer.text.contains(MARK) { "+" } else { "" })
}

fn check(relationship: &str, column: usize) {
    let folder = Folder::new();
    let rest = if relationship == "erased" { "1ms" } else { "1h" };
    let server = folder.serve_with(&[("FANLINE_ERASURE_REST", rest)]);
    let (document, shared) = (openapi(&server), Scene::new(&server, relationship, 0, true));
    let scoped = |scene: &Scene, scope| {
        Client::with_claims(&server.address, json!({ "sub": scene.me, "scope": scope }))
    };
    let expired = sign(Algorithm::HS256, SECRET, &json!({ "sub": shared.me, "exp": 1 }));
    let mut scenes = 1..;
    for (route, cells) in rows().skip(1) {
        let expect = |token, scene: &Scene, client: &Client, expected| {
            let found = cell(&document, route, &scene.send(client, route));
            assert_eq!(found, expected, "{route}, {relationship}, {token} token");
        };
        let allowed = cells[if cells.len() == 1 { 0 } else { column }];
        let (is_read, is_admin) =
            (route.starts_with("GET"), route.contains("/admin/") || route == "GET /metrics");
        if !route.contains("/v1/") && !is_admin {
            expect("no", &shared, &Client::anonymous(&server.address), allowed);
            continue;
        }
        let unless = |is_refused| if is_refused { "403" } else { allowed };
        expect("no", &shared, &Client::anonymous(&server.address), "401");
        expect("expired", &shared, &Client::with_token(&server.address, &expired), "401");
        expect(
            "posing",
            &shared,
            &scoped(&shared, "fanline:administrator").header("Fanline-User", "x"),
            "403",
        );
        expect(
            "read-only",
            &shared,
            &scoped(&shared, "fanline:read"),
            unless(is_admin || !is_read),
        );
        expect(
            "read-only admin",
            &shared,
            &scoped(&shared, "fanline:read fanline:admin"),
            unless(!is_read),
        );

        // Only what may change something needs a scene of its own.
        let needs_club = route.contains("{club}") || route.contains("{members}");
        let mut scene_for = |expected: &str| {
            (!is_read && expected.starts_with('2'))
                .then(|| Scene::new(&server, relationship, scenes.next().unwrap(), needs_club))
        };
        let own = scene_for(unless(is_admin));
        let scene = own.as_ref().unwrap_or(&shared);
        expect("user", scene, &scoped(scene, "openid"), unless(is_admin));
        let allowed = if (route, relationship) == ("DELETE /v1/me", "me-suspended") {
            "204"
        } else {
            allowed
        };
        let own = scene_for(allowed);
        let scene = own.as_ref().unwrap_or(&shared);
        expect("admin", scene, &server.admin().header("Fanline-User", &scene.me), allowed);
    }
}

#[test]
pub fn every_route_answers_each_relationship_and_token_as_the_table_says() {
    let (_, relationships) = rows().next().unwrap();
    std::thread::scope(|scope| {
        for (column, relationship) in relationships.into_iter().enumerate() {
            let back_ends = BACK_ENDS.with_borrow(Clone::clone);
            scope.spawn(move || {
                BACK_ENDS.set(back_ends);
                check(relationship, column);
            });
        }
    });
}

#[test]
fn the_table_has_every_route() {
    let folder = Folder::new();
    let listed: BTreeSet<_> = rows().skip(1).map(|(route, _)| template(route)).collect();
    assert_eq!(listed, routes(&folder.serve()).into_iter().collect());
}
