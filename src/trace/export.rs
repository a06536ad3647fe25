//! Sends spans to `tracing.otlp_url`. The SDK batches them on a thread of its own, and drops those that do
//! not fit in its queue, so a slow collector never holds up a request.

use std::fmt;
use std::time::Duration;

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use opentelemetry::KeyValue;
use opentelemetry::trace::TracerProvider;
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{Sampler, SdkTracer, SdkTracerProvider};
use reqwest::{Client, Url};
use tokio::runtime::Handle;

use crate::http_client;
use crate::log_limiter::LogLimiter;
use crate::settings::Settings;

const SEND_TIMEOUT: Duration = Duration::from_secs(10);
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_ANSWER_BYTES: usize = 64 << 10;

pub struct Exporter(SdkTracerProvider);

/// An address without a path gets the one at which OTLP takes traces.
pub fn traces_url(otlp_url: &str) -> Result<Url> {
    let mut url = Url::parse(otlp_url)?;
    if url.path() == "/" {
        url.set_path("/v1/traces");
    }
    Ok(url)
}

impl Exporter {
    pub fn new(otlp_url: &str, settings: &Settings) -> Result<Self> {
        let collector = Collector {
            client: http_client::direct()?.timeout(SEND_TIMEOUT).build()?,
            runtime: Handle::current(),
            warnings: LogLimiter::default(),
        };
        let exporter = (SpanExporter::builder().with_http())
            .with_protocol(Protocol::HttpBinary)
            .with_endpoint(traces_url(otlp_url)?)
            .with_http_client(collector);
        let sampler = Sampler::TraceIdRatioBased(settings.tracing.sample);
        let provider = SdkTracerProvider::builder()
            .with_batch_exporter(exporter.build()?)
            .with_sampler(Sampler::ParentBased(sampler.into()))
            .with_resource(resource(settings));
        Ok(Self(provider.build()))
    }

    pub fn tracer(&self) -> SdkTracer {
        self.0.tracer("fanline")
    }

    /// Sends the spans that still wait, if the collector takes them soon.
    pub async fn stop(self) {
        drop(
            tokio::task::spawn_blocking(move || self.0.shutdown_with_timeout(FLUSH_TIMEOUT)).await,
        );
    }
}

/// Says which process the spans are from. The SDK adds what `OTEL_RESOURCE_ATTRIBUTES` has.
fn resource(settings: &Settings) -> Resource {
    let names =
        [("service.instance.id", &settings.node.name), ("cloud.region", &settings.region.name)];
    Resource::builder()
        .with_service_name(std::env::var("OTEL_SERVICE_NAME").unwrap_or_else(|_| "fanline".into()))
        .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")))
        .with_attributes(
            names.into_iter().filter_map(|(key, name)| Some(KeyValue::new(key, name.clone()?))),
        )
        .build()
}

struct Collector {
    client: Client,
    /// The SDK's thread has no runtime of its own.
    runtime: Handle,
    warnings: LogLimiter,
}

impl fmt::Debug for Collector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Collector")
    }
}

#[async_trait]
impl HttpClient for Collector {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let answer = self.runtime.spawn(exchange(self.client.clone(), request)).await?;
        let fault = match &answer {
            Ok(answer) if answer.status().is_success() => None,
            Ok(answer) => Some(format!("it answered with status {}", answer.status().as_u16())),
            Err(error) => Some(format!("{error:#}")),
        };
        if let Some(error) = fault.filter(|_| self.warnings.is_due()) {
            tracing::warn!(%error, "could not send spans to tracing.otlp_url");
        }
        Ok(answer?)
    }
}

async fn exchange(client: Client, request: Request<Bytes>) -> Result<Response<Bytes>> {
    let answer = client.execute(request.try_into()?).await.map_err(reqwest::Error::without_url)?;
    let (status, headers) = (answer.status(), answer.headers().clone());
    let body =
        http_client::read_body(answer, MAX_ANSWER_BYTES).await.map_err(|error| anyhow!(error))?;
    let mut answer = Response::new(body);
    (*answer.status_mut(), *answer.headers_mut()) = (status, headers);
    Ok(answer)
}
