//! The names and numbers that every store keeps for the model's values. They never change.

use super::LogState;
use crate::model::{
    Access, AuthorMode, ChannelEdit, NotificationEffect, NotificationType, Position, ProfileEdit,
    RankingMode, Rollout, Share, Tuning, Visibility,
};

/// Every kind of event. A store that packs events as numbers keeps a kind's place in this list, so a
/// new kind goes at the end.
#[rustfmt::skip]
pub const KINDS: &[&str] = &[
    "post_pulled", "post_small", "post_large", "post_private", "backdated", "backdated_private",
    "edit", "edit_hiding", "edit_showing", "delete", "delete_private", "like", "unlike",
    "follow", "unfollow", "request", "unrequest", "block", "unblock", "mute", "unmute",
    "profile", "suspend", "unsuspend", "erase", "erased",
    "pause", "resume", "rollout", "tuning", "import_step", "reset",
    "post_members", "takedown", "takedown_private", "repost_hidden", "sweep_due",
    "channel", "join", "leave", "channel_follow", "channel_unfollow",
    "in_channel_pulled", "in_channel_small", "in_channel_large", "in_channel_backdated",
    "in_channel_shown", "in_channel_edited", "in_channel_narrowed", "in_channel_removed",
    "in_channel_removed_open",
    "addressed", "read_notifications", "read_home",
];

pub fn access_name(access: Access) -> &'static str {
    match access {
        Access::Open => "open",
        Access::Restricted => "restricted",
        Access::Private => "private",
    }
}

pub fn access(name: &str) -> Option<Access> {
    let all = [Access::Open, Access::Restricted, Access::Private];
    all.into_iter().find(|&it| access_name(it) == name)
}

pub fn mode_name(mode: AuthorMode) -> &'static str {
    match mode {
        AuthorMode::Auto => "auto",
        AuthorMode::Push => "push",
        AuthorMode::Pull => "pull",
    }
}

pub fn mode(name: &str) -> Option<AuthorMode> {
    [AuthorMode::Auto, AuthorMode::Push, AuthorMode::Pull]
        .into_iter()
        .find(|&it| mode_name(it) == name)
}

/// An effect and a type as one number: the effect in the tens, and the type in the ones.
pub fn notification_code(effect: NotificationEffect, kind: NotificationType) -> u8 {
    effect as u8 * 10 + kind as u8
}

pub fn notification_change(code: u8) -> Option<(NotificationEffect, NotificationType)> {
    use NotificationEffect::*;
    let effect = [Added, Undone, Redone].into_iter().find(|&it| it as u8 == code / 10)?;
    Some((effect, NotificationType::all().find(|&it| it as u8 == code % 10)?))
}

pub const PRIVATE: i64 = 2;

pub fn visibility_number(visibility: Visibility) -> i64 {
    match visibility {
        Visibility::Public => 0,
        Visibility::Followers => 1,
        Visibility::Private => PRIVATE,
        Visibility::Thread => 3,
        Visibility::Members => 4,
    }
}

pub fn visibility(number: i64) -> Option<Visibility> {
    use Visibility::*;
    let all = [Public, Followers, Private, Thread, Members];
    all.into_iter().find(|&it| visibility_number(it) == number)
}

fn ranking_number(mode: RankingMode) -> i64 {
    match mode {
        RankingMode::Off => 0,
        RankingMode::Shadow => 1,
        RankingMode::On => 2,
    }
}

fn tuning_number(value: Option<u64>) -> i64 {
    value.map_or(-1, u64::cast_signed)
}

/// Head, trimmed through, last reset and paused; then the rollout; then the tuning.
pub type StateNumbers = [i64; 11];

pub fn state_numbers(log: &LogState) -> StateNumbers {
    let [head, trimmed, reset] =
        [log.head, log.trimmed_through, log.last_reset].map(|it| it.get().cast_signed());
    let [share, holdout] = [log.rollout.share, log.rollout.holdout].map(|it| it.get().into());
    let ([a, b, c, d], mode) =
        (log.tuning.values().map(tuning_number), ranking_number(log.rollout.mode));
    [head, trimmed, reset, log.paused.into(), mode, share, holdout, a, b, c, d]
}

pub fn state(numbers: StateNumbers) -> Option<LogState> {
    let [head, trimmed_through, last_reset, paused, mode, ranked, held_out, tuning @ ..] = numbers;
    let position = |number: i64| Position::new(number.cast_unsigned());
    let share = |number: i64| Share::new(number.try_into().ok()?);
    let modes = [RankingMode::Off, RankingMode::Shadow, RankingMode::On];
    let mode = modes.into_iter().find(|&it| ranking_number(it) == mode)?;
    Some(LogState {
        head: position(head)?,
        trimmed_through: position(trimmed_through)?,
        last_reset: position(last_reset)?,
        paused: paused > 0,
        rollout: Rollout { mode, share: share(ranked)?, holdout: share(held_out)? },
        tuning: Tuning::new(tuning.map(|number| number.try_into().ok())),
    })
}

/// The bits of `fields_set` for an edit: the profile as such, and each field that it gives.
pub fn profile_fields(edit: &ProfileEdit) -> u8 {
    let ProfileEdit { name, avatar_url, data, locked, app_data } = edit;
    let [name, avatar_url, data, app_data] =
        [name, avatar_url, data, app_data].map(Option::is_some);
    bits([true, name, avatar_url, data, locked.is_some(), app_data])
}

/// Keeps the fields whose bits of [`profile_fields`] are set.
pub fn only_profile_fields(edit: ProfileEdit, bits: u8) -> ProfileEdit {
    let is_set = |bit: u8| bits & 1 << bit != 0;
    ProfileEdit {
        name: edit.name.filter(|_| is_set(1)),
        avatar_url: edit.avatar_url.filter(|_| is_set(2)),
        data: edit.data.filter(|_| is_set(3)),
        locked: edit.locked.filter(|_| is_set(4)),
        app_data: edit.app_data.filter(|_| is_set(5)),
    }
}

/// Like [`profile_fields`], for a channel.
pub fn channel_fields(edit: &ChannelEdit) -> u8 {
    bits([true, edit.access.is_some(), edit.name.is_some(), edit.data.is_some()])
}

pub fn only_channel_fields(edit: ChannelEdit, bits: u8) -> ChannelEdit {
    let is_set = |bit: u8| bits & 1 << bit != 0;
    ChannelEdit {
        access: edit.access.filter(|_| is_set(1)),
        name: edit.name.filter(|_| is_set(2)),
        data: edit.data.filter(|_| is_set(3)),
    }
}

/// The first is the lowest.
fn bits<const N: usize>(flags: [bool; N]) -> u8 {
    (0..).zip(flags).map(|(bit, is_set)| u8::from(is_set) << bit).sum()
}
