//! Times out a client that is slow to send a request's head, to read an answer, or to ask again.
//!
//! Hyper has a single timeout for both an idle connection and an unfinished head, but we need two.
//! The idle timeout must be long, to outlast a load balancer's. The head timeout must be short, to
//! shed connections that hold a permit and never finish a request.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::HttpBody;
use axum::response::Response;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

/// A connection that has been idle for this long is closed when the server needs its permit.
const IDLE_WHEN_FULL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
enum Phase {
    /// A request's head is awaited. The time is when the connection was opened, or when the first
    /// byte of a later request came.
    Head(Instant),
    /// A handler is running. It has its own timeouts, so none applies here.
    Serving,
    /// The connection is sending an answer or waiting for the next request. The time is when the
    /// answer was ready.
    Idle(Instant),
    /// An answer of unknown length is being sent. The time is when the client last took any of it.
    Streaming(Instant),
}

/// Tracks which phase a connection is in, and since when, to decide when to close it.
#[derive(Clone)]
pub struct ConnectionTimer {
    phase: Arc<Mutex<Phase>>,
}

impl ConnectionTimer {
    pub fn new() -> Self {
        Self { phase: Arc::new(Mutex::new(Phase::Head(Instant::now()))) }
    }

    pub async fn while_serving<E>(
        self,
        answer: impl Future<Output = Result<Response, E>>,
    ) -> Result<Response, E> {
        *self.phase.lock() = Phase::Serving;
        let answer = answer.await?;
        let has_end = answer.body().size_hint().exact().is_some();
        *self.phase.lock() = if has_end { Phase::Idle } else { Phase::Streaming }(Instant::now());
        Ok(answer)
    }

    fn note_write(&self, written: Polled<usize>) -> Polled<usize> {
        if written.is_ready()
            && let Phase::Streaming(since) = &mut *self.phase.lock()
        {
            *since = Instant::now();
        }
        written
    }

    /// Returns when the server is full while this connection is idle, so that the caller closes it.
    /// Otherwise one client could hold every permit, by sending a request on each connection now and
    /// then.
    pub async fn until_evicted(&self, server_is_full: &Notify) {
        loop {
            server_is_full.notified().await;
            if matches!(*self.phase.lock(), Phase::Idle(since) if since.elapsed() >= IDLE_WHEN_FULL)
            {
                return;
            }
        }
    }

    /// Returns when the client has taken too long. It checks the phase periodically instead of being
    /// told of each change, so that a request need not set a timer.
    pub async fn until_timed_out(&self, head: Duration, idle: Duration) {
        loop {
            let now = Instant::now();
            let next_check = now + head.min(idle);
            let deadline = match *self.phase.lock() {
                Phase::Head(since) => since + head,
                Phase::Serving => next_check,
                Phase::Idle(since) | Phase::Streaming(since) => since + idle,
            };
            if deadline <= now {
                return;
            }
            sleep_until(deadline.min(next_check)).await;
        }
    }
}

/// A socket that tells its timer when a request begins to arrive, and when a stream's client takes
/// data.
pub struct TimedSocket {
    pub stream: TcpStream,
    pub timer: ConnectionTimer,
}

type Polled<T> = Poll<io::Result<T>>;

impl AsyncRead for TimedSocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Polled<()> {
        let read = Pin::new(&mut self.stream).poll_read(cx, into);
        if read.is_ready()
            && let phase @ Phase::Idle(_) = &mut *self.timer.phase.lock()
        {
            *phase = Phase::Head(Instant::now());
        }
        read
    }
}

impl AsyncWrite for TimedSocket {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Polled<usize> {
        let written = Pin::new(&mut self.stream).poll_write(cx, bytes);
        self.timer.note_write(written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Polled<usize> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(cx, slices);
        self.timer.note_write(written)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled<()> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled<()> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
