//! What proxies and browsers do to requests must not give one user another's data or powers.

use fanline_testbed::Nginx;
use serde_json::json;

use super::client::Client;
use super::docs::routes;
use super::process::Folder;

#[test]
fn no_answer_of_the_api_may_be_cached() {
    let folder = Folder::new();
    let server = folder.serve();
    for client in [server.admin(), server.user("ana"), Client::anonymous(&server.address)] {
        let routes = routes(&server).into_iter().filter(|route| !route.ends_with("/stream"));
        for route in routes.chain(["GET /v1/unknown".into()]) {
            let answer = client.call(&route.replace("{id}", "1").replace("{user}", "1"));
            assert_eq!(answer.headers["cache-control"], "private, no-store", "{route}");
        }
    }
}

#[test]
#[ignore = "needs servers"]
fn a_caching_proxy_gives_nobody_anothers_feed() {
    let folder = Folder::new();
    let server = folder.serve();
    let caching = "proxy_cache answers; proxy_cache_valid 200 1h;";
    let nginx = Nginx::start(&format!("{caching} proxy_pass http://{};", server.address)).unwrap();
    let ana = Client::with_claims(&nginx.address, json!({ "sub": "ana" }));
    ana.publish(json!({ "text": "diary", "visibility": "private" }));
    assert_eq!(ana.get("/v1/feed/home")["items"][0]["text"], "diary");
    Client::anonymous(&nginx.address).call("GET /v1/feed/home").expect(401);
}

#[test]
fn a_new_id_with_a_dot_segment_is_refused_wherever_it_is_given() {
    let folder = Folder::new();
    let server = folder.serve();
    let (ana, admin) = (server.user("ana"), server.admin());
    let has_id = |route: &str| route.contains("{id}") || route.contains("{user}");
    for id in [".", "..", "../../me", "a/./b", "a/..", "..\\me"] {
        let encoded: String = id.bytes().map(|byte| format!("%{byte:02X}")).collect();
        for route in routes(&server).iter().filter(|it| has_id(it) && !it.contains("posts/{")) {
            let route = route.replace("{id}", &encoded).replace("{user}", &encoded);
            admin.call(&route).problem(400, "invalid_request", "segment");
        }
        let by_query = ana.call(&format!("PUT /v1/me/blocks/-?stored_id={encoded}"));
        by_query.problem(400, "invalid_request", "stored_id");
        let post = json!({ "text": "hi" });
        server.user(id).create(post.clone()).problem(401, "unauthorized", "segment");
        admin.header("Fanline-User", &encoded).create(post).problem(
            400,
            "invalid_request",
            "segment",
        );
        ana.create(json!({ "text": "hi", "mentions": [id] })).problem(
            400,
            "invalid_request",
            "mentions[0]",
        );
        check_import_refuses(id);
        admin.create(json!({ "external_id": id })).problem(400, "invalid_request", "external_id");
    }
    assert_eq!(folder.query::<i64>("SELECT count(*) FROM users"), [0]);
    for id in ["...", "a..b", ".a", "a.%2F.b"] {
        ana.done(&format!("PUT /v1/me/following/{id}"));
    }
}

fn check_import_refuses(id: &str) {
    let folder = Folder::new();
    folder.write("follows.csv", format!("follower,followee\nana,{id}"));
    folder.write("users.csv", format!("id\n{id}"));
    folder.write("posts.csv", format!("author,created_at,external_id\nana,2024-01-02,{id}"));
    for line in ["import follows follows.csv", "import users users.csv", "import posts posts.csv"] {
        assert!(folder.refuse(line).contains("as a segment"), "{line}");
    }
}

/// A folder in which `ana` follows the user `../../me`, whose one post has the external id `..`.
fn folder_with_dot_segments() -> Folder {
    let (source, folder) = (Folder::new(), Folder::new());
    let server = source.serve();
    server.user("ana").done("PUT /v1/me/following/DOTTED");
    let author = server.admin().header("Fanline-User", "DOTTED");
    author.publish(json!({ "text": "hi", "external_id": "DOTS" }));
    folder.write("dump", source.run("export").replace("DOTTED", "../../me").replace("DOTS", ".."));
    folder.run("import dump dump");
    folder
}

#[test]
fn a_stored_id_with_a_dot_segment_opens_and_can_be_blocked_and_erased() {
    let folder = folder_with_dot_segments();
    let server = folder.serve();
    let (ana, path) = (server.user("ana"), "..%2F..%2Fme");
    assert_eq!(ana.get("/v1/feed/home")["items"][0]["author"]["id"], "../../me");
    assert_eq!(ana.get("/v1/posts/ext:..")["text"], "hi");
    ana.done(&format!("PUT /v1/me/blocks/{path}"));
    assert_eq!(ana.walk("/v1/me/blocks?", "id"), ["../../me"]);
    assert_eq!(server.user("../../me").get("/v1/me")["post_count"], 1);
    server.admin().header("Fanline-User", path).done("DELETE /v1/me");
    server.user("bo").call("GET /v1/posts/ext:..").expect(404);
}

#[test]
#[ignore = "needs servers"]
fn a_stored_id_with_a_dot_segment_can_be_named_through_a_proxy_that_resolves_paths() {
    let folder = folder_with_dot_segments();
    let server = folder.serve();
    let nginx = Nginx::start(&format!("proxy_pass http://{}/;", server.address)).unwrap();
    let ana = Client::with_claims(&nginx.address, json!({ "sub": "ana" }));
    assert_eq!(ana.get("/v1/users/..%2Fme")["id"], "ana", "this proxy resolves paths");
    ana.post("still here");
    ana.done("DELETE /v1/me/following/-?stored_id=..%2F..%2Fme");
    assert_eq!(ana.walk("/v1/feed/home?", "text"), ["still here"]);
}
