//! Edits, replies, likes and reading several posts.

use serde_json::json;

use super::client::fields;
use super::process::Folder;

#[test]
pub fn an_edit_keeps_what_is_omitted_clears_what_is_null_and_stays_in_place() {
    let folder = Folder::new();
    let server = folder.serve();
    let ana = server.user("ana");
    let body = json!({ "text": "one", "media": [{ "ref": "m" }], "data": { "a": 1, "b": 2 } });
    let mut post = ana.create(body).expect(201);
    let path = format!("/v1/posts/{}", post["post_id"].as_str().unwrap());
    ana.post("later");
    for no_change in [json!({}), json!({ "text": "one" })] {
        assert_eq!(ana.patch(&path, no_change).expect(200), post);
    }
    for (change, field, value) in [
        (json!({ "text": "two" }), "text", json!("two")),
        (json!({ "data": { "b": 3 } }), "data", json!({ "b": 3 })),
        (json!({ "visibility": "private" }), "visibility", json!("private")),
        (json!({ "media": null }), "media", json!([])),
        (json!({ "data": null }), "data", json!(null)),
    ] {
        let edited = ana.patch(&path, change).expect(200);
        assert!(edited["edited_at"].as_str() >= post["created_at"].as_str());
        (post[field], post["edited_at"]) = (value, edited["edited_at"].clone());
        assert_eq!((&edited, &ana.get(&path)), (&post, &post));
    }
    for (change, code, words) in [
        (json!({ "text": null }), "invalid_request", "at least one of"),
        (json!({ "text": "" }), "invalid_request", "at least one of"),
        (json!({ "visibility": null }), "invalid_request", "visibility: "),
        (json!({ "reply_to": "1" }), "invalid_request", "unknown field `reply_to`"),
        (json!({ "data": [] }), "invalid_request", "data: "),
        (json!({ "text": "x".repeat(5_001) }), "limit_exceeded", "limits.text"),
    ] {
        ana.patch(&path, change).problem(400, code, words);
    }
    assert_eq!(fields(&ana.get("/v1/feed/home"), "text"), ["later", "two"]);
}

#[test]
pub fn replies_are_listed_oldest_first_and_outlive_their_parent() {
    let folder = Folder::new();
    let server = folder.serve();
    let (admin, bo) = (server.admin(), server.user("bo"));
    let root = admin.publish(json!({ "external_id": "a/1" }));
    bo.post("own 1");
    bo.post("own 2");
    let answer = |text, visibility| {
        bo.publish(json!({ "text": text, "reply_to": "ext:a/1", "visibility": visibility }))
    };
    let ids = [
        answer("a", "public"),
        answer("b", "private"),
        answer("c", "public"),
        answer("d", "public"),
    ];
    bo.publish(json!({ "text": "nested", "reply_to": ids[0] }));
    assert_eq!(admin.walk("/v1/posts/ext:a%2F1/replies?limit=2", "text"), ["a", "c", "d"]);
    assert_eq!(admin.get(&format!("/v1/posts/{root}"))["reply_count"], 3);

    let first = admin.get("/v1/users/bo/posts?replies=false&limit=1");
    let rest =
        admin.get(&format!("/v1/users/bo/posts?cursor={}", first["next_cursor"].as_str().unwrap()));
    assert_eq!([first, rest].map(|page| fields(&page, "text")), [["own 2"], ["own 1"]]);

    admin.done("DELETE /v1/admin/posts/ext:a%2F1");
    let reply = admin.get(&format!("/v1/posts/{}", ids[0]));
    assert_eq!(reply["reply_to"], json!({ "post_id": root, "author_id": "root", "root_id": root }));
    bo.create(json!({ "text": "late", "reply_to": root })).problem(404, "not_found", "reply_to: ");
}

#[test]
pub fn one_key_cannot_answer_two_posts() {
    let folder = Folder::new();
    let server = folder.serve();
    let ana = server.user("ana");
    let [first, second] =
        ["a", "b"].map(|text| json!({ "text": "hi", "reply_to": ana.post(text) }));
    ana.header("Idempotency-Key", "k").create(first).expect(201);
    ana.header("Idempotency-Key", "k").create(second).problem(
        422,
        "idempotency_key_reused",
        "body",
    );
}

#[test]
pub fn fifty_simultaneous_likes_count_fifty() {
    let folder = Folder::new();
    let server = folder.serve();
    let path = format!("/v1/posts/{}", server.user("bo").post("hi"));
    let start = std::sync::Barrier::new(50);
    std::thread::scope(|scope| {
        for n in 0..50 {
            let (fan, start, path) = (server.user(&n.to_string()), &start, &path);
            scope.spawn(move || {
                start.wait();
                fan.done(&format!("PUT {path}/like"));
            });
        }
    });
    for (reader, liked) in [("7", true), ("bo", false), ("unseen", false)] {
        let post = server.user(reader).get(&path);
        assert_eq!((&post["like_count"], &post["liked"]), (&json!(50), &json!(liked)));
    }
}

#[test]
pub fn several_posts_come_in_the_order_asked_for() {
    let folder = Folder::new();
    let server = folder.serve();
    let ana = server.user("ana");
    let [a, b] = ["a", "b"].map(|text| ana.post(text));
    server.admin().publish(json!({ "text": "c", "external_id": "x" }));
    let page = ana.get(&format!("/v1/posts?ids={b},ext:absent,ext:x%2C1,{a},{b}"));
    assert_eq!(
        (fields(&page, "text").concat(), &page["next_cursor"]),
        ("bca".into(), &json!(null))
    );
    ana.get(&format!("/v1/posts?ids={}", ["1"; 50].join(",")));
    for (query, words) in [
        ("", "ids: is missing"),
        ("ids=1,x", "ids: "),
        (&format!("ids={}", ["1"; 51].join(",")), "at most 50"),
    ] {
        ana.call(&format!("GET /v1/posts?{query}")).problem(400, "invalid_request", words);
    }
}

#[test]
pub fn no_post_becomes_blank_and_a_stored_blank_one_can_still_be_hidden() {
    let (source, folder) = (Folder::new(), Folder::new());
    let stored = source.serve().user("ana").post("BLANK");
    folder.write("dump", source.run("export").replace("BLANK", "  "));
    folder.run("import dump dump");
    let server = folder.serve();
    let ana = server.user("ana");
    let edit = |id: &str, change| ana.patch(&format!("/v1/posts/{id}"), change);
    edit(&stored, json!({ "visibility": "private" })).expect(200);

    let every_blank: String = ('\0'..'\u{ffff}').filter(|it| it.is_whitespace()).collect();
    let id = ana.post(" a ");
    for text in [" ", "\n\t", &every_blank] {
        ana.create(json!({ "text": text })).problem(400, "invalid_request", "at least one");
        edit(&id, json!({ "text": text })).problem(400, "invalid_request", "at least one");
    }
    assert_eq!(
        edit(&id, json!({ "text": " ", "media": [{ "ref": "m" }] })).expect(200)["text"],
        " "
    );
    edit(&id, json!({ "media": null })).problem(400, "invalid_request", "at least one");
}
