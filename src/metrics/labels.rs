//! The metrics' labels. None has a value that a user chose.

use prometheus::Opts;

use super::{Label, Labels};
use crate::model::{Cohort, Lane};

/// Declares an enum whose variants, in snake case, are the values of the label with this name.
macro_rules! label {
    ($(#[$doc:meta])* $name:literal, $type:ident { $($variants:tt)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr, strum::VariantArray)]
        #[strum(serialize_all = "snake_case")]
        pub enum $type { $($variants)* }

        impl Label for $type {
            const NAME: &str = $name;
        }
    };
}

label!("kind", RequestKind { Feed, Read, Write, Admin, Other });
label!("stage", Stage { Timeline, Merge, Rank, Hydrate });
label!("source", Source { Precomputed, Merged });
label!("result", Rebuild { Built, Skipped, Failed, Dropped });
label!("result", Check { Equal, Different });
label!("result", Lookup { Hit, Miss });
label!("result", WebhookCall { Delivered, Failed });
label!("cause", StreamFailure { Store, Memory, Buffers });
label!(
    /// Why a timeline did not serve all of a page, if it did not. If several apply, the last one counts.
    "result", TimelineRead { Hit, PastFloor, Behind, Missing, Unreachable }
);
label!(
    /// The cohorts for which the ranker is called.
    "cohort", RankerCall { Ranked, Shadow }
);
label!(
    /// They are named like their settings.
    "cache", CacheName { Users, Posts, Roots, Newest, Authors, Profiles, Readers, Likes, Affinities, Followers, Reposters, Notifications, Actors }
);
label!(
    "status",
    StatusClass {
        #[strum(serialize = "2xx")]
        Success,
        #[strum(serialize = "3xx")]
        Redirection,
        #[strum(serialize = "4xx")]
        ClientError,
        #[strum(serialize = "5xx")]
        ServerError,
    }
);
label!(
    "following",
    Following {
        #[strum(serialize = "0-99")]
        Few,
        #[strum(serialize = "100-499")]
        Hundreds,
        #[strum(serialize = "500-1999")]
        Many,
        #[strum(serialize = "2000+")]
        Thousands,
    }
);

impl Label for Lane {
    const NAME: &str = "lane";
}

impl Label for Cohort {
    const NAME: &str = "cohort";
}

impl StatusClass {
    pub fn of(status: u16) -> Self {
        match status {
            ..300 => Self::Success,
            300..400 => Self::Redirection,
            400..500 => Self::ClientError,
            500.. => Self::ServerError,
        }
    }
}

impl Following {
    pub fn of(followees: usize) -> Self {
        match followees {
            ..100 => Self::Few,
            100..500 => Self::Hundreds,
            500..2_000 => Self::Many,
            2_000.. => Self::Thousands,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum MemoryPart {
    Cache(CacheName),
    Timelines,
    Buffers,
    Streams,
}

impl Labels for MemoryPart {
    fn all() -> impl Iterator<Item = Self> {
        CacheName::all().map(Self::Cache).chain([Self::Timelines, Self::Buffers, Self::Streams])
    }

    fn add_to(self, options: Opts) -> Opts {
        let part = match self {
            Self::Cache(cache) => cache.into(),
            Self::Timelines => "timelines",
            Self::Buffers => "buffers",
            Self::Streams => "streams",
        };
        options.const_label("part", part)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct ThisVersion;

impl Labels for ThisVersion {
    fn all() -> impl Iterator<Item = Self> {
        std::iter::once(Self)
    }

    fn add_to(self, options: Opts) -> Opts {
        options.const_label("version", env!("CARGO_PKG_VERSION"))
    }
}
