//! The public keys at `auth.jwks_url`. The last good set stays in use for as long as its server is down.

use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jsonwebtoken::jwk::{AlgorithmParameters, EllipticCurve, Jwk, KeyAlgorithm, PublicKeyUse};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey};
use parking_lot::RwLock;
use serde::Deserialize;
use ureq::tls::{RootCerts, TlsConfig};

const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
/// After a failed fetch, and between those that tokens prompt, since anyone can send a bad token.
const PAUSE: Duration = Duration::from_secs(5);
const MAX_BYTES: u64 = 256 << 10;

#[derive(Default)]
pub struct KeySet {
    source: Vec<u8>,
    keys: Vec<(Vec<Algorithm>, Option<String>, DecodingKey)>,
    /// Rises whenever the keys change.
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
            Some((algorithms, key.common.key_id.clone(), DecodingKey::from_jwk(&key).ok()?))
        });
        Ok(Self { source, keys: keys.collect(), version })
    }

    /// The keys that may have signed a token with this header.
    pub fn matching(
        &self,
        used: Algorithm,
        id: Option<&str>,
    ) -> impl Iterator<Item = &DecodingKey> {
        let keys = self.keys.iter().filter(move |(algorithms, key_id, _)| {
            algorithms.contains(&used)
                && id.zip(key_id.as_deref()).is_none_or(|(id, other)| id == other)
        });
        keys.map(|(.., key)| key)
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
    agent: ureq::Agent,
    keys: Arc<RwLock<Arc<KeySet>>>,
    /// Held during a fetch. It says when a token last prompted one.
    fetching: tokio::sync::Mutex<Option<Instant>>,
}

impl Jwks {
    pub fn new(url: String, refresh: Duration) -> Self {
        let agent = ureq::Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .https_only(!url.starts_with("http:"))
            .timeout_global(Some(FETCH_TIMEOUT))
            .max_idle_connections(0);
        let (keys, fetching) = Default::default();
        Self { url, refresh, agent: agent.build().into(), keys, fetching }
    }

    pub fn keys(&self) -> Arc<KeySet> {
        self.keys.read().clone()
    }

    /// Fetches the keys now, and then on a schedule, forever.
    pub async fn keep_fresh(&self) {
        loop {
            let guard = self.fetching.lock().await;
            let rest = if self.fetch().await { self.refresh } else { self.refresh.min(PAUSE) };
            drop(guard);
            tokio::time::sleep(rest).await;
        }
    }

    /// For a token that `tried` has no key for, which may mean that the keys were rotated.
    pub async fn newer_than(&self, tried: &KeySet) -> Arc<KeySet> {
        let mut prompted = self.fetching.lock().await;
        if self.keys().version == tried.version && prompted.is_none_or(|at| at.elapsed() >= PAUSE) {
            // Before, in case the request goes away, and after, in case the fetch is slow.
            *prompted = Some(Instant::now());
            self.fetch().await;
            *prompted = Some(Instant::now());
        }
        self.keys()
    }

    /// Runs to its end, and keeps what it got, even if the request that prompted it goes away.
    async fn fetch(&self) -> bool {
        let (agent, url, keys) = (self.agent.clone(), self.url.clone(), self.keys.clone());
        let fetch = move || {
            download(&agent, &url, &keys)
                .inspect_err(|error| tracing::warn!(%error, "could not fetch auth.jwks_url"))
        };
        matches!(tokio::task::spawn_blocking(fetch).await, Ok(Ok(())))
    }
}

fn download(
    agent: &ureq::Agent,
    url: &str,
    keys: &RwLock<Arc<KeySet>>,
) -> Result<(), Box<dyn Error + Send + Sync>> {
    let source = agent.get(url).call()?.body_mut().with_config().limit(MAX_BYTES).read_to_vec()?;
    let mut keys = keys.write();
    if !keys.was_fetched() || source != keys.source {
        *keys = Arc::new(KeySet::parse(source, keys.version + 1)?);
        if keys.keys.is_empty() {
            tracing::warn!("auth.jwks_url has no RSA, P-256, P-384 or Ed25519 key for signing");
        }
    }
    Ok(())
}
