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
