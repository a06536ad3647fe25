//! Every setting, with its default and its bounds. `docs/settings.md` says what each one means.

use std::path::PathBuf;
use std::time::Duration;

use axum::http::Uri;
use serde::{Deserialize, Deserializer, Serialize};

use crate::model::strict::Name;
use crate::model::{FanoutMode, Policy};

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
const MINUTE: Duration = Duration::from_secs(60);
const DAY: Duration = Duration::from_secs(86_400);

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
    store: Store = Store::default(),
    feed: Feed = Feed::default(),
    log: Log = Log::default(),
    erasure: Erasure = Erasure::default(),
    fanout: Fanout = Fanout::default(),
    timelines: Timelines = Timelines::default(),
    cache: Cache = Cache::default(),
    limits: Limits = Limits::default(),
});

section!(Http {
    listen: String = "127.0.0.1:7410".into(),
    #[serde(deserialize_with = "list")]
    allowed_origins: Vec<String> = Vec::new(),
    max_connections: usize = 10_000,
    #[serde(with = "size")]
    buffers: u64 = 128 * MIB,
    #[serde(with = "duration")]
    header_timeout: Duration = Duration::from_secs(5),
    #[serde(with = "duration")]
    body_timeout: Duration = Duration::from_secs(15),
    #[serde(with = "duration")]
    idle_timeout: Duration = Duration::from_secs(75),
});

section!(Auth {
    secret: Option<String> = None,
    previous_secret: Option<String> = None,
    jwks_url: Option<String> = None,
    #[serde(with = "duration")]
    jwks_refresh: Duration = MINUTE * 5,
    issuer: Option<String> = None,
    audience: Option<String> = None,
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
});

section!(Store {
    data: PathBuf = "./fanline-data".into(),
    niceness: u64 = 7,
    url: Option<String> = None,
    schema: String = "fanline".into(),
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
});

section!(Cache {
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
    author_posts: usize = 128,
    reader_likes: usize = 512,
    reader_blocks: usize = 1_000,
    tail_events: usize = 200_000,
    pulled_authors: usize = 1_000_000,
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

impl Fanout {
    pub fn policy(&self) -> Policy {
        Policy {
            mode: self.mode,
            pull_followers: self.pull_followers,
            pull_daily_writes: self.pull_daily_writes,
            large_followers: self.large_followers,
        }
    }
}

impl Settings {
    /// Names the first setting that is out of bounds.
    pub fn check(&self) -> Result<(), String> {
        let Self {
            http, auth, store, feed, log, erasure, fanout, timelines, cache, limits, ..
        } = self;
        const ANY: u64 = i64::MAX as u64;
        for (name, value, most) in [
            ("http.max_connections", http.max_connections as u64, 10_000_000),
            ("http.buffers", http.buffers, 1 << 38),
            ("store.connections", store.connections as u64, 1_000),
            ("erasure.rows", erasure.rows as u64, 100_000),
            ("fanout.pull_followers", fanout.pull_followers, ANY),
            ("fanout.pull_daily_writes", fanout.pull_daily_writes, ANY),
            ("fanout.large_followers", fanout.large_followers, ANY),
            ("fanout.call_entries", fanout.call_entries as u64, 100_000),
            ("timelines.cap", timelines.cap as u64, 100_000),
            ("timelines.buckets", timelines.buckets.into(), 4_096),
            ("timelines.rebuilds", timelines.rebuilds as u64, 256),
            ("cache.author_posts", cache.author_posts as u64, 100_000),
            ("cache.reader_likes", cache.reader_likes as u64, 100_000),
            ("cache.reader_blocks", cache.reader_blocks as u64, 100_000),
            ("cache.tail_events", cache.tail_events as u64, 100_000_000),
            ("cache.pulled_authors", cache.pulled_authors as u64, 100_000_000),
            ("limits.data_depth", limits.data_depth as u64, 100),
            ("limits.body", limits.body, 64 * MIB),
        ] {
            if !(1..=most).contains(&value) {
                return Err(format!("{name} must be between 1 and {most}, not {value}"));
            }
        }
        for (name, value) in [
            ("http.header_timeout", http.header_timeout),
            ("http.body_timeout", http.body_timeout),
            ("http.idle_timeout", http.idle_timeout),
            ("auth.jwks_refresh", auth.jwks_refresh),
            ("store.timeout", store.timeout),
            ("store.poll", store.poll),
            ("feed.stale_after", feed.stale_after),
            ("erasure.rest", erasure.rest),
            ("log.retention", log.retention),
            ("fanout.policy_interval", fanout.policy_interval),
            ("fanout.rest", fanout.rest),
            ("timelines.idle", timelines.idle),
            ("timelines.timeout", timelines.timeout),
        ] {
            if !(Duration::from_millis(1)..=DAY * 36_525).contains(&value) {
                return Err(format!("{name} must be between 1ms and 100years"));
            }
        }
        for (name, value) in [
            ("auth.secret", &auth.secret),
            ("auth.previous_secret", &auth.previous_secret),
            ("auth.issuer", &auth.issuer),
            ("auth.audience", &auth.audience),
            ("store.url", &store.url),
            ("timelines.url", &timelines.url),
        ] {
            if value.as_deref() == Some("") {
                return Err(format!("{name} is empty; give it a value or leave it out"));
            }
        }
        if self.store.niceness > 19 {
            return Err(format!(
                "store.niceness must be between 0 and 19, not {}",
                self.store.niceness
            ));
        }
        if auth.jwks_url.as_deref().is_some_and(|url| web_address(url).is_none()) {
            return Err("auth.jwks_url must be an https:// or http:// address".into());
        }
        match http.allowed_origins.iter().find(|origin| *origin != "*" && !is_origin(origin)) {
            Some(origin) => Err(format!(
                "http.allowed_origins: {origin:?} is not an origin as browsers send it, like \
                 https://example.com, in lower case and without a path, a final slash or the default port"
            )),
            None => self.check_back_ends().map_err(Into::into),
        }
    }

    fn check_back_ends(&self) -> Result<(), &'static str> {
        let Self { node, store, timelines, limits, .. } = self;
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
        if !(1..=63).contains(&store.schema.len()) || !store.schema.chars().all(is_plain) {
            Err("store.schema must be 1 to 63 lower-case letters, digits and underscores")
        } else if timelines.url.is_some() && store.url.is_none() {
            Err("timelines.url needs store.url: with SQLite, timelines are kept in process")
        } else if node.role != Role::All && timelines.url.is_none() {
            Err("a --role (node.role) other than all needs store.url and timelines.url")
        } else if store.url.is_some() && limits.external_id > 2 * KIB {
            Err("limits.external_id can be at most 2KiB with store.url, which indexes it")
        } else {
            Ok(())
        }
    }
}

fn web_address(text: &str) -> Option<Uri> {
    text.parse().ok().filter(|uri: &Uri| matches!(uri.scheme_str(), Some("http" | "https")))
}

/// Any scheme will do, since apps in a web view send their own.
fn is_origin(text: &str) -> bool {
    let plain = |uri: Uri| Some(format!("{}://{}", uri.scheme()?, uri.authority()?).to_lowercase());
    let default_port = if text.starts_with("https:") { ":443" } else { ":80" };
    !text.ends_with(default_port)
        && !text.contains(['*', '@'])
        && text.parse().ok().and_then(plain).is_some_and(|it| it == text)
}

/// A list, or one string with commas, as a variable gives it.
fn list<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a list of strings")]
    enum List {
        Items(Vec<String>),
        Joined(String),
    }
    Ok(match List::deserialize(from)? {
        List::Items(items) => items,
        List::Joined(text) => {
            text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(Into::into).collect()
        }
    })
}

fn choice<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<T, D::Error> {
    Name::deserialize(from).map(|Name(choice)| choice)
}

mod duration {
    use serde::{Deserialize, Deserializer, Serializer, de};

    use super::Duration;

    pub fn serialize<S: Serializer>(value: &Duration, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&humantime::format_duration(*value))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
        let text = String::deserialize(from)?;
        humantime::parse_duration(&text)
            .map_err(|_| de::Error::custom(format!("{text:?} is not a duration like 90s or 30d")))
    }
}

mod size {
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(value: &u64, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_u64(*value)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
        let text = String::deserialize(from)?;
        text.parse()
            .map(|bytesize::ByteSize(bytes)| bytes)
            .map_err(|_| de::Error::custom(format!("{text:?} is not a size like 4096 or 512MiB")))
    }
}
