//! Tokens that an identity provider signs, and its key server.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{KeySize, PublicKeyComponents};
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair, RSA_PKCS1_SHA256, RsaKeyPair,
};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::client::{Answer, Client, sign};
use super::process::{Folder, Server, eventually};

enum Key {
    Rsa(RsaKeyPair),
    Curve(EcdsaKeyPair),
}

impl Key {
    fn curve() -> Self {
        Self::Curve(EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap())
    }

    fn public(&self, id: &str) -> Value {
        match self {
            Self::Rsa(pair) => {
                let PublicKeyComponents::<Vec<u8>> { n, e } = pair.public_key().into();
                json!({ "kty": "RSA", "kid": id, "n": BASE64.encode(n), "e": BASE64.encode(e) })
            }
            Self::Curve(pair) => {
                let (x, y) = pair.public_key().as_ref()[1..].split_at(32);
                json!({ "kty": "EC", "crv": "P-256", "kid": id, "x": BASE64.encode(x), "y": BASE64.encode(y) })
            }
        }
    }

    fn sign(&self, id: Option<&str>, claims: &Value) -> String {
        let algorithm = if matches!(self, Self::Rsa(_)) { "RS256" } else { "ES256" };
        let parts = [&json!({ "alg": algorithm, "kid": id }), claims];
        let signed = parts.map(|part| BASE64.encode(part.to_string())).join(".");
        let (random, mut signature) = (SystemRandom::new(), vec![0; 256]);
        match self {
            Self::Rsa(pair) => {
                pair.sign(&RSA_PKCS1_SHA256, &random, signed.as_bytes(), &mut signature).unwrap()
            }
            Self::Curve(pair) => {
                signature = pair.sign(&random, signed.as_bytes()).unwrap().as_ref().into()
            }
        }
        format!("{signed}.{}", BASE64.encode(signature))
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
            ("FANLINE_AUTH_AUDIENCE", "feed"),
        ])
    }
}

fn claims() -> Value {
    json!({ "sub": "ana", "aud": "feed", "exp": u32::MAX })
}

fn me(server: &Server, token: &str) -> Answer {
    Client::with_token(&server.address, token).call("GET /v1/me")
}

#[test]
fn only_the_published_signing_keys_are_trusted() {
    let (folder, provider) = (Folder::new(), Provider::start());
    let rsa = Key::Rsa(RsaKeyPair::generate(KeySize::Rsa2048).unwrap());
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
        (rsa.sign(Some("r"), &json!({ "sub": "ana", "aud": "other", "exp": u32::MAX })), "`aud`"),
        (rsa.sign(Some("r"), &json!({ "sub": "ana", "aud": "feed" })), "`exp`"),
    ] {
        me(&server, &token).problem(401, "unauthorized", words);
    }

    let expires = jsonwebtoken::get_current_timestamp() + 3;
    let brief = curve.sign(Some("c"), &json!({ "sub": "ana", "aud": "feed", "exp": expires }));
    me(&server, &brief).expect(200);
    eventually(|| me(&server, &brief).status == 401);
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
