//! Those who have reposted one post, in parts of bounded size.

use std::ops::RangeInclusive;

use super::{PostId, UserKey};

/// A shard has about so many reposters or fewer, until a post has more than 67 million. A cold page loads
/// whole shards, so this bounds its work for each followee.
const REPOSTERS_PER_SHARD: u64 = 1_024;
/// A post's reposters are in 1, 16, 256, 4,096 or 65,536 shards.
const LEVELS: [u32; 5] = [0, 4, 8, 12, 16];

/// The reposters of a post whose keys begin with the same `bits` bits. Every level of shards is right for
/// every post, and the number of reposts only tells which is the cheapest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ReposterShard {
    pub post: PostId,
    bits: u32,
    prefix: u32,
}

impl ReposterShard {
    fn at_level(bits: u32, post: PostId, user: UserKey) -> Self {
        Self { post, bits, prefix: user.get() >> (UserKey::BITS - bits) }
    }

    /// The shard in which to look for this user, if the post has so many reposts.
    pub fn of(post: PostId, reposts: u64, user: UserKey) -> Self {
        let level = LEVELS.into_iter().find(|bits| reposts >> bits <= REPOSTERS_PER_SHARD);
        Self::at_level(level.unwrap_or(LEVELS[LEVELS.len() - 1]), post, user)
    }

    /// The user's shard on each level.
    pub fn all_of(post: PostId, user: UserKey) -> [Self; LEVELS.len()] {
        LEVELS.map(|bits| Self::at_level(bits, post, user))
    }

    pub fn keys(self) -> RangeInclusive<u32> {
        let free_bits = UserKey::BITS - self.bits;
        let first = self.prefix << free_bits;
        first..=first | ((1 << free_bits) - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_is_in_their_shard_whatever_the_number_of_reposts() {
        let post = PostId::at(1);
        for user in [0, 1, 12_345_678, i32::MAX as u32].into_iter().filter_map(UserKey::new) {
            let shards = [1, 10_000, 100_000, 1_000_000, u64::MAX]
                .map(|it| ReposterShard::of(post, it, user));
            assert_eq!(shards, ReposterShard::all_of(post, user));
            for (shard, bits) in shards.into_iter().zip(LEVELS) {
                assert!(shard.keys().contains(&user.get()));
                assert_eq!(shard.keys().end() - shard.keys().start(), i32::MAX as u32 >> bits);
            }
        }
    }
}
