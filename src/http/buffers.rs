//! One budget for the large bodies that are on their way in or out. Clients decide how long those
//! are held, so without it a few slow ones could fill the memory. Each user may hold only a share
//! of it, so that one slow user cannot have everyone else refused.

use std::sync::Arc;

use axum::body::{Bytes, HttpBody};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use http_body_util::BodyExt;
use parking_lot::Mutex;

use super::error::{Code, Problem};
use super::owner::Owner;
use super::usage::Usage;
use crate::metrics::Size;
use crate::model::UserId;

/// A body up to this size is not counted, so ordinary pages go on when the budget is spent.
const SMALL_BYTES: u64 = 32 << 10;
/// One user may hold the budget divided by this, or one body if that is larger.
const USER_SHARES: u64 = 32;

#[derive(Clone)]
pub struct Buffers {
    budget: u64,
    held: Arc<Mutex<Usage>>,
}

/// A body's bytes, which count against the budget until this is dropped.
pub struct Reservation {
    held: Arc<Mutex<Usage>>,
    user: Option<UserId>,
    bytes: u64,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.held.lock().remove(self.user.as_ref(), self.bytes);
    }
}

struct ReservedBytes {
    bytes: Bytes,
    _reservation: Option<Reservation>,
}

impl AsRef<[u8]> for ReservedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Buffers {
    pub fn new(budget: u64) -> Self {
        Self { budget, held: Arc::default() }
    }

    pub(super) fn size(&self) -> Size {
        Size { bytes: self.held.lock().all() as usize, budget: self.budget as usize }
    }

    /// Reserves `bytes` of the budget, or fails if the user's share or the whole budget is spent.
    /// Returns `None` for a body that is too small to count.
    pub(super) fn reserve(
        &self,
        bytes: u64,
        owner: &Owner,
    ) -> Result<Option<Reservation>, Problem> {
        if bytes <= SMALL_BYTES {
            return Ok(None);
        }
        let user = owner.user();
        let mut held = self.held.lock();
        let held_by_user = user.map_or(0, |user| held.of(user));
        if held_by_user > 0 && held_by_user + bytes > self.budget / USER_SHARES {
            let detail = "this user has too many large bodies in transit (http.buffers)";
            return Err(Problem::new(Code::RateLimited, detail));
        }
        if held.all() + bytes > self.budget {
            let detail = "too many large bodies are in transit (http.buffers)";
            return Err(Problem::new(Code::Overloaded, detail));
        }
        held.add(user, bytes);
        Ok(Some(Reservation { held: self.held.clone(), user: user.cloned(), bytes }))
    }

    /// Counts a part of an answer until its last byte is sent.
    pub(super) fn hold_part(&self, part: Vec<u8>, owner: &Owner) -> Result<Bytes, Problem> {
        let reservation = self.reserve(part.len() as u64, owner)?;
        Ok(Bytes::from_owner(ReservedBytes { bytes: part.into(), _reservation: reservation }))
    }

    /// Counts the answer to a read until its last byte is sent, or refuses the read.
    pub(super) async fn hold(&self, answer: Response, owner: &Owner) -> Response {
        let answer = yield_if_large(answer).await;
        let bytes = answer.body().size_hint().lower();
        match self.reserve(bytes, owner) {
            Ok(None) => answer,
            Ok(reservation) => {
                let (head, body) = answer.into_parts();
                let bytes = body.collect().await.unwrap_or_default().to_bytes();
                let body = Bytes::from_owner(ReservedBytes { bytes, _reservation: reservation });
                Response::from_parts(head, body.into())
            }
            Err(problem) => {
                let mut refusal = problem.into_response();
                let mut cors = answer.into_parts().0.headers;
                cors.remove(header::CONTENT_TYPE);
                cors.remove(header::CONTENT_LENGTH);
                cors.remove(header::CONTENT_ENCODING);
                refusal.headers_mut().extend(cors);
                refusal
            }
        }
    }
}

/// A read from memory never waits, so one user's large pages would be made back to back, and other
/// clients' sockets would go unread. Yielding holds the user's read permit until the runtime has polled
/// those sockets.
pub(super) async fn yield_if_large(answer: Response) -> Response {
    if answer.body().size_hint().lower() > SMALL_BYTES {
        tokio::task::yield_now().await;
    }
    answer
}
