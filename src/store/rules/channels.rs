//! Channels: their access, their members and their followers.

use super::{Batch, Checked, NamedUser, refuse_if};
use crate::model::{
    Access, Change, ChannelEdit, ChannelId, ChannelKey, Draft, Edge, MAX_CHANNELS_OF_A_POST,
    MAX_USER_NUMBER, ProfileEdit, UserId, UserKey, Visibility,
};
use crate::store::queries::{channels, edges, users};
use crate::store::tables::{
    CHANNEL_COUNTER, CHANNEL_FOLLOWERS, CHANNELS, ChannelRow, CounterRow, Key, PostRow, Rows,
};
use crate::store::{Refusal, Rules, codes};

const MAX_CHANNELS: u64 = (1 << ChannelKey::BITS) - 1 - MAX_USER_NUMBER as u64;
/// A channel's key is never given back, so one user must not be able to use up the keys.
const MAX_CREATED_BY_A_USER: u64 = 100_000;
/// Making a channel private ends the follows of all who are not members, in one write. This bounds that work.
const MAX_FOLLOWERS_TO_CLOSE: u64 = 1_000;

/// A channel that a write names. It gets a key only when something about it is stored.
pub(super) struct NamedChannel<'a> {
    id: &'a ChannelId,
    pub key: Option<ChannelKey>,
    pub access: Access,
}

/// The visibility that a new post gets, from the one asked for and the access of each of its channels.
pub fn visibility_in(channels: &[Access], asked: Option<Visibility>) -> Checked<Visibility> {
    if !channels.contains(&Access::Private) {
        refuse_if(asked == Some(Visibility::Members), Refusal::MembersWithoutChannel)?;
        return Ok(asked.unwrap_or_default());
    }
    refuse_if(channels.len() > 1, Refusal::PrivateAmongOthers)?;
    refuse_if(asked.is_some_and(|it| it != Visibility::Members), Refusal::MustBeForMembers)?;
    Ok(Visibility::Members)
}

/// Whether the channel can be given this access now.
pub fn check_access(rows: &mut Rows<'_>, channel: &ChannelRow, access: Access) -> Checked {
    if (channel.access == Access::Private) == (access == Access::Private) {
        return Ok(());
    }
    if let Some(post) = channels::newest_post(rows, channel.key) {
        return Err(Refusal::ChannelHasPosts(post));
    }
    let is_too_large = access == Access::Private && channel.follower_count > MAX_FOLLOWERS_TO_CLOSE;
    refuse_if(is_too_large, Refusal::ChannelHasFollowers(MAX_FOLLOWERS_TO_CLOSE))
}

impl Batch<'_> {
    /// It refuses a new channel if the store could not hold as many as one write may name.
    pub(super) fn named_channel<'id>(&mut self, id: &'id ChannelId) -> Checked<NamedChannel<'id>> {
        let (key, access) =
            channels::find(&mut self.rows, id).map(|it| (it.key, it.access)).unzip();
        let room = MAX_CHANNELS - MAX_CHANNELS_OF_A_POST as u64;
        refuse_if(key.is_none() && self.counter(CHANNEL_COUNTER) > room, Refusal::TooManyChannels)?;
        Ok(NamedChannel { id, key, access: access.unwrap_or_default() })
    }

    pub(super) fn ensure_channel(&mut self, named: &NamedChannel<'_>) -> ChannelKey {
        named.key.unwrap_or_else(|| {
            let count = self.counter(CHANNEL_COUNTER) + 1;
            self.rows.put(CounterRow { id: CHANNEL_COUNTER, last: count });
            let key = ChannelKey::nth(MAX_USER_NUMBER + count as u32).unwrap_or_default();
            self.rows.put(ChannelRow::new(key, named.id.clone()));
            key
        })
    }

    /// Returns the keys of the user and of the channels, and creates those that are new. It is a write's last check.
    pub(super) fn ensure_channels_for(
        &mut self,
        user: &NamedUser<'_>,
        channels: &[NamedChannel<'_>],
    ) -> Checked<(UserKey, Vec<ChannelKey>)> {
        let new = channels.iter().filter(|channel| channel.key.is_none()).count() as u64;
        let created = user.key.map_or(0, |user| users::get(&mut self.rows, user).channels_created);
        let refusal = Refusal::TooManyNewChannels(MAX_CREATED_BY_A_USER);
        refuse_if(created + new > MAX_CREATED_BY_A_USER, refusal)?;
        let user = self.ensure_key(user);
        if new > 0 {
            self.update_user(user, |user| user.channels_created += new);
        }
        Ok((user, channels.iter().map(|channel| self.ensure_channel(channel)).collect()))
    }

    /// Creates the channel if it has never been named. If it cannot, the whole batch fails.
    pub fn ensure_channel_by_id(&mut self, id: &ChannelId) -> ChannelKey {
        self.named_channel(id).map(|named| self.ensure_channel(&named)).unwrap_or_else(|refusal| {
            self.rows.fail(refusal.to_string());
            ChannelKey::default()
        })
    }

    pub(super) fn update_channel(&mut self, key: ChannelKey, change: impl FnOnce(&mut ChannelRow)) {
        let mut channel = channels::get(&mut self.rows, key);
        change(&mut channel);
        // A row that a remote store has not fetched yet must not pass for a new channel's.
        if self.rows.has(&CHANNELS, Key::one(key)) {
            self.rows.put(channel);
        }
    }

    fn is_member(&mut self, user: Option<UserKey>, channel: &NamedChannel<'_>) -> bool {
        channel.key.is_some_and(|channel| channels::is_member(&mut self.rows, user, channel))
    }

    /// The draft's channels if the user may post to them all, and the visibility that the post has there.
    pub(super) fn channels_of<'draft>(
        &mut self,
        user: &NamedUser<'_>,
        draft: &'draft Draft,
    ) -> Checked<(Vec<NamedChannel<'draft>>, Visibility)> {
        let named = draft.channels.iter().map(|id| self.named_channel(id));
        let named = named.collect::<Checked<Vec<_>>>()?;
        // All are looked up before the first refusal, so that a remote store fetches them in one round.
        let memberships: Vec<_> = named
            .iter()
            .map(|it| it.access != Access::Open && self.is_member(user.key, it))
            .collect();
        for (index, (channel, is_member)) in named.iter().zip(memberships).enumerate() {
            refuse_if(!channel.access.lets_read(is_member), Refusal::NoSuchChannelOfPost(index))?;
            refuse_if(!channel.access.lets_post(is_member), Refusal::RestrictedChannel(index))?;
        }
        let access: Vec<_> = named.iter().map(|channel| channel.access).collect();
        Ok((named, visibility_in(&access, draft.visibility)?))
    }

    /// Refuses if the post's author could not post to all of its channels now.
    pub(super) fn check_may_still_post(&mut self, post: &PostRow) -> Checked {
        let lets_post = |&channel: &ChannelKey| {
            let is_member = channels::is_member(&mut self.rows, Some(post.author), channel);
            channels::get(&mut self.rows, channel).access.lets_post(is_member)
        };
        let allowed: Vec<_> = post.channels.iter().map(lets_post).collect();
        allowed.iter().position(|it| !it).map_or(Ok(()), |it| Err(Refusal::RestrictedChannel(it)))
    }

    pub(super) fn set_channel(&mut self, id: &ChannelId, edit: &ChannelEdit) -> Checked {
        let named = self.named_channel(id)?;
        if let Some((key, access)) = named.key.zip(edit.access) {
            let stored = channels::get(&mut self.rows, key);
            check_access(&mut self.rows, &stored, access)?;
        }
        let channel = self.ensure_channel(&named);
        for change in self.edit_channel(channel, edit.clone()) {
            self.append(change);
        }
        Ok(())
    }

    /// The new access must have passed [`check_access`]. Returns the changes to log.
    pub(super) fn edit_channel(&mut self, channel: ChannelKey, edit: ChannelEdit) -> Vec<Change> {
        let old = channels::get(&mut self.rows, channel).access;
        let new = edit.access.unwrap_or(old);
        self.update_channel(channel, |row| {
            row.fields_set |= codes::channel_fields(&edit);
            row.access = new;
        });
        let mut changes = Vec::new();
        if new == Access::Private && old != new {
            for from in self.rows.list_with_changes(CHANNEL_FOLLOWERS.under(channel)) {
                if !edges::has(&mut self.rows, Edge::Member, from, channel) {
                    self.delete_edge_row(Edge::ChannelFollow, from, channel);
                    changes.push(Change::EdgeRemoved {
                        edge: Edge::ChannelFollow,
                        from,
                        to: channel,
                    });
                }
            }
        }
        let texts = ProfileEdit { name: edit.name, data: edit.data, ..ProfileEdit::default() };
        if self.edit_profile_row(channel, texts) || new != old {
            changes.push(Change::Channel { channel });
        }
        changes
    }

    pub(super) fn join(&mut self, channel: &ChannelId, user: &UserId, rules: &Rules) -> Checked {
        let (channel, user) = (self.named_channel(channel)?, self.named_user(user));
        refuse_if(user.state.erasing, Refusal::MemberErasing)?;
        if !self.is_member(user.key, &channel) {
            let count = user.key.map_or(0, |user| users::get(&mut self.rows, user).memberships);
            refuse_if(
                count >= rules.max_followees,
                Refusal::TooManyMemberships(rules.max_followees),
            )?;
            let (user, channel) = (self.ensure_key(&user), self.ensure_channel(&channel));
            self.add_edge(Edge::Member, user, channel);
        }
        Ok(())
    }

    pub(super) fn leave(&mut self, channel: &ChannelId, user: &UserId) -> Checked {
        let named = self.named_channel(channel)?;
        let (user, channel) = (self.ensure_key_by_id(user), self.ensure_channel(&named));
        if named.access == Access::Private {
            self.end_channel_edge(Edge::ChannelFollow, user, channel);
        }
        self.end_channel_edge(Edge::Member, user, channel);
        Ok(())
    }

    pub(super) fn follow_channel(
        &mut self,
        user: &NamedUser<'_>,
        id: &ChannelId,
        rules: &Rules,
    ) -> Checked {
        let channel = self.named_channel(id)?;
        let is_followed =
            channel.key.is_some_and(|key| channels::is_followed(&mut self.rows, user.key, key));
        let is_member = self.is_member(user.key, &channel);
        refuse_if(!channel.access.lets_read(is_member), Refusal::NoSuchChannel)?;
        if !is_followed {
            let wanted =
                user.key.map_or(0, |user| users::get(&mut self.rows, user).wanted_followees());
            refuse_if(
                wanted >= rules.max_followees,
                Refusal::TooManyFollowees(rules.max_followees),
            )?;
            let (user, keys) = self.ensure_channels_for(user, &[channel])?;
            keys.into_iter().for_each(|it| self.add_edge(Edge::ChannelFollow, user, it));
        }
        Ok(())
    }

    pub(super) fn unfollow_channel(&mut self, user: &NamedUser<'_>, id: &ChannelId) -> Checked {
        let channel = self.named_channel(id)?;
        let (user, keys) = self.ensure_channels_for(user, &[channel])?;
        keys.into_iter().for_each(|it| self.end_channel_edge(Edge::ChannelFollow, user, it));
        Ok(())
    }

    /// The removal is recorded even if there is no such edge, because it may be in a file that has
    /// not been imported yet.
    fn end_channel_edge(&mut self, edge: Edge, user: UserKey, channel: ChannelKey) {
        self.remove_edge(edge, user, channel);
        self.record_ended_edge(edge, user, channel);
    }
}
