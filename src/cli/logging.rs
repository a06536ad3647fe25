//! The log, on standard error.

use std::io;

use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt;
use tracing_subscriber::prelude::*;

use crate::settings::{LogFormat, LogLevel, Logging};

/// Only the first call counts.
pub fn start(settings: &Logging) {
    let level = match settings.level {
        LogLevel::Error => LevelFilter::ERROR,
        LogLevel::Warn => LevelFilter::WARN,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Debug => LevelFilter::DEBUG,
    };
    // Libraries may quote what passes through them, and the connection pool warns of each
    // connection of an outage that the view reports once.
    let targets = Targets::new()
        .with_default(level.min(LevelFilter::WARN))
        .with_target("deadpool", LevelFilter::OFF)
        .with_target("fanline", level);
    let lines = fmt::layer().with_writer(io::stderr).with_target(false).log_internal_errors(false);
    let lines = match settings.format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
    };
    drop(tracing_subscriber::registry().with(lines).with(targets).try_init());
}
