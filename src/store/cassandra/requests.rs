//! Hands a write to the writer through the topic of requests, and waits for its reply in the log.

use foldhash::HashMap;
use parking_lot::Mutex;
use serde_bytes::ByteBuf;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::Shared;
use super::kafka::Topic;
use super::records::{self, Failure, Id, Outcome, RequestHeader, SentRequest};
use crate::clock::millis;
use crate::store::request::{Reply, Request};
use crate::store::{ApplierIsBehind, BeingRestored, Outage, Result, StoreError};

#[derive(Default)]
pub struct Replies {
    /// Those who wait for a reply, by the id of their request.
    waiting: Mutex<HashMap<Id, oneshot::Sender<ByteBuf>>>,
    /// It keeps this node's requests in the order of their ids.
    sending: Mutex<()>,
}

pub struct AwaitedReply<'a> {
    replies: &'a Replies,
    id: Id,
    pub reply: oneshot::Receiver<ByteBuf>,
}

impl Drop for AwaitedReply<'_> {
    fn drop(&mut self) {
        self.replies.waiting.lock().remove(&self.id);
    }
}

impl Replies {
    pub fn expect(&self, id: Id) -> AwaitedReply<'_> {
        let (sender, reply) = oneshot::channel();
        self.waiting.lock().insert(id, sender);
        AwaitedReply { replies: self, id, reply }
    }

    /// Takes the replies of a batch that counts. Nothing is acknowledged in any other way.
    pub fn deliver(&self, replies: Vec<(Id, ByteBuf)>) {
        let mut waiting = self.waiting.lock();
        for (id, reply) in replies {
            if let Some(sender) = waiting.remove(&id) {
                drop(sender.send(reply));
            }
        }
    }
}

impl Shared {
    /// A request is sent once. If its writer dies, the next one finds it in the topic.
    pub async fn submit(&self, request: Request) -> Result<Reply> {
        self.barrier.fault().map_or(Ok(()), Err)?;
        if self.barrier.is_silent() {
            return Err(StoreError::new(Outage));
        }
        // The writer gives up a little earlier, so that no write takes effect long after it has failed.
        let deadline_ms = self.clock.now_ms() + millis(self.timeout * 9 / 10);
        let request = records::encode(&request)?.into();
        let mut awaited = {
            let _in_order = self.replies.sending.lock();
            let header = RequestHeader { sender: self.id, id: self.new_id(), deadline_ms };
            let (awaited, bytes) = (
                self.replies.expect(header.id),
                records::encode(&SentRequest { header, request })?,
            );
            records::parts(header.id, &bytes)?
                .try_for_each(|part| self.kafka.append(Topic::Requests, &part))?;
            awaited
        };
        let reply = timeout(self.timeout, &mut awaited.reply).await.map_err(|_| self.no_reply())?;
        match records::decode::<Outcome>(&reply.map_err(StoreError::new)?)? {
            Ok(reply) => Ok(reply),
            Err(Failure::ApplierIsBehind) => Err(StoreError::new(ApplierIsBehind)),
            Err(Failure::BeingRestored) => Err(StoreError::new(BeingRestored)),
            Err(Failure::Other(cause)) => Err(StoreError::new(cause)),
        }
    }

    fn no_reply(&self) -> StoreError {
        match self.barrier.is_silent() {
            true => self.kafka.no_answer(),
            false => StoreError::new("the writer did not answer within store.timeout"),
        }
    }
}
