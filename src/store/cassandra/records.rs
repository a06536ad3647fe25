//! What the two Kafka topics hold.
//!
//! A record is [`MAGIC`], [`FORMAT`], and one of these types in `postcard`'s encoding. That encoding goes
//! by the order of fields and variants, also in the requests and replies. So a new variant goes at the
//! end, and any other change to these types needs a new format.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::objects::{ObjectChange, ObjectKey};
use crate::store::request::Reply;
use crate::store::{LogState, Result, StoreError};

const MAGIC: &[u8; 3] = b"FNL";
/// The format of the topics and of the keyspace.
pub const FORMAT: u8 = 4;
/// Half of what Kafka takes in one record by default.
pub const PART_BYTES: usize = 512 << 10;
/// The most that a batch or a request may take, in all its parts.
pub const MAX_BYTES: usize = 256 << 20;

/// Names a process, a batch, a term or a request. No two are equal, and none is 0.
pub type Id = u64;

#[derive(Serialize, Deserialize)]
pub enum LogRecord<'a> {
    /// A node's barrier waits to read this back.
    Marker {
        node: Id,
        number: u64,
    },
    Claim(Claim),
    /// A process that is ending lets the others take the lease at once.
    Resign {
        node: Id,
    },
    Batch {
        link: Link,
        #[serde(borrow)]
        part: Part<'a>,
    },
    /// A node of a reading region appends this to its region's copy of the log.
    ClaimInRegion {
        region: &'a str,
        claim: Claim,
    },
}

/// Takes or renews the writer's lease.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Claim {
    pub node: Id,
    /// By the store's clock.
    pub unix_ms: u64,
    /// The process is running an import or a restore.
    pub is_import: bool,
}

/// Where a batch belongs in the [chain](super::chain).
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Link {
    /// The id of the batch before it, or 0 for the first.
    pub follows: Id,
    /// The number of the newest batch that its writer had seen count.
    pub seen: u64,
}

/// A batch or a request goes in as many records as its size needs. The topic of requests holds only these.
#[derive(Serialize, Deserialize)]
pub struct Part<'a> {
    /// The id of the batch or the request.
    pub id: Id,
    pub index: usize,
    pub count: usize,
    #[serde(with = "serde_bytes")]
    pub bytes: &'a [u8],
}

#[derive(Serialize, Deserialize)]
pub struct Batch {
    /// The writer's term that made it.
    pub term: Id,
    /// As it is after the batch.
    pub state: State,
    pub changes: Vec<(ObjectKey, ObjectChange)>,
    /// An encoded [`Outcome`] for each request, which only the node that sent the request decodes.
    pub replies: Vec<(Id, ByteBuf)>,
}

/// All of the store that is not an object. Every batch carries it whole.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct State {
    /// Chosen by the first batch, like the next two.
    pub store_id: Id,
    pub keyspace: String,
    pub cursor_key: [u8; 32],
    pub log: LogState,
    /// The offset of the first request that no batch has taken.
    pub next_request: i64,
    /// The last request of each node that has sent one lately.
    pub last_requests: Vec<RequestHeader>,
    pub last_page: i64,
    /// The years that have tables of posts.
    pub years: Vec<i16>,
    /// The restore that has begun and not ended. Nobody else may use the tables meanwhile.
    pub restore: Option<Id>,
    /// It tells a node that starts reading after this batch who holds the lease.
    pub claim: Claim,
}

/// A batch that counts, without its changes. A node can start to follow the log from one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Checkpoint {
    /// Batches that count are numbered from 1. The default is the place before the first.
    pub number: u64,
    pub id: Id,
    pub term: Id,
    /// The offset of its last part.
    pub offset: i64,
    pub state: State,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RequestHeader {
    pub sender: Id,
    /// It is above that of the sender's last request.
    pub id: Id,
    /// By the store's clock. Its sender has given up after that, so the writer drops it.
    pub deadline_ms: u64,
}

#[derive(Serialize, Deserialize)]
pub struct SentRequest {
    pub header: RequestHeader,
    /// An encoded [`Request`](crate::store::request::Request).
    pub request: ByteBuf,
}

pub type Outcome = std::result::Result<Reply, Failure>;

/// Why the writer has written nothing for a request.
#[derive(Clone, Serialize, Deserialize)]
pub enum Failure {
    ApplierIsBehind,
    BeingRestored,
    Other(String),
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::Other(error.to_string())
    }
}

pub enum Unreadable {
    /// Another program has written it.
    Foreign,
    OtherFormat(u8),
    Damaged,
}

impl From<Unreadable> for StoreError {
    fn from(unreadable: Unreadable) -> Self {
        Self::new(match unreadable {
            Unreadable::Foreign => "it holds data that Fanline did not write".into(),
            Unreadable::OtherFormat(format) => {
                format!("it has format {format}, and this release knows only format {FORMAT}")
            }
            Unreadable::Damaged => "it holds data that this release cannot decode".into(),
        })
    }
}

pub fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    let header = MAGIC.iter().copied().chain([FORMAT]).collect();
    postcard::to_extend(value, header).map_err(StoreError::new)
}

pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> std::result::Result<T, Unreadable> {
    match bytes.strip_prefix(MAGIC).and_then(<[u8]>::split_first) {
        Some((&FORMAT, rest)) => postcard::from_bytes(rest).or(Err(Unreadable::Damaged)),
        Some((&other, _)) => Err(Unreadable::OtherFormat(other)),
        None => Err(Unreadable::Foreign),
    }
}

pub fn parts(id: Id, bytes: &[u8]) -> Result<impl Iterator<Item = Part<'_>>> {
    if bytes.len() > MAX_BYTES {
        return Err(StoreError::new(format!("one write would take more than {MAX_BYTES} bytes")));
    }
    let count = bytes.len().div_ceil(PART_BYTES);
    Ok(bytes.chunks(PART_BYTES).enumerate().map(move |(index, bytes)| Part {
        id,
        index,
        count,
        bytes,
    }))
}

/// The parts of one batch or request that have been read so far.
#[derive(Default)]
pub struct Assembly {
    id: Id,
    parts: usize,
    bytes: Vec<u8>,
}

impl Assembly {
    /// A first part starts anew, and any other is ignored unless it is the next. Returns the whole after
    /// its last part.
    pub fn add(&mut self, part: &Part<'_>) -> Option<Vec<u8>> {
        if part.index == 0 {
            *self = Self { id: part.id, ..Self::default() };
        }
        if (part.id, part.index) != (self.id, self.parts) {
            return None;
        }
        self.parts += 1;
        self.bytes.extend(part.bytes);
        (self.parts == part.count).then(|| std::mem::take(self).bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Edit, FanoutMode, Policy, PostRef, ProfileEdit};
    use crate::store::request::Request;
    use crate::store::{Action, Rules, Write};

    /// During a rolling upgrade, one release's writer decodes another's requests. The fixtures hold the
    /// batches to their format.
    #[test]
    fn a_request_keeps_its_bytes() {
        let by_ana = |action| Write::By("ana".parse().unwrap(), action);
        let edit = Edit { text: Some(None), data: Some(Some("{}".into())), ..Edit::default() };
        let writes = vec![
            by_ana(Action::Edit(PostRef::External("p".into()), edit)),
            by_ana(Action::SetProfile(ProfileEdit {
                locked: Some(true),
                ..ProfileEdit::default()
            })),
            Write::Reset,
        ];
        let policy = Policy {
            pull_followers: 1,
            pull_daily_writes: 2,
            large_followers: 3,
            large_lane_writes: 4,
            mode: FanoutMode::Hybrid,
        };
        let request = Request::Commit {
            writes,
            rules: Rules { policy, max_followees: 5, max_requests: 6 },
            now_ms: 7,
        };
        assert_eq!(
            encode(&request).unwrap(),
            b"FNL\x04\0\x03\0\x03ana\x01\x01\x01p\x01\0\0\x01\x01\x02{}\0\0\0\x03ana\x0d\0\0\0\x01\x01\0\x0a\0\x01\x02\x03\x04\x05\x06\x07"
        );
    }
}
