//! Those who have reposted one post, in parts of bounded size.

use std::ops::RangeInclusive;

use super::{PostId, UserKey};

/// A shard has about so many reposters or fewer, until a post has more than 500 million.
const REPOSTERS_PER_SHARD: u64 = 8_192;
/// A cold page loads whole shards. They hold about so many reposters or fewer for each user who is looked for,
/// until a post has more than 67 million.
const REPOSTERS_PER_USER: u64 = 1_024;
/// A post's reposters are in 1, 16, 256, 4,096 or 65,536 shards.
const LEVELS: [u32; 5] = [0, 4, 8, 12, 16];

/// Into how many shards a search divides a post's reposters. Every level is right for every post, and they
/// differ only in cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ShardLevel {
    bits: u32,
}

impl ShardLevel {
    /// The level on which to look for so many users among a post's reposters. A warm search is the faster the
    /// fewer shards it visits, so this has the largest shards that the two bounds allow.
    pub fn for_search(users: usize, reposts: u64) -> Self {
        let users = users as u64;
        let fits = |bits: &u32| {
            let (size, visited) = (reposts >> bits, users.min(1 << bits));
            size <= REPOSTERS_PER_SHARD && visited * size <= users * REPOSTERS_PER_USER
        };
        Self { bits: LEVELS.into_iter().find(fits).unwrap_or(LEVELS[LEVELS.len() - 1]) }
    }

    pub fn shard(self, post: PostId, user: UserKey) -> ReposterShard {
        ReposterShard { post, bits: self.bits, prefix: user.get() >> (UserKey::BITS - self.bits) }
    }
}

/// The reposters of a post whose keys begin with the same `bits` bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ReposterShard {
    pub post: PostId,
    bits: u32,
    prefix: u32,
}

impl ReposterShard {
    /// The user's shard on each level.
    pub fn all_of(post: PostId, user: UserKey) -> [Self; LEVELS.len()] {
        LEVELS.map(|bits| ShardLevel { bits }.shard(post, user))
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
                .map(|reposts| ShardLevel::for_search(1, reposts).shard(post, user));
            assert_eq!(shards, ReposterShard::all_of(post, user));
            for (shard, bits) in shards.into_iter().zip(LEVELS) {
                assert!(shard.keys().contains(&user.get()));
                assert_eq!(shard.keys().end() - shard.keys().start(), i32::MAX as u32 >> bits);
            }
        }
    }

    #[test]
    fn a_search_has_large_shards_only_if_it_has_users_enough_to_load_them_for() {
        let shards = |users, reposts| 1 << ShardLevel::for_search(users, reposts).bits;
        assert_eq!([1, 97, 98, 5_000].map(|users| shards(users, 100_000)), [256, 256, 16, 16]);
        assert_eq!([200, 5_000].map(|users| shards(users, 1_000_000)), [4_096, 256]);
        assert_eq!([8_192, 8_193].map(|reposts| shards(5_000, reposts)), [1, 16]);
    }
}
