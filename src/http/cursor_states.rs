//! What cursors remember, as numbers. Clients keep cursors across upgrades, so no number ever changes its meaning.

use crate::feed::{NotificationWalk, Path, ProfileWalk, Walk};
use crate::model::{Filter, KindId, NotificationTypes, Position, ReactionPlace, Span, UserKey};
use crate::ranking::{Order, RankedWalk, Remainder};

/// How far a list has been read.
pub trait CursorState: Sized {
    fn to_numbers(&self) -> Vec<u64>;
    fn from_numbers(numbers: &[u64]) -> Option<Self>;
}

fn flag(bit: u64, is_set: bool) -> u64 {
    if is_set { bit } else { 0 }
}

// A filter is these flags with the number of its kinds above them, and then its kinds.
const WITH_REPLIES: u64 = 1;
const WITHOUT_REPOSTS: u64 = 2;
const KINDS_SHIFT: u32 = 2;

fn filter_numbers(filter: &Filter) -> impl Iterator<Item = u64> {
    let flags =
        flag(WITH_REPLIES, filter.with_replies) | flag(WITHOUT_REPOSTS, !filter.with_reposts);
    [flags | (filter.kinds().count() as u64) << KINDS_SHIFT]
        .into_iter()
        .chain(filter.kinds().map(KindId::get))
}

/// Returns the filter at the start of the numbers, and the numbers after it.
fn read_filter(numbers: &[u64]) -> Option<(Filter, &[u64])> {
    let (flags, rest) = numbers.split_first()?;
    let (kinds, rest) = rest.split_at_checked((flags >> KINDS_SHIFT).try_into().ok()?)?;
    let mut filter =
        Filter::EVERYTHING.with_kinds(kinds.iter().copied().filter_map(KindId::new))?;
    filter.with_replies = flags & WITH_REPLIES > 0;
    filter.with_reposts = flags & WITHOUT_REPOSTS == 0;
    Some((filter, rest))
}

/// A walk through the home feed. The cursor records whether it is ranked, so later pages keep the
/// mode of the first.
#[derive(Debug, PartialEq)]
pub enum HomeWalk {
    Chronological(Walk),
    Ranked(RankedWalk),
}

const RANKED_REMAINDER: u64 = 1;
const MERGED_REMAINDER: u64 = 2;
const POLL: u64 = 4;
const FILTERED: u64 = 8;
const CHRONOLOGICAL: u64 = 16;

/// A walk is three numbers. If it is filtered or ranked, its flags follow, and then its filter if it has one.
fn walk_numbers(walk: &Walk, flags: u64) -> Vec<u64> {
    let newest_id = walk.newest_id.unwrap_or_default();
    let mut numbers = vec![walk.span.above.get(), walk.span.through.get(), newest_id.get()];
    if walk.filter != Filter::EVERYTHING {
        numbers.extend([flags | FILTERED].into_iter().chain(filter_numbers(&walk.filter)));
    } else if flags != CHRONOLOGICAL {
        numbers.push(flags);
    }
    numbers
}

impl CursorState for Walk {
    fn to_numbers(&self) -> Vec<u64> {
        walk_numbers(self, CHRONOLOGICAL)
    }

    fn from_numbers(numbers: &[u64]) -> Option<Self> {
        if let HomeWalk::Chronological(walk) = HomeWalk::from_numbers(numbers)? {
            Some(walk)
        } else {
            None
        }
    }
}

/// A ranked walk ends with the ids that it has not shown yet.
impl CursorState for HomeWalk {
    fn to_numbers(&self) -> Vec<u64> {
        let RankedWalk { remainder, below, is_poll } = match self {
            Self::Chronological(walk) => return walk.to_numbers(),
            Self::Ranked(walk) => walk,
        };
        let flags = flag(RANKED_REMAINDER, remainder.order == Order::Ranked)
            | flag(MERGED_REMAINDER, remainder.path == Path::Merged)
            | flag(POLL, *is_poll);
        walk_numbers(below, flags)
            .into_iter()
            .chain(remainder.ids.iter().map(|id| id.get()))
            .collect()
    }

    fn from_numbers(numbers: &[u64]) -> Option<Self> {
        let (walk, more) = numbers.split_first_chunk()?;
        let [above, through, newest_id] = walk.map(Position::new);
        let (flags, more) = more.split_first().unwrap_or((&CHRONOLOGICAL, &[]));
        let (filter, ids) =
            if flags & FILTERED > 0 { read_filter(more)? } else { (Filter::EVERYTHING, more) };
        let walk = Walk { span: Span { above: above?, through: through? }, newest_id, filter };
        if flags & CHRONOLOGICAL > 0 {
            return Some(Self::Chronological(walk));
        }
        let remainder = Remainder {
            ids: ids.iter().copied().map(Position::new).collect::<Option<_>>()?,
            order: if flags & RANKED_REMAINDER > 0 { Order::Ranked } else { Order::Chronological },
            path: if flags & MERGED_REMAINDER > 0 { Path::Merged } else { Path::Precomputed },
        };
        Some(Self::Ranked(RankedWalk { remainder, below: walk, is_poll: flags & POLL > 0 }))
    }
}

impl CursorState for ProfileWalk {
    fn to_numbers(&self) -> Vec<u64> {
        [self.last.unwrap_or(Position::MAX).get()]
            .into_iter()
            .chain(filter_numbers(&self.filter))
            .collect()
    }

    fn from_numbers(numbers: &[u64]) -> Option<Self> {
        let (&last, filter) = numbers.split_first()?;
        Some(Self { last: Some(Position::new(last)?), filter: read_filter(filter)?.0 })
    }
}

impl CursorState for NotificationWalk {
    fn to_numbers(&self) -> Vec<u64> {
        let positions =
            [self.span.above, self.span.through, self.newest_id.unwrap_or_default(), self.began];
        let positions = positions.iter().chain(&self.deferred).map(|it| it.get());
        [self.types.bits().into()].into_iter().chain(positions).collect()
    }

    fn from_numbers(numbers: &[u64]) -> Option<Self> {
        let (&types, positions) = numbers.split_first()?;
        let positions: Vec<_> =
            positions.iter().copied().map(Position::new).collect::<Option<_>>()?;
        let (&[above, through, newest_id, began], deferred) = positions.split_first_chunk()?;
        Some(Self {
            span: Span { above, through },
            types: NotificationTypes::from_bits(types.try_into().ok()?),
            newest_id: Some(newest_id),
            began,
            deferred: deferred.into(),
        })
    }
}

impl CursorState for ReactionPlace {
    fn to_numbers(&self) -> Vec<u64> {
        [self.position.to_numbers(), self.user.to_numbers()].concat()
    }

    fn from_numbers(numbers: &[u64]) -> Option<Self> {
        Some(Self {
            position: Position::from_numbers(numbers)?,
            user: UserKey::from_numbers(numbers.get(1..)?)?,
        })
    }
}

impl CursorState for Position {
    fn to_numbers(&self) -> Vec<u64> {
        vec![self.get()]
    }

    fn from_numbers(numbers: &[u64]) -> Option<Self> {
        Self::new(*numbers.first()?)
    }
}

impl CursorState for UserKey {
    fn to_numbers(&self) -> Vec<u64> {
        vec![self.get().into()]
    }

    fn from_numbers(numbers: &[u64]) -> Option<Self> {
        Self::new((*numbers.first()?).try_into().ok()?)
    }
}
