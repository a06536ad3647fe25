//! Timelines on Redis or Valkey, one server or a cluster. `lua/common.lua` has their layout.

mod heads;
mod leases;
mod link;
mod packing;
mod server;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use redis::{Cmd, RedisError, Value, cmd};
use tokio::sync::watch;
use tokio::task::JoinSet;

use self::link::Link;
pub use self::server::OpenError;
use self::server::Server;
use super::{
    Bucket, BucketState, Buckets, Delivered, Delivery, REBUILD_TIMEOUT, RebuildToken, Result,
    Slice, Timelines, TimelinesError,
};
use crate::clock::millis;
use crate::model::{Position, PostId, Span, UserKey};
use crate::settings;

/// Every key begins with this prefix, so an operator can limit a Redis user to Fanline's keys.
const PREFIX: &str = "fl1";
/// Deliveries and rebuilds get this many times a read's deadline.
const WORK_TIMEOUT_FACTOR: u32 = 10;
/// Once no worker renews a bucket's state, it expires this much later than the bucket's timelines.
const STATE_OUTLASTS: Duration = Duration::from_secs(86_400);
/// Reads do not renew a head, so it expires so many times within `timelines.idle`. Each refill tells the
/// durable timeline that its reader is still active.
const HEADS_PER_IDLE: u32 = 8;

impl From<RedisError> for TimelinesError {
    fn from(error: RedisError) -> Self {
        Self(error.into())
    }
}

struct Script {
    text: String,
    hash: String,
}

impl Script {
    fn new(server: &Server, own_text: &str) -> Self {
        let prelude = match server {
            Server::One(_) => include_str!("lua/on_one_server.lua"),
            Server::Cluster { .. } => include_str!("lua/on_a_cluster.lua"),
        };
        let text = [prelude, include_str!("lua/common.lua"), own_text].concat();
        Self { hash: redis::Script::new(&text).get_hash().into(), text }
    }
}

macro_rules! script {
    ($server:expr, $($name:literal),*) => {
        Script::new(&$server, concat!($(include_str!(concat!("lua/", $name, ".lua"))),*))
    };
}

pub struct RedisTimelines {
    /// Reads and background work have separate connections, so that a read does not queue behind
    /// deliveries.
    reads: Arc<Link>,
    work: Arc<Link>,
    buckets: Buckets,
    /// The store's id is part of the keys. When it changes, the timelines under the earlier id are
    /// left to expire.
    store_id: watch::Receiver<String>,
    /// [`PREFIX`], and in a reading region also its name.
    prefix: String,
    heads_key: String,
    leases_key: String,
    name: String,
    cap: usize,
    idle: Duration,
    /// It holds only the [heads](super::tiered) of durable timelines.
    holds_heads: bool,
    state: Script,
    node_positions: Script,
    leases: Script,
    open: Script,
    deliver: Script,
    read: Script,
    begin_rebuild: Script,
    finish_rebuild: Script,
    _reconnect_tasks: JoinSet<()>,
}

fn malformed() -> TimelinesError {
    TimelinesError("the server's answer is not what the script returns".into())
}

fn state_in(answer: Value) -> Result<Option<BucketState>> {
    match answer {
        Value::Nil => Ok(None),
        Value::BulkString(bytes) => packing::read_state(&bytes).map(Some).ok_or_else(malformed),
        _ => Err(malformed()),
    }
}

fn prefix_of(reading_region: Option<&str>) -> String {
    reading_region.map_or(PREFIX.into(), |region| format!("{PREFIX}:{region}"))
}

fn probe_keys(buckets: Buckets, prefix: &str, family: &str) -> impl Iterator<Item = String> {
    buckets.all().map(move |Bucket(n)| format!("{prefix}:{family}:{{{n}}}probe"))
}

/// Calls that try, on each key, every command that the other scripts use.
fn probes(server: &Server, keys: impl Iterator<Item = String>) -> impl Iterator<Item = Cmd> {
    let probe = script!(server, "probe").text;
    keys.map(move |key| cmd("EVAL").arg(&probe).arg(1).arg(key).to_owned())
}

impl RedisTimelines {
    /// Fails unless the servers answer now, and allow all that Fanline does.
    pub async fn check(
        url: &str,
        reading_region: Option<&str>,
        settings: &settings::Timelines,
    ) -> std::result::Result<(), OpenError> {
        let timeout = settings.timeout * WORK_TIMEOUT_FACTOR;
        let (server, _) = Server::new(url, settings.ca_file.as_deref(), timeout)?;
        let prefix = prefix_of(reading_region);
        let keys = probe_keys(Buckets(settings.buckets), &prefix, "check");
        let link = Link::new(server.clone(), timeout, probes(&server, keys));
        let Err(error) = link.reconnect().await else { return Ok(()) };
        let lasting = OpenError::if_lasting(error.clone()).or(server.lasting_error().await);
        Err(lasting.unwrap_or_else(|| error.into()))
    }

    /// Connects to the servers. If they are down, it still succeeds, and keeps trying in the
    /// background. `family` is the same for a store and all its copies, whereas each copy has its own
    /// `store_id`. A reading region has keys of its own, because its replica has the store's id.
    pub async fn connect(
        url: &str,
        store_id: watch::Receiver<String>,
        family: &str,
        reading_region: Option<&str>,
        settings: &settings::Timelines,
    ) -> std::result::Result<Self, OpenError> {
        let work_timeout = settings.timeout * WORK_TIMEOUT_FACTOR;
        let (server, servers) = Server::new(url, settings.ca_file.as_deref(), work_timeout)?;
        let (buckets, holds_heads) = (Buckets(settings.buckets), settings.durable);
        let prefix = prefix_of(reading_region);

        // A wrong address, password or key pattern stops the start. A command that the user may
        // not run is found by the probe script instead, and shows in the status.
        let deletes =
            probe_keys(buckets, &prefix, family).map(|key| cmd("DEL").arg(key).to_owned());
        let reached = Link::new(server.clone(), work_timeout, deletes).reconnect().await;
        if let Err(error) = reached {
            OpenError::if_lasting(error).map_or(Ok(()), Err)?;
            server.lasting_error().await.map_or(Ok(()), Err)?;
        }
        let probes = || probes(&server, probe_keys(buckets, &prefix, family));
        let reads = Link::new(server.clone(), settings.timeout, probes());
        let work = Link::new(server.clone(), work_timeout, probes());
        // If this fails, the reconnecting tasks log it and go on trying.
        drop(tokio::join!(work.reconnect(), reads.reconnect()));
        Ok(Self {
            _reconnect_tasks: [
                reads.clone().keep_connected(servers.clone(), "reads"),
                work.clone().keep_connected(servers.clone(), "fan-out"),
            ]
            .into_iter()
            .collect(),
            reads,
            work,
            buckets,
            store_id,
            heads_key: format!("{prefix}:{family}:{{0}}heads"),
            leases_key: format!("{prefix}:{family}:{{0}}leases"),
            prefix,
            name: format!(
                "{servers} {} buckets{}",
                settings.buckets,
                if holds_heads { " of heads" } else { "" }
            ),
            cap: if holds_heads { settings.head_cap() } else { settings.cap },
            idle: if holds_heads { settings.idle / HEADS_PER_IDLE } else { settings.idle },
            holds_heads,
            state: script!(server, "state"),
            node_positions: script!(server, "heads"),
            leases: script!(server, "leases"),
            open: script!(server, "open"),
            deliver: script!(server, "settle", "deliver"),
            read: script!(server, "read"),
            begin_rebuild: script!(server, "begin_rebuild"),
            finish_rebuild: script!(server, "settle", "finish_rebuild"),
        })
    }

    /// A name for these timelines, which is the same on all nodes of a store that use them.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A timeline's time to live. It is a little longer than `timelines.idle`, and a read renews it
    /// only when less than `timelines.idle` is left, so most reads write nothing.
    fn lifetime_ms(&self) -> u64 {
        millis(self.idle + self.idle / 64).max(1)
    }

    /// Runs a script by its hash, and sends its text only if the server does not have it.
    async fn run(
        &self,
        link: &Link,
        bucket: Bucket,
        script: &Script,
        add: impl Fn(&mut Cmd),
    ) -> Result<Value> {
        let command = |name, script| {
            let mut command = Cmd::with_capacity(12, 256);
            add(command.arg(name).arg(script));
            command
        };
        Ok(match link.call(bucket, &command("EVALSHA", &*script.hash)).await {
            Err(error) if error.code() == Some("NOSCRIPT") => {
                link.call(bucket, &command("EVAL", &*script.text)).await
            }
            answer => answer,
        }?)
    }

    /// The keys of a bucket's timelines begin with this one, so they share its hash tag and its slot.
    fn state_key(&self, Bucket(n): Bucket) -> String {
        let kind = if self.holds_heads { "h" } else { "" };
        format!("{}:{}:{}{kind}:{{{n}}}", self.prefix, *self.store_id.borrow(), self.buckets.0)
    }

    async fn run_for(
        &self,
        link: &Link,
        reader: UserKey,
        script: &Script,
        add: impl Fn(&mut Cmd),
    ) -> Result<Value> {
        let bucket = self.buckets.of(reader);
        let state_key = self.state_key(bucket);
        self.run(link, bucket, script, |command| {
            let mut key = String::with_capacity(48);
            add(command.arg(2).arg(&state_key).arg(timeline_key(&state_key, reader, &mut key)));
        })
        .await
    }
}

/// Writes the key into a buffer that a delivery uses again for each of its readers.
fn timeline_key<'a>(state_key: &str, reader: UserKey, buffer: &'a mut String) -> &'a str {
    buffer.clear();
    buffer.extend([state_key, itoa::Buffer::new().format(reader.get())]);
    buffer
}

#[async_trait]
impl Timelines for RedisTimelines {
    fn buckets(&self) -> Buckets {
        self.buckets
    }

    fn entries_per_reader(&self) -> usize {
        4
    }

    async fn state(&self, bucket: Bucket) -> Result<Option<BucketState>> {
        // A bucket that answers reads and takes no deliveries must not look healthy.
        self.work.refuse_if_broken(bucket)?;
        let answer = self.run(&self.reads, bucket, &self.state, |command| {
            command.arg(1).arg(self.state_key(bucket));
        });
        state_in(answer.await?)
    }

    async fn open(
        &self,
        bucket: Bucket,
        void_below: Position,
        head: Position,
    ) -> Result<BucketState> {
        let fresh = packing::state(BucketState::fresh(head));
        let answer = self.run(&self.work, bucket, &self.open, |command| {
            command
                .arg(1)
                .arg(self.state_key(bucket))
                .arg(&packing::id(void_below)[..])
                .arg(&fresh);
            command.arg(self.lifetime_ms() + millis(STATE_OUTLASTS));
        });
        state_in(answer.await?)?.ok_or_else(malformed)
    }

    async fn deliver(&self, delivery: &Delivery) -> Result<Delivered> {
        let &Delivery { bucket, lane, generation, from, to, .. } = delivery;
        let (groups, bytes) = packing::group_by_reader(delivery);
        let state_key = self.state_key(bucket);
        let answer = self.run(&self.work, bucket, &self.deliver, |command| {
            // Every key is declared, so a slot that is moving refuses the call whole.
            let mut key = String::new();
            command.arg(1 + groups.len()).arg(&state_key);
            for group in &groups {
                command.arg(timeline_key(&state_key, group.reader, &mut key));
            }
            command.arg(&generation.0.to_be_bytes()[..]).arg(packing::mark_offset(lane));
            command.arg(&from.to_bytes()[..]).arg(&to.to_bytes()[..]).arg(self.cap);
            command.arg(groups.partition_point(|group| group.is_backfill));
            for group in &groups {
                command.arg(&bytes[group.bytes.clone()]);
            }
        });
        Ok(match answer.await? {
            Value::Int(inserted) => Delivered::Applied { inserted: inserted.cast_unsigned() },
            state => Delivered::Refused(state_in(state)?),
        })
    }

    async fn read(
        &self,
        reader: UserKey,
        span: Span,
        limit: usize,
        _: u64,
    ) -> Result<Option<Slice>> {
        let answer = self.run_for(&self.reads, reader, &self.read, |command| {
            command.arg(&packing::id(span.through)[..]).arg(limit.clamp(1, i32::MAX as usize));
            command
                .arg(if self.holds_heads { 0 } else { millis(self.idle) })
                .arg(self.lifetime_ms());
        });
        match answer.await? {
            Value::Nil => Ok(None),
            Value::BulkString(bytes) => {
                packing::read_slice(&bytes, span, limit).map(Some).ok_or_else(malformed)
            }
            _ => Err(malformed()),
        }
    }

    async fn begin_rebuild(&self, reader: UserKey, now_ms: u64) -> Result<Option<RebuildToken>> {
        let token = fastrand::u64(1..);
        let answer = self.run_for(&self.work, reader, &self.begin_rebuild, |command| {
            command
                .arg(&token.to_be_bytes()[..])
                .arg(now_ms)
                .arg(millis(REBUILD_TIMEOUT))
                .arg(self.lifetime_ms());
        });
        Ok((answer.await? == Value::Int(1)).then_some(RebuildToken(token)))
    }

    async fn finish_rebuild(
        &self,
        reader: UserKey,
        token: RebuildToken,
        ids: &[PostId],
        floor: PostId,
    ) -> Result<bool> {
        let ascending: Vec<u8> = ids.iter().rev().copied().flat_map(packing::id).collect();
        let answer = self.run_for(&self.work, reader, &self.finish_rebuild, |command| {
            command
                .arg(&token.0.to_be_bytes()[..])
                .arg(&packing::id(floor)[..])
                .arg(&ascending)
                .arg(self.cap);
        });
        Ok(answer.await? == Value::Int(1))
    }

    async fn remove(&self, reader: UserKey) -> Result<()> {
        let bucket = self.buckets.of(reader);
        let command = cmd("DEL")
            .arg(timeline_key(&self.state_key(bucket), reader, &mut String::new()))
            .to_owned();
        Ok(self.reads.call(bucket, &command).await.map(drop)?)
    }

    /// Does nothing, because the server expires idle timelines itself. Reads renew their time to live.
    async fn remove_idle(&self, _: Bucket, _: u64) -> Result<()> {
        Ok(())
    }
}
