//! The log, on standard error.

use std::io;

use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt;
use tracing_subscriber::prelude::*;

use crate::settings::{LogFormat, LogLevel, Logging};

/// Sets up logging for the process. Calls after the first have no effect.
pub fn start(settings: &Logging) {
    let level = match settings.level {
        LogLevel::Error => LevelFilter::ERROR,
        LogLevel::Warn => LevelFilter::WARN,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Debug => LevelFilter::DEBUG,
    };
    // Libraries log only warnings and errors, because their other lines may quote the data that
    // passes through them. The connection pool and Cassandra's driver are silenced: in an outage
    // they warn about every connection, and the outage is already reported once.
    let targets = Targets::new()
        .with_default(level.min(LevelFilter::WARN))
        .with_target("deadpool", LevelFilter::OFF)
        .with_target("scylla", LevelFilter::OFF)
        .with_target("fanline", level);
    let lines = fmt::layer().with_writer(io::stderr).with_target(false).log_internal_errors(false);
    let lines = match settings.format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
    };
    drop(tracing_subscriber::registry().with(lines).with(targets).try_init());
}
