//! One budget for the large bodies that are on their way in or out. Clients decide how long those
//! are held, so without it a few slow ones could fill the memory.

use std::sync::Arc;

use axum::body::{Bytes, HttpBody};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::error::{Code, Problem};
use crate::metrics::Size;

/// A body up to this size is not counted, so ordinary pages go on when the budget is spent.
const SMALL_BYTES: u64 = 32 << 10;

/// In KiB.
#[derive(Clone)]
pub struct Buffers {
    room: Arc<Semaphore>,
    all: usize,
}

pub type Room = Option<OwnedSemaphorePermit>;

struct Held {
    bytes: Bytes,
    _room: Room,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Buffers {
    pub fn new(bytes: u64) -> Self {
        let all = (bytes >> 10) as usize;
        Self { room: Semaphore::new(all).into(), all }
    }

    pub(super) fn size(&self) -> Size {
        Size { bytes: (self.all - self.room.available_permits()) << 10, budget: self.all << 10 }
    }

    pub(super) fn reserve(&self, bytes: u64) -> Result<Room, Problem> {
        let kib = bytes.div_ceil(1 << 10).try_into().unwrap_or(u32::MAX);
        let room = (bytes > SMALL_BYTES).then(|| self.room.clone().try_acquire_many_owned(kib));
        room.transpose().map_err(|_| {
            Problem::new(Code::Overloaded, "too many large bodies are in transit (http.buffers)")
        })
    }

    /// Counts a part of an answer until its last byte is sent.
    pub(super) fn hold_part(&self, part: Vec<u8>) -> Result<Bytes, Problem> {
        let room = self.reserve(part.len() as u64)?;
        Ok(Bytes::from_owner(Held { bytes: part.into(), _room: room }))
    }

    /// Counts the answer to a read until its last byte is sent, or refuses the read.
    pub async fn hold(&self, answer: Response) -> Response {
        match self.reserve(answer.body().size_hint().lower()) {
            Ok(None) => answer,
            Ok(room) => {
                let (head, body) = answer.into_parts();
                let bytes = body.collect().await.unwrap_or_default().to_bytes();
                Response::from_parts(head, Bytes::from_owner(Held { bytes, _room: room }).into())
            }
            Err(problem) => {
                let (mut refusal, mut cors) =
                    (problem.into_response(), answer.into_parts().0.headers);
                cors.remove(header::CONTENT_TYPE);
                cors.remove(header::CONTENT_LENGTH);
                refusal.headers_mut().extend(cors);
                refusal
            }
        }
    }
}
