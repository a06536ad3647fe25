//! `fanline serve`.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use sysinfo::System;
use tokio::net::TcpListener;
use tokio::runtime::{self, Runtime};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::backends::WritableStore;
use super::data_folder::{DataFolder, random_secret};
use super::settings::Sources;
use crate::engine::{Engine, Tasks};
use crate::fanout::Lease;
use crate::http;
use crate::region::Region;
use crate::settings::{Role, Settings};
use crate::store::sqlite;

/// RFC 7518 asks for a key as long as the hash.
const ADVISED_SECRET_BYTES: usize = 32;
/// There is one blocking thread for each of the store's connections, and a few to spare. Without a
/// bound, dozens pile up on a busy core, and each runs so seldom that it finds the processor's caches
/// cold.
const SPARE_BLOCKING_THREADS: usize = 5;
/// Huge pages make lookups quicker, but those that are only partly used take about 60 MB.
#[cfg(target_os = "linux")]
const MIN_TOTAL_FOR_HUGE_PAGES: u64 = 512 << 20;
const FIRST_HEAD_WITHIN: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    listen: Listen,
    /// This node's part in a cluster [default: all]
    #[arg(long)]
    role: Option<Role>,
}

#[derive(clap::Args)]
pub struct Listen {
    /// The address to listen on [default: 127.0.0.1:7410]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
}

pub fn runtime() -> std::io::Result<Runtime> {
    let blocking_threads = sqlite::readers() + SPARE_BLOCKING_THREADS;
    runtime::Builder::new_multi_thread().enable_all().max_blocking_threads(blocking_threads).build()
}

pub fn run(args: Args) -> Result<()> {
    let settings = args.sources.load_as(args.role)?;
    #[cfg(target_os = "linux")]
    if settings.memory.total < Some(MIN_TOTAL_FOR_HUGE_PAGES)
        && let Err(error) = rustix::thread::disable_transparent_huge_pages(true)
    {
        tracing::debug!(%error, "the process keeps using huge pages");
    }
    runtime()?.block_on(async {
        let server = Server::start(settings, args.listen).await?;
        tracing::info!(
            total_mib = server.settings.memory.total.map(|bytes| bytes >> 20),
            max_connections = server.settings.http.max_connections,
            max_streams = server.settings.stream.max_open,
            "the memory is divided"
        );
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
    region: Region,
    settings: Settings,
    stop: StopSignals,
    tasks: Tasks,
    lease: Option<Lease>,
    opened: WritableStore,
}

impl Server {
    pub async fn start(mut settings: Settings, Listen { listen }: Listen) -> Result<Self> {
        check_tokens(&settings)?;
        let lacks_secret = settings.is_cluster_without_secret();
        let opened = WritableStore::new(&settings, settings.store.niceness.try_into()?).await?;
        let listen = listen.as_ref().unwrap_or(&settings.http.listen);
        let listener = TcpListener::bind(listen)
            .await
            .with_context(|| format!("cannot listen on {listen} (--listen or http.listen)"))?;
        let host = System::host_name().unwrap_or_default();
        let port = listener.local_addr()?.port();
        settings.node.name.get_or_insert_with(|| format!("{host}:{port}"));
        // A cluster without auth.secret uses a random one that nobody knows, so no token can be
        // signed with it. Its tokens come from the provider at auth.jwks_url.
        let secret =
            if lacks_secret { random_secret() } else { DataFolder::of(&settings).secret() }?;
        if let Some(warning) = warning_about(&secret) {
            tracing::warn!("{warning}");
        }

        let region = opened.region(&settings)?;
        let writer_answers = matches!(&region, Region::Reading(writer) if writer.check().await?);
        let backends = opened.backends(&region, &settings).await?;
        let (stop, lease) = (StopSignals::on_signals()?, backends.lease.clone());
        let started = Engine::start(backends, http::wire::RENDER, &settings).await;
        let (engine, tasks) = started.context("cannot read the store")?;
        if writer_answers {
            // The node is unready until it knows its lag, which nearly always takes only a moment.
            engine.feed.view.wait_until_lag_is_known(FIRST_HEAD_WITHIN).await;
        }
        engine.feed.ladder.watch(runtime::Handle::current())?;
        let address = reachable(listener.local_addr()?);
        if let WritableStore::Folder(lock, _) = &opened {
            lock.announce(address)?;
        }
        Ok(Self { engine, secret, address, listener, region, settings, stop, tasks, lease, opened })
    }

    /// Serves until a signal arrives.
    pub async fn run(self) -> Result<()> {
        let Self {
            engine,
            secret,
            listener,
            region,
            settings,
            mut stop,
            mut tasks,
            lease,
            opened,
            ..
        } = self;
        let service = http::Service::new(engine, region, &secret, &settings)?;
        tokio::select! {
            () = service.serve(listener, async || stop.wait().await) => {}
            // The server cannot work properly without its writer or a lane, so it exits and lets its
            // supervisor restart it.
            Some(Err(failure)) = tasks.join_next() => bail!("a background task failed: {failure}"),
            failure = opened.until_failed() => bail!("{failure}"),
        }
        tasks.shutdown().await;
        if let Some(lease) = lease {
            lease.release().await;
        }
        drop(opened);
        Ok(())
    }
}

pub fn warning_about(secret: &str) -> Option<String> {
    (secret.len() < ADVISED_SECRET_BYTES).then(|| {
        format!("auth.secret is shorter than {ADVISED_SECRET_BYTES} bytes, and may be guessed")
    })
}

pub fn check_tokens(settings: &Settings) -> Result<()> {
    ensure!(
        !settings.is_cluster_without_secret() || settings.auth.jwks_url.is_some(),
        "all nodes of a cluster must accept the same tokens; set auth.secret or auth.jwks_url"
    );
    Ok(())
}

fn reachable(mut address: SocketAddr) -> SocketAddr {
    match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    address
}

/// Catches SIGTERM and Ctrl-C from the moment it is made, even before anything waits for them.
struct StopSignals {
    terminate: Signal,
    interrupt: Signal,
}

impl StopSignals {
    fn on_signals() -> Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }

    async fn wait(&mut self) {
        let Self { terminate, interrupt } = self;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}
