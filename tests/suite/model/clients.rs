//! What clients ask of the engine, and how their answers are judged.

use std::sync::Arc;

use fanline::engine::Engine;
use fanline::feed::{Path, Walk};
use fanline::model::{Position, Span};

use super::naive::{self, List, Page, World};
use crate::support::rig::id_and_text;
use crate::support::user;

/// A page to ask for. The engine's cursor travels beside the client's own idea of where it is.
#[derive(Clone, Debug)]
pub struct Request {
    pub list: List,
    pub limit: usize,
    pub since: u64,
    /// The last id that this walk has shown.
    pub below: u64,
    pub newest_id: Option<u64>,
    pub cursor: Walk,
}

#[derive(Debug)]
pub struct Answer {
    request: Request,
    pub page: Page,
    /// The path and `newest_id` of a home page.
    pub home: Option<(Path, u64)>,
    pub next: Option<Request>,
}

impl Request {
    pub fn new(list: List, since: u64, limit: usize) -> Self {
        let cursor = Walk::FROM_THE_TOP.since(Position::new(since).unwrap());
        Self { list, limit, since, below: u64::MAX, newest_id: None, cursor }
    }

    /// `None` if an injected fault made the read fail.
    pub async fn send(self, engine: Arc<Engine>) -> Option<Answer> {
        let Self { limit, since, below, cursor, .. } = self;
        let (posts, cursor, home) = match &self.list {
            List::Home(reader) => {
                let home = engine.feed.home(&user(reader), cursor, limit).await.ok()?;
                (home.page.posts, home.next, Some((home.path, home.newest_id.get())))
            }
            List::Profile(author) => {
                let page = engine.feed.posts_of(&user(author), cursor.span, limit).await.ok()?;
                let next = page
                    .rest
                    .map(|through| Walk { span: Span { through, ..cursor.span }, ..cursor });
                (page.posts, next, None)
            }
        };
        let posts: Vec<_> = posts.iter().map(id_and_text).collect();
        let next = cursor.map(|cursor| Self {
            below: posts.last().map_or(below, |(id, _)| *id),
            newest_id: home.map(|(_, newest_id)| newest_id),
            cursor,
            ..self.clone()
        });
        let page =
            Page { list: self.list.clone(), since, below, limit, posts, has_more: next.is_some() };
        Some(Answer { request: self, page, home, next })
    }
}

impl Answer {
    pub fn check(&self, worlds: &[World]) -> Result<(), String> {
        naive::check(&self.page, worlds)?;
        let first = self.page.posts.first().map(|(id, _)| *id);
        let expected = self.request.newest_id.or(first).unwrap_or(self.page.since);
        match self.home {
            Some((_, newest_id)) if newest_id != expected => {
                Err(format!("has newest_id {newest_id}"))
            }
            _ => Ok(()),
        }
    }
}
