use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::Algorithm::{HS256, HS512};
use serde_json::json;

use super::client::{Client, sign};
use super::process::{Folder, SECRET};

#[test]
fn only_a_sound_token_gets_in() {
    let folder = Folder::new();
    let server = folder.serve_with(&[("FANLINE_AUTH_PREVIOUS_SECRET", "old")]);
    let me = |token: &str| Client::with_token(&server.address, token).call("GET /v1/me");
    let now = jsonwebtoken::get_current_timestamp();
    let good = json!({ "sub": "ana", "exp": now + 600 });
    let unsigned =
        [r#"{"alg":"none"}"#, &good.to_string(), ""].map(|part| URL_SAFE_NO_PAD.encode(part));
    for (token, words) in [
        ("nonsense".into(), "not a valid JWT"),
        (unsigned.join("."), "Authorization"),
        (sign(HS256, "another", &good), "another secret"),
        (sign(HS512, SECRET, &good), "HS256"),
        (sign(HS256, SECRET, &json!({ "sub": "ana" })), "`exp`"),
        (sign(HS256, SECRET, &json!({ "sub": "ana", "exp": now - 2 })), "expired"),
        (sign(HS256, "old", &json!({ "sub": "ana", "exp": now - 2 })), "expired"),
        (
            sign(HS256, SECRET, &json!({ "sub": "ana", "exp": now + 900, "nbf": now + 600 })),
            "not valid yet",
        ),
        (sign(HS256, SECRET, &json!({ "exp": now + 600 })), "`sub`"),
        (sign(HS256, SECRET, &json!({ "sub": 7, "exp": now + 600 })), "`sub`"),
        (sign(HS256, SECRET, &json!({ "sub": "", "exp": now + 600 })), "`sub`"),
    ] {
        let answer = me(&token);
        assert_eq!(answer.headers["www-authenticate"], "Bearer");
        answer.problem(401, "unauthorized", words);
    }
    for token in [
        sign(HS256, "old", &good),
        sign(
            HS256,
            SECRET,
            &json!({ "sub": "ana", "exp": now as f64 + 600.5, "aud": "x", "nbf": now + 5 }),
        ),
    ] {
        assert_eq!(me(&token).expect(200)["id"], "ana");
    }
}

#[test]
fn a_configured_issuer_and_audience_are_required() {
    let folder = Folder::new();
    let server =
        folder.serve_with(&[("FANLINE_AUTH_ISSUER", "app"), ("FANLINE_AUTH_AUDIENCE", "feed")]);
    for (claims, status) in [
        (json!({ "sub": "ana", "iss": "app", "aud": ["other", "feed"] }), 200),
        (json!({ "sub": "ana", "iss": "other", "aud": "feed" }), 401),
        (json!({ "sub": "ana", "iss": "app", "aud": "other" }), 401),
        (json!({ "sub": "ana", "iss": "app" }), 401),
        (json!({ "sub": "ana", "aud": "feed" }), 401),
        (json!({ "sub": "ana", "iss": "app", "client_id": "feed" }), 200),
        (json!({ "sub": "ana", "iss": "app", "client_id": "other" }), 401),
        (json!({ "sub": "ana", "iss": "app", "aud": "other", "client_id": "feed" }), 401),
        (json!({ "sub": "ana", "iss": "app", "aud": [], "client_id": "feed" }), 401),
    ] {
        Client::with_claims(&server.address, claims).call("GET /v1/me").expect(status);
    }
}

#[test]
fn an_admin_token_acts_as_any_user() {
    let folder = Folder::new();
    let server = folder.serve();
    let backend = Client::with_claims(&server.address, json!({ "scope": "fanline:admin" }));
    assert_eq!(backend.header("Fanline-User", "a%2Bb+%25").get("/v1/me")["id"], "a+b+%");
    backend.call("GET /v1/me").problem(401, "unauthorized", "`sub`");
    for id in ["", "%FF", "%0A"] {
        backend.header("Fanline-User", id).call("GET /v1/me").problem(
            400,
            "invalid_request",
            "Fanline-User",
        );
    }
    let twice = backend.header("Fanline-User", "ana").header("Fanline-User", "bo");
    twice.call("GET /v1/me").problem(400, "invalid_request", "more than once");
}

#[test]
fn scopes_count_from_every_claim_that_providers_use() {
    let folder = Folder::new();
    let server = folder.serve();
    for claim in ["scope", "scp", "permissions"] {
        for (scopes, can_write, is_admin) in [
            (json!("openid fanline:read"), false, false),
            (json!(["openid", "fanline:read"]), false, false),
            (json!("api/fanline:read"), false, false),
            (json!(["api://feeds/fanline:read"]), false, false),
            (json!(["fanline:admin"]), true, true),
            (json!("api/fanline:admin email"), true, true),
            (json!(["not-fanline:admin", "fanline:admin/x", "fanline:reader", 7]), true, false),
        ] {
            let client =
                Client::with_claims(&server.address, json!({ "sub": "ana", claim: scopes }));
            let statuses = ["GET /v1/me", "PUT /v1/me/mutes/bo", "GET /v1/admin/status"]
                .map(|route| client.call(route).status);
            let expected =
                [200, if can_write { 204 } else { 403 }, if is_admin { 200 } else { 403 }];
            assert_eq!(statuses, expected, "{claim}: {scopes}");
        }
    }
    let with = |claim: &str| {
        let claims = json!({ "sub": "ana", claim: { "of": "the application" } });
        Client::with_claims(&server.address, claims).call("GET /v1/me")
    };
    with("permissions").expect(200);
    with("scope").problem(401, "unauthorized", "`scope`");
}

#[test]
fn an_admin_token_is_refused_in_an_address() {
    let folder = Folder::new();
    let server = folder.serve();
    // It ends soon, and a stream that is wrongly opened ends with it.
    let expires = jsonwebtoken::get_current_timestamp() + 5;
    let token =
        sign(HS256, SECRET, &json!({ "sub": "ana", "scope": "fanline:admin", "exp": expires }));
    Client::anonymous(&server.address)
        .call(&format!("GET /v1/feed/home/stream?access_token={token}"))
        .problem(403, "forbidden", "access_token");
}
