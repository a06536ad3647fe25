//! Logs the time order and the ranked order of each window of the shadow cohort, as JSON Lines.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde::Serialize;
use serde_json::value::RawValue;

use super::figures::AllFigures;
use super::{Failure, Ranked, Window};
use crate::clock::rfc_3339;
use crate::log_limiter::LogLimiter;
use crate::model::Cohort;
use crate::settings;

const MAX_WAITING: usize = 256;

/// One line of the log. `authors` and `scores` are in the order of `chronological`.
#[derive(Serialize)]
struct Line<'a> {
    time: String,
    user_id: &'a str,
    latency_ms: f64,
    error: Option<String>,
    chronological: Vec<&'a RawValue>,
    ranked: Option<Vec<&'a RawValue>>,
    authors: Vec<&'a RawValue>,
    scores: Option<&'a [f64]>,
}

pub fn line(
    window: &Window<'_>,
    outcome: &Result<Ranked, Failure>,
    took: Duration,
    now_ms: u64,
) -> serde_json::Result<String> {
    let (posts, ranked) = (window.candidates()?, outcome.as_ref().ok());
    let line = Line {
        time: rfc_3339(now_ms),
        user_id: window.reader.as_str(),
        latency_ms: took.as_micros() as f64 / 1e3,
        error: outcome.as_ref().err().map(Failure::to_string),
        chronological: posts.iter().map(|post| post.post.post_id).collect(),
        ranked: ranked.map(|it| it.order.iter().map(|&index| posts[index].post.post_id).collect()),
        authors: posts.iter().map(|post| post.post.author_id).collect(),
        scores: ranked.map(|it| &*it.scores),
    };
    Ok(serde_json::to_string(&line)? + "\n")
}

/// Opens the log for appending. The log reveals who reads whom, so a new file is readable only by its
/// owner.
pub fn open(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).mode(0o600).open(path)
}

/// The log is written by a thread of its own, so that a pipe which nobody reads holds up neither the
/// store nor a shutdown.
pub struct ShadowLog {
    writer: Writer,
    lines: OnceLock<SyncSender<String>>,
}

#[derive(Clone)]
struct Writer {
    /// `None` for standard output.
    path: Option<PathBuf>,
    max_bytes: u64,
    figures: Arc<AllFigures>,
}

impl ShadowLog {
    pub fn new(settings: &settings::Ranking, figures: Arc<AllFigures>) -> Self {
        let (path, max_bytes) = (settings.shadow_log.clone(), settings.shadow_log_size);
        Self { writer: Writer { path, max_bytes, figures }, lines: OnceLock::new() }
    }

    pub fn write(&self, line: serde_json::Result<String>) {
        let lines = self.lines.get_or_init(|| {
            let (sender, lines) = mpsc::sync_channel(MAX_WAITING);
            let writer = self.writer.clone();
            // Without the thread, every line counts as unlogged.
            drop(std::thread::Builder::new().spawn(move || writer.run(lines)));
            sender
        });
        if !line.is_ok_and(|line| lines.try_send(line).is_ok()) {
            self.writer.figures.of(Cohort::Shadow).unlogged += 1;
        }
    }
}

impl Writer {
    fn run(self, lines: mpsc::Receiver<String>) {
        let warnings = LogLimiter::default();
        for line in lines {
            match self.append(line.as_bytes()) {
                Ok(()) => self.figures.of(Cohort::Shadow).logged += 1,
                Err(error) => {
                    self.figures.of(Cohort::Shadow).unlogged += 1;
                    if warnings.is_due() {
                        tracing::warn!(%error, "cannot write to ranking.shadow_log");
                    }
                }
            }
        }
    }

    /// The file is opened for each line, so it can be moved away at any time.
    fn append(&self, line: &[u8]) -> io::Result<()> {
        let Some(path) = &self.path else { return io::stdout().write_all(line) };
        let mut file = open(path)?;
        if file.metadata()?.len() + line.len() as u64 > self.max_bytes {
            return Err(io::Error::other("it has reached ranking.shadow_log_size; move it away"));
        }
        file.write_all(line)
    }
}
