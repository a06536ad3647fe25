//! Fanline's own HTTP stack, answering every read with the same bytes.

use anyhow::Result;
use axum::body::Bytes;
use axum::routing::get;
use fanline::http::{Buffers, Observer, serve_router};
use fanline::metrics::Metrics;
use fanline::overload::Ladder;
use fanline::settings::Settings;

pub fn serve(address: &str, bytes: &str) -> Result<()> {
    let body = Bytes::from_static(vec![b' '; bytes.parse()?].leak());
    let page = move || std::future::ready(([("content-type", "application/json")], body.clone()));
    let router =
        axum::Router::new().route("/v1/feed/home", get(page)).route("/healthz", get(async || ()));
    let settings = Settings::default();
    let observer = Observer::new(Metrics::new()?.into(), Ladder::new(&settings), &settings.logging);
    tokio::runtime::Runtime::new()?.block_on(async {
        let (listener, buffers) =
            (tokio::net::TcpListener::bind(address).await?, Buffers::new(settings.http.buffers));
        serve_router(
            listener,
            router,
            &buffers,
            observer,
            &settings.http,
            0,
            std::future::pending(),
        )
        .await;
        Ok(())
    })
}
