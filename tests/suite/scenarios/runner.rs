//! Runs a script: one command on each line, and after `=>` what it must print.
//!
//! A post is named by its text, and `p9..p1` stands for a run of numbered posts. After each command
//! the engine comes to rest, except for what is held. `sources.rs` has the commands for reposts and channels.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use fanline::feed::{HomePage, Path, Requester, Walk};
use fanline::metrics::CacheName;
use fanline::model::{Edge, Edit, Position, PostId, PostRef, ProfileEdit, Route, Span};
use fanline::settings::Settings;
use fanline::store::{Action, Applied, ImportPart, Write};
use futures_util::future::join_all;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::task::JoinHandle;

use super::sources;
use crate::support::gate::{Call, Hold, Parked, When};
use crate::support::ground::{Kind, Snapshot};
use crate::support::rig::{Rig, as_json};
use crate::support::{
    by, channel, dated, delete, draft, edges, follow, import, like, post, reply, rest, unfollow,
    user, virtual_time,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Travel {
    SmallLane,
    LargeLane,
    Pulled,
}

pub fn run(script: &str, travel: Travel, kind: &Kind) {
    let mut settings = json!(Settings::default());
    settings["fanout"]["rest"] = json!("2ms");
    settings["feed"]["check_every"] = json!("0s");
    if travel == Travel::LargeLane {
        settings["fanout"]["large_followers"] = json!(1);
    }
    for line in script.lines().filter_map(|line| line.strip_prefix("set ")) {
        let (key, value) = line.split_once(' ').unwrap();
        let (section, key) = key.split_once('.').unwrap();
        settings[section][key] = json!(number(value));
    }
    let settings = config::Config::try_from(&settings).unwrap().try_deserialize().unwrap();

    virtual_time().block_on(async {
        let mut runner = Runner::new(Rig::start(settings, kind).await, travel);
        if travel == Travel::Pulled {
            runner.command(&["mode", "bo", "pull"]).await;
        }
        for (line, text) in (1..).zip(script.lines()) {
            let (command, expected) = text.split_once(" => ").unwrap_or((text, ""));
            let printed = runner.command(&command.split(' ').collect::<Vec<_>>()).await;
            assert_eq!(printed, expected, "line {line}, `{command}`, with bo in {travel:?}");
            rest(10).await;
            runner.rig.reap();
        }
    });
}

pub struct Runner {
    pub rig: Rig,
    pub ids: BTreeMap<String, PostId>,
    pub sources: sources::State,
    newest_ids: BTreeMap<String, PostId>,
    /// The reader, limit and answer of the last home page.
    last: Option<(String, usize, HomePage)>,
    begun: Option<JoinHandle<HomePage>>,
    held: VecDeque<Parked>,
    snapshot: Option<Snapshot>,
}

pub fn number(text: &str) -> usize {
    text.parse().unwrap()
}

pub fn named<T: DeserializeOwned>(name: &str) -> T {
    serde_json::from_value(json!(name)).unwrap()
}

impl Runner {
    fn new(rig: Rig, travel: Travel) -> Self {
        let (ids, newest_ids, held) = Default::default();
        Self {
            rig,
            ids,
            sources: sources::State::new(travel),
            newest_ids,
            last: None,
            begun: None,
            held,
            snapshot: None,
        }
    }

    async fn command(&mut self, words: &[&str]) -> String {
        if let Some(printed) = self.query(words).await {
            return printed;
        } else if let Some(printed) = self.command_on_sources(words).await {
            return printed;
        }
        let known = self.write(words).await.is_some() || self.fault(words).await.is_some();
        assert!(known || ["set", "#"].contains(&words[0]), "unknown command {words:?}");
        String::new()
    }

    pub async fn commit(&mut self, write: Write) {
        if let Applied::Posted(seen) = self.rig.engine.writer.write(write).await.unwrap() {
            self.ids.insert(seen.post.content.text.unwrap(), seen.post.id);
        }
    }

    async fn write(&mut self, words: &[&str]) -> Option<()> {
        let (writer, clock) = (self.rig.engine.writer.clone(), self.rig.around.clock());
        match *words {
            ["post", author, text] => self.commit(post(author, text)).await,
            ["posts", author, prefix, count] => {
                for n in 1..=number(count) {
                    self.commit(post(author, &format!("{prefix}{n}"))).await;
                }
            }
            ["post-many", author, count] => {
                let posts = (0..number(count)).map(|_| writer.write(post(author, "many")));
                assert!(join_all(posts).await.iter().all(Result::is_ok));
            }
            ["post-elsewhere", author, text] => {
                self.rig.write_elsewhere(post(author, text)).await.unwrap();
            }
            ["reply", author, parent, text] => {
                self.commit(reply(author, self.ids[parent], text)).await
            }
            ["edit", author, old, new] => {
                let edit = Edit { text: Some(Some(new.into())), ..Edit::default() };
                self.commit(by(author, Action::Edit(PostRef::Id(self.ids[old]), edit))).await;
            }
            ["delete", author, text] => self.commit(delete(author, self.ids[text])).await,
            // Returns once the next commit, which is a sweep, waits to begin.
            ["delete-and-hold", author, text] => {
                self.commit(delete(author, self.ids[text])).await;
                *self.rig.around.gate.hold.lock() = Hold::Next((When::Before, Call::Commit));
                rest(100).await;
                assert_eq!(self.rig.around.gate.parked.lock().len(), 1);
            }
            ["edit-and-delete", author, text] => {
                let (id, edit) =
                    (self.ids[text], Edit { text: Some(Some("edited".into())), ..Edit::default() });
                let writes = [by(author, Action::Edit(PostRef::Id(id), edit)), delete(author, id)];
                assert!(
                    join_all(writes.map(|write| writer.write(write)))
                        .await
                        .iter()
                        .all(Result::is_ok)
                );
            }
            ["take-down", text] => self.commit(Write::TakeDown(PostRef::Id(self.ids[text]))).await,
            ["like", reader, text] => self.commit(like(reader, self.ids[text])).await,
            ["unlike", reader, text] => {
                self.commit(by(reader, Action::Unlike(PostRef::Id(self.ids[text])))).await;
            }
            ["like-at-once", count, text] => {
                let likes = (0..number(count)).map(|n| like(&format!("fan{n}"), self.ids[text]));
                assert!(
                    join_all(likes.map(|like| writer.write(like))).await.iter().all(Result::is_ok)
                );
            }
            ["mute", reader, other] => self.commit(by(reader, Action::Mute(user(other)))).await,
            ["unmute", reader, other] => self.commit(by(reader, Action::Unmute(user(other)))).await,
            ["block", reader, other] => self.commit(by(reader, Action::Block(user(other)))).await,
            ["lock", author] => {
                let edit = ProfileEdit { locked: Some(true), ..ProfileEdit::default() };
                self.commit(by(author, Action::SetProfile(edit))).await;
            }
            [verb @ ("suspend" | "unsuspend"), author] => {
                let suspended = verb == "suspend";
                self.commit(Write::SetSuspended { user: user(author), suspended }).await;
            }
            // Its first sweep is committed, and goes no further.
            ["erase-and-hold", author] => {
                self.commit(Write::Erase { user: user(author), even_if_suspended: false }).await;
                *self.rig.around.gate.hold.lock() = Hold::Next((When::After, Call::Commit));
                rest(10).await;
                assert_eq!(self.rig.around.gate.parked.lock().len(), 1);
            }
            ["follow", follower, followee] => self.commit(follow(follower, followee)).await,
            ["follow-many", follower, prefix, count] => {
                for n in 1..=number(count) {
                    self.commit(follow(follower, &format!("{prefix}{n}"))).await;
                }
            }
            ["begin-follow", follower, followee] => {
                let write = follow(follower, followee);
                self.rig.tasks.spawn(async move { drop(writer.write(write).await.unwrap()) });
            }
            ["unfollow", follower, followee] => self.commit(unfollow(follower, followee)).await,
            // So many followers, each with a timeline.
            ["crowd", prefix, count, followee] => {
                for n in 1..=number(count) {
                    self.commit(follow(&format!("{prefix}{n}"), followee)).await;
                    self.warm(&format!("{prefix}{n}")).await;
                }
            }
            ["mode", author, mode] => {
                self.commit(Write::SetMode { author: user(author), mode: named(mode) }).await;
            }
            ["pause"] => self.commit(Write::SetPaused(true)).await,
            ["resume"] => self.commit(Write::SetPaused(false)).await,
            ["import", author, text, ms_ago] => {
                let post = dated(author, clock.now_ms() - number(ms_ago) as u64, draft(text, None));
                import(
                    self.rig.store(),
                    clock,
                    vec![ImportPart::Posts(vec![post]), ImportPart::End],
                )
                .await;
            }
            // An import resets the embedded store. On a shared one, only a very large import does.
            ["reset-if-shared"] => {
                if self.rig.around.gate.is_remote {
                    self.rig.write_elsewhere(Write::Reset).await.unwrap();
                }
            }
            ["import-follow", follower, followee] => {
                let follows = edges(Edge::Follow, &[(follower, followee)]);
                import(self.rig.store(), clock, vec![follows, ImportPart::End]).await;
            }
            _ => return None,
        }
        Some(())
    }

    async fn fault(&mut self, words: &[&str]) -> Option<()> {
        let around = &self.rig.around;
        self.held.extend(around.gate.parked.lock().drain(..));
        match *words {
            // Stops the next task at a pause point. `release` and `fail` let the earliest one go on.
            ["hold", when, call] => {
                *around.gate.hold.lock() = Hold::Next((named(when), named(call)))
            }
            ["release"] => self.held.pop_front().expect("nothing is held").release(),
            ["fail"] => self.held.pop_front().expect("nothing is held").fail(),
            ["clock", ms] => around.step_clock(ms.parse().unwrap()),
            ["rest"] => rest(2_000).await,
            ["rest", ms] => rest(number(ms) as u64).await,
            ["restart"] => self.rig.restart().await,
            ["trim-log"] => self.rig.trim_whole_log().await,
            ["snapshot"] => self.snapshot = Some(around.snapshot()),
            ["roll-back"] => around.restore(self.snapshot.take().unwrap()),
            ["lose-timelines"] => around.lose_timelines(),
            ["evict", reader] => self.rig.engine.feed.drop_timeline(&user(reader)).await.unwrap(),
            ["rebuild-elsewhere", reader] => self.rig.rebuild_elsewhere(reader).await,
            ["warm", reader] => self.warm(reader).await,
            ["begin-channel", reader, id] => {
                let (feed, reader, id) = (self.rig.engine.feed.clone(), user(reader), channel(id));
                self.begun = Some(tokio::spawn(async move {
                    let viewer = Requester::in_background(&reader);
                    let page = feed.channel_posts(viewer, &id, Walk::FROM_THE_TOP, 20).await;
                    page.unwrap().value.unwrap().1
                }))
            }
            ["give-up-home"] => self.begun.take().unwrap().abort(),
            ["begin-home", reader, limit] => {
                self.begun = Some(self.spawn_home(reader, number(limit)))
            }
            _ => return None,
        }
        Some(())
    }

    async fn in_feed(&mut self, reader: &str, text: &str) -> serde_json::Value {
        self.home(reader, Walk::FROM_THE_TOP, 50).await;
        self.page().items.iter().map(as_json).find(|post| post["text"] == text).unwrap()
    }

    async fn pending_ms(&self) -> u64 {
        let lanes = self.rig.engine.fanout.status().await.unwrap().lanes;
        lanes.small.oldest_pending_ms.max(lanes.large.oldest_pending_ms)
    }

    async fn query(&mut self, words: &[&str]) -> Option<String> {
        let engine = self.rig.engine.clone();
        Some(match *words {
            ["home", reader, limit] => self.home(reader, Walk::FROM_THE_TOP, number(limit)).await,
            ["end-home"] => describe(&self.begun.take().unwrap().await.unwrap()),
            ["more"] => {
                let (reader, limit, page) = self.last.take().unwrap();
                self.home(&reader, page.next.unwrap(), limit).await
            }
            ["poll", reader, limit] => {
                let since = self.newest_ids.get(reader).copied().unwrap_or(Position::ZERO);
                let printed =
                    self.home(reader, Walk::FROM_THE_TOP.since(since), number(limit)).await;
                self.newest_ids.insert(reader.into(), self.page().newest_id);
                printed
            }
            ["walk", reader, limit] => {
                let (mut all, mut next) = (Vec::new(), Some(Walk::FROM_THE_TOP));
                while let Some(walk) = next {
                    self.home(reader, walk, number(limit)).await;
                    all.extend(texts(self.page()));
                    next = self.page().next;
                }
                runs(all)
            }
            // A post as the reader's home feed has it.
            ["counts", reader, text] => {
                let post = self.in_feed(reader, text).await;
                let liked = if post["liked"] == true { ", liked" } else { "" };
                format!("{} likes, {} replies{liked}", post["like_count"], post["reply_count"])
            }
            ["read", reader, text] => {
                let items = engine
                    .feed
                    .posts(Requester::in_background(&user(reader)), &[PostRef::Id(self.ids[text])])
                    .await;
                if items.unwrap().value.is_empty() { "hidden" } else { "shown" }.into()
            }
            ["try-post", author, text] => match engine.writer.write(post(author, text)).await {
                Ok(_) => "posted".into(),
                Err(refusal) => format!("{refusal:?}"),
            },
            ["has-cached-keys"] => {
                let bytes = engine.feed.view.usage(CacheName::Users).size.bytes;
                if bytes > 0 { "yes" } else { "no" }.into()
            }
            ["source"] => self.source(),
            ["crowd-reads", prefix, count] => {
                let mut seen = BTreeMap::<_, usize>::new();
                for n in 1..=number(count) {
                    let page = self.home(&format!("{prefix}{n}"), Walk::FROM_THE_TOP, 20).await;
                    *seen.entry(format!("{page}, {}", self.source())).or_default() += 1;
                }
                seen.iter().map(|(page, count)| format!("{count} times {page}")).collect()
            }
            ["timeline", reader] => self.timeline(reader).await,
            ["pending"] => if self.pending_ms().await > 0 { "yes" } else { "no" }.into(),
            ["pending-ms"] => self.pending_ms().await.to_string(),
            ["age-ms", reader, text] => {
                let post = self.in_feed(reader, text).await;
                let created: jiff::Timestamp =
                    post["created_at"].as_str().unwrap().parse().unwrap();
                (self.rig.around.clock().now_ms() as i64 - created.as_millisecond()).to_string()
            }
            ["logged-posts"] => {
                let events =
                    engine.feed.events(None, Position::MAX, 1_000).await.unwrap().unwrap().items;
                events.iter().filter(|event| event.kind == "post").count().to_string()
            }
            // The text is the key too.
            ["post-with-key", author, text] => {
                let before = self.ids.get(text).copied();
                let (draft, idempotency_key) = (draft(text, None), Some(text.into()));
                self.commit(by(author, Action::Post { draft, idempotency_key })).await;
                if before == Some(self.ids[text]) { "repeat" } else { "new" }.into()
            }
            ["effective", author] => {
                let route = engine.fanout.author(&user(author)).await.unwrap().route;
                if route == Route::Pulled { "pull" } else { "push" }.into()
            }
            ["id-gap", older, newer] => {
                assert!(self.ids[older].get() > 1 << 53);
                (self.ids[newer].get() - self.ids[older].get()).to_string()
            }
            ["post-at-once", author, text, count] => {
                let (draft, idempotency_key) = (draft(text, None), Some(text.into()));
                let write = by(author, Action::Post { draft, idempotency_key });
                let answers =
                    join_all((0..number(count)).map(|_| engine.writer.write(write.clone()))).await;
                let id = |answer| match answer {
                    Ok(Applied::Posted(seen)) => seen.post.id,
                    other => panic!("{other:?}"),
                };
                let count = answers.len();
                format!(
                    "{count} answers, {} id",
                    answers.into_iter().map(id).collect::<BTreeSet<_>>().len()
                )
            }
            ["store-calls", reader, limit] => {
                self.rig.around.gate.calls.lock().clear();
                self.home(reader, Walk::FROM_THE_TOP, number(limit)).await;
                self.count_calls(Call::is_to_store).to_string()
            }
            ["lists-loaded", reader, limit] => {
                self.rig.around.gate.calls.lock().clear();
                let page = self.home(reader, Walk::FROM_THE_TOP, number(limit)).await;
                format!("{page}, {} of post-ids", self.count_calls(|call| call == Call::PostIds))
            }
            ["loads-at-once", reader, count] => {
                self.rig.around.gate.calls.lock().clear();
                let reads = (0..number(count)).map(|_| self.spawn_home(reader, 20));
                assert!(join_all(reads).await.iter().all(Result::is_ok));
                let [readers, post_ids, posts] = [Call::Readers, Call::PostIds, Call::Posts]
                    .map(|kind| self.count_calls(|call| call == kind));
                format!("{readers} of readers, {post_ids} of post-ids, {posts} of posts")
            }
            _ => return None,
        })
    }

    fn count_calls(&self, counts: impl Fn(Call) -> bool) -> usize {
        self.rig.around.gate.calls.lock().iter().filter(|&&call| counts(call)).count()
    }

    fn spawn_home(&self, reader: &str, limit: usize) -> JoinHandle<HomePage> {
        let (engine, reader) = (self.rig.engine.clone(), user(reader));
        tokio::spawn(async move {
            engine
                .feed
                .home(Requester::in_background(&reader), Walk::FROM_THE_TOP, limit)
                .await
                .unwrap()
                .value
        })
    }

    async fn home(&mut self, reader: &str, walk: Walk, limit: usize) -> String {
        let page = self
            .rig
            .engine
            .feed
            .home(Requester::in_background(&user(reader)), walk, limit)
            .await
            .unwrap()
            .value;
        describe(&self.last.insert((reader.into(), limit, page)).2)
    }

    fn page(&self) -> &HomePage {
        &self.last.as_ref().unwrap().2
    }

    fn source(&self) -> String {
        format!("{:?}", self.page().path).to_lowercase()
    }

    /// Reads until the reader's timeline serves their first page.
    async fn warm(&mut self, reader: &str) {
        for _ in 0..3 {
            self.home(reader, Walk::FROM_THE_TOP, 1).await;
            if self.page().path == Path::Precomputed {
                return;
            }
            rest(10).await;
        }
        panic!("{reader} gets no timeline");
    }

    async fn timeline(&self, reader: &str) -> String {
        let key = self.rig.store().user_key(&user(reader)).await.unwrap().unwrap();
        let now_ms = self.rig.around.clock().now_ms();
        let slice = self.rig.around.timelines.read(key, Span::ALL, 100, now_ms).await.unwrap();
        let text = |id| self.ids.iter().find(|(_, known)| **known == id).unwrap().0.clone();
        slice.map_or("missing".into(), |slice| runs(slice.ids.into_iter().map(text).collect()))
    }
}

fn texts(home: &HomePage) -> Vec<String> {
    home.items.iter().map(sources::name_of).collect()
}

fn describe(home: &HomePage) -> String {
    runs(texts(home)) + if home.next.is_some() { " +more" } else { "" }
}

/// Writes `p3 p2 p1` as `p3..p1`.
pub fn runs(texts: Vec<String>) -> String {
    let comes_next = |newer: &String, older: &String| {
        let prefix = older.trim_end_matches(|c: char| c.is_ascii_digit());
        older[prefix.len()..].parse().is_ok_and(|n: usize| *newer == format!("{prefix}{}", n + 1))
    };
    let run = |run: &[String]| match run {
        [first, .., last] => format!("{first}..{last}"),
        single => single.concat(),
    };
    let runs: Vec<_> = texts.chunk_by(comes_next).map(run).collect();
    if runs.is_empty() { "nothing".into() } else { runs.join(" ") }
}
