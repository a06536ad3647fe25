//! `fanline verify`.

use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use serde::Deserialize;

use super::backends::ReadOnlyStore;
use super::readers::Choice;
use super::remote::{self, Remote};
use super::terminal::{self, counted};
use crate::clock::rfc_3339;
use crate::model::{AccountChange, Change, Event, Position, PostId, Span, UserId, UserKey};
use crate::store::WithLogState;

const PAGE: usize = 50;
/// How many times a feed is compared before it counts as changing too fast to judge.
const TRIES: usize = 8;
const EVENTS_AT_ONCE: usize = 4_096;
const MAX_REPORTED: u64 = 100;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    readers: Choice,
    /// How many posts of each feed to compare [default: timelines.cap + 50]
    #[arg(long, value_name = "POSTS")]
    depth: Option<NonZeroUsize>,
    #[command(flatten)]
    server: remote::Args,
}

/// Each post with its `edited_at`, newest first.
type Feed = Vec<(PostId, Option<String>)>;

#[derive(Deserialize)]
struct Page {
    items: Vec<Item>,
    next_cursor: Option<String>,
    source: String,
    stale: bool,
}

#[derive(Deserialize)]
struct Item {
    post_id: String,
    edited_at: Option<String>,
    kind: Option<String>,
}

#[derive(Default)]
struct Served {
    feed: Feed,
    /// The kind of each post in `feed`.
    kinds: Vec<Option<String>>,
}

#[derive(Default)]
struct Tally {
    equal: u64,
    different: u64,
    unstable: u64,
    posts: u64,
    pages: u64,
    precomputed: u64,
}

struct Verifier<'a> {
    remote: Remote,
    db: &'a ReadOnlyStore,
    depth: usize,
    repost_window: Duration,
    tally: Mutex<Tally>,
}

pub fn run(Args { readers, depth, server }: Args) -> Result<()> {
    let (remote, settings) = server.load()?;
    let db = ReadOnlyStore::live(&settings)?;
    let depth = depth.map_or(settings.timelines.cap + PAGE, NonZeroUsize::get);
    let verifier = Verifier {
        remote,
        db: &db,
        depth,
        repost_window: settings.feed.repost_window,
        tally: Mutex::default(),
    };
    readers.for_each(&db, |reader, bar| match verifier.verify(reader)? {
        Some(finding) => Ok(bar.suspend(|| terminal::print(format_args!("{reader}: {finding}")))?),
        None => Ok(()),
    })?;

    let Tally { equal, different, unstable, posts, pages, precomputed } =
        verifier.tally.into_inner();
    terminal::print(format_args!(
        "Equal to the definition: {} with {}. Timelines served {} of {}.",
        counted(equal, "feed"),
        counted(posts, "post"),
        indicatif::HumanCount(precomputed),
        counted(pages, "page"),
    ))?;
    if unstable > 0 {
        terminal::print(format_args!(
            "Changing too fast to judge: {}.",
            counted(unstable, "feed")
        ))?;
    }
    ensure!(different == 0, "different from the definition: {}", counted(different, "feed"));
    ensure!(equal > 0, "no feed was compared; is this the server's store?");
    Ok(())
}

impl Verifier<'_> {
    /// Compares one reader's feed with its definition, and returns the difference if there is one to
    /// print. The server and the store cannot be read at the same moment, so a difference counts only
    /// if it shows twice in a row while the defined feed stays the same.
    fn verify(&self, reader: &UserId) -> Result<Option<String>> {
        let key = self.db.block_on(self.db.store.user_key(reader))?;
        let define = |through| -> Result<(Position, Feed)> {
            let Some(key) = key else { return Ok((through, Feed::new())) };
            let WithLogState { log, value } = self.db.block_on(self.db.store.defined_feed(
                key,
                through,
                self.depth,
                self.repost_window,
            ))?;
            let feed = value.into_iter().map(|(id, edited_ms)| (id, edited_ms.map(rfc_3339)));
            Ok((log.head, feed.collect()))
        };
        let mut was_different = false;
        for _ in 0..TRIES {
            let (head, defined) = define(Position::MAX)?;
            let served = self.served(reader, head, None, self.depth)?;
            let difference = match first_difference(&served.feed, &defined) {
                None => self.difference_in_one_kind(reader, head, &served)?,
                found => found,
            };
            let Some(difference) = difference else {
                let mut tally = self.tally.lock();
                tally.equal += 1;
                tally.posts += served.feed.len() as u64;
                return Ok(None);
            };
            let (through, again) = define(head)?;
            let is_different = again == defined
                && !self.has_reversible_event(key, Span { above: head, through })?;
            if is_different && was_different {
                let mut tally = self.tally.lock();
                tally.different += 1;
                return Ok((tally.different <= MAX_REPORTED).then_some(difference));
            }
            was_different = is_different;
            // An embedded server shows a commit a moment after its store does.
            std::thread::sleep(Duration::from_millis(50));
        }
        self.tally.lock().unstable += 1;
        Ok(None)
    }

    /// Each kind is read from lists of its own. This picks the kind of one of the posts, and compares its
    /// feed with the posts of that kind in the whole feed.
    fn difference_in_one_kind(
        &self,
        reader: &UserId,
        head: Position,
        whole: &Served,
    ) -> Result<Option<String>> {
        let kinds: Vec<_> = whole.kinds.iter().flatten().collect();
        // The choice follows the feed's newest post, so that a second try of the same feed makes the same one.
        let seed = whole.feed.first().map_or(0, |(id, _)| id.get());
        let Some(&kind) = fastrand::Rng::with_seed(seed).choice(&kinds) else { return Ok(None) };
        let posts = whole.feed.iter().zip(&whole.kinds).filter(|(_, it)| it.as_ref() == Some(kind));
        let expected: Feed = posts.map(|(post, _)| post.clone()).collect();
        let depth = expected.len() + usize::from(whole.feed.len() < self.depth);
        let served = self.served(reader, head, Some(kind), depth)?;
        Ok(first_difference(&served.feed, &expected).map(|it| format!("{it} with kind={kind}")))
    }

    /// Whether the span has an event that a later one can undo. The feed may then have been different
    /// while the server was read, although it was the same before and after.
    fn has_reversible_event(&self, reader: Option<UserKey>, mut span: Span) -> Result<bool> {
        let is_reversible = |event: &Event| match event.change {
            // A root's visibility and its author's lock decide who sees the replies.
            Change::Edit { .. } => true,
            Change::BackdatedPost { .. } => true,
            Change::Account { change: AccountChange::Suspend | AccountChange::Profile, .. } => true,
            other => reader.is_some() && other.related_viewers().contains(&reader),
        };
        loop {
            let events = self.db.block_on(self.db.store.log(span, EVENTS_AT_ONCE))?.value;
            match events.last() {
                Some(last) if !events.iter().any(is_reversible) => span.above = last.position,
                last => return Ok(last.is_some()),
            }
        }
    }

    /// Reads the feed from the server, leaving out the posts at its top that are newer than `head`.
    fn served(
        &self,
        reader: &UserId,
        head: Position,
        kind: Option<&str>,
        depth: usize,
    ) -> Result<Served> {
        let Served { mut feed, mut kinds } = Served::default();
        let mut query = kind.map(|kind| format!("&kind={kind}")).unwrap_or_default();
        while feed.len() < depth {
            let page = self.remote.call_as_admin(
                reqwest::Method::GET,
                &format!("/v1/feed/home?limit={PAGE}{query}"),
                reader,
            )?;
            let page: Page =
                serde_json::from_str(&page).context("the server's answer is not a feed")?;
            if page.stale {
                bail!(
                    "the server cannot reach its store or its region is behind, so its feeds are stale"
                );
            }
            for Item { post_id, edited_at, kind } in page.items {
                let id = post_id.parse().map_err(anyhow::Error::msg)?;
                // Posts newer than `head` are skipped only at the top. Further down they are out of
                // order, and must show as a difference.
                if id <= head || !feed.is_empty() {
                    feed.push((id, edited_at));
                    kinds.push(kind);
                }
            }
            let mut tally = self.tally.lock();
            tally.pages += u64::from(kind.is_none());
            tally.precomputed += u64::from(page.source == "precomputed");
            let Some(next) = page.next_cursor else { break };
            query = format!("&cursor={next}");
        }
        feed.truncate(depth);
        kinds.truncate(depth);
        Ok(Served { feed, kinds })
    }
}

fn first_difference(served: &Feed, defined: &Feed) -> Option<String> {
    let same = served.iter().zip(defined).take_while(|(one, other)| one == other).count();
    let [shown, due] = [served, defined].map(|feed| feed.get(same).map(|&(id, _)| id));
    let (id, fault) = match shown.cmp(&due) {
        std::cmp::Ordering::Less => (due?, "is missing"),
        std::cmp::Ordering::Equal => (due?, "is not as last edited"),
        std::cmp::Ordering::Greater => (shown?, "should not be there"),
    };
    Some(format!("post {id} {fault}, at place {}", same + 1))
}
