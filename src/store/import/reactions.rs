//! Adds likes and reposts.

use super::staging::{StagedReaction, Staging};
use super::{Finding, Importer, PastReaction};
use crate::model::Reaction;
use crate::store::Result;
use crate::store::queries::posts;
use crate::store::rules::import::StoredReaction;

impl Importer<'_> {
    pub(super) fn stage_reactions(
        &mut self,
        staging: &Staging,
        reaction: Reaction,
        rows: Vec<PastReaction>,
    ) -> Result<()> {
        let found: Vec<_> = self.session.read(|stored| {
            rows.iter().map(|row| posts::by_external_id(stored, &row.external_id)).collect()
        })?;
        for (PastReaction { line, user, external_id, created_ms }, post) in
            rows.into_iter().zip(found)
        {
            match post {
                None => self.report(line, Finding::MissingPost(external_id))?,
                Some(post) if post.deleted => self.imported.inapplicable += 1,
                Some(post) => {
                    staging.add_reaction(
                        reaction,
                        StagedReaction { user, post: post.id, created_ms },
                    )?;
                }
            }
        }
        Ok(())
    }

    fn with_keys(&mut self, rows: &[StagedReaction]) -> Result<Vec<StoredReaction>> {
        let users = self.keys_of(rows.iter().map(|row| &row.user))?.into_iter();
        let stored = |(user, &StagedReaction { post, created_ms, .. })| StoredReaction {
            user,
            post,
            created_ms,
        };
        Ok(users.zip(rows).map(stored).collect())
    }

    pub(super) fn add_likes(&mut self, staging: &Staging) -> Result<()> {
        staging.reactions(Reaction::Like, self.rows_per_step(), |likes| {
            let likes = self.with_keys(&likes)?;
            self.step(likes.len(), |batch, imported| batch.import_likes(&likes, imported))
        })
    }

    pub(super) fn add_reposts(&mut self, staging: &Staging) -> Result<()> {
        staging.reactions(Reaction::Repost, self.rows_per_step(), |reposts| {
            let reposts = self.with_keys(&reposts)?;
            let newest = self
                .step(reposts.len(), |batch, imported| batch.import_reposts(&reposts, imported))?;
            self.newest_post = self.newest_post.max(newest);
            self.settle_authors(reposts.iter().map(|repost| repost.user).collect())
        })
    }
}
