//! Sends a batch of writes to `fn_commit`, and reads its answer.

use serde::Serialize;
use serde_json::json;

use super::pool::{Pool, no_row};
use super::rows::{Columns, is_set};
use crate::clock::millis;
use crate::model::{Event, Position, PostRef, UserId};
use crate::store::{
    Action, Applied, Committed, IDEMPOTENCY_WINDOW, Outcome, Refusal, Result, Rules, Seen,
    StoreError, Write, codes,
};

const COMMIT: &str = concat!(
    "SELECT state, (event).*, outcome, holder, ",
    sighting_columns!(),
    " FROM fanline.fn_commit($1::json, $2::json, $3)"
);
const STATE_COLUMN: usize = 0;
const EVENT_COLUMN: usize = 1;
const OUTCOME_COLUMN: usize = 7;

/// Declares `fn_write`, of which each write uses a few fields.
macro_rules! fields {
    ($($name:ident: $kind:ty),*) => {
        #[derive(Default, Serialize)]
        struct Fields<'a> {
            op: &'static str,
            $(#[serde(skip_serializing_if = "Option::is_none")] $name: Option<$kind>,)*
        }
    };
}

fields! {
    actor: &'a str, other: &'a str, post: u64, post_ext: &'a str, external_id: &'a str,
    text: &'a str, media: &'a str, data: &'a str, name: &'a str, avatar_url: &'a str,
    visibility: i16, fingerprint: i64, key: &'a str, given: u8, flag: bool, number: usize,
    numbers: Vec<Option<i64>>
}

fn set_to(field: &Option<Option<String>>) -> Option<&str> {
    field.as_ref()?.as_deref()
}

impl<'a> Fields<'a> {
    fn plain(op: &'static str) -> Self {
        Self { op, ..Self::default() }
    }

    fn about(op: &'static str, other: &'a UserId) -> Self {
        Self { other: Some(other.as_str()), ..Self::plain(op) }
    }

    fn naming(op: &'static str, post: &'a PostRef) -> Self {
        match post {
            PostRef::Id(id) => Self { post: Some(id.get()), ..Self::plain(op) },
            PostRef::External(id) => Self { post_ext: Some(id), ..Self::plain(op) },
        }
    }

    fn flagged(self, flag: bool) -> Self {
        Self { flag: Some(flag), ..self }
    }

    fn of(write: &'a Write) -> Self {
        match write {
            Write::By(user, action) => {
                Self { actor: Some(user.as_str()), ..Self::of_action(action) }
            }
            Write::Erase { user, even_if_suspended } => {
                Self::about("erase", user).flagged(*even_if_suspended)
            }
            Write::Sweep { rows } => Self { number: Some(*rows), ..Self::plain("sweep") },
            Write::TakeDown(post) => Self::naming("take_down", post),
            Write::SetSuspended { user, suspended } => {
                Self::about("suspend", user).flagged(*suspended)
            }
            Write::SetMode { author, mode } => {
                Self { text: Some(codes::mode_name(*mode)), ..Self::about("mode", author) }
            }
            Write::SetOverThreshold { author, over } => Self {
                number: Some(author.get() as usize),
                ..Self::plain("threshold").flagged(*over)
            },
            Write::SetPaused(paused) => Self::plain("pause").flagged(*paused),
            Write::SetRollout(edit) => Self {
                numbers: Some(codes::rollout_numbers(*edit).into()),
                ..Self::plain("rollout")
            },
            Write::Tune(edit) => {
                Self { numbers: Some(codes::tuning_numbers(*edit).into()), ..Self::plain("tuning") }
            }
            Write::Reset => Self::plain("reset"),
        }
    }

    fn of_action(action: &'a Action) -> Self {
        match action {
            Action::Post { draft, idempotency_key } => Self {
                external_id: draft.external_id.as_deref(),
                text: draft.content.text.as_deref(),
                media: draft.content.media.as_deref(),
                data: draft.content.data.as_deref(),
                visibility: Some(codes::visibility_number(draft.visibility)),
                fingerprint: Some(draft.fingerprint),
                key: idempotency_key.as_deref(),
                ..draft.reply_to.as_ref().map_or(Self::plain("post"), |it| Self::naming("post", it))
            },
            Action::Edit(post, edit) => Self {
                given: Some(codes::bits(
                    [&edit.text, &edit.media, &edit.data].map(Option::is_some),
                )),
                text: set_to(&edit.text),
                media: set_to(&edit.media),
                data: set_to(&edit.data),
                visibility: edit.visibility.map(codes::visibility_number),
                ..Self::naming("edit", post)
            },
            Action::SetProfile(edit) => Self {
                given: Some(codes::profile_fields(edit)),
                name: set_to(&edit.name),
                avatar_url: set_to(&edit.avatar_url),
                data: set_to(&edit.data),
                flag: edit.locked,
                ..Self::plain("profile")
            },
            Action::Delete(post) => Self::naming("delete", post),
            Action::Like(post) => Self::naming("like", post),
            Action::Unlike(post) => Self::naming("unlike", post),
            Action::Follow(other) => Self::about("follow", other),
            Action::Unfollow(other) => Self::about("unfollow", other),
            Action::Accept(other) => Self::about("accept", other),
            Action::Dismiss(other) => Self::about("dismiss", other),
            Action::Block(other) => Self::about("block", other),
            Action::Unblock(other) => Self::about("unblock", other),
            Action::Mute(other) => Self::about("mute", other),
            Action::Unmute(other) => Self::about("unmute", other),
        }
    }
}

pub async fn run(pool: &Pool, writes: &[Write], rules: Rules, now_ms: u64) -> Result<Committed> {
    let batch: Vec<_> = writes.iter().map(Fields::of).collect();
    let batch = serde_json::to_string(&batch).map_err(StoreError::new)?;
    let bigint = |number: u64| number.min(i64::MAX.cast_unsigned());
    let settings = json!({
        "mode": rules.policy.mode,
        "large_followers": rules.policy.large_followers,
        "max_followees": bigint(rules.max_followees),
        "max_requests": bigint(rules.max_requests),
        "oldest_key": Position::at(now_ms.saturating_sub(millis(IDEMPOTENCY_WINDOW))).get(),
    });
    let rows = pool
        .query_locked(COMMIT, params![batch, settings.to_string(), now_ms.cast_signed()])
        .await?;

    let (first, rows) = rows.split_first().ok_or_else(no_row)?;
    let mut log = Columns::of(first, STATE_COLUMN).log_state()?;
    let (after, mut events, mut outcomes, mut earlier) = (log.head, Vec::new(), Vec::new(), 0);
    for row in rows {
        if is_set(row, STATE_COLUMN) {
            log = Columns::of(row, STATE_COLUMN).log_state()?;
        } else if is_set(row, EVENT_COLUMN) {
            let event = Columns::of(row, EVENT_COLUMN).event()?;
            log.pass(&event);
            events.push(event);
        } else {
            outcomes.push(outcome(Columns::of(row, OUTCOME_COLUMN), &events[earlier..], rules)?);
            earlier = events.len();
        }
    }
    Ok(Committed { outcomes, after, events: Seen { log, value: events } })
}

fn outcome(mut row: Columns<'_>, events: &[Event], rules: Rules) -> Result<Outcome> {
    let (name, holder): (&str, _) = (row.get()?, row.get()?);
    Ok(match (name, holder) {
        ("done", _) => Ok(Applied::Done),
        ("posted", _) => Ok(Applied::Posted(row.sighting()?.into())),
        ("requested", _) => Ok(Applied::Requested),
        ("swept", _) => Ok(Applied::Swept(events.iter().map(|event| event.change).collect())),
        ("suspended", _) => Err(Refusal::Suspended),
        ("erasing", _) => Err(Refusal::Erasing),
        ("followee_erasing", _) => Err(Refusal::FolloweeErasing),
        ("external_id_in_use", Some(holder)) => Err(Refusal::ExternalIdInUse(holder)),
        ("key_reused", _) => Err(Refusal::KeyReused),
        ("key_of_deleted_post", _) => Err(Refusal::KeyOfDeletedPost),
        ("no_such_post", _) => Err(Refusal::NoSuchPost),
        ("no_such_parent", _) => Err(Refusal::NoSuchParent),
        ("not_author", _) => Err(Refusal::NotAuthor),
        ("empty_post", _) => Err(Refusal::EmptyPost),
        ("self_follow", _) => Err(Refusal::SelfFollow),
        ("self_block", _) => Err(Refusal::SelfBlock),
        ("blocked", _) => Err(Refusal::Blocked),
        ("no_such_request", _) => Err(Refusal::NoSuchRequest),
        ("too_many_followees", _) => Err(Refusal::TooManyFollowees(rules.max_followees)),
        ("too_many_requests", _) => Err(Refusal::TooManyRequests(rules.max_requests)),
        _ => return Err(StoreError::new(format!("a write has the unknown outcome {name}"))),
    })
}
