//! How an event is stored.

use rusqlite::types::FromSqlError;
use rusqlite::{Result, Row};

use crate::model::{AccountChange, Change, Event, Lane, Parent, Route, Tie};

pub fn kind(change: Change) -> &'static str {
    match change {
        Change::Post { route: Route::Pulled, .. } => "post_pulled",
        Change::Post { route: Route::Pushed(Lane::Small), .. } => "post_small",
        Change::Post { route: Route::Pushed(Lane::Large), .. } => "post_large",
        other => other.name(),
    }
}

/// Reads `position, kind, actor, target, post, parent`.
pub fn read(row: &Row<'_>) -> Result<Event> {
    let (actor, target, post) = (|| row.get(2), || row.get(3), || row.get(4));
    let parent = row.get::<_, Option<_>>(5)?.zip(row.get(3)?);
    let parent = parent.map(|(post, author)| Parent { post, author });
    let posted = |route| actor().map(|author| Change::Post { author, route, parent });
    let tied = |tie| Ok(Change::Tie { tie, from: actor()?, to: target()? });
    let untied = |tie| Ok(Change::Untie { tie, from: actor()?, to: target()? });
    let account = |change| actor().map(|user| Change::Account { user, change });
    let change: Result<_> = match row.get_ref(1)?.as_str()? {
        "post_pulled" => posted(Route::Pulled),
        "post_small" => posted(Route::Pushed(Lane::Small)),
        "post_large" => posted(Route::Pushed(Lane::Large)),
        "edit" => Ok(Change::Edit { author: actor()?, post: post()? }),
        "delete" => Ok(Change::Delete { author: actor()?, post: post()?, parent }),
        "like" => Ok(Change::Like { user: actor()?, post: post()?, author: target()? }),
        "unlike" => Ok(Change::Unlike { user: actor()?, post: post()?, author: target()? }),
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
        "pause" => Ok(Change::Pause),
        "resume" => Ok(Change::Resume),
        "reset" => Ok(Change::Reset),
        _ => Err(FromSqlError::InvalidType.into()),
    };
    Ok(Event { position: row.get(0)?, change: change? })
}
