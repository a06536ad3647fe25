//! Makes up people, whom and what they follow, and what they say, like and repost.

use anyhow::Result;
use fastrand::Rng;

use crate::model::{Access, ChannelEdit, ChannelId, Draft, Edge, PostRef, Reaction, UserId};
use crate::settings::Limits;
use crate::store::{Action, DatedPost, ImportPart, PastChannel, PastReaction, Write};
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

/// Each with its name. All people may post to the first two, and only members to the others.
const CHANNELS: [(&str, &str, Access); 4] = [
    ("makers", "Makers", Access::Open),
    ("slow-living", "Slow living", Access::Open),
    ("town-hall", "Town hall", Access::Restricted),
    ("book-club", "Book club", Access::Private),
];
/// The first so many people are members of every channel. The reader is one of them.
const MEMBERS: usize = 12;
const KINDS: [&str; 3] = ["project", "photo", "question"];
const HISTORY_REPOSTS: u64 = 600;
/// A repost or a quote is of one of the latest so many posts.
const SHARED_POSTS: usize = 300;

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
const ANSWERS: [&str; 3] = ["Welcome!", "How do you like it?", "Tell us more."];
/// The external id of the post that others like and answer.
const READERS_POST: &str = "demo-hello";
const FIRST_NOTIFICATIONS: usize = 20;
const WHEN: [&str; 4] = ["tonight", "tomorrow", "on Friday", "this weekend"];

pub struct Community {
    pub people: Vec<UserId>,
    popular: Vec<UserId>,
    channels: Vec<ChannelId>,
    /// The external ids of the latest posts that everyone may see, oldest first.
    shareable: Vec<String>,
    posts_made: u64,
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
        let channels =
            CHANNELS.iter().map(|(id, ..)| id.parse().map(ChannelId)).collect::<Result<_, _>>()?;
        Ok(Self {
            people,
            popular,
            channels,
            shareable: Vec::new(),
            posts_made: 0,
            rng: Rng::with_seed(7410),
        })
    }

    /// Three imports, each of which needs what those before it have stored.
    pub fn past(&mut self, now_ms: u64) -> Result<[Vec<ImportPart>; 3]> {
        let channel = |(id, (_, name, access)): (&ChannelId, (_, &str, _))| {
            let fields =
                ChannelEdit { access: Some(access), name: Some(Some(name.into())), data: None };
            PastChannel { line: 0, id: id.clone(), fields }
        };
        let channels = self.channels.iter().zip(CHANNELS).map(channel).collect();
        let with_each_channel = |user: &UserId| {
            self.channels.iter().map(|it| (user.clone(), it.0.clone())).collect::<Vec<_>>()
        };
        let members: Vec<_> = self.people[..MEMBERS].iter().flat_map(with_each_channel).collect();
        let followers = self.people[..PEOPLE / 4].iter().flat_map(with_each_channel).collect();
        let graph = vec![
            ImportPart::Edges(Edge::Follow, self.follows()),
            ImportPart::Edges(Edge::Member, members),
            // The import leaves out the follows of a private channel by others than its members.
            ImportPart::Edges(Edge::ChannelFollow, followers),
            ImportPart::Posts(self.history(now_ms)?),
        ];
        let repost = |line| {
            let (user, external_id) =
                (pick(&mut self.rng, &self.people).clone(), self.shared_post()?);
            let created_ms = Some(now_ms.saturating_sub(self.rng.u64(1..HISTORY_MS / 24)));
            Some(PastReaction { line, user, external_id, created_ms })
        };
        let reposts = (0..HISTORY_REPOSTS).filter_map(repost).collect();
        Ok([
            vec![ImportPart::Channels(channels)],
            graph,
            vec![ImportPart::Reactions(Reaction::Repost, reposts)],
        ])
    }

    /// What someone does next: mostly a post, now and then a repost, and sometimes a thing that notifies the reader.
    pub fn next_write(&mut self) -> Result<Write> {
        if self.rng.f32() < 0.05 {
            return self.attention_for_reader();
        }
        if let Some(original) = self.shared_post().filter(|_| self.rng.f32() < 0.12) {
            let reposter = pick(&mut self.rng, &self.people).clone();
            return Ok(Write::By(reposter, Action::Repost(PostRef::External(original))));
        }
        let (author, draft) = self.post()?;
        Ok(Write::By(author, Action::Post { draft, idempotency_key: None }))
    }

    /// The reader's post, and some likes, replies, mentions and follows, so that they have notifications from the start.
    pub fn first_writes(&mut self) -> Result<Vec<Write>> {
        let fields = PostFields {
            text: Some("Trying out Fanline.".into()),
            external_id: Some(READERS_POST.into()),
            ..PostFields::default()
        };
        let post =
            Action::Post { draft: fields.validate(&Limits::default())?, idempotency_key: None };
        let post = Ok(Write::By(READER.parse()?, post));
        [post]
            .into_iter()
            .chain((0..FIRST_NOTIFICATIONS).map(|_| self.attention_for_reader()))
            .collect()
    }

    fn attention_for_reader(&mut self) -> Result<Write> {
        let (actor, post) = (
            pick(&mut self.rng, &self.people[1..]).clone(),
            PostRef::External(READERS_POST.into()),
        );
        let say = |text: &str, reply_to, mentions| -> Result<Action> {
            let fields =
                PostFields { text: Some(text.into()), reply_to, mentions, ..PostFields::default() };
            Ok(Action::Post { draft: fields.validate(&Limits::default())?, idempotency_key: None })
        };
        let action = match self.rng.u8(..10) {
            0 => say(ANSWERS[self.rng.usize(..ANSWERS.len())], Some(post), Vec::new())?,
            1 => say(&format!("Has @{READER} seen this?"), None, vec![READER.parse()?])?,
            2 => Action::Repost(post),
            3 | 4 => Action::Follow(READER.parse()?),
            _ => Action::Like(post),
        };
        Ok(Write::By(actor, action))
    }

    fn shared_post(&mut self) -> Option<String> {
        self.rng.choice(&self.shareable).cloned()
    }

    fn follows(&mut self) -> Vec<(UserId, UserId)> {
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

    fn history(&mut self, now_ms: u64) -> Result<Vec<DatedPost>> {
        let dated = |line| {
            let (author, draft) = self.post()?;
            let created_ms =
                now_ms.saturating_sub((HISTORY_POSTS - line) * HISTORY_MS / HISTORY_POSTS);
            Ok(DatedPost { line, author, created_ms, draft })
        };
        (0..HISTORY_POSTS).map(dated).collect()
    }

    fn post(&mut self) -> Result<(UserId, Draft)> {
        let quote_of = self.shared_post().filter(|_| self.rng.f32() < 0.05).map(PostRef::External);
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
        let is_member = self.people[..MEMBERS].contains(author);
        let allowed = if is_member { &self.channels[..] } else { &self.channels[..2] };
        let channel =
            (rng.f32() < if is_member { 0.3 } else { 0.03 }).then(|| pick(rng, allowed).clone());
        self.posts_made += 1;
        let external_id = format!("demo-{}", self.posts_made);
        if channel.is_none() {
            self.shareable.push(external_id.clone());
            self.shareable.drain(..self.shareable.len().saturating_sub(SHARED_POSTS));
        }
        let fields = PostFields {
            text: Some(text),
            external_id: Some(external_id),
            kind: pick(rng, &KINDS).parse().ok(),
            channels: channel.into_iter().collect(),
            quote_of,
            ..PostFields::default()
        };
        Ok((author.clone(), fields.validate(&Limits::default())?))
    }
}

fn pick<'a, T>(rng: &mut Rng, from: &'a [T]) -> &'a T {
    &from[rng.usize(..from.len())]
}
