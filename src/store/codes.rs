//! The names and numbers that every store keeps for the model's values. They never change.

use super::LogState;
use crate::model::{
    AccountChange, AuthorMode, Change, Lane, Parent, Position, ProfileEdit, RankingMode, Rollout,
    RolloutEdit, Route, Share, Subjects, Tie, Tuning, TuningEdit, Visibility,
};

pub fn kind(change: Change) -> &'static str {
    match change {
        Change::Post { route: Route::Pulled, .. } => "post_pulled",
        Change::Post { route: Route::Pushed(Lane::Small), .. } => "post_small",
        Change::Post { route: Route::Pushed(Lane::Large), .. } => "post_large",
        Change::Edit { hides: true, .. } => "edit_hiding",
        Change::Delete { was_private: true, .. } => "delete_private",
        other => other.name(),
    }
}

/// `None` if the kind is unknown, or lacks one of its subjects.
pub fn change(kind: &str, Subjects { user, target, post, parent }: Subjects) -> Option<Change> {
    let parent = parent.zip(target).map(|(post, author)| Parent { post, author });
    let posted = |route| Some(Change::Post { author: user?, route, parent });
    let tied = |tie| Some(Change::Tie { tie, from: user?, to: target? });
    let untied = |tie| Some(Change::Untie { tie, from: user?, to: target? });
    let account = |change| Some(Change::Account { user: user?, change });
    match kind {
        "post_pulled" => posted(Route::Pulled),
        "post_small" => posted(Route::Pushed(Lane::Small)),
        "post_large" => posted(Route::Pushed(Lane::Large)),
        "edit" | "edit_hiding" => {
            Some(Change::Edit { author: user?, post: post?, parent, hides: kind != "edit" })
        }
        "delete" | "delete_private" => Some(Change::Delete {
            author: user?,
            post: post?,
            parent,
            was_private: kind != "delete",
        }),
        "like" => Some(Change::Like { user: user?, post: post?, author: target? }),
        "unlike" => Some(Change::Unlike { user: user?, post: post?, author: target? }),
        "follow" => tied(Tie::Follow),
        "unfollow" => untied(Tie::Follow),
        "request" => tied(Tie::Request),
        "unrequest" => untied(Tie::Request),
        "block" => tied(Tie::Block),
        "unblock" => untied(Tie::Block),
        "mute" => tied(Tie::Mute),
        "unmute" => untied(Tie::Mute),
        "profile" => account(AccountChange::Profile),
        "suspend" => account(AccountChange::Suspend),
        "unsuspend" => account(AccountChange::Unsuspend),
        "erase" => account(AccountChange::Erase),
        "erased" => account(AccountChange::Erased),
        "pause" => Some(Change::Pause),
        "resume" => Some(Change::Resume),
        "rollout" => Some(Change::Rollout),
        "tuning" => Some(Change::Tuning),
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

pub fn visibility_number(visibility: Visibility) -> i16 {
    match visibility {
        Visibility::Public => 0,
        Visibility::Followers => 1,
        Visibility::Private => 2,
    }
}

pub fn visibility(number: i16) -> Option<Visibility> {
    let all = [Visibility::Public, Visibility::Followers, Visibility::Private];
    all.into_iter().find(|&it| visibility_number(it) == number)
}

fn ranking_number(mode: RankingMode) -> i64 {
    match mode {
        RankingMode::Off => 0,
        RankingMode::Shadow => 1,
        RankingMode::On => 2,
    }
}

/// The mode, the share and the hold-out, for those that it sets.
pub fn rollout_numbers(RolloutEdit { mode, share, holdout }: RolloutEdit) -> [Option<i64>; 3] {
    let [share, holdout] = [share, holdout].map(|share| Some(share?.get().into()));
    [mode.map(ranking_number), share, holdout]
}

fn tuning_number(value: Option<u64>) -> i64 {
    value.map_or(-1, u64::cast_signed)
}

pub fn tuning_numbers(TuningEdit(edit): TuningEdit) -> [Option<i64>; 4] {
    edit.map(|value| value.map(tuning_number))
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

/// The first is the lowest.
pub fn bits<const N: usize>(flags: [bool; N]) -> u8 {
    (0..).zip(flags).map(|(bit, is_set)| u8::from(is_set) << bit).sum()
}
