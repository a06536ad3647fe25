//! Judges a page by the naive worlds that existed while it was read: from the last one that was
//! acknowledged when the read began, to the last one committed when it ended. If there is only
//! one, the page must equal the definition.

use serde_json::Value;

use super::naive::{List, Post, USERS, User, World};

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
    counts: (u64, u64, u64),
    liked: bool,
}

impl Shown {
    pub fn read(json: &Value) -> Self {
        let id = |json: &Value| json["post_id"].as_str().unwrap().parse().unwrap();
        let among = |names: &[&'static str], name| *names.iter().find(|&it| name == it).unwrap();
        let parent = &json["reply_to"];
        let post = Post {
            author: among(&USERS, &json["author"]["id"]),
            text: json["text"].as_str().unwrap().into(),
            visibility: among(&["public", "followers", "private", "thread"], &json["visibility"]),
            reply_to: parent.is_object().then(|| (id(parent), among(&USERS, &parent["author_id"]))),
            root: parent["root_id"].as_str().map(|id| id.parse().unwrap()),
            is_edited: json["edited_at"].is_string(),
        };
        Self {
            id: id(json),
            post,
            name: json["author"]["name"].as_str().map(Into::into),
            counts: (
                json["like_count"].as_u64().unwrap(),
                json["reply_count"].as_u64().unwrap(),
                json["thread_count"].as_u64().unwrap_or(0),
            ),
            liked: json["liked"].as_bool().unwrap(),
        }
    }

    /// The post as shown, its author's name and the right to see them must be those of one moment.
    pub fn check(&self, viewer: User, list: List, worlds: &[World]) -> Result<(), String> {
        let Self { id, post, name, counts, liked } = self;
        let was_so = |world: &World| {
            world.lists(viewer, list, *id)
                && world.posts[id] == *post
                && world.name(post.author) == name.as_deref()
                && world.counts(*id) == *counts
        };
        if !worlds.iter().any(was_so) {
            return Err(format!("shows {id}, which was never in the list like this"));
        }
        if !worlds.iter().any(|world| world.likes.contains(&(viewer, *id)) == *liked) {
            return Err(format!("has the wrong `liked` for {id}"));
        }
        Ok(())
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
            !matches!(self.list, List::Home)
                || posts.iter().all(|shown| world.hears(self.viewer, shown.post.author))
        };
        let moment =
            worlds.iter().position(hears_all).ok_or("shows authors never followed at once")?;
        for (&id, post) in &worlds[worlds.len() - 1].posts {
            let is_imported = id >> 20 & 1 == 1;
            let is_overtaken = !is_imported && posts.iter().any(|shown| shown.id > id);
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
