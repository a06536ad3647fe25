//! The public keys at `auth.jwks_url`. The last good set stays in use for as long as its server is down.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use jsonwebtoken::jwk::{AlgorithmParameters, EllipticCurve, Jwk, KeyAlgorithm, PublicKeyUse};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey};
use parking_lot::RwLock;
use reqwest::{Client, RequestBuilder, Response};
use serde::Deserialize;

use crate::http_client;

const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
/// The wait after a failed fetch. It is also the least time between fetches that tokens prompt, since
/// anyone can send a bad token.
const REFETCH_DELAY: Duration = Duration::from_secs(5);
const MAX_BYTES: usize = 256 << 10;

struct PublicKey {
    id: Option<String>,
    algorithms: Vec<Algorithm>,
    key: DecodingKey,
}

#[derive(Default)]
pub struct KeySet {
    source: Vec<u8>,
    keys: Vec<PublicKey>,
    /// The version is 0 until the first fetch, and rises whenever the keys change.
    pub version: u64,
}

impl KeySet {
    /// Leaves out keys of other kinds and uses, as RFC 7517 asks.
    fn parse(source: Vec<u8>, version: u64) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Document {
            keys: Vec<serde_json::Value>,
        }
        let Document { keys } = serde_json::from_slice(&source)?;
        let keys = keys.into_iter().filter_map(|key| {
            let key: Jwk = serde_json::from_value(key).ok()?;
            let algorithms = Some(algorithms(&key)).filter(|allowed| !allowed.is_empty())?;
            Some(PublicKey {
                key: DecodingKey::from_jwk(&key).ok()?,
                id: key.common.key_id,
                algorithms,
            })
        });
        Ok(Self { source, keys: keys.collect(), version })
    }

    /// The keys that may have signed a token with this header.
    pub fn matching(
        &self,
        used: Algorithm,
        id: Option<&str>,
    ) -> impl Iterator<Item = &DecodingKey> {
        let keys = self.keys.iter().filter(move |key| {
            key.algorithms.contains(&used)
                && id.zip(key.id.as_deref()).is_none_or(|(id, other)| id == other)
        });
        keys.map(|public| &public.key)
    }

    pub fn was_fetched(&self) -> bool {
        self.version > 0
    }
}

/// The algorithms that a key may be used with. Its type and its own `alg` decide, never the token.
fn algorithms(key: &Jwk) -> Vec<Algorithm> {
    use AlgorithmParameters::{EllipticCurve as Ecdsa, OctetKeyPair, RSA};
    let of_its_type = match &key.algorithm {
        RSA(_) => AlgorithmFamily::Rsa.algorithms(),
        Ecdsa(key) if key.curve == EllipticCurve::P256 => &[Algorithm::ES256],
        Ecdsa(key) if key.curve == EllipticCurve::P384 => &[Algorithm::ES384],
        OctetKeyPair(key) if key.curve == EllipticCurve::Ed25519 => &[Algorithm::EdDSA],
        _ => &[],
    };
    let signs = key.common.public_key_use.as_ref().is_none_or(|it| *it == PublicKeyUse::Signature);
    let agrees = |algorithm: &Algorithm| {
        key.common.key_algorithm.is_none_or(|named| named == KeyAlgorithm::from(*algorithm))
    };
    of_its_type.iter().copied().filter(|algorithm| signs && agrees(algorithm)).collect()
}

pub struct Jwks {
    url: String,
    refresh: Duration,
    client: Client,
    keys: Arc<RwLock<Arc<KeySet>>>,
    /// This lock is held during a fetch. Its value is the time when a token last prompted one.
    fetching: tokio::sync::Mutex<Option<Instant>>,
}

impl Jwks {
    pub fn new(url: String, refresh: Duration) -> anyhow::Result<Self> {
        let client = http_client::builder()?
            .https_only(!url.starts_with("http:"))
            .timeout(FETCH_TIMEOUT)
            .pool_max_idle_per_host(0)
            .build()?;
        Ok(Self { url, refresh, client, keys: Arc::default(), fetching: None.into() })
    }

    pub(super) fn keys(&self) -> Arc<KeySet> {
        self.keys.read().clone()
    }

    /// Fetches the keys once, and returns how many of them can be used.
    pub async fn count_keys(&self) -> anyhow::Result<usize> {
        download(self.client.get(&self.url), &self.keys).await?;
        Ok(self.keys().keys.len())
    }

    /// Fetches the keys now, and then on a schedule, forever.
    pub async fn keep_fresh(&self) {
        loop {
            let guard = self.fetching.lock().await;
            let interval =
                if self.fetch().await { self.refresh } else { self.refresh.min(REFETCH_DELAY) };
            drop(guard);
            tokio::time::sleep(interval).await;
        }
    }

    /// Called when no key in `tried` signed a token, which may mean that the keys were rotated. It
    /// fetches them again, unless they have changed meanwhile or a token prompted a fetch a moment
    /// ago, and returns the current set.
    pub(super) async fn newer_than(&self, tried: &KeySet) -> Arc<KeySet> {
        let mut prompted = self.fetching.lock().await;
        if self.keys().version == tried.version
            && prompted.is_none_or(|at| at.elapsed() >= REFETCH_DELAY)
        {
            // The time is noted before the fetch in case the request is cancelled, and again after it
            // in case the fetch is slow.
            *prompted = Some(Instant::now());
            self.fetch().await;
            *prompted = Some(Instant::now());
        }
        self.keys()
    }

    /// Returns whether the fetch succeeded. It runs in a task of its own, so that it finishes and
    /// stores the keys even if the request that prompted it is cancelled.
    async fn fetch(&self) -> bool {
        let (request, keys) = (self.client.get(&self.url), self.keys.clone());
        let fetch = async move {
            let log = |error: &_| tracing::warn!(error = %format!("{error:#}"), "could not fetch auth.jwks_url");
            download(request, &keys).await.inspect_err(log)
        };
        matches!(tokio::spawn(fetch).await, Ok(Ok(())))
    }
}

async fn download(request: RequestBuilder, keys: &RwLock<Arc<KeySet>>) -> anyhow::Result<()> {
    let response = request.send().await.and_then(Response::error_for_status);
    let response = response.map_err(reqwest::Error::without_url)?;
    let body = http_client::read_body(response, MAX_BYTES).await;
    let body = body.map_err(anyhow::Error::from_boxed);
    let source = Vec::from(body.context("reading its answer, which may have up to 256 KiB")?);
    let mut keys = keys.write();
    if !keys.was_fetched() || source != keys.source {
        *keys = Arc::new(KeySet::parse(source, keys.version + 1)?);
        if keys.keys.is_empty() {
            tracing::warn!("auth.jwks_url has no RSA, P-256, P-384 or Ed25519 key for signing");
        }
    }
    Ok(())
}
