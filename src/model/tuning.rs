//! The settings of fan-out that an admin has changed at run time.

use serde::{Deserialize, Serialize};

use super::Policy;

/// A field that is `None` takes its value from the node's settings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tuning {
    pull_followers: Option<u64>,
    pull_daily_writes: Option<u64>,
    large_followers: Option<u64>,
    large_lane_writes: Option<u64>,
}

/// A change to each value, in the order of [`Tuning::NAMES`]. `None` keeps a value, and `Some(None)`
/// clears it.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct TuningEdit(pub [Option<Option<u64>>; 4]);

impl Tuning {
    pub const NAMES: [&str; 4] =
        ["pull_followers", "pull_daily_writes", "large_followers", "large_lane_writes"];

    pub fn new(values: [Option<u64>; 4]) -> Self {
        let [pull_followers, pull_daily_writes, large_followers, large_lane_writes] = values;
        Self { pull_followers, pull_daily_writes, large_followers, large_lane_writes }
    }

    pub fn values(self) -> [Option<u64>; 4] {
        [self.pull_followers, self.pull_daily_writes, self.large_followers, self.large_lane_writes]
    }

    pub fn edited(self, TuningEdit(edit): TuningEdit) -> Self {
        Self::new(std::array::from_fn(|index| edit[index].unwrap_or(self.values()[index])))
    }

    /// The first value that is out of range, and why.
    pub fn fault(self) -> Option<(&'static str, &'static str)> {
        Self::NAMES.into_iter().zip(self.values()).find_map(|(name, value)| match value? {
            0 if name != "large_lane_writes" => Some((name, "must be at least 1")),
            value => i64::try_from(value).is_err().then_some((name, "must be below 2^63")),
        })
    }
}

impl Policy {
    pub fn tuned(self, tuning: Tuning) -> Self {
        Self {
            mode: self.mode,
            pull_followers: tuning.pull_followers.unwrap_or(self.pull_followers),
            pull_daily_writes: tuning.pull_daily_writes.unwrap_or(self.pull_daily_writes),
            large_followers: tuning.large_followers.unwrap_or(self.large_followers),
            large_lane_writes: tuning.large_lane_writes.unwrap_or(self.large_lane_writes),
        }
    }
}
