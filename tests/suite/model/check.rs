//! Judges a page by the naive worlds that existed while it was read: from the last one that was
//! acknowledged when the read began, to the last one committed when it ended. If there is only
//! one, the page must equal the definition.

use crate::support::rig::as_json;
use fanline::feed::Item;
use serde_json::{Value, json};

use super::naive::{CHANNELS, Counts, KINDS, List, Post, USERS, User, World};

/// A page that was asked for, and what came back.
#[derive(Debug)]
pub struct Page {
    pub viewer: User,
    pub list: List,
    /// Only ids above this were asked for.
    pub since: u64,
    /// The last id that this walk has shown.
    pub last: Option<u64>,
    pub limit: usize,
    /// `None` if the list was not found.
    pub posts: Option<Vec<Shown>>,
    pub has_more: bool,
}

#[derive(Debug)]
pub struct Shown {
    pub id: u64,
    post: Post,
    name: Option<String>,
    counts: Counts,
    liked: bool,
    reposted: bool,
    /// It means something only in the home feed.
    pub reason: String,
    original: Option<Box<Shown>>,
    quoted: Quoted,
}

#[derive(Debug)]
enum Quoted {
    /// The post quotes nothing, or is itself embedded as a quote.
    NotEmbedded,
    Unavailable,
    Shown(Box<Shown>),
}

impl Shown {
    pub fn of(item: &Item) -> Self {
        let reason = json!(item.reason).as_str().unwrap().into();
        Self { reason, ..Self::read(&as_json(item), true) }
    }

    fn read(json: &Value, embeds_quote: bool) -> Self {
        let id = |json: &Value| json["post_id"].as_str().map(|id| id.parse().unwrap());
        let among =
            |names: &[&'static str], name: &Value| *names.iter().find(|&it| name == it).unwrap();
        let count = |name: &str| json[name].as_u64().unwrap_or(0) as usize;
        let (parent, original, quoted) = (&json["reply_to"], &json["repost_of"], &json["quote_of"]);
        let post = Post {
            author: among(&USERS, &json["author"]["id"]),
            text: json["text"].as_str().unwrap_or_default().into(),
            visibility: among(
                &["public", "followers", "private", "thread", "members"],
                &json["visibility"],
            ),
            reply_to: id(parent).map(|id| (id, among(&USERS, &parent["author_id"]))),
            root: parent["root_id"].as_str().map(|id| id.parse().unwrap()),
            is_edited: json["edited_at"].is_string(),
            kind: json["kind"].is_string().then(|| among(&KINDS, &json["kind"])),
            channels: json["channels"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| among(&CHANNELS, it))
                .collect(),
            original: id(original),
            quoted: id(quoted),
            mentions: json["mentions"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| among(&USERS, it))
                .collect(),
        };
        Self {
            id: id(json).unwrap(),
            name: json["author"]["name"].as_str().map(Into::into),
            counts: Counts {
                likes: count("like_count"),
                reposts: count("repost_count"),
                replies: count("reply_count"),
                thread: count("thread_count"),
            },
            liked: json["liked"].as_bool().unwrap(),
            reposted: json["reposted"].as_bool().unwrap(),
            reason: String::new(),
            original: post.original.map(|_| Self::read(original, true).into()),
            quoted: match post.quoted {
                Some(_) if embeds_quote && quoted["unavailable"] == true => Quoted::Unavailable,
                Some(_) if embeds_quote => Quoted::Shown(Self::read(quoted, false).into()),
                _ => Quoted::NotEmbedded,
            },
            post,
        }
    }

    /// The cases that this post is an example of, which the histories are meant to come to.
    pub fn cases(&self) -> [(&'static str, bool); 6] {
        [
            ("reposts", self.reason == "repost"),
            ("posts of channels", self.reason == "channel"),
            ("posts for members", self.post.visibility == "members"),
            ("quotes", matches!(self.quoted, Quoted::Shown(_))),
            ("unavailable quotes", matches!(self.quoted, Quoted::Unavailable)),
            ("backdated posts", self.id >> 16 & 31 == 15),
        ]
    }

    /// The post as shown, its author's name and the right to see them must be those of one moment.
    pub fn check(&self, viewer: User, list: List, worlds: &[World]) -> Result<(), String> {
        let Self { id, post, name, counts, liked, reposted, .. } = self;
        let was_so = |world: &World| {
            world.lists(viewer, list, *id)
                && world.posts[id] == *post
                && world.name(post.author) == name.as_deref()
                && world.counts(viewer, *id) == *counts
                && (!matches!(list, List::Home(_))
                    || world.reason(viewer, post) == Some(&self.reason))
        };
        if !worlds.iter().any(was_so) {
            let in_list = worlds.iter().filter(|world| world.lists(viewer, list, *id));
            let mut states: Vec<_> = in_list
                .map(|it| (&it.posts[id], it.name(post.author), it.counts(viewer, *id)))
                .collect();
            states.dedup();
            return Err(format!("shows {self:?}, which was in the list only as {states:?}"));
        }
        if !worlds.iter().any(|world| world.likes.contains(&(viewer, *id)) == *liked) {
            return Err(format!("has the wrong `liked` for {id}"));
        }
        if !worlds.iter().any(|world| world.repost_by(viewer, *id).is_some() == *reposted) {
            return Err(format!("has the wrong `reposted` for {id}"));
        }
        let check_embedded = |shown: &Self| shown.check(viewer, List::One(shown.id), worlds);
        self.original.as_deref().map_or(Ok(()), check_embedded)?;
        match &self.quoted {
            Quoted::Shown(quoted) => check_embedded(quoted),
            Quoted::Unavailable
                if worlds.iter().all(|it| it.sees(viewer, post.quoted.unwrap())) =>
            {
                Err(format!("hides the post that {id} quotes"))
            }
            _ => Ok(()),
        }
    }
}

impl Page {
    /// Falls along the list, whichever way that runs.
    fn rank(&self, id: u64) -> u64 {
        if matches!(self.list, List::Replies(_) | List::Thread(_)) { u64::MAX - id } else { id }
    }

    pub fn check(&self, worlds: &[World]) -> Result<(), String> {
        let &Self { viewer, list, limit, .. } = self;
        if !worlds.iter().any(|world| world.has_list(viewer, list) == self.posts.is_some()) {
            return Err("is of a list that must be hidden, or hides one that must not".into());
        }
        let Some(posts) = &self.posts else { return Ok(()) };
        let top = self.last.map_or(u64::MAX, |last| self.rank(last));
        let ranks: Vec<u64> = posts.iter().map(|shown| self.rank(shown.id)).collect();
        if ![&[top], &ranks[..], &[self.since]].concat().is_sorted_by(|one, next| one > next) {
            return Err("repeats a post, is out of order or leaves its range".into());
        }
        if posts.len() > limit || (self.has_more && posts.len() < limit) {
            return Err("is too long, or not full although it is not the last".into());
        }
        posts.iter().try_for_each(|shown| shown.check(viewer, list, worlds))?;

        let end = if self.has_more { ranks[ranks.len() - 1] } else { self.since };
        let has_further = |world: &World| {
            let mut further =
                world.posts.keys().filter(|&&id| (self.since + 1..end).contains(&self.rank(id)));
            further.any(|&id| world.lists(viewer, list, id))
        };
        if self.has_more && !worlds.iter().any(has_further) {
            return Err("promises more, but is the end".into());
        }
        self.check_nothing_is_skipped(posts, end + 1..top, worlds)
    }

    /// A reader's follows must be those of one moment. What stays in the list from then on must be
    /// shown if it was there from the start, or if a newer post is: a poll would never return to it.
    fn check_nothing_is_skipped(
        &self,
        posts: &[Shown],
        ranks: std::ops::Range<u64>,
        worlds: &[World],
    ) -> Result<(), String> {
        let hears_all = |world: &World| {
            let has_source = |Shown { post, .. }: &Shown| {
                world.hears(self.viewer, post.author)
                    || post.channels.iter().any(|it| world.follows_channel(self.viewer, it))
            };
            !matches!(self.list, List::Home(_)) || posts.iter().all(has_source)
        };
        let moment =
            worlds.iter().position(hears_all).ok_or("shows authors never followed at once")?;
        for (&id, post) in &worlds[worlds.len() - 1].posts {
            let has_past_date = id >> 16 & 31 > 0;
            let is_overtaken = !has_past_date && posts.iter().any(|shown| shown.id > id);
            let is_due = worlds[0].posts.contains_key(&id) || is_overtaken;
            let mut since_it_exists =
                worlds[moment..].iter().filter(|world| world.posts.contains_key(&id));
            if is_due
                && ranks.contains(&self.rank(id))
                && !posts.iter().any(|shown| shown.id == id)
                && since_it_exists.all(|world| world.lists(self.viewer, self.list, id))
            {
                return Err(format!("skips {id}, {post:?}"));
            }
        }
        Ok(())
    }
}
