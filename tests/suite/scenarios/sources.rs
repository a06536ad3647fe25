//! The commands of scripts about reposts, quotes, channels and threads.
//!
//! `bo:p1` is a repost of `p1` by `bo`, and `q1(p1)` is a post `q1` that quotes `p1`. Every channel is pulled
//! when `bo` is.

use std::collections::BTreeMap;

use fanline::feed::{Item, Page, ProfileWalk, Replies, Requester, Walk};
use fanline::live::{Interest, Message, Start, Stream};
use fanline::model::{
    AuthorMode, Draft, Edit, Filter, PostId, PostList, PostRef, Profile, Reaction, Span, Visibility,
};
use fanline::ranking::RankedWalk;
use fanline::store::{Action, Write};
use serde_json::Value;

use super::runner::{Runner, Travel, named, number, runs};
use crate::support::rig::as_json;
use crate::support::{by, channel, draft, publish, repost, rest, set_access, set_member, user};

pub struct State {
    travel: Travel,
    streams: BTreeMap<String, Stream>,
    ranked: Option<RankedWalk>,
}

impl State {
    pub fn new(travel: Travel) -> Self {
        Self { travel, streams: BTreeMap::new(), ranked: None }
    }
}

pub fn name_of(item: &Item) -> String {
    name_in(&as_json(item))
}

fn name_in(post: &Value) -> String {
    let text = post["text"].as_str().unwrap_or("unavailable");
    match (&post["repost_of"], &post["quote_of"]) {
        (Value::Null, Value::Null) => text.into(),
        (Value::Null, quoted) => format!("{text}({})", name_in(quoted)),
        (original, _) => {
            format!("{}:{}", post["author"]["id"].as_str().unwrap(), name_in(original))
        }
    }
}

fn names(items: Option<Vec<Item>>) -> String {
    items.map_or("not found".into(), |items| runs(items.iter().map(name_of).collect()))
}

impl Runner {
    pub async fn command_on_sources(&mut self, words: &[&str]) -> Option<String> {
        match self.write_on_sources(words).await {
            Some(()) => Some(String::new()),
            None => self.query_on_sources(words).await,
        }
    }

    fn post(&self, text: &str) -> PostRef {
        PostRef::Id(self.ids[text])
    }

    fn name(&self, id: PostId) -> String {
        self.ids.iter().find(|(_, known)| **known == id).map_or("nothing".into(), |it| it.0.clone())
    }

    async fn write_on_sources(&mut self, words: &[&str]) -> Option<()> {
        let write = match *words {
            ["repost", reposter, text] => {
                self.commit(repost(reposter, self.ids[text])).await;
                let store = self.rig.store();
                let list = PostList::own(store.user_key(&user(reposter)).await.unwrap().unwrap());
                let newest = store.post_ids(vec![list], Span::ALL, 1).await.unwrap().value[0][0];
                self.ids.insert(format!("{reposter}:{text}"), newest);
                return Some(());
            }
            ["unrepost", reposter, text] => by(reposter, Action::Unrepost(self.post(text))),
            ["quote", author, quoted, text] => {
                publish(author, Draft { quote_of: Some(self.post(quoted)), ..draft(text, None) })
            }
            ["make", text, visibility, author] => {
                let visibility: Visibility = named(visibility);
                let edit = Edit { visibility: Some(visibility), ..Edit::default() };
                by(author, Action::Edit(self.post(text), edit))
            }
            ["post-to", channels, author, text] => {
                let channels = channels.split(',').map(channel).collect();
                publish(author, Draft { channels, ..draft(text, None) })
            }
            ["access", id, access] => set_access(id, named(access)),
            [verb @ ("join" | "leave"), id, member] => set_member(id, member, verb == "join"),
            ["follow-channel", reader, id] => {
                if self.sources.travel == Travel::Pulled {
                    self.commit(Write::SetChannelMode(channel(id), AuthorMode::Pull)).await;
                }
                by(reader, Action::FollowChannel(channel(id)))
            }
            ["unfollow-channel", reader, id] => by(reader, Action::UnfollowChannel(channel(id))),
            ["unblock", reader, other] => by(reader, Action::Unblock(user(other))),
            ["listen", reader] => {
                let (feed, hub) = (self.rig.engine.feed.clone(), self.rig.engine.hub.clone());
                let interest = Interest { filter: Filter::EVERYTHING, has_notifications: false };
                let stream = Stream::open(feed, hub, user(reader), interest, Start::Now);
                self.sources.streams.insert(reader.into(), stream.await.unwrap());
                return Some(());
            }
            _ => return None,
        };
        self.commit(write).await;
        Some(())
    }

    async fn query_on_sources(&mut self, words: &[&str]) -> Option<String> {
        let (engine, id) = (self.rig.engine.clone(), words.get(1)?.parse().ok()?);
        let (feed, viewer) = (&engine.feed, Requester::in_background(&id));
        let items = |page: Option<Page>| page.map(|page| page.items);
        Some(match *words {
            ["heard", reader] => self.heard(reader).await,
            ["ranked", _, limit] => {
                let walk = self.sources.ranked.take().unwrap_or(RankedWalk::FROM_THE_TOP);
                let page = engine.ranking.home(viewer, walk, number(limit)).await.unwrap().value;
                self.sources.ranked = page.next;
                names(Some(page.items))
            }
            ["reason", _, text] => {
                let page = feed.home(viewer, Walk::FROM_THE_TOP, 50).await.unwrap().value;
                let item = page.items.iter().find(|item| name_of(item) == text).unwrap();
                format!("{:?}", item.reason).to_lowercase()
            }
            ["newest", _] => {
                self.name(feed.home(viewer, Walk::FROM_THE_TOP, 1).await.unwrap().value.newest_id)
            }
            ["profile", _, author] => {
                let (author, walk) =
                    (user(author), ProfileWalk { last: None, filter: Filter::EVERYTHING });
                let count = feed.profile(viewer, &author).await.unwrap().unwrap().post_count;
                let page = feed.posts_of(viewer, &author, walk, 50).await.unwrap().value;
                format!("{}, counted {count}", names(items(page)))
            }
            ["channel", _, id] => {
                let page = feed.channel_posts(viewer, &channel(id), Walk::FROM_THE_TOP, 50).await;
                names(page.unwrap().value.map(|(_, page)| page.items))
            }
            ["thread", _, text] => {
                let page =
                    feed.replies(viewer, &self.post(text), Replies::WholeThread, None, 50).await;
                names(page.unwrap().value.map(|(_, page)| page.items))
            }
            ["likers", _, text] => {
                let page = feed.reactors(viewer, &self.post(text), Reaction::Like, None, 50).await;
                let ids = |page: Page<_, _>| {
                    page.items
                        .into_iter()
                        .map(|(_, it): (_, Profile)| it.account.id.to_string())
                        .collect()
                };
                page.unwrap().value.map_or("not found".into(), |page| runs(ids(page)))
            }
            _ => return None,
        })
    }

    /// What the reader's stream has told since it was last asked.
    async fn heard(&mut self, reader: &str) -> String {
        rest(100).await;
        let (stream, mut messages) = (self.sources.streams.get_mut(reader).unwrap(), Vec::new());
        loop {
            messages.extend(stream.next().await.unwrap());
            if stream.position().is_some() {
                break;
            }
        }
        let tell = |(_, message)| match message {
            Message::Post(item) => format!("+{}", name_of(&item)),
            Message::Update(item) => format!("~{}", name_of(&item)),
            Message::Delete(id) => format!("-{}", self.name(id)),
            Message::Notification { .. } => unreachable!("no script asks for notifications"),
            Message::Reset => "reset".into(),
        };
        runs(messages.into_iter().map(tell).collect())
    }
}
