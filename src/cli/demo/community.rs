//! Makes up people, whom they follow and what they say.

use anyhow::Result;
use fastrand::Rng;

use crate::model::{Draft, UserId};
use crate::settings::Limits;
use crate::store::DatedPost;
use crate::write::PostFields;

/// Most people follow these accounts, so their posts are pulled.
pub const POPULAR: [&str; 3] = ["city_news", "weather_desk", "night_sky"];
/// The demo's pull threshold. The popular accounts have more followers than this, and everyone else
/// has fewer.
pub const PULL_FOLLOWERS: u64 = 150;
pub const READER: &str = NAMES[0];

const NAMES: [&str; 20] = [
    "ana", "bo", "chidi", "dara", "emre", "fen", "gita", "hugo", "ines", "jun", "kofi", "lena",
    "mateo", "noor", "oskar", "pia", "quinn", "rui", "sana", "tove",
];
const PEOPLE: usize = 300;
const FOLLOWEES_EACH: usize = 25;
const HISTORY_POSTS: u64 = 5_000;
const HISTORY_MS: u64 = 3 * 86_400_000;

const DID: [&str; 8] = [
    "Finally finished",
    "Just started on",
    "Gave up on",
    "Spent all morning on",
    "Cannot stop thinking about",
    "Took photos of",
    "Looking for help with",
    "Rather proud of",
];
const WHAT: [&str; 8] = [
    "the balcony garden",
    "a very slow sourdough",
    "the old bicycle",
    "chapter nine",
    "a flaky test",
    "the kitchen shelves",
    "a thousand-piece puzzle",
    "the marathon plan",
];
const REMARK: [&str; 6] =
    ["", " No regrets.", " Send coffee.", " More tomorrow.", " Worth it.", " Do not ask."];
const BULLETINS: [[&str; 3]; 3] = [
    ["The harbour bridge reopens", "The library stays open late", "Tram 4 is diverted"],
    ["Light rain is likely", "Fog should clear", "A cold front arrives"],
    ["Jupiter is bright in the east", "A meteor shower peaks", "The moon passes Saturn"],
];
const WHEN: [&str; 4] = ["tonight", "tomorrow", "on Friday", "this weekend"];

pub struct Community {
    pub people: Vec<UserId>,
    popular: Vec<UserId>,
    rng: Rng,
}

impl Community {
    pub fn new() -> Result<Self> {
        let name = |n: usize| match (NAMES[n % NAMES.len()], n / NAMES.len()) {
            (name, 0) => name.parse(),
            (name, number) => format!("{name}{number}").parse(),
        };
        let people = (0..PEOPLE).map(name).collect::<Result<_, _>>()?;
        let popular = POPULAR.iter().map(|id| id.parse()).collect::<Result<_, _>>()?;
        Ok(Self { people, popular, rng: Rng::with_seed(7410) })
    }

    pub fn follows(&mut self) -> Vec<(UserId, UserId)> {
        let mut follows = Vec::new();
        for follower in &self.people {
            let others = self.people.iter().filter(|&other| other != follower);
            let mut followees = self.rng.choose_multiple(others, FOLLOWEES_EACH);
            let is_reader = follower.as_str() == READER;
            followees.extend(self.popular.iter().filter(|_| is_reader || self.rng.f32() < 0.8));
            follows.extend(followees.into_iter().map(|other| (follower.clone(), other.clone())));
        }
        follows
    }

    pub fn history(&mut self, now_ms: u64) -> Result<Vec<DatedPost>> {
        let dated = |line| {
            let (author, draft) = self.post()?;
            let created_ms = now_ms.saturating_sub(self.rng.u64(1..HISTORY_MS));
            Ok(DatedPost { line, author, created_ms, draft })
        };
        (0..HISTORY_POSTS).map(dated).collect()
    }

    pub fn post(&mut self) -> Result<(UserId, Draft)> {
        let rng = &mut self.rng;
        let (author, text) = if rng.f32() < 0.04 {
            let account = rng.usize(..POPULAR.len());
            (
                &self.popular[account],
                format!("{} {}.", pick(rng, &BULLETINS[account]), pick(rng, &WHEN)),
            )
        } else {
            let text = format!("{} {}.{}", pick(rng, &DID), pick(rng, &WHAT), pick(rng, &REMARK));
            (pick(rng, &self.people), text)
        };
        let fields = PostFields { text: Some(text), ..PostFields::default() };
        Ok((author.clone(), fields.validate(&Limits::default())?))
    }
}

fn pick<'a, T>(rng: &mut Rng, from: &'a [T]) -> &'a T {
    &from[rng.usize(..from.len())]
}
