//! `fanline serve`.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use tokio::net::TcpListener;
use tokio::runtime::{self, Runtime};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::data_folder::{DataFolder, Lock};
use super::settings::Sources;
use crate::clock::Clock;
use crate::engine::{Engine, Tasks};
use crate::http;
use crate::settings::Settings;
use crate::timelines::memory::MemoryTimelines;

/// RFC 7518 asks for a key as long as the hash.
const ADVISED_SECRET_BYTES: usize = 32;
/// One for each of the store's connections, and a few to spare. Without a bound, a busy core
/// gathers dozens, which take turns and so each start cold.
const BLOCKING_THREADS: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    listen: Listen,
}

#[derive(clap::Args)]
pub struct Listen {
    /// The address to listen on [default: 127.0.0.1:7410]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
}

pub fn runtime() -> std::io::Result<Runtime> {
    runtime::Builder::new_multi_thread().enable_all().max_blocking_threads(BLOCKING_THREADS).build()
}

pub fn run(args: Args) -> Result<()> {
    let settings = args.sources.load()?;
    runtime()?.block_on(async {
        let server = Server::start(settings, args.listen).await?;
        tracing::info!("listening on http://{}", server.listener.local_addr()?);
        server.run().await
    })
}

/// A server whose engine is running, and that does not answer yet.
pub struct Server {
    pub engine: Engine,
    pub secret: String,
    /// Where a client on this machine reaches it.
    pub address: SocketAddr,
    listener: TcpListener,
    settings: Settings,
    stop: Stop,
    tasks: Tasks,
    lock: Lock,
}

impl Server {
    pub async fn start(settings: Settings, Listen { listen }: Listen) -> Result<Self> {
        let stop = Stop::on_signals()?;
        let folder = DataFolder::of(&settings);
        let (lock, mut store) = folder.open()?;
        store.set_niceness(settings.store.niceness.try_into()?);
        let listen = listen.as_ref().unwrap_or(&settings.http.listen);
        let listener = TcpListener::bind(listen)
            .await
            .with_context(|| format!("cannot listen on {listen} (--listen or http.listen)"))?;
        let secret = folder.secret()?;
        if secret.len() < ADVISED_SECRET_BYTES {
            tracing::warn!(
                "auth.secret is shorter than {ADVISED_SECRET_BYTES} bytes, and may be guessed"
            );
        }
        if settings.auth.jwks_url.is_some() && settings.auth.audience.is_none() {
            tracing::warn!(
                "without auth.audience, tokens that were issued for other services get in"
            );
        }

        let timelines = Arc::new(MemoryTimelines::new(&settings.timelines));
        let (engine, tasks) = Engine::start(
            Arc::new(store),
            timelines,
            Clock::system(),
            http::wire::RENDER,
            &settings,
        )
        .await
        .context("cannot read the store")?;
        let address = reachable(listener.local_addr()?);
        lock.announce(address)?;
        Ok(Self { engine, secret, address, listener, settings, stop, tasks, lock })
    }

    /// Serves until a signal arrives.
    pub async fn run(self) -> Result<()> {
        let Self { engine, secret, listener, settings, stop, mut tasks, lock, .. } = self;
        tokio::select! {
            served = http::serve(listener, engine, &secret, &settings, stop.wait()) => served?,
            // Without its writer or a lane the server would limp on, so let it be restarted.
            Some(Err(failure)) = tasks.join_next() => bail!("a background task failed: {failure}"),
        }
        tasks.shutdown().await;
        drop(lock);
        Ok(())
    }
}

fn reachable(mut address: SocketAddr) -> SocketAddr {
    match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    address
}

/// SIGTERM and Ctrl-C, caught from the moment this is made.
struct Stop([Signal; 2]);

impl Stop {
    fn on_signals() -> Result<Self> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    async fn wait(self) {
        let [mut terminate, mut interrupt] = self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}
