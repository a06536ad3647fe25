//! Cursors: a version, some numbers and a signature, in base64url.
//!
//! The signature covers the list and the reader, so a cursor need not carry them. Clients keep
//! cursors across upgrades, so the bytes of a version never change meaning.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use constant_time_eq::constant_time_eq;

use super::error::{Code, Problem};
use crate::feed::Walk;
use crate::model::{Position, Span, UserId, UserKey};
use crate::store::Side;

const VERSION: u8 = 1;
const SIGNATURE_BYTES: usize = 16;

#[derive(Clone, Copy)]
pub enum List<'a> {
    Home,
    PostsOf(&'a UserId),
    Neighbours(&'a UserId, Side),
}

/// A place in a list.
pub trait Place: Sized {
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
    pub fn of<'a>(&'a self, list: List<'a>, reader: &'a UserId) -> Bound<'a> {
        Bound { key: &self.key, list, reader }
    }
}

pub struct Bound<'a> {
    key: &'a [u8; 32],
    list: List<'a>,
    reader: &'a UserId,
}

impl Bound<'_> {
    pub fn seal(&self, place: &impl Place) -> String {
        let mut bytes = Vec::with_capacity(64);
        bytes.push(VERSION);
        bytes.extend(place.to_numbers().iter().flat_map(|number| number.to_be_bytes()));
        bytes.extend_from_slice(&self.sign(&bytes).as_bytes()[..SIGNATURE_BYTES]);
        URL_SAFE_NO_PAD.encode(bytes)
    }

    pub fn open<P: Place>(&self, cursor: Option<&str>) -> Result<Option<P>, Problem> {
        let refuse = || {
            Problem::new(Code::InvalidCursor, "cursor: is not one that this list gave to this user")
        };
        cursor.map(|cursor| self.decode(cursor).ok_or_else(refuse)).transpose()
    }

    fn decode<P: Place>(&self, cursor: &str) -> Option<P> {
        let bytes = URL_SAFE_NO_PAD.decode(cursor).ok()?;
        let (signed, signature) = bytes.split_last_chunk::<SIGNATURE_BYTES>()?;
        if !constant_time_eq(signature, &self.sign(signed).as_bytes()[..SIGNATURE_BYTES]) {
            return None;
        }
        let (numbers, []) = signed.strip_prefix(&[VERSION])?.as_chunks() else { return None };
        P::from_numbers(&numbers.iter().copied().map(u64::from_be_bytes).collect::<Vec<_>>())
    }

    fn sign(&self, bytes: &[u8]) -> blake3::Hash {
        let (list, owner) = match self.list {
            List::Home => ("home", self.reader),
            List::PostsOf(author) => ("posts", author),
            List::Neighbours(user, Side::Followers) => ("followers", user),
            List::Neighbours(user, Side::Following) => ("following", user),
        };
        let mut hasher = blake3::Hasher::new_keyed(self.key);
        // A user id has no control characters, so the separator is unambiguous.
        for part in [list, owner.as_str(), self.reader.as_str()] {
            hasher.update(part.as_bytes()).update(b"\0");
        }
        hasher.update(bytes).finalize()
    }
}

impl Place for Walk {
    fn to_numbers(&self) -> Vec<u64> {
        let newest_id = self.newest_id.unwrap_or_default();
        vec![self.span.above.get(), self.span.through.get(), newest_id.get()]
    }

    fn from_numbers(numbers: &[u64]) -> Option<Self> {
        let [above, through, newest_id] = <[u64; 3]>::try_from(numbers).ok()?.map(Position::new);
        Some(Self { span: Span { above: above?, through: through? }, newest_id })
    }
}

impl Place for Position {
    fn to_numbers(&self) -> Vec<u64> {
        vec![self.get()]
    }

    fn from_numbers(numbers: &[u64]) -> Option<Self> {
        Self::new(*numbers.first()?)
    }
}

impl Place for UserKey {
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

    fn walk() -> Walk {
        let span = Span { above: Position::at(1), through: Position::at(2) };
        Walk { span, newest_id: Some(Position::MAX) }
    }

    #[test]
    fn the_format_is_stable() {
        let (cursors, ana) = (Cursors::new([7; 32]), "ana".parse().unwrap());
        let cursor = "AQAAAAAAIAAAAAAAAABAAAB__________9nW_POgT97iHb55BWNL9ZM";
        assert_eq!(cursors.of(List::Home, &ana).seal(&walk()), cursor);
        assert_eq!(cursors.of(List::Home, &ana).decode(cursor), Some(walk()));
    }

    #[test]
    fn any_change_or_cut_is_refused() {
        let (cursors, ana) = (Cursors::new([7; 32]), "ana".parse().unwrap());
        let home = cursors.of(List::Home, &ana);
        let cursor = home.seal(&walk());
        for index in 0..cursor.len() {
            assert_eq!(home.decode::<Walk>(&cursor[..index]), None);
            for letter in ('A'..='Z').filter(|&letter| !cursor[index..].starts_with(letter)) {
                let changed = format!("{}{letter}{}", &cursor[..index], &cursor[index + 1..]);
                assert_eq!(home.decode::<Walk>(&changed), None, "{changed}");
            }
        }
        assert_eq!(Cursors::new([8; 32]).of(List::Home, &ana).decode::<Walk>(&cursor), None);
    }
}
