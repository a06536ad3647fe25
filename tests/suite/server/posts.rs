use serde_json::json;

use super::process::Folder;

#[test]
pub fn a_post_reads_back_the_same_everywhere() {
    let folder = Folder::new();
    let server = folder.serve();
    let media = json!([{ "ref": "m_81f3", "type": "image", "alt": "A rocket" }, { "ref": "m_2" }]);
    let text = "Shipped \"it\" </script> 🚀\n";
    let body = format!(
        r#"{{"text": {}, "media": {media}, "data": {{"n": 12345678901234567890123}}, "external_id": "x/1"}}"#,
        json!(text)
    );
    let created =
        server.admin().header("Fanline-User", "a%2Fb%20%C3%A9").send("POST /v1/posts", body);
    assert!(created.text.contains(r#""data":{"n":12345678901234567890123}"#), "{}", created.text);
    let location = created.headers["location"].to_str().unwrap().to_owned();
    let mut post = created.expect(201);

    let id: u64 = post["post_id"].as_str().unwrap().parse().unwrap();
    let created_at = jiff::Timestamp::from_millisecond((id >> 21) as i64).unwrap();
    assert!(jiff::Timestamp::now().duration_since(created_at).as_secs().abs() < 600);
    let expected = json!({
        "post_id": id.to_string(), "external_id": "x/1",
        "author": { "id": "a/b é", "name": null, "avatar_url": null },
        "text": text, "media": media, "data": post["data"], "visibility": "public", "reply_to": null,
        "created_at": created_at.strftime("%Y-%m-%dT%H:%M:%S%.3fZ").to_string(), "edited_at": null,
        "like_count": 0, "reply_count": 0, "thread_count": 0, "liked": false,
        "app_data": null, "kind": null, "channels": [], "mentions": [], "quote_of": null,
        "repost_of": null, "repost_count": 0, "reposted": false,
    });
    assert_eq!(post, expected);

    drop(server);
    let server = folder.serve();
    let bo = server.user("bo");
    assert_eq!(bo.get(&format!("/v1/{location}")), post);
    assert_eq!(
        bo.get("/v1/users/a%2Fb%20%C3%A9/posts"),
        json!({ "items": [post], "next_cursor": null })
    );
    bo.done("PUT /v1/me/following/a%2Fb%20%C3%A9");
    for (reader, reason) in [(bo, "following"), (server.user("a/b é"), "own")] {
        post["reason"] = json!(reason);
        assert_eq!(reader.get("/v1/feed/home")["items"], json!([post]));
    }
}

#[test]
fn bad_bodies_name_their_field_and_write_nothing() {
    let folder = Folder::new();
    let server = folder.serve();
    let admin = server.admin();
    let deep = format!(r#"{{"data":{{"a":{}{}}}}}"#, "[".repeat(50_000), "]".repeat(50_000));
    for (body, words) in [
        ("", "body: must be a JSON object"),
        (r#"["hi"]"#, "body: must be a JSON object"),
        (r#"{"text":"hi""#, "EOF"),
        (r#"{"text":"hi"} x"#, "body: trailing"),
        ("{}", "at least one of"),
        (r#"{"text":"","media":[],"data":null}"#, "at least one of"),
        (r#"{"txt":"hi"}"#, "unknown field `txt`"),
        (r#"{"text":"a","text":"b"}"#, "duplicate field `text`"),
        (r#"{"text":1}"#, "text: invalid type"),
        (r#"{"text":"a\u0000"}"#, "text: cannot contain U+0000"),
        (r#"{"text":"\ud800"}"#, "text: "),
        (r#"{"text":"hi","visibility":"secret"}"#, "visibility: "),
        (r#"{"media":[{"type":"image"}]}"#, "media[0]: missing field `ref`"),
        (r#"{"media":[{"ref":"a"},{"ref":""}]}"#, "media[1].ref: cannot be empty"),
        (r#"{"media":[{"ref":"a","size":1}]}"#, "unknown field `size`"),
        (r#"{"media":[["a","b","c"]]}"#, "media[0]: invalid type"),
        (r#"{"text":"hi","visibility":{"public":null}}"#, "visibility: invalid type"),
        (r#"{"data":{"a":["\ud800"],"a":1}}"#, "data: a string holds half"),
        (r#"{"text":"hi","reply_to":1}"#, "reply_to: invalid type"),
        (r#"{"text":"hi","reply_to":"ext:"}"#, "reply_to: must be a post id"),
        (r#"{"data":[1]}"#, "data: must be a JSON object"),
        (r#"{"data":{"a":"\ud800"}}"#, "data: "),
        (r#"{"external_id":""}"#, "external_id: cannot be empty"),
        (r#"{"external_id":"a\n"}"#, "external_id: cannot contain control"),
    ] {
        admin.send("POST /v1/posts", body).problem(400, "invalid_request", words);
    }
    admin.send("POST /v1/posts", b"{\"text\":\"\xff\"}").problem(400, "invalid_request", "text: ");
    admin.send("POST /v1/posts", deep).problem(400, "limit_exceeded", "limits.data_depth");
    let long_key = admin.header("Idempotency-Key", &"k".repeat(256));
    long_key.create(json!({ "text": "hi" })).problem(400, "invalid_request", "Idempotency-Key");
    assert_eq!(folder.query::<i64>("SELECT count(*) FROM users"), [0]);
}

#[test]
pub fn each_limit_admits_its_value_and_names_its_setting_beyond() {
    let folder = Folder::new();
    let server = folder.serve();
    let bodies = |more: usize| {
        [
            ("text", json!({ "text": "🚀".repeat(5_000 + more) })),
            ("media", json!({ "media": vec![json!({ "ref": "m" }); 16 + more] })),
            ("media_ref", json!({ "media": [{ "ref": "m".repeat(2_048 + more) }] })),
            ("data", json!({ "data": { "a": "d".repeat(8_192 - 8 + more) } })),
            ("external_id", json!({ "external_id": "x".repeat(255 + more) })),
        ]
    };
    for ((setting, fits), (_, exceeds)) in bodies(0).into_iter().zip(bodies(1)) {
        server.admin().create(fits).expect(201);
        server.admin().create(exceeds).problem(
            400,
            "limit_exceeded",
            &format!("(limits.{setting})"),
        );
    }
}

#[test]
fn twenty_simultaneous_posts_with_one_key_make_one_post() {
    let folder = Folder::new();
    let server = folder.serve();
    for mode in ["push", "pull"] {
        let choice = json!({ "mode": mode }).to_string();
        server.admin().send(&format!("PUT /v1/admin/authors/{mode}/mode"), choice).expect(200);
        let author = server.user(mode).header("Idempotency-Key", "k");
        let start = std::sync::Barrier::new(20);
        let answers = std::thread::scope(|scope| {
            let send = || {
                start.wait();
                author.create(json!({ "text": "once" })).expect(201)
            };
            [(); 20].map(|()| scope.spawn(send)).map(|thread| thread.join().unwrap())
        });
        assert!(answers.iter().all(|answer| *answer == answers[0]));
        assert_eq!(author.get("/v1/me")["post_count"], 1);

        author.create(json!({ "text": "other" })).problem(
            422,
            "idempotency_key_reused",
            "Idempotency-Key",
        );
        author.done(&format!("DELETE /v1/posts/{}", answers[0]["post_id"].as_str().unwrap()));
        author.create(json!({ "text": "once" })).problem(410, "post_deleted", "deleted");
    }
}

#[test]
pub fn an_external_id_is_for_admins_and_is_used_once() {
    let folder = Folder::new();
    let server = folder.serve();
    let body = || json!({ "external_id": "x" });
    server.user("ana").create(body()).problem(403, "forbidden", "external_id");
    let first = server.admin().create(body()).expect(201);
    assert_eq!((&first["text"], &first["media"]), (&json!(null), &json!([])));
    let second = server.admin().create(body()).problem(409, "external_id_in_use", "external_id");
    assert_eq!(second["post_id"], first["post_id"]);
}

#[test]
fn a_delete_is_the_authors_and_erases_the_text_from_disk() {
    let folder = Folder::new();
    let mut server = folder.serve();
    let (ana, bo) = (server.user("ana"), server.user("bo"));
    let id = ana.post(&"regrettable ".repeat(400));
    ana.post("innocent");
    bo.call(&format!("DELETE /v1/posts/{id}")).problem(403, "forbidden", "author");
    for (user, id) in [(&ana, &*id), (&ana, &id), (&bo, &id), (&bo, "12345")] {
        user.done(&format!("DELETE /v1/posts/{id}"));
        user.call(&format!("GET /v1/posts/{id}")).problem(404, "not_found", "post");
    }
    for id in ["abc", "-1", "9223372036854775808"] {
        ana.call(&format!("GET /v1/posts/{id}")).problem(400, "invalid_request", "id: ");
    }

    server.process.terminate();
    server.process.0.wait().unwrap();
    let disk = folder.disk();
    assert!(disk.contains("innocent") && !disk.contains("regrettable"));
}
