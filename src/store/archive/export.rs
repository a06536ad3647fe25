//! Reads every table from one snapshot, a page at a time and in the order of its key.

use foldhash::HashMap;

use super::{ChannelRow, Head, Part, PostRow, Row, Sink, UserRow};
use crate::model::{ChannelId, Edge, PostId, Reaction, Side, UserId, UserKey};
use crate::store::Result;
use crate::store::backend::Session;
use crate::store::queries::{channels, posts, users};
use crate::store::tables::{
    self, ALL_CHANNELS, ALL_IDEMPOTENCY_KEYS, ALL_POSTS, ALL_USERS, OLDEST_LIKES, Range, Rows,
    edges_at, ended_edges_from, ended_reactions_of,
};

pub(super) const ROWS_PER_READ: usize = 1_024;
/// Fewer, because a post may be large.
const POSTS_PER_READ: usize = 256;
/// The first page of each user's list is read for so many users at once.
pub(super) const LISTS_PER_READ: usize = 128;
/// Bounds the cache of users' ids, to about 40 MB.
const IDS_HELD: usize = 900_000;

pub(super) struct Exporter<'a> {
    pub session: &'a mut dyn Session,
    /// The one user whose rows are wanted, if not everyone's are.
    pub user: Option<UserKey>,
    sink: Sink,
    ids: HashMap<UserKey, UserId>,
}

pub fn export(
    session: &mut dyn Session,
    cursor_key: [u8; 32],
    user: Option<UserKey>,
    mut sink: Sink,
) -> Result<()> {
    sink(Part::Head(Head { log: session.read(|rows| rows.log_state())?, cursor_key }))?;
    let mut exporter = Exporter { session, user, sink, ids: HashMap::default() };
    exporter.users()?;
    exporter.channels()?;
    Edge::ALL.into_iter().try_for_each(|edge| exporter.edges(edge))?;
    exporter.posts()?;
    exporter.likes()?;
    exporter.idempotency_keys()?;
    exporter.removals()?;
    exporter.notifications_and_markers()
}

impl Exporter<'_> {
    pub fn send(&mut self, rows: impl IntoIterator<Item = Row>) -> Result<()> {
        rows.into_iter().try_for_each(|row| (self.sink)(Part::Row(row)))
    }

    pub fn is_wanted(&self, owner: UserKey) -> bool {
        self.user.is_none_or(|user| user == owner)
    }

    /// Visits a range in pages of its limit. `last` gives the place of an entry in the order.
    pub fn pages<T, Place: tables::Field>(
        &mut self,
        mut range: Range,
        read: impl Fn(&mut Rows<'_>, Range) -> Vec<T>,
        last: impl Fn(&T) -> Place,
        mut visit: impl FnMut(&mut Self, Vec<T>) -> Result<()>,
    ) -> Result<()> {
        loop {
            let page = self.session.read(|rows| read(rows, range))?;
            let is_last = (page.len() as i64) < range.limit;
            range = range.after(page.last().map(&last));
            visit(self, page)?;
            if is_last {
                return Ok(());
            }
        }
    }

    pub fn user_pages(
        &mut self,
        limit: usize,
        mut visit: impl FnMut(&mut Self, Vec<tables::UserRow>) -> Result<()>,
    ) -> Result<()> {
        if let Some(user) = self.user {
            let user = self.session.read(|rows| users::get(rows, user))?;
            return visit(self, vec![user]);
        }
        let read = |rows: &mut Rows<'_>, range| rows.list_rows::<tables::UserRow>(range);
        self.pages(ALL_USERS.all().limit(limit), read, |user| user.key, visit)
    }

    /// Visits one list of each user, in pages.
    fn lists<T, Place: tables::Field>(
        &mut self,
        order: &'static tables::Order,
        read: impl Fn(&mut Rows<'_>, Range) -> Vec<T>,
        last: impl Fn(&T) -> Place,
        mut visit: impl FnMut(&mut Self, &UserId, Vec<T>) -> Result<()>,
    ) -> Result<()> {
        let range = |user: &tables::UserRow| order.under(user.key).limit(ROWS_PER_READ);
        self.user_pages(LISTS_PER_READ, |this, users| {
            let firsts: Vec<_> =
                this.session.read(|rows| users.iter().map(|it| read(rows, range(it))).collect())?;
            for (user, first) in users.iter().zip(firsts) {
                let rest = first.get(ROWS_PER_READ - 1).map(|it| range(user).after(Some(last(it))));
                visit(this, &user.id, first)?;
                if let Some(rest) = rest {
                    this.pages(rest, &read, &last, |this, page| visit(this, &user.id, page))?;
                }
            }
            Ok(())
        })
    }

    /// The ids of users and of channels.
    pub fn ids_of(&mut self, keys: &[UserKey]) -> Result<Vec<UserId>> {
        if self.ids.len() >= IDS_HELD {
            self.ids.clear();
        }
        let unknown: Vec<_> = keys.iter().filter(|key| !self.ids.contains_key(key)).collect();
        if !unknown.is_empty() {
            let read = |rows: &mut Rows<'_>| -> Vec<_> {
                let mut id = |key: UserKey| match key.is_channel() {
                    true => channels::get(rows, key).id.0,
                    false => users::get(rows, key).id,
                };
                unknown.iter().map(|&&key| (key, id(key))).collect()
            };
            self.ids.extend(self.session.read(read)?);
        }
        Ok(keys.iter().map(|key| self.ids[key].clone()).collect())
    }

    fn users(&mut self) -> Result<()> {
        self.user_pages(ROWS_PER_READ, |this, page| {
            let profiles: Vec<_> = this.session.read(|rows| {
                page.iter().map(|user| users::profile_row(rows, user.key)).collect()
            })?;
            for (user, profile) in page.into_iter().zip(profiles) {
                if this.ids.len() < IDS_HELD - 1 {
                    this.ids.insert(user.key, user.id.clone());
                }
                this.send([Row::User(UserRow {
                    key: user.key,
                    name: profile.name,
                    avatar_url: profile.avatar_url,
                    data: profile.data,
                    app_data: profile.app_data,
                    state: user.state(),
                    erased_ms: user.erased_ms,
                    fields_set: user.fields_set,
                    mode: user.mode,
                    over_threshold: user.over_threshold,
                    id: user.id,
                })])?;
            }
            Ok(())
        })
    }

    /// They belong to no user, so one user's export has none.
    fn channels(&mut self) -> Result<()> {
        if self.user.is_some() {
            return Ok(());
        }
        let read = |rows: &mut Rows<'_>, range| {
            let found: Vec<tables::ChannelRow> = rows.list_rows(range);
            let with_texts =
                |tables::ChannelRow {
                     key, id, access, fields_set, mode, over_threshold, ..
                 }| {
                    let tables::ProfileRow { name, data, .. } = users::profile_row(rows, key);
                    ChannelRow { key, id, access, name, data, fields_set, mode, over_threshold }
                };
            found.into_iter().map(with_texts).collect::<Vec<_>>()
        };
        let range = ALL_CHANNELS.all().limit(ROWS_PER_READ);
        self.pages(
            range,
            read,
            |it| it.key,
            |this, page| this.send(page.into_iter().map(Row::Channel)),
        )
    }

    /// One user's export also has the follows and requests of them.
    fn edges(&mut self, edge: Edge) -> Result<()> {
        let has_incoming = self.user.is_some() && matches!(edge, Edge::Follow | Edge::Request);
        for side in [Side::From].into_iter().chain(has_incoming.then_some(Side::To)) {
            let Some(order) = edges_at(edge, side) else { continue };
            let read = |rows: &mut Rows<'_>, range| rows.list::<UserKey>(range);
            self.lists(
                order,
                read,
                |&other| other,
                |this, user, others| {
                    let others = this.ids_of(&others)?.into_iter();
                    this.send(others.map(|other| match side {
                        Side::From => Row::Edge(edge, user.clone(), other),
                        Side::To => Row::Edge(edge, other, user.clone()),
                    }))
                },
            )?;
        }
        Ok(())
    }

    fn posts(&mut self) -> Result<()> {
        let read = |rows: &mut Rows<'_>, range| rows.list_rows::<tables::PostRow>(range);
        self.pages(
            ALL_POSTS.all().limit(POSTS_PER_READ),
            read,
            |post| post.id,
            |this, mut page| {
                page.retain(|post| this.is_wanted(post.author));
                let contents: Vec<_> = this
                    .session
                    .read(|rows| page.iter().map(|post| posts::content(rows, post.id)).collect())?;
                let sources = page.iter().flat_map(|post| {
                    [post.author]
                        .into_iter()
                        .chain(post.parent_author)
                        .chain(post.channels.iter().copied())
                });
                // They are taken below in the order in which they are listed above.
                let mut ids = this.ids_of(&sources.collect::<Vec<_>>())?.into_iter();
                let mut next_id = || ids.next().unwrap_or_else(UserId::placeholder);
                this.send(page.into_iter().zip(contents).map(|(post, content)| {
                    Row::Post(Box::new(PostRow {
                        author: next_id(),
                        parent: post.parent.map(|parent| (parent, next_id())),
                        channels: post.channels.iter().map(|_| ChannelId(next_id())).collect(),
                        id: post.id,
                        created_ms: post.created_ms(),
                        external_id: post.external_id,
                        content,
                        visibility: post.visibility,
                        original: post.original,
                        quoted: post.quoted,
                        kind: post.kind,
                        edited_ms: post.edited_ms,
                        is_deleted: post.deleted,
                        fingerprint: post.fingerprint,
                    }))
                }))
            },
        )
    }

    fn likes(&mut self) -> Result<()> {
        let read = |rows: &mut Rows<'_>, range| rows.list_rows::<tables::LikeRow>(range);
        self.lists(
            &OLDEST_LIKES,
            read,
            |like| like.post,
            |this, user, likes| {
                this.send(likes.into_iter().map(
                    |tables::LikeRow { post, liked_ms, position, .. }| Row::Like {
                        user: user.clone(),
                        post,
                        liked_ms,
                        position: Some(position),
                    },
                ))
            },
        )
    }

    fn removals(&mut self) -> Result<()> {
        for edge in [Edge::Follow, Edge::Block, Edge::Mute, Edge::Member, Edge::ChannelFollow] {
            let read = |rows: &mut Rows<'_>, range| rows.list::<UserKey>(range);
            self.lists(
                ended_edges_from(edge),
                read,
                |&other| other,
                |this, user, others| {
                    let others = this.ids_of(&others)?.into_iter();
                    this.send(others.map(|other| Row::EndedEdge(edge, user.clone(), other)))
                },
            )?;
        }
        let read = |rows: &mut Rows<'_>, range| rows.list::<PostId>(range);
        [Reaction::Like, Reaction::Repost].into_iter().try_for_each(|reaction| {
            self.lists(
                ended_reactions_of(reaction),
                read,
                |&post| post,
                |this, user, posts| {
                    this.send(posts.into_iter().map(|post| Row::EndedReaction {
                        reaction,
                        user: user.clone(),
                        post,
                    }))
                },
            )
        })
    }

    fn idempotency_keys(&mut self) -> Result<()> {
        let read = |rows: &mut Rows<'_>, range| rows.list_rows::<tables::IdempotencyKeyRow>(range);
        self.pages(
            ALL_IDEMPOTENCY_KEYS.all().limit(ROWS_PER_READ),
            read,
            |key| key.post,
            |this, mut page| {
                page.retain(|key| this.is_wanted(key.author));
                let users = this.ids_of(&page.iter().map(|key| key.author).collect::<Vec<_>>())?;
                this.send(page.into_iter().zip(users).map(|(row, user)| {
                    let tables::IdempotencyKeyRow { post, key, visibility, backdated_post, .. } =
                        row;
                    let position = backdated_post.map(|_| post);
                    Row::Key {
                        user,
                        key,
                        post: backdated_post.unwrap_or(post),
                        visibility,
                        position,
                    }
                }))
            },
        )
    }
}
