//! Loads likes.

use super::Loader;
use crate::store::sqlite::{likes, posts};
use crate::store::{Finding, PastLike, Result};

/// About 50 MB, with the posts to count.
const LIKES_HELD: usize = 2_000_000;

impl Loader<'_> {
    pub(super) fn stage_likes(&mut self, likes: Vec<PastLike>) -> Result<()> {
        for PastLike { line, user, external_id } in likes {
            match posts::find(self.db, &external_id)? {
                None => {
                    (self.report)(line, Finding::MissingPost(external_id))?;
                    self.imported.invalid += 1;
                }
                Some(post) if matches!(posts::author(self.db, post)?, (_, true)) => {
                    self.imported.moot += 1;
                }
                Some(post) => {
                    let user = self.key(&user)?;
                    if !self.drops_for_erased(&[user])? {
                        self.likes.push((user, post));
                    }
                }
            }
        }
        if self.likes.len() >= LIKES_HELD { self.place_likes() } else { Ok(()) }
    }

    pub(super) fn place_likes(&mut self) -> Result<()> {
        let (mut held, mut liked) = (std::mem::take(&mut self.likes), Vec::new());
        held.sort_unstable();
        for (user, post) in held {
            if likes::insert(self.db, user, post, None)? {
                liked.push(post);
            }
            self.advance();
        }
        self.imported.added += liked.len() as u64;
        liked.sort_unstable();
        for same in liked.chunk_by(PartialEq::eq) {
            let add = posts::Counts { likes: same.len() as i64, replies: 0 };
            posts::add_counts(self.db, same[0], add)?;
        }
        Ok(())
    }
}
