//! Cursors: a version, some numbers and a signature, in base64url.
//!
//! The numbers are encrypted so that they reveal nothing hidden. A page that stops among hidden posts
//! has the id of one of them in its cursor.
//!
//! The signature covers the list and the reader, so a cursor need not carry them. Clients keep
//! cursors across upgrades, so the bytes of a version never change meaning.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use constant_time_eq::constant_time_eq;

use super::error::{Code, Problem};
use crate::feed::{Path, ProfileWalk, Walk};
use crate::model::{Position, PostRef, Span, UserId, UserKey, UserList};
use crate::ranking::{Order, RankedWalk, Remainder};

/// Its last number is the log position at which it was issued.
const VERSION: u8 = 3;
/// The earlier versions have no position, and the first is not encrypted. They are accepted, but never issued.
const VERSION_WITHOUT_POSITION: u8 = 2;
const PLAIN_VERSION: u8 = 1;
const SIGNATURE_BYTES: usize = 16;

#[derive(Clone, Copy)]
pub enum List<'a> {
    Home,
    PostsOf(&'a UserId),
    RepliesTo(&'a PostRef),
    ThreadOf(&'a PostRef),
    AncestorsOf(&'a PostRef),
    Users(&'a UserId, UserList),
}

/// What a cursor remembers about how far a list has been read, convertible to and from numbers.
pub trait CursorState: Sized {
    fn to_numbers(&self) -> Vec<u64>;
    fn from_numbers(numbers: &[u64]) -> Option<Self>;
}

pub struct Cursors {
    key: [u8; 32],
}

impl Cursors {
    pub fn new(key: [u8; 32]) -> Self {
        Self { key }
    }

    /// The cursors of one list, as one reader sees it.
    pub fn of<'a>(&'a self, list: List<'a>, reader: &'a UserId) -> ListCursors<'a> {
        ListCursors { key: &self.key, list, reader }
    }
}

pub struct ListCursors<'a> {
    key: &'a [u8; 32],
    list: List<'a>,
    reader: &'a UserId,
}

impl ListCursors<'_> {
    pub fn seal(&self, state: &impl CursorState, position: Position) -> String {
        let numbers = state.to_numbers();
        let mut bytes =
            Vec::with_capacity(1 + size_of_val(&*numbers) + size_of::<u64>() + SIGNATURE_BYTES);
        bytes.push(VERSION);
        bytes.extend(numbers.into_iter().chain([position.get()]).flat_map(u64::to_be_bytes));
        let signature = &self.sign(&bytes).as_bytes()[..SIGNATURE_BYTES].to_owned();
        self.encrypt_or_decrypt(&mut bytes[1..], signature);
        bytes.extend_from_slice(signature);
        URL_SAFE_NO_PAD.encode(bytes)
    }

    pub fn open<P: CursorState>(
        &self,
        cursor: Option<&str>,
    ) -> Result<Option<(P, Position)>, Problem> {
        let refuse = || {
            Problem::new(Code::InvalidCursor, "cursor: is not one that this list gave to this user")
        };
        cursor.map(|cursor| self.decode(cursor).ok_or_else(refuse)).transpose()
    }

    fn decode<P: CursorState>(&self, cursor: &str) -> Option<(P, Position)> {
        let mut bytes = URL_SAFE_NO_PAD.decode(cursor).ok()?;
        let (signed, signature) = bytes.split_last_chunk_mut::<SIGNATURE_BYTES>()?;
        match signed.split_first_mut()? {
            (&mut (VERSION | VERSION_WITHOUT_POSITION), numbers) => {
                self.encrypt_or_decrypt(numbers, signature)
            }
            (&mut PLAIN_VERSION, _) => {}
            _ => return None,
        }
        if !constant_time_eq(signature, &self.sign(signed).as_bytes()[..SIGNATURE_BYTES]) {
            return None;
        }
        let (numbers, []) = signed.get(1..)?.as_chunks() else { return None };
        let mut numbers: Vec<_> = numbers.iter().copied().map(u64::from_be_bytes).collect();
        let position = if signed[0] == VERSION { numbers.pop()? } else { 0 };
        Some((P::from_numbers(&numbers)?, Position::new(position)?))
    }

    /// The signature serves as the nonce, as in the SIV construction. No list's name begins like this
    /// input, so the key stream is never a signature.
    fn encrypt_or_decrypt(&self, bytes: &mut [u8], signature: &[u8]) {
        let mut stream = vec![0; bytes.len()];
        let mut hasher = blake3::Hasher::new_keyed(self.key);
        hasher.update(b"\0").update(signature).finalize_xof().fill(&mut stream);
        bytes.iter_mut().zip(stream).for_each(|(byte, key)| *byte ^= key);
    }

    fn sign(&self, bytes: &[u8]) -> blake3::Hash {
        let post = match self.list {
            List::RepliesTo(post) | List::ThreadOf(post) | List::AncestorsOf(post) => {
                post.to_string()
            }
            _ => String::new(),
        };
        let (list, owner) = match self.list {
            List::Home => ("home", self.reader.as_str()),
            List::PostsOf(author) => ("posts", author.as_str()),
            List::RepliesTo(_) => ("replies", &*post),
            List::ThreadOf(_) => ("thread", &*post),
            List::AncestorsOf(_) => ("ancestors", &*post),
            List::Users(user, UserList::Followers) => ("followers", user.as_str()),
            List::Users(user, UserList::Following) => ("following", user.as_str()),
            List::Users(user, UserList::Requests) => ("requests", user.as_str()),
            List::Users(user, UserList::Blocks) => ("blocks", user.as_str()),
            List::Users(user, UserList::Mutes) => ("mutes", user.as_str()),
        };
        let mut hasher = blake3::Hasher::new_keyed(self.key);
        // No id has control characters, so the separator is unambiguous.
        for part in [list, owner, self.reader.as_str()] {
            hasher.update(part.as_bytes()).update(b"\0");
        }
        hasher.update(bytes).finalize()
    }
}

impl CursorState for Walk {
    fn to_numbers(&self) -> Vec<u64> {
        let newest_id = self.newest_id.unwrap_or_default();
        vec![self.span.above.get(), self.span.through.get(), newest_id.get()]
    }

    fn from_numbers(numbers: &[u64]) -> Option<Self> {
        let [above, through, newest_id] = <[u64; 3]>::try_from(numbers).ok()?.map(Position::new);
        Some(Self { span: Span { above: above?, through: through? }, newest_id })
    }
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

/// A ranked walk is encoded as the three numbers of a chronological one, then its flags, and then the
/// ids that it has not shown yet.
impl CursorState for HomeWalk {
    fn to_numbers(&self) -> Vec<u64> {
        let RankedWalk { remainder, below, is_poll } = match self {
            Self::Chronological(walk) => return walk.to_numbers(),
            Self::Ranked(walk) => walk,
        };
        let flag = |bit, is_set| if is_set { bit } else { 0 };
        let flags = flag(RANKED_REMAINDER, remainder.order == Order::Ranked)
            | flag(MERGED_REMAINDER, remainder.path == Path::Merged)
            | flag(POLL, *is_poll);
        below
            .to_numbers()
            .into_iter()
            .chain([flags])
            .chain(remainder.ids.iter().map(|id| id.get()))
            .collect()
    }

    fn from_numbers(numbers: &[u64]) -> Option<Self> {
        let (walk, more) = numbers.split_at_checked(3)?;
        let walk = Walk::from_numbers(walk)?;
        let Some((flags, ids)) = more.split_first() else { return Some(Self::Chronological(walk)) };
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
        vec![self.last.unwrap_or(Position::MAX).get(), self.with_replies.into()]
    }

    fn from_numbers(numbers: &[u64]) -> Option<Self> {
        let &[last, with_replies] = numbers else { return None };
        Some(Self { last: Some(Position::new(last)?), with_replies: with_replies > 0 })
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

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Position = Position::MAX;

    fn walk() -> Walk {
        let span = Span { above: Position::at(1), through: Position::at(2) };
        Walk { span, newest_id: Some(Position::MAX) }
    }

    #[test]
    fn the_format_is_stable() {
        let (cursors, ana) = (Cursors::new([7; 32]), "ana".parse().unwrap());
        let home = cursors.of(List::Home, &ana);
        let plain = "AQAAAAAAIAAAAAAAAABAAAB__________9nW_POgT97iHb55BWNL9ZM";
        let encrypted = "AvhWWmOhzjAUumJE0YQTqT5WV5wUzHE3deseLNhGSc-j7S3v-vrug5k";
        let current = "A5xsuivLmdjjdqy-TnWzlvRVezrhtFBp-1bRMpXXcH5AAMF0hwugEMa9tXaxluInDQ";
        assert_eq!(home.seal(&walk(), NOW), current);
        assert_eq!(home.decode(current), Some((walk(), NOW)));
        assert_eq!(
            [home.decode(plain), home.decode(encrypted)],
            [Some((walk(), Position::ZERO)); 2]
        );
    }

    fn ranked(ids: Vec<Position>, order: Order, path: Path, is_poll: bool) -> HomeWalk {
        HomeWalk::Ranked(RankedWalk {
            remainder: Remainder { ids, order, path },
            below: walk(),
            is_poll,
        })
    }

    #[test]
    fn a_ranked_cursor_is_stable_and_keeps_all_of_its_walk() {
        let (cursors, ana) = (Cursors::new([7; 32]), "ana".parse().unwrap());
        let (home, ids) = (cursors.of(List::Home, &ana), vec![Position::at(3), Position::at(4)]);
        let pinned = ranked(ids.clone(), Order::Ranked, Path::Merged, false);
        let plain = "AQAAAAAAIAAAAAAAAABAAAB__________wAAAAAAAAADAAAAAABgAAAAAAAAAIAAAPYq3VzYzjleRPh7qC-5ltM";
        assert_eq!(home.decode(plain).map(|(walk, _)| walk).as_ref(), Some(&pinned));
        for walk in [
            pinned,
            ranked(ids, Order::Chronological, Path::Merged, true),
            ranked(Vec::new(), Order::Ranked, Path::Precomputed, false),
        ] {
            assert_eq!(home.decode(&home.seal(&walk, NOW)), Some((walk, NOW)));
        }
        assert_eq!(
            home.decode(&home.seal(&walk(), NOW)),
            Some((HomeWalk::Chronological(walk()), NOW))
        );
    }

    /// Ids that are prefixes and joins of each other, to find any two lists that sign alike.
    const IDS: [&str; 6] = ["1", "11", "ana", "anaana", "ext:1", "é"];

    #[test]
    fn a_cursor_opens_only_whole_and_only_for_its_key_list_and_reader() {
        let users = IDS.map(|id| id.parse::<UserId>().unwrap());
        let posts = ["1", "11", "ext:1", "ext:ana"].map(|id| id.parse::<PostRef>().unwrap());
        let mut lists: Vec<_> = posts.iter().map(List::RepliesTo).chain([List::Home]).collect();
        for user in &users {
            use UserList::*;
            lists.extend(
                [Followers, Following, Requests, Blocks, Mutes].map(|it| List::Users(user, it)),
            );
            lists.push(List::PostsOf(user));
        }
        let keys = [Cursors::new([7; 32]), Cursors::new([8; 32])];
        let mut all = Vec::new();
        for cursors in &keys {
            all.extend(
                lists.iter().flat_map(|&list| users.iter().map(move |user| cursors.of(list, user))),
            );
        }

        let mut rng = fastrand::Rng::with_seed(1);
        for (index, list_cursors) in all.iter().enumerate() {
            let mut position = || Position::new(rng.u64(..) >> rng.u32(1..64)).unwrap();
            let span = Span { above: position(), through: position() };
            let walk = Walk { span, newest_id: Some(position()) };
            let profile = ProfileWalk { last: Some(position()), with_replies: index % 2 == 0 };
            let key = UserKey::nth(index as u32).unwrap();
            assert_eq!(
                list_cursors.decode(&list_cursors.seal(&profile, NOW)),
                Some((profile, NOW))
            );
            assert_eq!(
                list_cursors.decode(&list_cursors.seal(&span.above, NOW)),
                Some((span.above, NOW))
            );
            assert_eq!(list_cursors.decode(&list_cursors.seal(&key, NOW)), Some((key, NOW)));

            let cursor = list_cursors.seal(&walk, NOW);
            for (other, elsewhere) in all.iter().enumerate() {
                assert_eq!(elsewhere.decode(&cursor), (other == index).then_some((walk, NOW)));
            }
            for at in 0..cursor.len() {
                let (start, end) = cursor.split_at(at);
                let letter = if rng.bool() { rng.alphanumeric() } else { rng.char(..) };
                let changed = [
                    start.into(),
                    format!("{start}{letter}{end}"),
                    format!("{start}{letter}{}", &end[1..]),
                ];
                for changed in changed.iter().filter(|&changed| *changed != cursor) {
                    assert_eq!(list_cursors.decode::<Walk>(changed), None, "{changed}");
                }
            }
        }
    }
}
