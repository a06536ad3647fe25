//! Every state that the naive world has been in, one for each committed write.

use fanline::store::{Applied, Outcome, Refusal, Write};

use super::naive::{Post, World};

pub struct History {
    pub worlds: Vec<World>,
    /// The last world that a client was told of.
    pub acknowledged: usize,
    largest_id: u64,
}

impl History {
    pub fn new() -> Self {
        Self { worlds: vec![World::default()], acknowledged: 0, largest_id: 0 }
    }

    pub fn latest(&self) -> usize {
        self.worlds.len() - 1
    }

    pub fn world(&self) -> &World {
        &self.worlds[self.latest()]
    }

    pub fn largest_id(&self) -> u64 {
        self.largest_id
    }

    pub fn change(&mut self, change: impl FnOnce(&mut World)) {
        let mut world = self.world().clone();
        change(&mut world);
        self.largest_id = self.largest_id.max(world.posts.keys().max().copied().unwrap_or(0));
        self.worlds.push(world);
    }

    /// Takes only a new post's id from the outcome. The rest of it must be what the model expects.
    pub fn commit(&mut self, write: &Write, outcome: &Outcome) {
        let mut expected = Ok(Applied::Done);
        let largest_id = self.largest_id;
        self.change(|world| match write {
            Write::Post { author, draft, .. } => {
                let Ok(Applied::Posted(stored)) = outcome else { panic!("{outcome:?}") };
                assert!(stored.id.get() > largest_id, "ids must rise");
                let (author, text) = (author.to_string(), draft.content.text.clone().unwrap());
                world.posts.insert(stored.id.get(), Post { author, text, is_imported: false });
                expected = outcome.clone();
            }
            Write::Delete { actor, post } => match world.posts.get(&post.get()) {
                Some(post) if post.author != actor.as_str() => expected = Err(Refusal::NotAuthor),
                _ => drop(world.posts.remove(&post.get())),
            },
            Write::Follow { follower, followee } if follower == followee => {
                expected = Err(Refusal::SelfFollow);
            }
            Write::Follow { follower, followee } => {
                world.follows.insert((follower.to_string(), followee.to_string()));
            }
            Write::Unfollow { follower, followee } => {
                world.follows.remove(&(follower.to_string(), followee.to_string()));
            }
            _ => {}
        });
        assert_eq!(*outcome, expected, "{write:?}");
    }
}
