//! Looks up the ranker's host on one thread at most.
//!
//! A lookup cannot be cancelled, and runs on the few threads that SQLite's queries need too. If each
//! new connection had its own, a silent name server would take them all.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use hyper_util::client::legacy::connect::dns::Name;
use tokio::sync::Mutex;

#[derive(Clone, Default)]
pub struct Resolver {
    resolving: Arc<Mutex<()>>,
}

impl tower_service::Service<Name> for Resolver {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, host: Name) -> Self::Future {
        let resolving = self.resolving.clone();
        Box::pin(async move {
            let guard = resolving.lock_owned().await;
            let look_up = move || {
                let _guard = guard;
                (host.as_str(), 0).to_socket_addrs()
            };
            tokio::task::spawn_blocking(look_up).await?
        })
    }
}
