//! A small HTTP client that signs its own tokens, as an application would.

use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::{Value, json};
use ureq::http::{HeaderMap, Request};

use super::process::SECRET;

#[derive(Clone)]
pub struct Client {
    agent: ureq::Agent,
    address: String,
    headers: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    pub json: Value,
}

pub fn sign(algorithm: Algorithm, secret: &str, claims: &Value) -> String {
    let key = EncodingKey::from_secret(secret.as_bytes()).unwrap();
    jsonwebtoken::encode(&Header::new(algorithm), claims, &key).unwrap()
}

impl Client {
    pub fn anonymous(address: &str) -> Self {
        let agent =
            ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
        Self { agent, address: address.into(), headers: Vec::new() }
    }

    pub fn with_token(address: &str, token: &str) -> Self {
        Self::anonymous(address).header("Authorization", &format!("Bearer {token}"))
    }

    pub fn with_claims(address: &str, mut claims: Value) -> Self {
        claims["exp"] = json!(jsonwebtoken::get_current_timestamp() + 3_600);
        Self::with_token(address, &sign(Algorithm::HS256, SECRET, &claims))
    }

    pub fn header(&self, name: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.push((name.into(), value.into()));
        client
    }

    /// `route` is a method and a path.
    pub fn try_send(&self, route: &str, body: impl AsRef<[u8]>) -> Result<Answer, ureq::Error> {
        let (method, path) = route.split_once(' ').unwrap();
        let mut request =
            Request::builder().method(method).uri(format!("http://{}{path}", self.address));
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        let (head, mut body) = match body.as_ref() {
            [] if ["GET", "DELETE", "OPTIONS"].contains(&method) => {
                self.agent.run(request.body(())?)
            }
            body => self.agent.run(request.body(body)?),
        }?
        .into_parts();
        let text = String::from_utf8_lossy(&body.read_to_vec()?).into_owned();
        let json = match head.headers.get("content-type") {
            Some(kind) if kind.as_bytes().ends_with(b"json") => {
                serde_json::from_str(&text).unwrap()
            }
            _ => Value::Null,
        };
        Ok(Answer { status: head.status.as_u16(), headers: head.headers, text, json })
    }

    pub fn send(&self, route: &str, body: impl AsRef<[u8]>) -> Answer {
        self.try_send(route, body).unwrap()
    }

    pub fn call(&self, route: &str) -> Answer {
        self.send(route, "")
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.call(&format!("GET {path}")).expect(200)
    }

    /// A write that answers 204.
    #[track_caller]
    pub fn done(&self, route: &str) {
        self.call(route).expect(204);
    }

    pub fn create(&self, body: Value) -> Answer {
        self.send("POST /v1/posts", body.to_string())
    }

    /// Returns the post's id.
    #[track_caller]
    pub fn publish(&self, body: Value) -> String {
        self.create(body).expect(201)["post_id"].as_str().unwrap().into()
    }

    #[track_caller]
    pub fn post(&self, text: &str) -> String {
        self.publish(json!({ "text": text }))
    }

    pub fn patch(&self, path: &str, body: Value) -> Answer {
        self.send(&format!("PATCH {path}"), body.to_string())
    }

    /// One field of every item of a list, from all its pages. `path` ends with a query.
    #[track_caller]
    pub fn walk(&self, path: &str, field: &str) -> Vec<String> {
        let (mut all, mut page) = (Vec::new(), self.get(path));
        loop {
            all.extend(fields(&page, field));
            let Some(cursor) = page["next_cursor"].as_str() else { return all };
            page = self.get(&format!("{path}&cursor={cursor}"));
        }
    }
}

pub fn fields(page: &Value, field: &str) -> Vec<String> {
    page["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item[field].as_str().unwrap().into())
        .collect()
}

impl Answer {
    pub fn position(&self) -> u64 {
        self.headers["Fanline-Position"].to_str().unwrap().parse().unwrap()
    }

    #[track_caller]
    pub fn expect(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        self.json
    }

    /// An error with this status and code, whose detail holds these words.
    #[track_caller]
    pub fn problem(self, status: u16, code: &str, words: &str) -> Value {
        assert_eq!(self.headers["content-type"], "application/problem+json", "{}", self.text);
        assert!(self.json["detail"].as_str().unwrap().contains(words), "{}", self.text);
        assert_eq!((&self.json["code"], &self.json["status"]), (&json!(code), &json!(status)));
        self.expect(status)
    }
}
