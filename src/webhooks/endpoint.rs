//! One signed call to `webhooks.url`, as the Standard Webhooks specification describes it.

use std::time::{Duration, SystemTime};

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::body::Bytes;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Client, Url};
use tokio::time::{Instant, timeout_at};

use crate::{http_client, settings};

/// An answer's body means nothing. It is read, up to this size, only so that its connection can be used again.
const MAX_ANSWER_BYTES: usize = 64 << 10;
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Endpoint {
    url: Url,
    keys: Vec<hmac::Key>,
    client: Client,
}

pub struct Failure {
    pub cause: String,
    /// How long the endpoint has asked us to wait.
    pub retry_after: Option<Duration>,
}

impl Failure {
    fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), retry_after: None }
    }
}

impl Endpoint {
    pub fn new(url: &str, settings: &settings::Webhooks) -> anyhow::Result<Self> {
        let keys = settings.keys().map_err(anyhow::Error::msg)?;
        let client = http_client::direct()?.pool_idle_timeout(IDLE_TIMEOUT);
        Ok(Self {
            url: url.parse()?,
            keys: keys.iter().map(|key| hmac::Key::new(hmac::HMAC_SHA256, key)).collect(),
            client: client.build()?,
        })
    }

    /// Only a 2xx status succeeds. The call is over by the deadline.
    pub async fn post(&self, id: &str, body: Bytes, deadline: Instant) -> Result<(), Failure> {
        let timestamp = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().to_string();
        let request = self
            .client
            .post(self.url.clone())
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", &timestamp)
            .header("webhook-signature", self.signatures(id, &timestamp, &body))
            .body(body);
        let response = timeout_at(deadline, request.send())
            .await
            .map_err(|_| Failure::new("it did not answer within webhooks.timeout"))?
            // The URL is left out of the error, because it may hold a secret.
            .map_err(|error| {
                Failure::new(format!("{:#}", anyhow::Error::from(error.without_url())))
            })?;
        let status = response.status();
        let retry_after =
            response.headers().get(RETRY_AFTER).and_then(|it| retry_after(it.to_str().ok()?));
        drop(timeout_at(deadline, http_client::read_body(response, MAX_ANSWER_BYTES)).await);
        match status.is_success() {
            true => Ok(()),
            false => Err(Failure {
                cause: format!("it answered with status {}", status.as_u16()),
                retry_after,
            }),
        }
    }

    /// One for each key, so that an endpoint that knows either secret accepts the call.
    fn signatures(&self, id: &str, timestamp: &str, body: &[u8]) -> String {
        let signed = [id.as_bytes(), timestamp.as_bytes(), body].join(&b'.');
        let signature = |key| format!("v1,{}", STANDARD.encode(hmac::sign(key, &signed)));
        self.keys.iter().map(signature).collect::<Vec<_>>().join(" ")
    }
}

/// The header has either seconds or a date.
fn retry_after(header: &str) -> Option<Duration> {
    let until_date = || {
        let date = jiff::fmt::rfc2822::parse(header).ok()?;
        date.timestamp().duration_since(jiff::Timestamp::now()).try_into().ok()
    };
    header.parse().ok().map(Duration::from_secs).or_else(until_date)
}
