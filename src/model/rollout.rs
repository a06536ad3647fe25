//! Who gets a ranked feed when they ask for one.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::UserId;

/// `shadow` serves time order, and scores in the background.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RankingMode {
    Off,
    Shadow,
    #[default]
    On,
}

/// A part of all readers, in hundredths of a percent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share(u16);

impl Share {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self(10_000);

    pub fn new(hundredths: u16) -> Option<Self> {
        (hundredths <= Self::ALL.0).then_some(Self(hundredths))
    }

    /// `None` unless it is from 0 to 100, with at most two decimals.
    pub fn of_percent(percent: f64) -> Option<Self> {
        Self::new((percent * 100.0).round() as u16).filter(|share| share.percent() == percent)
    }

    pub fn percent(self) -> f64 {
        f64::from(self.0) / 100.0
    }

    pub fn get(self) -> u16 {
        self.0
    }

    /// Whether a reader with this hash is in the share. A larger share includes everyone whom a
    /// smaller one does.
    fn includes(self, hash: [u8; 8]) -> bool {
        u64::from_be_bytes(hash) % u64::from(Self::ALL.0) < self.0.into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rollout {
    pub mode: RankingMode,
    /// The share of readers whom the mode applies to, among those who are not held out.
    pub share: Share,
    pub holdout: Share,
}

impl Default for Rollout {
    fn default() -> Self {
        Self { mode: RankingMode::On, share: Share::ALL, holdout: Share::NONE }
    }
}

/// `None` keeps a field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RolloutEdit {
    pub mode: Option<RankingMode>,
    pub share: Option<Share>,
    pub holdout: Option<Share>,
}

/// How the rollout treats a reader. Only `ranked` is served anything but time order.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    ToSchema,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Cohort {
    Ranked,
    Shadow,
    Control,
    Holdout,
    Off,
}

impl Rollout {
    pub fn edited(self, edit: RolloutEdit) -> Self {
        Self {
            mode: edit.mode.unwrap_or(self.mode),
            share: edit.share.unwrap_or(self.share),
            holdout: edit.holdout.unwrap_or(self.holdout),
        }
    }

    /// The hold-out and the share each use their own part of a hash of the reader's id, so changing
    /// one moves nobody into or out of the other. The hash must never change, since a hold-out
    /// outlives releases and stores.
    pub fn cohort(self, reader: &UserId) -> Cohort {
        let hash = blake3::hash(reader.as_str().as_bytes());
        let (parts, _) = hash.as_bytes().as_chunks();
        match self.mode {
            _ if self.holdout.includes(parts[0]) => Cohort::Holdout,
            RankingMode::Off => Cohort::Off,
            _ if !self.share.includes(parts[1]) => Cohort::Control,
            RankingMode::Shadow => Cohort::Shadow,
            RankingMode::On => Cohort::Ranked,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn members(cohort: Cohort, mode: RankingMode, share: u16, holdout: u16) -> Vec<u32> {
        let rollout = Rollout { mode, share: Share(share), holdout: Share(holdout) };
        let is_in = |n: &u32| rollout.cohort(&format!("u{n}").parse().unwrap()) == cohort;
        (0..10_000).filter(is_in).collect()
    }

    #[test]
    fn raising_the_share_only_adds_readers_and_never_from_the_holdout() {
        let (held, mut before) = (members(Cohort::Holdout, RankingMode::Off, 0, 1_000), Vec::new());
        assert!(held.len().abs_diff(1_000) < 100);
        for share in [0, 50, 1_000, 5_000, 10_000] {
            let ranked = members(Cohort::Ranked, RankingMode::On, share, 1_000);
            let expected = (10_000 - held.len()) * usize::from(share) / 10_000;
            assert!(ranked.len().abs_diff(expected) <= 3 * expected.isqrt(), "{share}");
            assert!(before.iter().all(|reader| ranked.binary_search(reader).is_ok()));
            assert_eq!(members(Cohort::Shadow, RankingMode::Shadow, share, 1_000), ranked);
            assert_eq!(members(Cohort::Holdout, RankingMode::On, share, 1_000), held);
            before = ranked;
        }
        assert_eq!(before.len() + held.len(), 10_000);
    }

    #[test]
    fn the_cohorts_are_stable() {
        let first = |cohort| members(cohort, RankingMode::On, 100, 100)[..4].to_vec();
        assert_eq!(
            [Cohort::Holdout, Cohort::Ranked].map(first),
            [[99, 281, 406, 449], [0, 246, 264, 345]]
        );
    }

    #[test]
    fn every_percentage_with_two_decimals_is_a_share_and_no_other() {
        for hundredths in 0..=10_000 {
            let typed = format!("{}.{:02}", hundredths / 100, hundredths % 100);
            assert_eq!(Share::of_percent(typed.parse().unwrap()), Some(Share(hundredths)));
        }
        for percent in [-1.0, -0.001, 0.001, 12.345, 100.01, 655.35, 1e300, f64::NAN] {
            assert_eq!(Share::of_percent(percent), None, "{percent}");
        }
    }
}
