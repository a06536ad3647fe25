//! Every setting, with its default. `docs/settings.md` says what each one means.
//!
//! The defaults of the settings that take memory are only shares, which [`Settings::fit`] scales to the machine.

mod check;
mod formats;
mod machine;

use std::path::PathBuf;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use serde::{Deserialize, Serialize};

use self::formats::{choice, duration, list, size};
pub use self::machine::Machine;
use crate::model::{AffinityLimits, FanoutMode, Policy};

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
const MAX_DATA_DEPTH: usize = 100;
pub const MAX_BODY: u64 = 64 * MIB;
pub const MAX_WEBHOOK_BATCH: usize = 10_000;
const MINUTE: Duration = Duration::from_secs(60);
pub const DAY: Duration = Duration::from_secs(86_400);

/// Declares a section, each key beside its default.
macro_rules! section {
    ($name:ident { $($(#[$attribute:meta])* $key:ident: $kind:ty = $default:expr),* $(,)? }) => {
        #[derive(Clone, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name { $($(#[$attribute])* pub $key: $kind,)* }

        impl Default for $name {
            fn default() -> Self {
                Self { $($key: $default,)* }
            }
        }
    };
}

section!(Settings {
    http: Http = Http::default(),
    auth: Auth = Auth::default(),
    node: Node = Node::default(),
    region: Region = Region::default(),
    store: Store = Store::default(),
    feed: Feed = Feed::default(),
    ranking: Ranking = Ranking::default(),
    stream: Stream = Stream::default(),
    notifications: Notifications = Notifications::default(),
    webhooks: Webhooks = Webhooks::default(),
    log: Log = Log::default(),
    erasure: Erasure = Erasure::default(),
    fanout: Fanout = Fanout::default(),
    timelines: Timelines = Timelines::default(),
    memory: Memory = Memory::default(),
    cache: Cache = Cache::default(),
    limits: Limits = Limits::default(),
    overload: Overload = Overload::default(),
    metrics: Metrics = Metrics::default(),
    logging: Logging = Logging::default(),
    tracing: Tracing = Tracing::default(),
});

section!(Http {
    listen: String = "127.0.0.1:7410".into(),
    #[serde(deserialize_with = "list")]
    allowed_origins: Vec<String> = Vec::new(),
    max_connections: usize = 16_000,
    #[serde(with = "size")]
    buffers: u64 = 128 * MIB,
    #[serde(with = "duration")]
    header_timeout: Duration = Duration::from_secs(5),
    #[serde(with = "duration")]
    body_timeout: Duration = Duration::from_secs(15),
    #[serde(with = "duration")]
    idle_timeout: Duration = Duration::from_secs(75),
    #[serde(with = "duration")]
    drain: Duration = Duration::ZERO,
    compression: bool = true,
});

section!(Auth {
    secret: Option<String> = None,
    previous_secret: Option<String> = None,
    jwks_url: Option<String> = None,
    #[serde(with = "duration")]
    jwks_refresh: Duration = MINUTE * 5,
    issuer: Option<String> = None,
    audience: Option<String> = None,
    #[serde(deserialize_with = "list")]
    admin_subjects: Vec<String> = Vec::new(),
});

/// Which part of a cluster's work a node does.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Answers requests, and delivers nothing
    Api,
    /// Delivers posts to timelines, and answers only operators
    Fanout,
    All,
}

section!(Node {
    #[serde(deserialize_with = "choice")]
    role: Role = Role::All,
    name: Option<String> = None,
});

section!(Region {
    name: Option<String> = None,
    writer_url: Option<String> = None,
    ca_file: Option<PathBuf> = None,
    connections: usize = 512,
    #[serde(with = "duration")]
    timeout: Duration = Duration::from_secs(8),
});

section!(Store {
    data: PathBuf = "./fanline-data".into(),
    niceness: u64 = 7,
    url: Option<String> = None,
    schema: String = "fanline".into(),
    log_url: Option<String> = None,
    replicas: usize = 3,
    ca_file: Option<PathBuf> = None,
    #[serde(with = "size")]
    overlay: u64 = 128 * MIB,
    #[serde(with = "size")]
    writer_cache: u64 = 256 * MIB,
    connections: usize = 8,
    #[serde(with = "duration")]
    timeout: Duration = Duration::from_secs(5),
    #[serde(with = "duration")]
    poll: Duration = Duration::from_millis(50),
});

section!(Feed {
    #[serde(with = "duration")]
    stale_after: Duration = Duration::from_secs(1),
    #[serde(with = "duration")]
    stale_limit: Duration = MINUTE,
    #[serde(with = "duration")]
    check_every: Duration = Duration::from_secs(5),
    #[serde(with = "duration")]
    repost_window: Duration = DAY,
});

section!(Ranking {
    window: usize = 100,
    recency_weight: f64 = 1.0,
    affinity_weight: f64 = 1.5,
    engagement_weight: f64 = 0.5,
    #[serde(with = "duration")]
    recency_half_life: Duration = DAY / 2,
    #[serde(with = "duration")]
    affinity_half_life: Duration = DAY * 14,
    affinity_signals: usize = 200,
    max_run: usize = 2,
    url: Option<String> = None,
    token: Option<String> = None,
    #[serde(with = "duration")]
    budget: Duration = Duration::from_millis(50),
    #[serde(with = "size")]
    max_answer: u64 = 64 * KIB,
    connections: usize = 128,
    breaker_failures: u32 = 5,
    #[serde(with = "duration")]
    breaker_rest: Duration = Duration::from_secs(2),
    shadow_per_second: usize = 20,
    shadow_log: Option<PathBuf> = None,
    #[serde(with = "size")]
    shadow_log_size: u64 = 1_024 * MIB,
});

section!(Stream {
    max_open: usize = 12_000,
    per_user: usize = 32,
    backlog: usize = 500,
    #[serde(with = "size")]
    memory: u64 = 256 * MIB,
    #[serde(with = "duration")]
    heartbeat: Duration = Duration::from_secs(15),
});

section!(Notifications {
    #[serde(with = "duration")]
    retention: Duration = DAY * 90,
});

section!(Webhooks {
    url: Option<String> = None,
    secret: Option<String> = None,
    previous_secret: Option<String> = None,
    #[serde(deserialize_with = "list")]
    types: Vec<String> = Vec::new(),
    batch: usize = 250,
    #[serde(with = "duration")]
    timeout: Duration = Duration::from_secs(15),
});

section!(Erasure {
    rows: usize = 500,
    #[serde(with = "duration")]
    rest: Duration = Duration::from_millis(5),
});

section!(Log {
    #[serde(with = "duration")]
    retention: Duration = DAY,
});

section!(Fanout {
    #[serde(deserialize_with = "choice")]
    mode: FanoutMode = FanoutMode::Hybrid,
    pull_followers: u64 = 100_000,
    pull_daily_writes: u64 = 200_000,
    large_followers: u64 = 1_000,
    large_lane_writes: u64 = 0,
    #[serde(with = "duration")]
    policy_interval: Duration = MINUTE,
    call_entries: usize = 1_000,
    #[serde(with = "duration")]
    rest: Duration = Duration::from_millis(25),
});

section!(Timelines {
    cap: usize = 800,
    #[serde(with = "duration")]
    idle: Duration = DAY * 30,
    #[serde(with = "size")]
    memory: u64 = 512 * MIB,
    buckets: u32 = 64,
    rebuilds: usize = 2,
    url: Option<String> = None,
    ca_file: Option<PathBuf> = None,
    #[serde(with = "duration")]
    timeout: Duration = Duration::from_millis(200),
    durable: bool = false,
    head: usize = 100,
});

section!(Memory {
    #[serde(deserialize_with = "size::optional")]
    total: Option<u64> = None,
});

section!(Cache {
    #[serde(with = "size")]
    newest: u64 = 64 * MIB,
    #[serde(with = "size")]
    posts: u64 = 256 * MIB,
    #[serde(with = "size")]
    authors: u64 = 64 * MIB,
    #[serde(with = "size")]
    readers: u64 = 128 * MIB,
    #[serde(with = "size")]
    followers: u64 = 64 * MIB,
    #[serde(with = "size")]
    users: u64 = 32 * MIB,
    #[serde(with = "size")]
    profiles: u64 = 32 * MIB,
    #[serde(with = "size")]
    likes: u64 = 16 * MIB,
    #[serde(with = "size")]
    roots: u64 = 8 * MIB,
    #[serde(with = "size")]
    reposters: u64 = 64 * MIB,
    #[serde(with = "size")]
    affinities: u64 = 128 * MIB,
    #[serde(with = "size")]
    notifications: u64 = 64 * MIB,
    #[serde(with = "size")]
    actors: u64 = 32 * MIB,
    author_posts: usize = 128,
    inbox_items: usize = 128,
    reader_likes: usize = 512,
    reader_blocks: usize = 1_000,
    tail_events: usize = 200_000,
    pulled_authors: usize = 1_000_000,
    rate_limits: usize = 300_000,
    tokens: usize = 100_000,
});

section!(Limits {
    text: usize = 5_000,
    media: usize = 16,
    #[serde(with = "size")]
    media_ref: u64 = 2 * KIB,
    #[serde(with = "size")]
    data: u64 = 8 * KIB,
    data_depth: usize = 32,
    #[serde(with = "size")]
    external_id: u64 = 255,
    #[serde(with = "size")]
    body: u64 = 128 * KIB,
    name: usize = 200,
    #[serde(with = "size")]
    avatar_url: u64 = 2 * KIB,
    followees: u64 = 5_000,
    follow_requests: u64 = 10_000,
    posts_per_minute: u32 = 300,
    edits_per_minute: u32 = 600,
    follows_per_minute: u32 = 600,
    likes_per_minute: u32 = 1_200,
    reads_per_minute: u32 = 6_000,
});

section!(Overload {
    #[serde(with = "duration")]
    delay: Duration = Duration::from_millis(200),
    lowest_step: u8 = 0,
    highest_step: u8 = 4,
});

section!(Metrics { public: bool = false });

section!(Logging {
    #[serde(deserialize_with = "choice")]
    format: LogFormat = LogFormat::Text,
    #[serde(deserialize_with = "choice")]
    level: LogLevel = LogLevel::Info,
    #[serde(deserialize_with = "choice")]
    requests: LoggedRequests = LoggedRequests::Notable,
    #[serde(with = "duration")]
    slow: Duration = Duration::from_millis(600),
});

section!(Tracing { otlp_url: Option<String> = None, sample: f64 = 1.0 });

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LoggedRequests {
    /// Only requests that failed or were slow are logged.
    Notable,
    All,
}

impl Settings {
    /// Whether this is a node of a cluster without `auth.secret`. A single server would make a token
    /// secret in its data folder, but the nodes of a cluster cannot.
    pub fn is_cluster_without_secret(&self) -> bool {
        (self.timelines.url.is_some() || self.region.is_reading()) && self.auth.secret.is_none()
    }
}

impl Region {
    /// Whether another region takes the writes, so that this one's store is a replica.
    pub fn is_reading(&self) -> bool {
        self.writer_url.is_some()
    }

    /// The region's name, if it is a reading one.
    pub fn reading_name(&self) -> Option<&str> {
        self.name.as_deref().filter(|_| self.is_reading())
    }
}

impl Webhooks {
    /// The keys that sign each call: that of `secret`, and then that of `previous_secret`.
    pub fn keys(&self) -> Result<Vec<Vec<u8>>, String> {
        let secrets = [("secret", &self.secret), ("previous_secret", &self.previous_secret)];
        let key = |(name, secret): (&str, &String)| {
            let key = secret
                .strip_prefix("whsec_")
                .and_then(|it| STANDARD_PAD_INDIFFERENT.decode(it).ok());
            key.filter(|key| (24..=64).contains(&key.len())).ok_or_else(|| {
                format!(
                    "webhooks.{name} must be whsec_ and then 24 to 64 random bytes in base64; \
                     `echo whsec_$(openssl rand -base64 32)` makes one"
                )
            })
        };
        secrets
            .into_iter()
            .filter_map(|(name, secret)| Some((name, secret.as_ref()?)))
            .map(key)
            .collect()
    }
}

impl Store {
    pub fn is_cassandra(&self) -> bool {
        self.url.as_ref().is_some_and(|url| url.starts_with("cassandra"))
    }
}

impl Timelines {
    /// How many ids of a durable timeline Redis holds.
    pub fn head_cap(&self) -> usize {
        self.head.min(self.cap)
    }
}

impl Limits {
    /// Limits that admit any content that could have been stored, whatever the settings were then.
    pub fn of_stored_data() -> Self {
        Self {
            text: usize::MAX,
            media: usize::MAX,
            media_ref: u64::MAX,
            data: u64::MAX,
            data_depth: MAX_DATA_DEPTH,
            external_id: u64::MAX,
            name: usize::MAX,
            avatar_url: u64::MAX,
            ..Self::default()
        }
    }
}

impl Fanout {
    pub fn policy(&self) -> Policy {
        Policy {
            mode: self.mode,
            pull_followers: self.pull_followers,
            pull_daily_writes: self.pull_daily_writes,
            large_followers: self.large_followers,
            large_lane_writes: self.large_lane_writes,
        }
    }
}

impl Ranking {
    pub fn affinity_limits(&self) -> AffinityLimits {
        AffinityLimits { signals: self.affinity_signals, half_life: self.affinity_half_life }
    }
}
