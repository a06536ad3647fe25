//! Seeded graphs and posts, and what each reader's first page must be.

use std::collections::HashMap;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Result, bail, ensure};
use fastrand::Rng;

use crate::process::{self, DATABASE};

pub const PAGE: usize = 20;
pub const STAR: u32 = 0;
pub const RARE_KIND: &str = "swim";
pub const LARGE_CHANNEL: &str = "stadium";
const FOLLOWEES: usize = 200;
/// Of all follows, this share is of pulled authors: 10 of a reader's 200.
const PULLED_SHARE: f64 = 0.05;
/// The author of rank `r` is followed in proportion to `1 / (r + HEAD)`, in a graph of 50,000.
const HEAD: f64 = 200.0;
const WIDE_READERS: usize = 100;
const WIDE_FOLLOWEES: usize = 5_000;

const WORDS: [&str; 12] = [
    "finally", "shipped", "the", "garden", "café", "a", "slow", "morning", "über", "tomorrow",
    "and", "rain",
];

/// Users are numbered from 0, and so are posts, oldest first.
pub struct Workload {
    pub name: String,
    pub followees: Vec<Vec<u32>>,
    pub followers: Vec<u32>,
    /// The ordinary readers, shuffled.
    pub readers: Vec<u32>,
    /// Who posts, each as often as any other.
    pub authors: Vec<u32>,
    /// Who also makes one live post in a thousand.
    pub star: Option<u32>,
    pub pull_followers: u32,
    /// Readers of 5,000 accounts, a tenth of which are `set_to_pull`.
    pub wide_readers: Vec<u32>,
    pub set_to_pull: Vec<u32>,
    /// The author of each post.
    pub history: Vec<u32>,
    /// Whether one post of the history in a hundred is of the kind [`RARE_KIND`].
    pub has_rare_kind: bool,
    /// So many further users follow the channel [`LARGE_CHANNEL`], and nothing else.
    pub fans: u32,
}

impl Workload {
    pub fn reference(name: &str, users: usize, posts: usize) -> Self {
        let mut rng = Rng::with_seed(1);
        let (all, head) = (users as f64, HEAD * users as f64 / 50_000.0);
        let mut popular = || (head * ((all + head) / head).powf(rng.f64()) - head) as u32;
        let each = FOLLOWEES.min(users / 10);
        let mut followees: Vec<_> =
            (0..users).map(|user| distinct(each, user, Vec::new(), &mut popular)).collect();

        let each = WIDE_FOLLOWEES.min(users / 2);
        let set_to_pull: Vec<_> = (users - each / 10..users).map(|user| user as u32).collect();
        let mut anyone = || rng.u32(..(users - each / 10) as u32);
        let wide = users..users + WIDE_READERS;
        followees.extend(
            wide.clone().map(|user| distinct(each, user, set_to_pull.clone(), &mut anyone)),
        );
        let wide_readers = wide.map(|user| user as u32).collect();
        Self { wide_readers, set_to_pull, ..Self::new(name, followees, users, users, posts) }
    }

    /// Everyone follows the star. The first twentieth also read, post and follow each other.
    pub fn star(followers: usize, posts: usize) -> Self {
        let (mut rng, active) = (Rng::with_seed(1), followers / 20);
        let mut neighbour = || rng.u32(1..active as u32);
        let followees = (0..=followers).map(|user| match user {
            0 => Vec::new(),
            _ if user < active => distinct(PAGE, user, vec![STAR], &mut neighbour),
            _ => vec![STAR],
        });
        let star = Self::new("Star", followees.collect(), active, active, posts);
        Self { pull_followers: followers as u32, star: Some(STAR), ..star }
    }

    /// The file goes through `fanline import`, so it is read and refused just as it would be there.
    pub fn edge_list(path: &Path, posts: usize) -> Result<Self> {
        let (folder, mut import) = (tempfile::tempdir()?, process::role("fanline")?);
        import.args(["import", "follows"]).arg(path).arg("--data").arg(folder.path());
        ensure!(
            import.stdout(Stdio::null()).status()?.success(),
            "`fanline import follows` refuses the file of --edges"
        );
        let db = rusqlite::Connection::open(folder.path().join(DATABASE))?;
        let (mut numbers, mut followees) = (HashMap::new(), Vec::<Vec<u32>>::new());
        let mut select = db.prepare("SELECT follower, followee FROM follows")?;
        for follow in select.query_map([], |row| Ok([row.get::<_, u32>(0)?, row.get(1)?]))? {
            let [from, to] = follow?.map(|key| {
                let next = numbers.len();
                *numbers.entry(key).or_insert(next)
            });
            followees.resize(numbers.len(), Vec::new());
            followees[from].push(to as u32);
        }
        ensure!(!followees.is_empty(), "{} has no follows", path.display());
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        Ok(Self::new(&name, followees, numbers.len(), numbers.len(), posts))
    }

    /// The first so many users read, and the first so many post.
    fn new(
        name: &str,
        mut followees: Vec<Vec<u32>>,
        readers: usize,
        authors: usize,
        posts: usize,
    ) -> Self {
        let (mut rng, mut followers) = (Rng::with_seed(2), vec![0; followees.len()]);
        for list in &mut followees {
            list.sort_unstable();
            list.dedup();
            list.iter().for_each(|&followee| followers[followee as usize] += 1);
        }
        let mut counts = followers.clone();
        counts.sort_unstable();
        let mut left = counts.iter().map(|&count| f64::from(count)).sum::<f64>() * PULLED_SHARE;
        let pull_followers = counts.into_iter().rfind(|&count| {
            left -= f64::from(count);
            left <= 0.0
        });
        let mut readers: Vec<_> =
            (0..readers as u32).filter(|&it| !followees[it as usize].is_empty()).collect();
        rng.shuffle(&mut readers);
        Self {
            name: name.into(),
            history: (0..posts).map(|_| rng.u32(..authors as u32)).collect(),
            authors: (0..authors as u32).collect(),
            pull_followers: pull_followers.unwrap_or(1),
            star: None,
            has_rare_kind: false,
            fans: 0,
            wide_readers: Vec::new(),
            set_to_pull: Vec::new(),
            followees,
            followers,
            readers,
        }
    }

    pub fn follows(&self) -> impl Iterator<Item = (u32, u32)> {
        (0..)
            .zip(&self.followees)
            .flat_map(|(user, list)| list.iter().map(move |&other| (user, other)))
    }

    /// The number of the first fan. The others follow it.
    pub fn first_fan(&self) -> u32 {
        self.followees.len() as u32
    }

    pub fn is_of_rare_kind(&self, post: u32) -> bool {
        self.has_rare_kind && post.is_multiple_of(100) && (post as usize) < self.history.len()
    }

    pub fn pulled_authors(&self) -> Vec<u32> {
        let is_pulled = |&user: &u32| {
            self.followers[user as usize] >= self.pull_followers || self.set_to_pull.contains(&user)
        };
        self.authors.iter().copied().filter(is_pulled).collect()
    }

    /// Who makes the live post with this number.
    pub fn author_of(&self, number: u32) -> u32 {
        let anyone = self.authors[Rng::with_seed(number.into()).usize(..self.authors.len())];
        self.star.filter(|_| number.is_multiple_of(1_000)).unwrap_or(anyone)
    }
}

/// Adds users other than `user` to `chosen` until there are `count`.
fn distinct(
    count: usize,
    user: usize,
    mut chosen: Vec<u32>,
    draw: &mut impl FnMut() -> u32,
) -> Vec<u32> {
    while chosen.len() < count {
        chosen
            .extend((chosen.len()..count).map(|_| draw()).filter(|&other| other as usize != user));
        chosen.sort_unstable();
        chosen.dedup();
    }
    chosen
}

/// About 150 characters that begin with the post's number, and need no escape in any format.
pub fn text(number: u32) -> String {
    let (mut rng, mut text) = (Rng::with_seed(number.into()), number.to_string());
    while text.len() < 150 {
        text.extend([" ", WORDS[rng.usize(..WORDS.len())]]);
    }
    text
}

/// Every post so far, by author: its place in time, and its number.
#[derive(Clone)]
pub struct Posts {
    by_author: Vec<Vec<(u64, u32)>>,
    pub next_number: u32,
}

impl Posts {
    pub fn of(workload: &Workload) -> Self {
        let by_author = vec![Vec::new(); workload.followees.len()];
        let mut posts = Self { by_author, next_number: workload.history.len() as u32 };
        (0..)
            .zip(&workload.history)
            .for_each(|(number, &author)| posts.add(author, number.into(), number));
        posts
    }

    /// A live post's place is its id, which is above every number.
    pub fn add(&mut self, author: u32, place: u64, number: u32) {
        self.by_author[author as usize].push((place, number));
    }

    pub fn live_ids(&self, workload: &Workload) -> Vec<u64> {
        let live = self
            .by_author
            .iter()
            .flatten()
            .filter(|post| post.1 as usize >= workload.history.len());
        live.map(|&(id, _)| id).collect()
    }

    /// The numbers of the definition's first `limit` posts for a reader.
    pub fn feed(&self, workload: &Workload, reader: u32, limit: usize) -> Vec<u32> {
        let authors = workload.followees[reader as usize].iter().chain([&reader]);
        let mut posts: Vec<_> =
            authors.flat_map(|&author| &self.by_author[author as usize]).collect();
        posts.sort_unstable();
        posts.into_iter().rev().take(limit).map(|&(_, number)| number).collect()
    }

    pub fn check(&self, workload: &Workload, reader: u32, texts: &[&str]) -> Result<()> {
        if !self.feed(workload, reader, PAGE).into_iter().map(text).eq(texts.iter().copied()) {
            bail!("the first page of reader {reader} is not what the definition says: {texts:?}");
        }
        Ok(())
    }
}
