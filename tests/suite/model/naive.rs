//! The definition of a feed, written as plainly as possible. It uses nothing of the engine.

use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Default)]
pub struct World {
    pub posts: BTreeMap<u64, Post>,
    pub follows: BTreeSet<(String, String)>,
}

#[derive(Clone)]
pub struct Post {
    pub author: String,
    pub text: String,
    pub is_imported: bool,
}

#[derive(Clone, Debug)]
pub enum List {
    Home(String),
    Profile(String),
}

impl World {
    fn lists(&self, list: &List, author: &str) -> bool {
        match list {
            List::Profile(owner) => owner == author,
            List::Home(reader) => {
                reader == author || self.follows.contains(&(reader.clone(), author.into()))
            }
        }
    }
}

/// A page that was asked for, and what came back.
#[derive(Debug)]
pub struct Page {
    pub list: List,
    /// Only ids strictly between these two were asked for.
    pub since: u64,
    pub below: u64,
    pub limit: usize,
    pub posts: Vec<(u64, String)>,
    pub has_more: bool,
}

/// Checks a page against the worlds that existed while it was read: from the last one that was
/// acknowledged when the read began, to the last one committed when it ended. If there is only
/// one, the page must equal the definition.
pub fn check(page: &Page, worlds: &[World]) -> Result<(), String> {
    let ids: Vec<u64> = page.posts.iter().map(|(id, _)| *id).collect();
    let bounded = [&[page.below], &ids[..], &[page.since]].concat();
    if !bounded.is_sorted_by(|newer, older| newer > older) {
        return Err("repeats a post, is out of order or leaves its range".into());
    }
    if ids.len() > page.limit || (page.has_more && ids.len() < page.limit) {
        return Err("is too long, or not full although it is not the last".into());
    }
    let mut authors = Vec::new();
    for (id, text) in &page.posts {
        match worlds.iter().find_map(|world| world.posts.get(id)) {
            Some(post) if post.text == *text => authors.push(&post.author),
            _ => return Err(format!("shows {id}, which is deleted or has other text")),
        }
    }

    let end = if page.has_more { ids[ids.len() - 1] } else { page.since };
    let has_older = |world: &World| {
        let mut older = world.posts.iter().filter(|(id, _)| page.since < **id && **id < end);
        older.any(|(_, post)| worlds.iter().any(|world| world.lists(&page.list, &post.author)))
    };
    if page.has_more && !worlds.iter().any(has_older) {
        return Err("promises more, but is the end".into());
    }

    // The reader's follows must be those of one moment. What stays in the list from then on must be
    // shown if it was there from the start, or if a newer post is: a poll would never return to it.
    let mut verdict = Err("shows an author who is not followed".to_string());
    for moment in 0..worlds.len() {
        if !authors.iter().all(|author| worlds[moment].lists(&page.list, author)) {
            continue;
        }
        let mut in_range =
            worlds[worlds.len() - 1].posts.iter().filter(|(id, _)| end < **id && **id < page.below);
        let skipped = in_range.find(|(id, post)| {
            let is_overtaken = !post.is_imported && ids.first().is_some_and(|newest| newest > id);
            let is_due = worlds[0].posts.contains_key(id) || is_overtaken;
            let stays = worlds[moment..].iter().all(|world| world.lists(&page.list, &post.author));
            is_due && stays && !ids.contains(id)
        });
        match skipped {
            None => return Ok(()),
            Some((id, post)) => {
                verdict = Err(format!("skips {id} ({} by {})", post.text, post.author))
            }
        }
    }
    verdict
}
