//! Adds the fields of users and of channels.

use super::staging::Staging;
use super::{Finding, Importer, PastChannel};
use crate::model::Access;
use crate::store::queries::channels;
use crate::store::rules::check_access;
use crate::store::tables::Rows;
use crate::store::{Result, codes};

/// Why the row cannot make its channel private. Going on without that would show the channel's posts to everyone.
fn refusal(rows: &mut Rows<'_>, row: &PastChannel) -> Option<String> {
    let stored = channels::find(rows, &row.id).filter(|stored| stored.access != Access::Private)?;
    row.fields.access.filter(|&access| access == Access::Private)?;
    if codes::only_channel_fields(row.fields.clone(), stored.fields_set).access.is_some() {
        let access = codes::access_name(stored.access);
        return Some(format!(
            "access: the channel was set to `{access}`, and an import does not change that"
        ));
    }
    check_access(rows, &stored, Access::Private).err().map(|refusal| refusal.to_string())
}

impl Importer<'_> {
    pub(super) fn add_profiles(&mut self, staging: &Staging) -> Result<()> {
        staging.profiles(self.rows_per_step(), |profiles| {
            let left_open: Vec<_> = self.step(profiles.len(), |batch, imported| {
                let open =
                    profiles.iter().filter(|profile| batch.import_profile(profile, imported));
                open.map(|profile| profile.line).collect()
            })?;
            left_open.into_iter().try_for_each(|line| self.report(line, Finding::StaysOpen))
        })
    }

    pub(super) fn stage_channels(
        &mut self,
        staging: &Staging,
        rows: Vec<PastChannel>,
    ) -> Result<()> {
        let refusals: Vec<_> =
            self.session.read(|stored| rows.iter().map(|row| refusal(stored, row)).collect())?;
        rows.into_iter().zip(refusals).try_for_each(|(row, refusal)| match refusal {
            Some(cause) => self.report(row.line, Finding::Refused(cause)),
            None if row.fields.access == Some(Access::Private)
                && staging.has_public_channel(&row.id)? =>
            {
                let cause = "access: an earlier row gives this channel another access";
                self.report(row.line, Finding::Refused(cause.into()))
            }
            None => staging.add_channel(row),
        })
    }

    pub(super) fn add_channels(&mut self, staging: &Staging) -> Result<()> {
        staging.channels(self.rows_per_step(), |channels| {
            let kept: Vec<_> = self.step(channels.len(), |batch, imported| {
                let kept =
                    channels.iter().filter(|channel| batch.import_channel(channel, imported));
                kept.map(|channel| channel.line).collect()
            })?;
            kept.into_iter().try_for_each(|line| self.report(line, Finding::KeptAccess))
        })
    }
}
