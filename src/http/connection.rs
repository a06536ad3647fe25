//! Times out a client that is slow to send a request's head, to read an answer, or to ask again.
//!
//! Hyper has one timeout for an idle connection and an unfinished head. The first must be long, to
//! outlast a load balancer's, and the second short, to shed connections that only hold a place.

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

/// A connection that has been idle for so long is closed when the server needs its place.
const IDLE_WHEN_FULL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
enum Phase {
    /// Since the connection was opened, or the first byte of a later request came.
    Head(Instant),
    /// A handler runs, and minds its own time.
    Serving,
    /// Since the answer was ready.
    Idle(Instant),
    /// An answer without an end, since the client last took any of it.
    Streaming(Instant),
}

#[derive(Clone)]
pub struct Patience(Arc<Mutex<Phase>>);

impl Patience {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(Phase::Head(Instant::now()))))
    }

    pub async fn while_serving<E>(
        self,
        answer: impl Future<Output = Result<Response, E>>,
    ) -> Result<Response, E> {
        *self.0.lock() = Phase::Serving;
        let answer = answer.await?;
        let has_end = answer.body().size_hint().exact().is_some();
        *self.0.lock() = if has_end { Phase::Idle } else { Phase::Streaming }(Instant::now());
        Ok(answer)
    }

    fn note_write(&self, written: Polled<usize>) -> Polled<usize> {
        if written.is_ready()
            && let Phase::Streaming(since) = &mut *self.0.lock()
        {
            *since = Instant::now();
        }
        written
    }

    /// Returns when the server is full while this connection is idle. Otherwise one client could
    /// take every place, with a request on each connection now and then.
    pub async fn must_make_room(&self, server_is_full: &Notify) {
        loop {
            server_is_full.notified().await;
            if matches!(*self.0.lock(), Phase::Idle(since) if since.elapsed() >= IDLE_WHEN_FULL) {
                return;
            }
        }
    }

    /// Returns when the client has taken too long. It looks now and then, rather than being told of
    /// each change, so a request costs no timer.
    pub async fn runs_out(&self, head: Duration, idle: Duration) {
        loop {
            let now = Instant::now();
            let next_look = now + head.min(idle);
            let deadline = match *self.0.lock() {
                Phase::Head(since) => since + head,
                Phase::Serving => next_look,
                Phase::Idle(since) | Phase::Streaming(since) => since + idle,
            };
            if deadline <= now {
                return;
            }
            sleep_until(deadline.min(next_look)).await;
        }
    }
}

/// A socket that notes when a request begins to arrive.
pub struct Watched(pub TcpStream, pub Patience);

type Polled<T> = Poll<io::Result<T>>;

impl AsyncRead for Watched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Polled<()> {
        let read = Pin::new(&mut self.0).poll_read(cx, into);
        if read.is_ready()
            && let phase @ Phase::Idle(_) = &mut *self.1.0.lock()
        {
            *phase = Phase::Head(Instant::now());
        }
        read
    }
}

impl AsyncWrite for Watched {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Polled<usize> {
        let written = Pin::new(&mut self.0).poll_write(cx, bytes);
        self.1.note_write(written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Polled<usize> {
        let written = Pin::new(&mut self.0).poll_write_vectored(cx, slices);
        self.1.note_write(written)
    }

    fn is_write_vectored(&self) -> bool {
        self.0.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled<()> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled<()> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
