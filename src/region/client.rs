//! A reading region's HTTP calls to `region.writer_url`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use async_trait::async_trait;
use axum::body::Bytes;
use axum::http::{HeaderMap, Method, StatusCode};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use reqwest::redirect::Policy;
use reqwest::{Client, Url};
use rustls::ClientConfig;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{Answer, Question, REGION_KEY, RegionKey, WritingRegion};
use crate::http_client;
use crate::settings::{self, MAX_BODY};
use crate::store::{Result, StoreError};
use crate::tls::{PemFile, Tls};

pub const HEAD_PATH: &str = "/region/head";
/// It leaves time for a new connection with TLS across an ocean, and for a slow answer of the store.
const HEAD_TIMEOUT: Duration = Duration::from_millis(2_500);
/// Well below the default of `http.idle_timeout`, so that the other side seldom closes a connection first.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

/// Why the node at `region.writer_url` will have nothing to do with this one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Refusal {
    #[error(
        "region.writer_url belongs to another store; if that is the right one, make this region's replica anew from it"
    )]
    OtherStore,
    /// A store gets a new id when it restarts together with all its nodes.
    #[error(
        "the store at region.writer_url has another id than this region's replica; after a restart of that store, \
         this ends when the replica has caught up, and otherwise the replica must be made anew"
    )]
    OtherId,
    #[error("region.writer_url names a reading region, and must name the writing one")]
    ReadingRegion,
    #[error("the writing region uses {0} too, and a reading region needs a copy of its own")]
    SharedPart(String),
}

impl Refusal {
    /// Whether the replica must not even give stale answers. Otherwise the refusal counts as silence.
    pub fn rules_out_replica(&self) -> bool {
        matches!(self, Self::OtherStore | Self::SharedPart(_))
    }
}

#[derive(Serialize, Deserialize)]
pub struct HeadRequest {
    pub question: Question,
    /// See [`SharedStore::own_parts`](crate::store::SharedStore::own_parts).
    pub own_parts: Vec<String>,
}

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

pub struct WriterClient {
    /// Without a final slash.
    base: String,
    key: RegionKey,
    tls: ClientConfig,
    connections: usize,
    /// It is replaced when a call fails, since the same fault may have killed its other connections silently.
    client: Mutex<Arc<Client>>,
}

fn new_client(tls: &ClientConfig, connections: usize) -> reqwest::Result<Arc<Client>> {
    let builder = http_client::builder_with(tls.clone()).no_proxy().redirect(Policy::none());
    builder
        .pool_idle_timeout(IDLE_TIMEOUT)
        .pool_max_idle_per_host(connections)
        .build()
        .map(Arc::new)
}

impl WriterClient {
    pub fn new(url: &str, key: RegionKey, settings: &settings::Region) -> anyhow::Result<Self> {
        let roots =
            settings.ca_file.clone().map(|path| PemFile { setting: "region.ca_file", path });
        let tls = Tls { roots, ..Tls::default() }.client_config()?;
        let base = Url::parse(url).context("cannot use region.writer_url")?;
        Ok(Self {
            base: base.as_str().trim_end_matches('/').into(),
            client: new_client(&tls, settings.connections)?.into(),
            connections: settings.connections,
            key,
            tls,
        })
    }

    /// Fails if the settings are wrong, and otherwise returns whether the writing region answers. A node
    /// must be able to start while it does not.
    pub async fn check(&self) -> anyhow::Result<bool> {
        match self.ask(Question::default()).await {
            // That passes by itself if the store has only restarted.
            Ok(Answer::Refused(Refusal::OtherId)) | Err(_) => Ok(false),
            Ok(Answer::Refused(refusal)) => bail!(refusal),
            Ok(_) => Ok(true),
        }
    }

    /// Like [`Self::check`], but silence and a refusal that may pass are errors too.
    pub async fn check_now(&self) -> anyhow::Result<()> {
        match self.ask(Question::default()).await? {
            Answer::Refused(refusal) => bail!(refusal),
            _ => Ok(()),
        }
    }

    /// The address of a route in the writing region. It is `None` if the path has a `.` or `..` segment, because a
    /// URL resolves those, and would then lead to another route.
    pub fn url_of(&self, path: &str, query: Option<&str>) -> Option<Url> {
        // A URL would also take a backslash for a slash.
        let mut url = Url::parse(&format!("{}{}", self.base, path.replace('\\', "%5C"))).ok()?;
        url.set_query(query);
        let decoded = |path| Vec::from_iter(percent_decode_str(path));
        decoded(url.path()).ends_with(&decoded(path)).then_some(url)
    }

    /// Sends a request once. After an error, it may or may not have arrived.
    pub async fn send(
        &self,
        method: Method,
        url: Url,
        headers: HeaderMap,
        body: Bytes,
        patience: Duration,
    ) -> Result<Reply> {
        let client = self.client.lock().clone();
        let request =
            client.request(method, url).headers(headers).header(REGION_KEY, self.key.text());
        let exchange = async {
            let mut answer =
                request.body(body).send().await.map_err(reqwest::Error::without_url)?;
            let (status, headers) = (answer.status(), std::mem::take(answer.headers_mut()));
            let body = http_client::read_body(answer, MAX_BODY as usize).await;
            anyhow::Ok(Reply { status, headers, body: body.map_err(anyhow::Error::from_boxed)? })
        };
        let cause = match timeout(patience, exchange).await {
            Ok(Ok(reply)) => return Ok(reply),
            Ok(Err(error)) => error.root_cause().to_string(),
            Err(_) => "the call timed out".into(),
        };
        let mut current = self.client.lock();
        if Arc::ptr_eq(&current, &client) {
            *current = new_client(&self.tls, self.connections).map_err(StoreError::new)?;
        }
        Err(StoreError::new(cause))
    }
}

#[async_trait]
impl WritingRegion for WriterClient {
    async fn ask(&self, question: Question) -> Result<Answer> {
        let request = HeadRequest { question, own_parts: self.key.store.own_parts() };
        let body = serde_json::to_vec(&request).map_err(StoreError::new)?;
        let url = Url::parse(&format!("{}{HEAD_PATH}", self.base)).map_err(StoreError::new)?;
        let reply =
            self.send(Method::POST, url, HeaderMap::new(), body.into(), HEAD_TIMEOUT).await?;
        let unexpected = || format!("POST {HEAD_PATH} gives {} and no head", reply.status);
        serde_json::from_slice(&reply.body).map_err(|_| StoreError::new(unexpected()))
    }
}
