//! The names and numbers that every store keeps for the model's values. They never change.

use crate::model::{
    AccountChange, AuthorMode, Change, Lane, Parent, ProfileEdit, RankingMode, Rollout,
    RolloutEdit, Route, Share, Subjects, Tie, Visibility,
};

pub fn kind(change: Change) -> &'static str {
    match change {
        Change::Post { route: Route::Pulled, .. } => "post_pulled",
        Change::Post { route: Route::Pushed(Lane::Small), .. } => "post_small",
        Change::Post { route: Route::Pushed(Lane::Large), .. } => "post_large",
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
        "edit" => Some(Change::Edit { author: user?, post: post? }),
        "delete" => Some(Change::Delete { author: user?, post: post?, parent }),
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

fn ranking_number(mode: RankingMode) -> u16 {
    match mode {
        RankingMode::Off => 0,
        RankingMode::Shadow => 1,
        RankingMode::On => 2,
    }
}

/// The mode, the share and the hold-out, for those that it sets.
pub fn rollout_numbers(edit: RolloutEdit) -> [Option<u16>; 3] {
    [edit.mode.map(ranking_number), edit.share.map(Share::get), edit.holdout.map(Share::get)]
}

pub fn rollout(numbers: [i64; 3]) -> Option<Rollout> {
    let [mode, share, holdout] = numbers.map(|number| u16::try_from(number).ok());
    let modes = [RankingMode::Off, RankingMode::Shadow, RankingMode::On];
    Some(Rollout {
        mode: modes.into_iter().find(|&it| Some(ranking_number(it)) == mode)?,
        share: Share::new(share?)?,
        holdout: Share::new(holdout?)?,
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
