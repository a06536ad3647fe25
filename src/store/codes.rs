//! The names and numbers that every store keeps for the model's values. They never change.

use super::LogState;
use crate::model::{
    AccountChange, AuthorMode, Change, Edge, Lane, Parent, Position, Privacy, ProfileEdit,
    RankingMode, Rollout, Route, Share, Subjects, Tuning, Visibility,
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
];

pub fn kind(change: Change) -> &'static str {
    let kind = match change {
        Change::Post { route: Route::Pulled, .. } => "post_pulled",
        Change::Post { route: Route::Pushed(Lane::Small), .. } => "post_small",
        Change::Post { route: Route::Pushed(Lane::Large), .. } => "post_large",
        Change::Post { route: Route::Private, .. } => "post_private",
        Change::BackdatedPost { is_private: false, .. } => "backdated",
        Change::BackdatedPost { is_private: true, .. } => "backdated_private",
        Change::ImportStep => "import_step",
        Change::Edit { privacy: Privacy::MadePrivate, .. } => "edit_hiding",
        Change::Edit { privacy: Privacy::NoLongerPrivate, .. } => "edit_showing",
        Change::Delete { was_private: true, .. } => "delete_private",
        other => other.name(),
    };
    debug_assert!(KINDS.contains(&kind), "KINDS lacks {kind}");
    kind
}

/// `None` if the kind is unknown, or lacks one of its subjects.
pub fn change(kind: &str, subjects: Subjects) -> Option<Change> {
    let Subjects { user, target, post, parent, root } = subjects;
    let parent = match parent {
        Some(post) => Some(Parent { post, author: target?, root: root? }),
        None => None,
    };
    let edited = |privacy| Some(Change::Edit { author: user?, post: post?, parent, privacy });
    let posted = |route| Some(Change::Post { author: user?, route, parent });
    let backdated =
        |is_private| Some(Change::BackdatedPost { author: user?, post: post?, parent, is_private });
    let added = |edge| Some(Change::EdgeAdded { edge, from: user?, to: target? });
    let removed = |edge| Some(Change::EdgeRemoved { edge, from: user?, to: target? });
    let account = |change| Some(Change::Account { user: user?, change });
    match kind {
        "post_pulled" => posted(Route::Pulled),
        "post_small" => posted(Route::Pushed(Lane::Small)),
        "post_large" => posted(Route::Pushed(Lane::Large)),
        "post_private" => posted(Route::Private),
        "backdated" => backdated(false),
        "backdated_private" => backdated(true),
        "edit" => edited(Privacy::Unchanged),
        "edit_hiding" => edited(Privacy::MadePrivate),
        "edit_showing" => edited(Privacy::NoLongerPrivate),
        "delete" | "delete_private" => Some(Change::Delete {
            author: user?,
            post: post?,
            parent,
            was_private: kind != "delete",
        }),
        "like" => Some(Change::Like { user: user?, post: post?, author: target? }),
        "unlike" => Some(Change::Unlike { user: user?, post: post?, author: target? }),
        "follow" => added(Edge::Follow),
        "unfollow" => removed(Edge::Follow),
        "request" => added(Edge::Request),
        "unrequest" => removed(Edge::Request),
        "block" => added(Edge::Block),
        "unblock" => removed(Edge::Block),
        "mute" => added(Edge::Mute),
        "unmute" => removed(Edge::Mute),
        "profile" => account(AccountChange::Profile),
        "suspend" => account(AccountChange::Suspend),
        "unsuspend" => account(AccountChange::Unsuspend),
        "erase" => account(AccountChange::Erase),
        "erased" => account(AccountChange::Erased),
        "pause" => Some(Change::Pause),
        "resume" => Some(Change::Resume),
        "rollout" => Some(Change::Rollout),
        "tuning" => Some(Change::Tuning),
        "import_step" => Some(Change::ImportStep),
        "reset" => Some(Change::Reset),
        _ => None,
    }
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

pub const PRIVATE: i64 = 2;

pub fn visibility_number(visibility: Visibility) -> i64 {
    match visibility {
        Visibility::Public => 0,
        Visibility::Followers => 1,
        Visibility::Private => PRIVATE,
        Visibility::Thread => 3,
    }
}

pub fn visibility(number: i64) -> Option<Visibility> {
    let all = [Visibility::Public, Visibility::Followers, Visibility::Private, Visibility::Thread];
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
    let ProfileEdit { name, avatar_url, data, locked } = edit;
    bits([true, name.is_some(), avatar_url.is_some(), data.is_some(), locked.is_some()])
}

/// Keeps the fields whose bits of [`profile_fields`] are set.
pub fn only_profile_fields(edit: ProfileEdit, bits: u8) -> ProfileEdit {
    let is_set = |bit: u8| bits & 1 << bit != 0;
    ProfileEdit {
        name: edit.name.filter(|_| is_set(1)),
        avatar_url: edit.avatar_url.filter(|_| is_set(2)),
        data: edit.data.filter(|_| is_set(3)),
        locked: edit.locked.filter(|_| is_set(4)),
    }
}

/// The first is the lowest.
fn bits<const N: usize>(flags: [bool; N]) -> u8 {
    (0..).zip(flags).map(|(bit, is_set)| u8::from(is_set) << bit).sum()
}
