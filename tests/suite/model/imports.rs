//! An import in the middle of a history.

use fanline::model::{Draft, Edge, PostList, ProfileEdit, Reaction, Span};
use fanline::store::ImportPart;
use fastrand::Rng;

use super::history::History;
use super::naive::{CHANNELS, User};
use super::notifying;
use super::plan::{self, pick};
use crate::support::rig::Rig;
use crate::support::{self, START_MS, channel, dated, edges, profiles, reaction, user};

/// Imports a post and a profile of the author's, and an edge, a like and a repost of the reader's.
pub async fn import_one_of_each(
    rig: &Rig,
    history: &mut History,
    rng: &mut Rng,
    [reader, author]: [User; 2],
    text: String,
) {
    use Edge::*;
    let (clock, mut world) = (rig.around.clock(), history.world().clone());
    let [is_reader_erased, is_author_erased] =
        [reader, author].map(|it| world.ever_erased.contains(it));
    let recent_ms = rng.u64(START_MS.min(clock.now_ms()) - 10..=clock.now_ms());
    let created_ms = if is_author_erased { 1 } else { recent_ms };
    let (edge, name) =
        (pick(rng, &[Follow, Follow, Block, Mute, Member, ChannelFollow]), pick(rng, &CHANNELS));
    let target = if edge.leads_to_channel() { name } else { author };
    let pairs = if reader == author { vec![] } else { vec![(reader, target)] };

    let (other, id, _) = plan::some_post(rng, history);
    let external_id = other.to_string().strip_prefix("ext:").map(str::to_owned);
    let other = external_id.as_ref().map(|_| other);
    let mut draft = Draft { external_id: Some(text.clone()), ..plan::some_draft(rng, &text) };
    match rng.u8(..3) {
        0 => (draft.quote_of, draft.channels) = (other, vec![channel(name)]),
        _ => draft.reply_to = other,
    }
    let reactions = |kind| {
        let rows = external_id.iter().map(|id| reaction(reader, id, Some(recent_ms)));
        ImportPart::Reactions(kind, rows.collect())
    };
    let profile = ProfileEdit { name: Some(Some(text.clone())), ..ProfileEdit::default() };
    let parts = vec![
        edges(edge, &pairs),
        ImportPart::Posts(vec![dated(author, created_ms, draft.clone())]),
        reactions(Reaction::Like),
        reactions(Reaction::Repost),
        profiles(vec![(author, profile)]),
        ImportPart::End,
    ];
    support::import(rig.store(), clock, parts).await;

    let imported = rig.store().find_posts(vec![text.clone()]).await.unwrap()[0].unwrap();
    assert_eq!(imported.unix_ms(), created_ms);
    if is_author_erased {
        draft.channels.clear();
    }
    history.add_post(&mut world, imported.get(), author, &draft);
    if is_author_erased {
        world.posts.remove(&imported.get());
        world.audiences.get_mut(&imported.get()).unwrap().was_open = Some(false);
    }
    let was_ended = world.ended(edge).contains(&(reader, target));
    if !(was_ended || is_reader_erased || is_author_erased && edge == Follow) {
        pairs.into_iter().for_each(|(from, to)| world.edge(edge, from, to));
    }
    if external_id.is_some() && world.posts.contains_key(&id) && !is_reader_erased {
        if !world.ended_likes.contains(&(reader, id)) {
            world.likes.insert((reader, id));
        }
        if !world.ended_reposts.contains(&(reader, id)) && world.repost_by(reader, id).is_none() {
            let list = PostList::own(rig.store().user_key(&user(reader)).await.unwrap().unwrap());
            let own = rig
                .store()
                .post_ids(vec![list], Span::ALL, usize::MAX)
                .await
                .unwrap()
                .value
                .concat();
            let repost = own.into_iter().find(|it| !history.posts.contains_key(&it.get())).unwrap();
            assert_eq!(repost.unix_ms(), recent_ms.max(id >> 21));
            history.add_repost(&mut world, repost.get(), reader, id);
        }
    }
    world.names.entry(author).or_insert(Some(text));
    notifying::after_import(history.world(), &mut world);
    history.worlds.push(world);
}
