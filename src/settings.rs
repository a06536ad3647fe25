//! Every setting, with its default and its bounds. `docs/settings.md` says what each one means.

use std::path::PathBuf;
use std::time::Duration;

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
    store: Store = Store::default(),
    log: Log = Log::default(),
    fanout: Fanout = Fanout::default(),
    timelines: Timelines = Timelines::default(),
    cache: Cache = Cache::default(),
    limits: Limits = Limits::default(),
});

section!(Http {
    listen: String = "127.0.0.1:7410".into(),
    #[serde(with = "duration")]
    client_timeout: Duration = Duration::from_secs(30),
});

section!(Auth {
    secret: Option<String> = None,
    previous_secret: Option<String> = None,
    issuer: Option<String> = None,
    audience: Option<String> = None,
});

section!(Store { data: PathBuf = "./fanline-data".into() });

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
});

section!(Timelines {
    cap: usize = 800,
    #[serde(with = "duration")]
    idle: Duration = DAY * 30,
    #[serde(with = "size")]
    memory: u64 = 512 * MIB,
    buckets: u32 = 64,
    rebuilds: usize = 2,
});

section!(Cache {
    #[serde(with = "size")]
    posts: u64 = 256 * MIB,
    #[serde(with = "size")]
    authors: u64 = 64 * MIB,
    #[serde(with = "size")]
    readers: u64 = 128 * MIB,
    #[serde(with = "size")]
    users: u64 = 32 * MIB,
    author_posts: usize = 128,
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
    followees: u64 = 5_000,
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
        let Self { http, auth, log, fanout, timelines, cache, limits, .. } = self;
        const ANY: u64 = i64::MAX as u64;
        for (name, value, most) in [
            ("fanout.pull_followers", fanout.pull_followers, ANY),
            ("fanout.pull_daily_writes", fanout.pull_daily_writes, ANY),
            ("fanout.large_followers", fanout.large_followers, ANY),
            ("fanout.call_entries", fanout.call_entries as u64, 100_000),
            ("timelines.cap", timelines.cap as u64, 100_000),
            ("timelines.buckets", timelines.buckets.into(), 4_096),
            ("timelines.rebuilds", timelines.rebuilds as u64, 256),
            ("cache.author_posts", cache.author_posts as u64, 100_000),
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
            ("http.client_timeout", http.client_timeout),
            ("log.retention", log.retention),
            ("fanout.policy_interval", fanout.policy_interval),
            ("timelines.idle", timelines.idle),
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
        ] {
            if value.as_deref() == Some("") {
                return Err(format!("{name} is empty; give it a value or leave it out"));
            }
        }
        Ok(())
    }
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
