//! What an application's own backend and its moderators can do that users cannot.

use serde_json::json;

use super::client::fields;
use super::process::{Folder, Server};
use super::streams::Listener;

/// The test of the shared stores, which start one server for all of these parts.
pub fn a_backend_dates_and_labels_posts_and_a_moderator_sees_them() {
    let folder = Folder::new();
    let server = folder.serve();
    check_past_dates(&server);
    check_moderation(&server);
}

#[test]
fn a_post_with_a_past_date_takes_its_place_in_feeds_that_are_already_cached() {
    check_past_dates(&Folder::new().serve());
}

fn check_past_dates(server: &Server) {
    let (ana, bo) = (server.user("ana"), server.admin().header("Fanline-User", "bo"));
    ana.done("PUT /v1/me/following/bo");
    let dated = |text: &str, time: &str| json!({ "text": text, "created_at": time, "kind": "run", "channels": ["club"] });
    let check = |texts: &[&str]| {
        for list in ["feed/home?", "feed/home?kind=run&", "users/bo/posts?", "channels/club/posts?"]
        {
            assert_eq!(ana.walk(&format!("/v1/{list}limit=2"), "text"), texts, "{list}");
        }
    };
    bo.publish(dated("2020", "2020-01-01T00:00:00Z"));
    bo.publish(json!({ "text": "now", "kind": "run", "channels": ["club"] }));
    check(&["now", "2020"]);

    let retried = bo.header("Idempotency-Key", "k");
    let post = retried.create(dated("2022", "2022-06-01T12:00:00.5+02:00")).expect(201);
    assert_eq!(post["created_at"], "2022-06-01T10:00:00.500Z");
    assert_eq!(retried.create(dated("2022", "2022-06-01T10:00:00.500Z")).expect(201), post);
    retried.create(dated("2022", "2023-01-01T00:00:00Z")).problem(
        422,
        "idempotency_key_reused",
        "",
    );
    bo.publish(dated("2020 too", "2020-01-01T00:00:00Z"));
    check(&["now", "2022", "2020 too", "2020"]);

    for time in ["2999-01-01T00:00:00Z", "1969-12-31T00:00:00Z", "2020-01-01", "yesterday"] {
        bo.create(dated("hi", time)).problem(400, "invalid_request", "created_at: ");
    }
    ana.create(dated("hi", "2020-01-01T00:00:00Z")).problem(403, "forbidden", "created_at");
}

#[test]
fn a_stream_that_resumes_by_its_query_gets_a_post_with_a_past_date_as_new() {
    let folder = Folder::new();
    let server = folder.serve();
    let bo = server.admin().header("Fanline-User", "bo");
    server.user("ana").done("PUT /v1/me/following/bo");
    let newest = bo.publish(json!({ "created_at": "2021-01-01T00:00:00Z", "text": "on the page" }));
    let mut stream = Listener::open(&server, "ana", &format!("since_id={newest}"), "");
    bo.post("live");
    assert_eq!(stream.event().data["text"], "live");

    bo.publish(json!({ "created_at": "2020-01-01T00:00:00Z", "text": "late" }));
    let query = format!("since_id={newest}&last_event_id={}", stream.last_id);
    let event = Listener::open(&server, "ana", &query, "").event();
    assert_eq!((&*event.name, &event.data["text"]), ("post", &json!("late")));
}

#[test]
fn only_an_admin_token_sets_app_data_and_a_users_edit_keeps_it() {
    let folder = Folder::new();
    let server = folder.serve();
    let (ana, as_ana) = (server.user("ana"), server.admin().header("Fanline-User", "ana"));
    let verified = json!({ "app_data": { "verified": true } });
    ana.create(verified.clone()).problem(403, "forbidden", "app_data");
    let post = format!("/v1/posts/{}", as_ana.publish(verified.clone()));
    as_ana.patch("/v1/me", verified.clone()).expect(200);
    for path in [&post, "/v1/me"] {
        for change in [verified.clone(), json!({ "app_data": null })] {
            ana.patch(path, change).problem(403, "forbidden", "app_data");
        }
        let edited = ana.patch(path, json!({ "data": { "verified": false } })).expect(200);
        assert_eq!(edited["app_data"], verified["app_data"]);
        let large = json!({ "app_data": { "a": "a".repeat(8_192) } });
        as_ana.patch(path, large).problem(400, "limit_exceeded", "app_data: ");
        as_ana.patch(path, json!({ "app_data": null })).expect(200);
        assert_eq!(ana.get(path)["app_data"], json!(null));
    }
}

#[test]
fn users_and_posts_are_read_by_repeated_ids() {
    let folder = Folder::new();
    let server = folder.serve();
    let ana = server.user("ana");
    server.user("cy").done("PUT /v1/me/blocks/ana");
    ana.done("PUT /v1/me/following/a,b");
    let users = ana.get("/v1/users?ids=unseen&ids=a,b&ids=cy&ids=ana&ids=a%2Cb");
    assert_eq!(fields(&users, "id"), ["unseen", "a,b", "ana"]);
    assert_eq!(users["items"][1], ana.get("/v1/users/a,b"));
    let many = |count| (0..count).map(|n| format!("ids={n}&")).collect::<String>();
    assert_eq!(fields(&ana.get(&format!("/v1/users?{}", many(100))), "id").len(), 100);
    for query in [many(101), many(0), "ids=".into()] {
        ana.call(&format!("GET /v1/users?{query}")).problem(400, "invalid_request", "ids: ");
    }
    let [a, b, c] = ["a", "b", "c"].map(|text| ana.post(text));
    assert_eq!(
        fields(&ana.get(&format!("/v1/posts?ids={c}&ids={a},{b}")), "text"),
        ["c", "a", "b"]
    );
}

#[test]
fn a_moderator_sees_what_is_stored_and_a_takedown_says_so_in_the_log() {
    check_moderation(&Folder::new().serve());
}

fn check_moderation(server: &Server) {
    let (admin, cy) = (server.admin(), server.user("cy"));
    cy.patch("/v1/me", json!({ "name": "Cy", "locked": true })).expect(200);
    let hidden = cy.publish(json!({ "text": "words", "visibility": "private" }));
    let own = cy.post("deleted by its author");
    cy.done(&format!("DELETE /v1/posts/{own}"));
    admin.done("PUT /v1/admin/users/cy/suspension");
    let stored = |id: &str| {
        let post = admin.get(&format!("/v1/admin/posts/{id}"));
        json!([post["text"], post["author"]["name"], post["suspended"], post["deleted"]])
    };
    assert_eq!(stored(&hidden), json!(["words", "Cy", true, false]));
    let user = admin.get("/v1/admin/users/cy");
    assert_eq!(json!([user["name"], user["locked"], user["suspended"]]), json!(["Cy", true, true]));

    for id in [&hidden, &hidden, &own] {
        admin.done(&format!("DELETE /v1/admin/posts/{id}"));
    }
    assert_eq!(stored(&hidden), json!([null, "Cy", true, true]));
    for route in
        ["GET /v1/admin/posts/1", "DELETE /v1/admin/posts/1", "DELETE /v1/admin/posts/ext:a"]
    {
        admin.call(route).problem(404, "not_found", "no such post");
    }
    let events = admin.get("/v1/admin/events")["items"].take();
    let deletes = events.as_array().unwrap().iter().filter(|event| event["type"] == "delete");
    let deletes: Vec<_> = deletes.map(|event| [&event["post_id"], &event["takedown"]]).collect();
    assert_eq!(json!(deletes), json!([[own, false], [hidden, true]]));
}
