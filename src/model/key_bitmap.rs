//! A quick test that rules most keys out of a set before the set itself is searched.

use super::UserKey;

/// It has a bit set for each key that was added. Several keys share each bit.
pub struct KeyBitmap<const WORDS: usize>([u64; WORDS]);

impl<const WORDS: usize> KeyBitmap<WORDS> {
    /// It rules no key out.
    pub const FULL: Self = Self([u64::MAX; WORDS]);

    pub fn of(keys: impl Iterator<Item = UserKey>) -> Self {
        let mut bitmap = Self([0; WORDS]);
        keys.for_each(|key| bitmap.add(key));
        bitmap
    }

    fn bit_of(key: UserKey) -> (usize, u64) {
        (key.get() as usize / 64 % WORDS, 1 << (key.get() % 64))
    }

    pub fn add(&mut self, key: UserKey) {
        let (word, bit) = Self::bit_of(key);
        self.0[word] |= bit;
    }

    pub fn may_have(&self, key: UserKey) -> bool {
        let (word, bit) = Self::bit_of(key);
        self.0[word] & bit != 0
    }
}
