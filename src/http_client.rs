//! What the server's outgoing HTTP calls have in common: those for a provider's keys, and those to the ranker, the
//! webhook, the collector of traces and the writing region.

use std::net::ToSocketAddrs;
use std::sync::Arc;

use http_body_util::{BodyExt, Limited};
use hyper::body::Bytes;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::redirect::Policy;
use reqwest::{Body, ClientBuilder, Response};
use tokio::sync::Mutex;

use crate::tls::Tls;

/// The client trusts the system's certificates. A machine may have none, and `http` then still works.
pub fn builder() -> anyhow::Result<ClientBuilder> {
    Ok(builder_with(Tls::default().client_config()?))
}

/// For a call that carries users' data, and so goes only to the address that its setting names.
pub fn direct() -> anyhow::Result<ClientBuilder> {
    Ok(builder()?.no_proxy().redirect(Policy::none()))
}

pub fn builder_with(tls: rustls::ClientConfig) -> ClientBuilder {
    ClientBuilder::new()
        .user_agent(concat!("fanline/", env!("CARGO_PKG_VERSION")))
        .referer(false)
        .tls_backend_preconfigured(tls)
        .dns_resolver(OneLookupAtATime::default())
}

/// A longer body fails with [`http_body_util::LengthLimitError`].
pub async fn read_body(
    response: Response,
    max_bytes: usize,
) -> Result<Bytes, Box<dyn std::error::Error + Send + Sync>> {
    Ok(Limited::new(Body::from(response), max_bytes).collect().await?.to_bytes())
}

/// A DNS lookup cannot be cancelled, and runs on the few threads that SQLite's queries need too. If
/// each new connection had its own, a silent name server would take them all.
#[derive(Default)]
struct OneLookupAtATime(Arc<Mutex<()>>);

impl Resolve for OneLookupAtATime {
    fn resolve(&self, host: Name) -> Resolving {
        let lock = self.0.clone();
        Box::pin(async move {
            let guard = lock.lock_owned().await;
            let look_up = move || {
                let _guard = guard;
                (host.as_str(), 0).to_socket_addrs()
            };
            Ok(Box::new(tokio::task::spawn_blocking(look_up).await??) as Addrs)
        })
    }
}
