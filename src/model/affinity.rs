//! How much a reader cares for each author.
//!
//! Affinity is computed from the reader's likes and replies alone. So it is the same on every node,
//! imported likes and replies count, and removing a like or a reply also removes its contribution.

use std::cmp::Reverse;
use std::time::Duration;

use super::{PostId, UserKey};

/// A reply counts as this many likes.
pub const REPLY_WEIGHT: f64 = 2.0;
/// This many fresh likes make an affinity of one half.
const HALF_STRENGTH: f64 = 4.0;

/// A like of a post, or a reply to it. [`Affinities`] sorts signals by these fields, so their order
/// matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Signal {
    pub post: PostId,
    pub is_reply: bool,
    /// When the like or the reply was made.
    pub unix_ms: u64,
    /// The post's author. `None` once they have been erased.
    pub author: Option<UserKey>,
}

/// How many of a reader's signals are kept, and how fast they fade.
#[derive(Clone, Copy, Debug)]
pub struct AffinityLimits {
    pub signals: usize,
    pub half_life: Duration,
}

/// The fraction of a weight that is left after `age_ms` milliseconds.
pub fn decay(age_ms: u64, half_life: Duration) -> f64 {
    (-(age_ms as f64) / (half_life.as_secs_f64() * 1e3)).exp2()
}

#[derive(Debug, PartialEq)]
pub struct Affinities {
    /// The signals about the newest posts, in descending order.
    signals: Box<[Signal]>,
    /// The summed weight of each author's signals as of `last_ms`, in key order.
    strengths: Box<[Strength]>,
    /// The time of the latest signal.
    last_ms: u64,
}

/// What one signal adds to the reader's affinity to an author.
struct Weight {
    author: UserKey,
    value: f64,
}

/// The sum of one author's weights.
#[derive(Debug, PartialEq)]
struct Strength {
    author: UserKey,
    value: f32,
}

impl Affinities {
    pub fn new(reader: UserKey, mut signals: Vec<Signal>, memory: AffinityLimits) -> Self {
        signals.sort_by_key(|&signal| Reverse(signal));
        signals.truncate(memory.signals);
        let last_ms = signals.iter().map(|signal| signal.unix_ms).max().unwrap_or_default();
        let weigh = |signal: &Signal| {
            let weight = if signal.is_reply { REPLY_WEIGHT } else { 1.0 };
            let author = signal.author.filter(|&author| author != reader)?;
            let value = weight * decay(last_ms - signal.unix_ms, memory.half_life);
            Some(Weight { author, value })
        };
        let mut weights: Vec<_> = signals.iter().filter_map(weigh).collect();
        weights.sort_by_key(|weight| weight.author);
        let sum = |same: &[Weight]| Strength {
            author: same[0].author,
            value: same.iter().map(|weight| weight.value).sum::<f64>() as f32,
        };
        let strengths =
            weights.chunk_by(|one, other| one.author == other.author).map(sum).collect();
        Self { signals: signals.into(), strengths, last_ms }
    }

    /// An author's erasure voids the signals about their posts, and no event tells a reader's cached affinities of
    /// that. `erasures` has authors with their `erased_through`. Returns `None` if no signal is void.
    pub fn after_erasures(
        &self,
        reader: UserKey,
        erasures: &[(UserKey, PostId)],
        memory: AffinityLimits,
    ) -> Option<Self> {
        let is_void = |signal: &Signal| {
            erasures
                .iter()
                .any(|&(author, through)| signal.author == Some(author) && signal.post <= through)
        };
        let voided = |signal: &Signal| Signal {
            author: signal.author.filter(|_| !is_void(signal)),
            ..*signal
        };
        let has_void = self.signals.iter().any(is_void);
        has_void.then(|| Self::new(reader, self.signals.iter().map(voided).collect(), memory))
    }

    pub fn signals(&self) -> &[Signal] {
        &self.signals
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(&*self.signals) + size_of_val(&*self.strengths)
    }

    /// Returns a function that gives the reader's affinity to any author at `now_ms`, from 0 to 1.
    pub fn at(&self, now_ms: u64, half_life: Duration) -> impl Fn(UserKey) -> f64 {
        let left = decay(now_ms.saturating_sub(self.last_ms), half_life);
        move |author| {
            let found = self.strengths.binary_search_by_key(&author, |strength| strength.author);
            let strength = found.map_or(0.0, |index| f64::from(self.strengths[index].value) * left);
            strength / (strength + HALF_STRENGTH)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY_MS: u64 = 86_400_000;
    const MEMORY: AffinityLimits =
        AffinityLimits { signals: 10, half_life: Duration::from_millis(DAY_MS) };

    #[test]
    fn signals_add_up_and_fade() {
        let [me, bo, cy, di] = [1, 2, 3, 4].map(|n| UserKey::nth(n).unwrap());
        let signal = |post, author, is_reply, day: u64| Signal {
            post: PostId::at(post),
            is_reply,
            unix_ms: day * DAY_MS,
            author,
        };
        let mut signals = vec![signal(5, Some(bo), false, 9); 4];
        signals.extend([signal(6, Some(cy), true, 8); 4]);
        signals.extend([signal(7, Some(me), true, 9), signal(8, None, false, 9)]);
        signals.push(signal(1, Some(di), false, 9));
        let affinities = Affinities::new(me, signals, MEMORY);
        let on = |day: u64| [me, bo, cy, di].map(affinities.at(day * DAY_MS, MEMORY.half_life));
        assert_eq!(on(9), [0.0, 0.5, 0.5, 0.0], "the eleventh signal is forgotten");
        assert_eq!(on(11), [0.0, 0.2, 0.2, 0.0]);
        assert_eq!(on(0), on(9), "a clock that steps back adds nothing");
    }
}
