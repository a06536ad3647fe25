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

use super::cursor_states::CursorState;
use super::error::{Code, Problem};
use crate::model::{ChannelId, Position, PostRef, Reaction, UserId, UserList};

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
    Reactors(&'a PostRef, Reaction),
    PostsIn(&'a ChannelId),
    FollowedChannels,
    Notifications,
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
            List::RepliesTo(post)
            | List::ThreadOf(post)
            | List::AncestorsOf(post)
            | List::Reactors(post, _) => post.to_string(),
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
            List::Users(channel, UserList::Members) => ("members", channel.as_str()),
            List::Reactors(_, Reaction::Like) => ("likes", &*post),
            List::Reactors(_, Reaction::Repost) => ("reposts", &*post),
            List::PostsIn(channel) => ("channel", channel.as_str()),
            List::FollowedChannels => ("channels", self.reader.as_str()),
            List::Notifications => ("notifications", self.reader.as_str()),
        };
        let mut hasher = blake3::Hasher::new_keyed(self.key);
        // No id has control characters, so the separator is unambiguous.
        for part in [list, owner, self.reader.as_str()] {
            hasher.update(part.as_bytes()).update(b"\0");
        }
        hasher.update(bytes).finalize()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::feed::{Path, ProfileWalk, Walk};
    use crate::http::cursor_states::HomeWalk;
    use crate::model::{Filter, KindId, Span, UserKey};
    use crate::ranking::{Order, RankedWalk, Remainder};

    const NOW: Position = Position::MAX;

    fn walk() -> Walk {
        let span = Span { above: Position::at(1), through: Position::at(2) };
        Walk { span, newest_id: Some(Position::MAX), filter: Filter::EVERYTHING }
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
            let kinds = (0..index % 9).filter_map(|_| KindId::new(position().get()));
            let mut filter = Filter::EVERYTHING.with_kinds(kinds).unwrap();
            (filter.with_replies, filter.with_reposts) = (index % 2 == 0, index % 5 > 0);
            let walk = Walk { span, newest_id: Some(position()), filter };
            let profile = ProfileWalk { last: Some(position()), filter };
            let remainder = Remainder { ids: vec![position(); index % 3], ..Remainder::NOTHING };
            let ranked = HomeWalk::Ranked(RankedWalk { remainder, below: walk, is_poll: false });
            assert_eq!(list_cursors.decode(&list_cursors.seal(&ranked, NOW)), Some((ranked, NOW)));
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
