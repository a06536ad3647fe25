//! Tokens that an identity provider signs, and its key server.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{KeySize, PublicKeyComponents};
use aws_lc_rs::signature::{self, EcdsaKeyPair, Ed25519KeyPair, KeyPair, RsaKeyPair};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::client::{Answer, Client, sign};
use super::process::{Folder, Server, check_refuses, eventually};

/// With the name of the algorithm that it signs by, where its type allows several.
enum Key {
    Rsa(RsaKeyPair, &'static str),
    Curve(EcdsaKeyPair, &'static str),
    Edwards(Ed25519KeyPair),
}

impl Key {
    fn new(algorithm: &'static str) -> Self {
        let curve = |kind| Self::Curve(EcdsaKeyPair::generate(kind).unwrap(), algorithm);
        match algorithm {
            "ES256" => curve(&signature::ECDSA_P256_SHA256_FIXED_SIGNING),
            "ES384" => curve(&signature::ECDSA_P384_SHA384_FIXED_SIGNING),
            "EdDSA" => Self::Edwards(Ed25519KeyPair::generate().unwrap()),
            _ => Self::Rsa(RsaKeyPair::generate(KeySize::Rsa2048).unwrap(), algorithm),
        }
    }

    fn curve() -> Self {
        Self::new("ES256")
    }

    fn public(&self, id: &str) -> Value {
        match self {
            Self::Rsa(pair, _) => {
                let PublicKeyComponents::<Vec<u8>> { n, e } = pair.public_key().into();
                json!({ "kty": "RSA", "kid": id, "n": BASE64.encode(n), "e": BASE64.encode(e) })
            }
            Self::Curve(pair, algorithm) => {
                let point = &pair.public_key().as_ref()[1..];
                let (x, y) = point.split_at(point.len() / 2);
                let curve = algorithm.replace("ES", "P-");
                json!({ "kty": "EC", "crv": curve, "kid": id, "x": BASE64.encode(x), "y": BASE64.encode(y) })
            }
            Self::Edwards(pair) => {
                json!({ "kty": "OKP", "crv": "Ed25519", "kid": id, "x": BASE64.encode(pair.public_key()) })
            }
        }
    }

    fn sign(&self, id: Option<&str>, claims: &Value) -> String {
        let algorithm = match self {
            Self::Rsa(_, algorithm) | Self::Curve(_, algorithm) => *algorithm,
            Self::Edwards(_) => "EdDSA",
        };
        let parts = [&json!({ "alg": algorithm, "kid": id }), claims];
        let signed = parts.map(|part| BASE64.encode(part.to_string())).join(".");
        let (random, bytes) = (SystemRandom::new(), signed.as_bytes());
        let signature = match self {
            Self::Rsa(pair, _) => {
                let padding: &dyn signature::RsaEncoding = match algorithm {
                    "RS256" => &signature::RSA_PKCS1_SHA256,
                    "RS512" => &signature::RSA_PKCS1_SHA512,
                    _ => &signature::RSA_PSS_SHA256,
                };
                let mut signature = [0; 256];
                pair.sign(padding, &random, bytes, &mut signature).unwrap();
                BASE64.encode(signature)
            }
            Self::Curve(pair, _) => BASE64.encode(pair.sign(&random, bytes).unwrap()),
            Self::Edwards(pair) => BASE64.encode(pair.sign(bytes)),
        };
        format!("{signed}.{signature}")
    }
}

struct Provider {
    url: String,
    /// `None` closes connections without an answer.
    published: Arc<Mutex<Option<String>>>,
    connections: Arc<AtomicUsize>,
}

impl Provider {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/keys", listener.local_addr().unwrap());
        let provider = Self { url, published: Arc::default(), connections: Arc::default() };
        let (published, connections) = (provider.published.clone(), provider.connections.clone());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
                connections.fetch_add(1, Relaxed);
                if let Some(body) = &*published.lock() {
                    let length = body.len();
                    drop(write!(
                        stream,
                        "HTTP/1.1 200 OK\r\nContent-Length: {length}\r\n\r\n{body}"
                    ));
                }
            }
        });
        provider
    }

    fn publish(&self, keys: Value) {
        *self.published.lock() = Some(json!({ "keys": keys }).to_string());
    }

    fn fetches(&self) -> usize {
        self.connections.load(Relaxed)
    }

    fn serve(&self, folder: &Folder, refresh: &str) -> Server {
        folder.serve_with(&[
            ("FANLINE_AUTH_JWKS_URL", &self.url),
            ("FANLINE_AUTH_JWKS_REFRESH", refresh),
            ("FANLINE_AUTH_ISSUER", "tenant"),
            ("FANLINE_AUTH_AUDIENCE", "feed"),
            ("FANLINE_AUTH_ADMIN_SUBJECTS", "backend@clients, moderator"),
        ])
    }
}

fn claims() -> Value {
    json!({ "sub": "ana", "iss": "tenant", "aud": "feed", "exp": u32::MAX })
}

fn claims_with(name: &str, value: impl Into<Value>) -> Value {
    let mut claims = claims();
    claims[name] = value.into();
    claims
}

fn me(server: &Server, token: &str) -> Answer {
    Client::with_token(&server.address, token).call("GET /v1/me")
}

#[test]
fn only_the_published_signing_keys_are_trusted() {
    let (folder, provider) = (Folder::new(), Provider::start());
    let rsa = Key::new("RS256");
    let [curve, for_encryption, unpublished] = [(); 3].map(|()| Key::curve());
    let mut encrypting = for_encryption.public("e");
    encrypting["use"] = json!("enc");
    let shared_secret = json!({ "kty": "oct", "k": BASE64.encode("published") });
    provider.publish(
        json!([{ "kty": "new" }, shared_secret, encrypting, rsa.public("r"), curve.public("c")]),
    );
    let server = provider.serve(&folder, "1h");

    let own = sign(jsonwebtoken::Algorithm::HS256, super::process::SECRET, &claims());
    for token in [
        rsa.sign(Some("r"), &claims()),
        curve.sign(Some("c"), &claims()),
        curve.sign(None, &claims()),
        own,
    ] {
        assert_eq!(me(&server, &token).expect(200)["id"], "ana");
    }
    for (token, words) in [
        (unpublished.sign(Some("c"), &claims()), "no key of auth.jwks_url"),
        (for_encryption.sign(Some("e"), &claims()), "no key of auth.jwks_url"),
        (curve.sign(Some("r"), &claims()), "no key of auth.jwks_url"),
        (sign(jsonwebtoken::Algorithm::HS256, "published", &claims()), "another secret"),
        (rsa.sign(Some("r"), &claims_with("aud", "other")), "`aud`"),
        (rsa.sign(Some("r"), &claims_with("iss", "another tenant")), "`iss`"),
        (rsa.sign(Some("r"), &json!({ "sub": "ana", "iss": "tenant", "aud": "feed" })), "`exp`"),
    ] {
        me(&server, &token).problem(401, "unauthorized", words);
    }

    let expires = jsonwebtoken::get_current_timestamp() + 3;
    let brief = curve.sign(Some("c"), &claims_with("exp", expires));
    me(&server, &brief).expect(200);
    eventually(|| me(&server, &brief).status == 401);
}

#[test]
fn every_usual_algorithm_is_accepted_unless_the_key_names_another() {
    let (folder, provider) = (Folder::new(), Provider::start());
    let algorithms = ["RS512", "PS256", "ES384", "EdDSA"];
    let keys = algorithms.map(|algorithm| (algorithm, Key::new(algorithm)));
    let misused = Key::new("PS256");
    let mut published: Vec<_> = keys.iter().map(|(id, key)| key.public(id)).collect();
    published.push(misused.public("misused"));
    published[1]["alg"] = json!("PS256");
    published[4]["alg"] = json!("RS256");
    provider.publish(published.into());
    let server = provider.serve(&folder, "1h");
    for (id, key) in &keys {
        me(&server, &key.sign(Some(id), &claims_with("scope", ["openid"]))).expect(200);
    }
    me(&server, &misused.sign(Some("misused"), &claims())).expect(401);
}

#[test]
fn a_providers_token_is_an_admins_only_with_the_scope_and_a_listed_subject() {
    let (folder, provider, key) = (Folder::new(), Provider::start(), Key::curve());
    provider.publish(json!([key.public("k")]));
    let server = provider.serve(&folder, "1h");
    for (subject, scope, status) in [
        (Some("ana"), "fanline:admin", 403),
        (None, "fanline:admin", 403),
        (Some("moderator"), "openid", 403),
        (Some("moderator"), "fanline:admin", 200),
        (Some("backend@clients"), "api/fanline:admin", 200),
    ] {
        let mut claims = claims_with("sub", subject);
        claims["scope"] = json!(scope);
        let client = Client::with_token(&server.address, &key.sign(Some("k"), &claims));
        client.call("GET /v1/admin/status").expect(status);
        client.header("Fanline-User", "bo").call("GET /v1/me").expect(status);
    }
}

#[test]
fn a_provider_needs_an_issuer_and_an_audience() {
    let (folder, provider) = (Folder::new(), Provider::start());
    for given in [None, Some("FANLINE_AUTH_ISSUER"), Some("FANLINE_AUTH_AUDIENCE")] {
        let mut serve = folder.command("serve --listen 127.0.0.1:0");
        serve.env("FANLINE_AUTH_JWKS_URL", &provider.url).envs(given.map(|name| (name, "x")));
        check_refuses(&mut serve, "needs auth.issuer and auth.audience");
    }
}

#[test]
fn a_new_key_works_at_once_and_bad_tokens_cause_few_fetches() {
    let (folder, provider) = (Folder::new(), Provider::start());
    let [old, new] = [Key::curve(), Key::curve()];
    let tokens = [old.sign(Some("old"), &claims()), new.sign(Some("new"), &claims())];
    provider.publish(json!([old.public("old")]));
    let server = provider.serve(&folder, "1h");
    me(&server, &tokens[0]).expect(200);
    provider.publish(json!([new.public("new")]));
    me(&server, &tokens[0]).expect(200);
    assert_eq!(provider.fetches(), 1);

    me(&server, &tokens[1]).expect(200);
    for _ in 0..100 {
        me(&server, &tokens[0]).expect(401);
    }
    assert!(provider.fetches() < 20);
}

#[test]
fn a_fetch_counts_although_the_request_that_prompted_it_has_gone() {
    let (folder, provider) = (Folder::new(), Provider::start());
    let [old, new] = [Key::curve(), Key::curve()];
    provider.publish(json!([old.public("old")]));
    let server = provider.serve(&folder, "1h");
    let old_token = old.sign(Some("old"), &claims());
    me(&server, &old_token).expect(200);
    provider.publish(json!([new.public("new")]));

    let stalled = provider.published.lock();
    let mut stream = TcpStream::connect(&server.address).unwrap();
    let token = new.sign(Some("new"), &claims());
    write!(stream, "GET /v1/me HTTP/1.1\r\nAuthorization: Bearer {token}\r\n\r\n").unwrap();
    eventually(|| provider.fetches() == 2);
    stream.shutdown(Shutdown::Write).unwrap();
    assert_eq!(stream.read(&mut [0]).unwrap(), 0);
    drop(stalled);
    // A token that the known keys accept prompts no fetch.
    eventually(|| me(&server, &old_token).status == 401);
}

#[test]
fn the_keys_outlast_an_outage_of_their_server() {
    let (folder, provider, key) = (Folder::new(), Provider::start(), Key::curve());
    let server = provider.serve(&folder, "10ms");
    let fresh = || me(&server, &key.sign(Some("k"), &claims()));
    fresh().problem(503, "keys_unavailable", "auth.jwks_url");
    provider.publish(json!([key.public("k")]));
    eventually(|| fresh().status == 200);

    let endless = format!("{{\"keys\":[]{}}}", " ".repeat(1 << 20));
    for broken in [None, Some("<html>".into()), Some("{}".into()), Some(endless)] {
        *provider.published.lock() = broken;
        let before = provider.fetches();
        eventually(|| provider.fetches() > before + 1);
        fresh().expect(200);
    }
    provider.publish(json!([]));
    eventually(|| fresh().status == 401);
}
