//! The application's own ranker, at `ranking.url`.

mod resolver;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Bytes;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE};
use hyper::{Request, Uri};
use hyper_rustls::{ConfigBuilderExt, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::{ClientConfig, RootCertStore};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use self::resolver::Resolver;
use super::candidate::Candidate;
use super::{Failure, Ranked, Ranker, Window};
use crate::clock::millis;
use crate::model::strict::Fields;
use crate::settings;

/// A call goes on for this long after its reader has stopped waiting. So a late answer does not
/// cost its connection, and one that takes longer than the budget to set up still gets made.
const GRACE: Duration = Duration::from_secs(1);
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

type Pool = Client<HttpsConnector<HttpConnector<Resolver>>, Full<Bytes>>;

pub struct Outside {
    url: Uri,
    authorization: Option<String>,
    pool: Pool,
    places: Arc<Semaphore>,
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
    /// JSON has no numbers but finite ones, and the parser refuses those that overflow.
    scores: Vec<f64>,
}

impl Outside {
    pub fn new(url: &str, settings: &settings::Ranking) -> io::Result<Self> {
        let url: Uri = url.parse().map_err(io::Error::other)?;
        let mut tcp = HttpConnector::new_with_resolver(Resolver::default());
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(settings.budget + GRACE));
        let tls = HttpsConnectorBuilder::new().with_tls_config(tls(&url)?);
        let pool = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .pool_max_idle_per_host(settings.connections)
            .build(tls.https_or_http().enable_http1().wrap_connector(tcp));
        Ok(Self {
            url,
            authorization: settings.token.as_ref().map(|token| format!("Bearer {token}")),
            pool,
            places: Arc::new(Semaphore::new(settings.connections)),
            max_answer: settings.max_answer as usize,
        })
    }

    fn request(
        &self,
        window: &Window<'_>,
        within: Duration,
    ) -> anyhow::Result<Request<Full<Bytes>>> {
        let (user_id, candidates) = (window.reader.as_str(), window.candidates()?);
        let body =
            serde_json::to_vec(&Question { user_id, deadline_ms: millis(within), candidates })?;
        let mut request = Request::post(&self.url).header(CONTENT_TYPE, "application/json");
        if let Some(authorization) = &self.authorization {
            request = request.header(AUTHORIZATION, authorization);
        }
        Ok(request.body(body.into())?)
    }
}

/// A machine may have no certificates at all, which matters only for `https`.
fn tls(url: &Uri) -> io::Result<ClientConfig> {
    let provider = rustls::crypto::aws_lc_rs::default_provider();
    let builder = ClientConfig::builder_with_provider(provider.into());
    let builder = builder.with_safe_default_protocol_versions().map_err(io::Error::other)?;
    let builder = match url.scheme_str() {
        Some("https") => builder.with_native_roots()?,
        _ => builder.with_root_certificates(RootCertStore::empty()),
    };
    Ok(builder.with_no_client_auth())
}

#[async_trait]
impl Ranker for Outside {
    async fn rank(&self, window: &Window<'_>, within: Duration) -> Result<Ranked, Failure> {
        let place = self.places.clone().try_acquire_owned().map_err(|_| Failure::Busy)?;
        let request = self.request(window, within).map_err(fault)?;
        let exchange = exchange(self.pool.clone(), request, self.max_answer);
        let call = tokio::spawn(async move {
            let _place = place;
            timeout(within + GRACE, exchange).await.map_err(|_| Failure::Late)?
        });
        scores(&call.await.map_err(fault)??, window.items.len()).map(Ranked::by)
    }
}

async fn exchange(
    pool: Pool,
    request: Request<Full<Bytes>>,
    max_bytes: usize,
) -> Result<Bytes, Failure> {
    let (head, body) = pool.request(request).await.map_err(fault)?.into_parts();
    if !head.status.is_success() {
        return Err(Failure::Fault(format!("it answered with status {}", head.status.as_u16())));
    }
    match Limited::new(body, max_bytes).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => {
            Err(Failure::Fault("its answer is larger than ranking.max_answer".into()))
        }
        Err(error) => Err(fault(anyhow::Error::from_boxed(error))),
    }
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

/// With its chain of causes.
fn fault(error: impl Into<anyhow::Error>) -> Failure {
    Failure::Fault(format!("{:#}", error.into()))
}
