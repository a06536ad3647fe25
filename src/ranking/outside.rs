//! The application's own ranker, at `ranking.url`.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use http_body_util::LengthLimitError;
use hyper::body::Bytes;
use opentelemetry::trace::SpanKind;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, RequestBuilder, Url};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::candidate::Candidate;
use super::{Failure, Ranked, Ranker, Window};
use crate::clock::millis;
use crate::model::strict::Fields;
use crate::trace::Trace;
use crate::{http_client, settings};

/// A call goes on for this long after its reader has stopped waiting. That way a late answer does not
/// close its connection, and a connection that takes longer than the budget to set up is still made.
const GRACE: Duration = Duration::from_secs(1);
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Outside {
    url: Url,
    token: Option<String>,
    client: Client,
    permits: Arc<Semaphore>,
    max_answer: usize,
}

#[derive(Serialize)]
struct Question<'a> {
    user_id: &'a str,
    deadline_ms: u64,
    candidates: Vec<Candidate<'a>>,
}

#[derive(Deserialize)]
struct Answer {
    /// Every score is finite, because JSON has no other numbers and the parser refuses those that
    /// overflow.
    scores: Vec<f64>,
}

impl Outside {
    pub fn new(url: &str, settings: &settings::Ranking) -> anyhow::Result<Self> {
        let client = http_client::direct()?
            .connect_timeout(settings.budget + GRACE)
            .pool_idle_timeout(IDLE_TIMEOUT)
            .pool_max_idle_per_host(settings.connections);
        Ok(Self {
            url: url.parse()?,
            token: settings.token.clone(),
            client: client.build()?,
            permits: Arc::new(Semaphore::new(settings.connections)),
            max_answer: settings.max_answer as usize,
        })
    }

    fn request(&self, window: &Window<'_>, within: Duration) -> anyhow::Result<RequestBuilder> {
        let (user_id, candidates) = (window.reader.as_str(), window.candidates()?);
        let body =
            serde_json::to_vec(&Question { user_id, deadline_ms: millis(within), candidates })?;
        let mut request =
            self.client.post(self.url.clone()).header(CONTENT_TYPE, "application/json");
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        Ok(request.body(body))
    }
}

#[async_trait]
impl Ranker for Outside {
    async fn rank(&self, window: &Window<'_>, within: Duration) -> Result<Ranked, Failure> {
        let permit = self.permits.clone().try_acquire_owned().map_err(|_| Failure::Busy)?;
        let span = window.trace.map(|trace| trace.begin("call ranker", SpanKind::Client));
        let request = self.request(window, within).map_err(fault)?;
        let request = request.headers(span.as_ref().map(Trace::headers).unwrap_or_default());
        let exchange = exchange(request, self.max_answer);
        let call = tokio::spawn(async move {
            let _held = (permit, span);
            timeout(within + GRACE, exchange).await.map_err(|_| Failure::Late)?
        });
        scores(&call.await.map_err(fault)??, window.items.len()).map(Ranked::by)
    }
}

async fn exchange(request: RequestBuilder, max_bytes: usize) -> Result<Bytes, Failure> {
    // The URL is left out of the error, because it may hold a secret.
    let response = request.send().await.map_err(|error| fault(error.without_url()))?;
    let status = response.status();
    if !status.is_success() {
        return Err(Failure::Fault(format!("it answered with status {}", status.as_u16())));
    }
    http_client::read_body(response, max_bytes).await.map_err(|error| {
        match error.is::<LengthLimitError>() {
            true => Failure::Fault("its answer is larger than ranking.max_answer".into()),
            false => fault(anyhow::Error::from_boxed(error)),
        }
    })
}

fn scores(answer: &[u8], wanted: usize) -> Result<Vec<f64>, Failure> {
    match serde_json::from_slice(answer) {
        Ok(Fields(Answer { scores })) if scores.len() == wanted => Ok(scores),
        Ok(Fields(Answer { scores })) => {
            Err(Failure::Fault(format!("it gave {} scores for {wanted} candidates", scores.len())))
        }
        Err(error) => Err(Failure::Fault(format!(
            r#"its answer is not {{"scores": [finite numbers]}}, from line {}, column {}"#,
            error.line(),
            error.column()
        ))),
    }
}

/// Turns an error into a failure whose text includes the error's chain of causes.
fn fault(error: impl Into<anyhow::Error>) -> Failure {
    Failure::Fault(format!("{:#}", error.into()))
}
