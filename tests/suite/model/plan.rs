//! The random choices of a history: its settings, its actions and their arguments.

use std::time::Duration;

use fanline::model::{
    Access, AuthorMode, Draft, Edit, FanoutMode, MarkerName, Position, PostRef, ProfileEdit,
    RankingMode, RolloutEdit, Share, TuningEdit, Visibility,
};
use fanline::settings::Settings;
use fanline::store::{self, Write};
use fanline::write::PostFields;
use fastrand::Rng;

use super::clients::named;
use super::history::History;
use super::naive::{CHANNELS, Filter, KINDS, USERS, User};
use crate::support::{by, channel, draft, publish, set_access, set_member, user};

#[derive(Clone, Copy, Debug)]
pub enum Action {
    Write(Change),
    Read,
    ReadOn,
    ReadRanked,
    ReadRankedOn,
    HideRanked,
    Poll,
    ReadProfile,
    ReadFiltered,
    ReadChannel,
    ReadReplies,
    ReadPost,
    ReadUser,
    ReadNotifications,
    ReadNotificationsOn,
    CheckAffinities,
    StepClock,
    Evict,
    LoseTimelines,
    SnapshotOrRollBack,
    TrimLog,
    Restart,
    Import,
    WriteElsewhere,
    RebuildElsewhere,
    AddWorker,
}

#[derive(Clone, Copy, Debug)]
pub enum Change {
    Post,
    Reply,
    PostForFewer,
    Edit,
    Delete,
    TakeDown,
    LikeOrUnlike,
    Follow,
    Unfollow,
    AcceptOrDismiss,
    BlockOrUnblock,
    MuteOrUnmute,
    SetProfile,
    SuspendOrLift,
    Erase,
    SetMode,
    PauseOrResume,
    SetRollout,
    Tune,
    Reset,
    RepostOrUndo,
    Quote,
    Backdate,
    PostToChannels,
    FollowOrUnfollowChannel,
    JoinOrLeave,
    SetAccess,
    SetChannelMode,
    Mention,
    LikeOrUnlikeReaders,
    FollowOrUnfollowReader,
    MarkAsRead,
}

const COMMON: [(Action, usize); 10] = [
    (Action::Write(Change::Post), 60),
    (Action::Write(Change::Delete), 12),
    (Action::Write(Change::Follow), 24),
    (Action::Write(Change::Unfollow), 10),
    (Action::Read, 30),
    (Action::ReadOn, 50),
    (Action::ReadRanked, 26),
    (Action::ReadRankedOn, 66),
    (Action::Poll, 20),
    (Action::StepClock, 8),
];
/// The actions of each of these groups need one another, so a history has all of them or none.
const FEATURES: [&[(Action, usize)]; 3] = [
    &[(Action::Write(Change::RepostOrUndo), 60), (Action::Write(Change::Quote), 10)],
    &[
        (Action::Write(Change::PostToChannels), 50),
        (Action::Write(Change::FollowOrUnfollowChannel), 24),
        (Action::Write(Change::JoinOrLeave), 20),
        (Action::Write(Change::SetAccess), 5),
        (Action::Write(Change::SetChannelMode), 6),
        (Action::ReadChannel, 14),
    ],
    &[
        (Action::Write(Change::Mention), 14),
        (Action::Write(Change::LikeOrUnlikeReaders), 60),
        (Action::Write(Change::FollowOrUnfollowReader), 16),
        (Action::Write(Change::MarkAsRead), 6),
        (Action::ReadNotifications, 30),
        (Action::ReadNotificationsOn, 40),
    ],
];
const RARE: [(Action, usize); 33] = [
    (Action::Write(Change::Backdate), 12),
    (Action::ReadFiltered, 24),
    (Action::Write(Change::Reply), 24),
    (Action::Write(Change::PostForFewer), 14),
    (Action::Write(Change::Edit), 20),
    (Action::Write(Change::TakeDown), 2),
    (Action::Write(Change::LikeOrUnlike), 30),
    (Action::Write(Change::AcceptOrDismiss), 10),
    (Action::Write(Change::BlockOrUnblock), 10),
    (Action::Write(Change::MuteOrUnmute), 10),
    (Action::Write(Change::SetProfile), 10),
    (Action::Write(Change::SuspendOrLift), 6),
    (Action::Write(Change::Erase), 2),
    (Action::Write(Change::SetMode), 10),
    (Action::Write(Change::PauseOrResume), 4),
    (Action::Write(Change::SetRollout), 14),
    (Action::Write(Change::Tune), 4),
    (Action::Write(Change::Reset), 2),
    (Action::HideRanked, 20),
    (Action::CheckAffinities, 30),
    (Action::ReadProfile, 10),
    (Action::ReadReplies, 8),
    (Action::ReadPost, 16),
    (Action::ReadUser, 6),
    (Action::Evict, 12),
    (Action::LoseTimelines, 1),
    (Action::SnapshotOrRollBack, 4),
    (Action::TrimLog, 3),
    (Action::Restart, 2),
    (Action::Import, 2),
    (Action::WriteElsewhere, 8),
    (Action::RebuildElsewhere, 10),
    (Action::AddWorker, 1),
];

/// Each as often as its weight. Half of the rare ones are left out, so that the others get room.
pub fn actions(rng: &mut Rng) -> Vec<Action> {
    let features = FEATURES.map(|actions| if rng.u8(..4) > 0 { actions } else { &[] }).concat();
    let weighted =
        COMMON.into_iter().chain(features).chain(RARE.into_iter().filter(|_| rng.bool()));
    weighted.flat_map(|(action, weight)| vec![action; weight]).collect()
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

pub fn fanout_mode(rng: &mut Rng) -> FanoutMode {
    match rng.u8(..12) {
        0 => FanoutMode::Push,
        1 => FanoutMode::Pull,
        _ => FanoutMode::Hybrid,
    }
}

pub fn tiny_settings(rng: &mut Rng) -> Settings {
    let mut settings = Settings::default();
    let Settings { fanout, timelines, cache, ranking, .. } = &mut settings;
    fanout.mode = fanout_mode(rng);
    fanout.pull_followers = pick(rng, &[3, 4, 100]);
    fanout.pull_daily_writes = pick(rng, &[4, 1_000]);
    fanout.large_followers = pick(rng, &[2, 3, 100]);
    fanout.policy_interval = Duration::from_secs(2);
    fanout.rest = Duration::from_millis(pick(rng, &[2, 2, 25]));
    fanout.call_entries = pick(rng, &[1, 2, 1_000]);
    timelines.cap = pick(rng, &[2, 4, 8, 30]);
    timelines.head = timelines.cap.div_ceil(3);
    timelines.buckets = pick(rng, &[1, 2, 3]);
    timelines.memory = u64::from(timelines.buckets) * pick(rng, &[500, 100_000, 100_000]);
    timelines.idle = Duration::from_secs(pick(rng, &[4, 86_400]));
    cache.posts = pick(rng, &[0, 2_000, 1_000_000]);
    cache.authors = pick(rng, &[0, 400, 100_000, 100_000]);
    cache.newest = pick(rng, &[0, 100, 100_000, 100_000]);
    cache.readers = pick(rng, &[0, 600, 100_000, 100_000]);
    cache.followers = pick(rng, &[0, 300, 100_000, 100_000]);
    cache.author_posts = pick(rng, &[1, 3, 50]);
    cache.tail_events = pick(rng, &[1, 6, 1_000, 1_000]);
    cache.pulled_authors = pick(rng, &[1, 100, 100]);
    cache.profiles = pick(rng, &[0, 400, 100_000]);
    cache.likes = pick(rng, &[0, 100_000]);
    cache.reader_likes = pick(rng, &[1, 3, 100]);
    cache.reader_blocks = pick(rng, &[1, 100]);
    cache.affinities = pick(rng, &[0, 100_000, 100_000]);
    cache.reposters = pick(rng, &[0, 400, 100_000, 100_000]);
    cache.notifications = pick(rng, &[0, 700, 100_000, 100_000]);
    cache.actors = pick(rng, &[0, 700, 100_000, 100_000]);
    cache.inbox_items = pick(rng, &[1, 3, 128]);
    ranking.window = pick(rng, &[2, 4, 7, 100]);
    ranking.max_run = pick(rng, &[1, 1, 2]);
    ranking.recency_weight = pick(rng, &[0.0, 1.0]);
    ranking.affinity_signals = pick(rng, &[1, 3, 200]);
    ranking.budget = Duration::from_millis(pick(rng, &[100, 10_000, 10_000]));
    ranking.breaker_failures = pick(rng, &[1, 5]);
    ranking.breaker_rest = Duration::from_millis(500);
    ranking.shadow_log = Some("/dev/null".into());
    settings.limits.followees = pick(rng, &[3, 100, 100]);
    settings.limits.follow_requests = pick(rng, &[1, 100]);
    settings.erasure.rows = pick(rng, &[1, 4, 500]);
    settings.log.retention = Duration::from_secs(pick(rng, &[4, 86_400]));
    settings.store.poll = Duration::from_millis(700);
    settings.feed.check_every = Duration::from_millis(pick(rng, &[0, 300]));
    settings.feed.repost_window = Duration::from_secs(pick(rng, &[0, 3, 3, 86_400, 86_400]));
    settings.notifications.retention = Duration::from_secs(86_400 * pick(rng, &[1, 3, 90, 90]));
    settings.feed.stale_after = Duration::from_secs(3);
    settings
}

pub fn someone(rng: &mut Rng) -> User {
    pick(rng, &USERS)
}

pub fn filter(rng: &mut Rng) -> Filter {
    let kinds = pick(rng, &[&[][..], &KINDS[..1], &KINDS[1..], &KINDS[..]]);
    Filter { kinds, with_replies: rng.bool(), with_reposts: rng.u8(..3) > 0 }
}

/// Half of all drafts have a kind, and half an external id.
pub fn some_draft(rng: &mut Rng, text: &str) -> Draft {
    let kind = rng.bool().then(|| pick(rng, &KINDS).parse().unwrap());
    Draft { kind, ..draft(text, rng.bool().then_some(text)) }
}

/// Reads favour two users, so that their timelines and caches are warm and raced over.
pub fn reader(rng: &mut Rng) -> User {
    let among = if rng.bool() { 2 } else { USERS.len() };
    pick(rng, &USERS[..among])
}

/// Often a recent one, and sometimes a deleted one. With its id and author.
pub fn some_post(rng: &mut Rng, history: &History) -> (PostRef, u64, User) {
    let posts: Vec<_> = history.posts.iter().rev().take(pick(rng, &[3, 8, 1_000])).collect();
    match rng.choice(posts) {
        None => (named(1), 1, "ana"),
        Some((&id, (Some(name), author))) if rng.bool() => {
            (PostRef::External(name.clone()), id, author)
        }
        Some((&id, (_, author))) => (named(id), id, author),
    }
}

/// `text` is one that no other write has.
pub fn write(rng: &mut Rng, history: &History, change: Change, text: &str, now_ms: u64) -> Write {
    use store::Action as Do;
    let (reader, other, (post, _, author)) = (reader(rng), someone(rng), some_post(rng, history));
    let (one, two) = if rng.bool() { (reader, other) } else { (other, reader) };
    let owner = if rng.u8(..8) == 0 { other } else { author };
    let (draft, name) = (some_draft(rng, text), pick(rng, &CHANNELS));
    let visibility = pick(rng, &[Visibility::Public, Visibility::Followers, Visibility::Private]);
    let world = history.world();
    let visibility = if rng.u8(..20) == 0 { Visibility::Members } else { visibility };
    let mut some_of =
        |pairs: &super::naive::Pairs| rng.choice(pairs.clone()).filter(|_| rng.bool());
    match change {
        Change::Post => publish(other, draft),
        Change::Reply => {
            let visibility = pick(
                rng,
                &[Visibility::Public, Visibility::Public, Visibility::Thread, visibility],
            );
            publish(other, Draft { reply_to: Some(post), visibility: Some(visibility), ..draft })
        }
        Change::PostForFewer => publish(other, Draft { visibility: Some(visibility), ..draft }),
        Change::Edit => {
            let text = rng.bool().then(|| Some(text.into()));
            let visibility = if rng.u8(..6) == 0 { Visibility::Thread } else { visibility };
            let edit =
                Edit { text, visibility: rng.bool().then_some(visibility), ..Edit::default() };
            by(owner, Do::Edit(post, edit))
        }
        Change::Delete => by(owner, Do::Delete(post)),
        Change::TakeDown => Write::TakeDown(post),
        Change::LikeOrUnlike => {
            by(reader, if rng.u8(..3) > 0 { Do::Like(post) } else { Do::Unlike(post) })
        }
        Change::Follow => by(reader, Do::Follow(user(other))),
        Change::Unfollow => by(reader, Do::Unfollow(user(other))),
        Change::AcceptOrDismiss => match some_of(&world.requests) {
            Some((from, to)) => by(to, Do::Accept(user(from))),
            None => by(other, pick(rng, &[Do::Accept, Do::RemoveFollower])(user(reader))),
        },
        Change::BlockOrUnblock => match some_of(&world.blocks) {
            Some((from, to)) => by(from, Do::Unblock(user(to))),
            None => by(one, Do::Block(user(two))),
        },
        Change::MuteOrUnmute => match some_of(&world.mutes) {
            Some((from, to)) => by(from, Do::Unmute(user(to))),
            None => by(reader, Do::Mute(user(other))),
        },
        Change::SetProfile => {
            let name =
                pick(rng, &[None, Some(None), Some(Some(text))]).map(|it| it.map(Into::into));
            let locked = pick(rng, &[None, Some(true), Some(false)]);
            by(other, Do::SetProfile(ProfileEdit { name, locked, ..ProfileEdit::default() }))
        }
        Change::SuspendOrLift => {
            let lifted = world.suspended.first().filter(|_| rng.u8(..4) > 0);
            Write::SetSuspended {
                user: user(lifted.unwrap_or(&other)),
                suspended: lifted.is_none(),
            }
        }
        Change::Erase => Write::Erase { user: user(owner), even_if_suspended: rng.bool() },
        Change::SetMode => {
            let mode = pick(rng, &[AuthorMode::Auto, AuthorMode::Push, AuthorMode::Pull]);
            Write::SetMode { author: user(other), mode }
        }
        Change::PauseOrResume => Write::SetPaused(rng.u8(..3) == 0),
        Change::SetRollout => {
            let (mode, share, holdout) =
                (Some(RankingMode::On), Some(Share::ALL), Some(Share::NONE));
            let keep = RolloutEdit::default();
            Write::SetRollout(match rng.u8(..5) {
                _ if world.cohort() != "Ranked" && rng.u8(..4) > 0 => {
                    RolloutEdit { mode, share, holdout }
                }
                0 => RolloutEdit { mode: Some(RankingMode::Shadow), ..keep },
                1 => RolloutEdit { share: Some(Share::NONE), ..keep },
                2 => RolloutEdit { holdout: Some(Share::ALL), ..keep },
                _ => RolloutEdit { mode: Some(RankingMode::Off), ..keep },
            })
        }
        Change::Tune => Write::Tune(TuningEdit(
            [2, 4, 1, 5].map(|value| pick(rng, &[None, Some(None), Some(Some(value))])),
        )),
        Change::Reset => Write::Reset,
        Change::RepostOrUndo => {
            // Many reposts are of a post that has one already, so that they repeat each other.
            let reposts = world.posts.iter().rev().filter(|(_, post)| post.original.is_some());
            match (rng.choice(reposts.take(6).collect::<Vec<_>>()), rng.u8(..8)) {
                (Some((&id, repost)), 0) => {
                    by(repost.author, Do::Unrepost(named(world.target(id))))
                }
                (Some((&id, _)), 1) => by(other, Do::Repost(named(id))),
                (Some((&id, _)), 2..5) => by(other, Do::Repost(named(world.target(id)))),
                (_, 5) => by(other, Do::Unrepost(post)),
                _ => by(other, Do::Repost(post)),
            }
        }
        Change::Mention => {
            let mentions = pick(rng, &[&[reader][..], &[reader, author], &[author, other, "fay"]])
                .iter()
                .copied()
                .map(user)
                .collect();
            let fields = PostFields { text: Some(text.into()), mentions, ..PostFields::default() };
            let content = fields.validate(&Settings::default().limits).unwrap().content;
            let [reply_to, quote_of] = [(); 2].map(|()| (rng.u8(..3) == 0).then(|| post.clone()));
            let channels =
                Vec::from_iter((reply_to.is_none() && rng.u8(..4) == 0).then(|| channel(name)));
            let created_ms = (rng.u8(..8) == 0).then_some(now_ms - 2_000);
            let visibility = rng.bool().then_some(visibility);
            publish(
                other,
                Draft { content, reply_to, quote_of, channels, created_ms, visibility, ..draft },
            )
        }
        // Many users like few posts, so that groups grow and shrink.
        Change::LikeOrUnlikeReaders => {
            let posts = world.posts.iter().filter(|(_, post)| post.author == reader).take(3);
            let post = rng.choice(posts.collect::<Vec<_>>()).map_or(post, |(&id, _)| named(id));
            by(other, pick(rng, &[Do::Like, Do::Like, Do::Unlike])(post))
        }
        Change::FollowOrUnfollowReader => {
            by(other, pick(rng, &[Do::Follow, Do::Follow, Do::Unfollow])(user(reader)))
        }
        Change::MarkAsRead => {
            let id = rng.choice(world.notifications(reader, 0)).map_or(0, |item| item.id);
            by(reader, Do::SetMarker(MarkerName::Notifications, Position::new(id).unwrap()))
        }
        Change::Quote => publish(other, Draft { quote_of: Some(post), ..draft }),
        Change::Backdate => {
            let created_ms = Some(now_ms - pick(rng, &[0, 1, 1, 2_000, 100_000]));
            let channels = Vec::from_iter(rng.bool().then(|| channel(name)));
            publish(other, Draft { created_ms, channels, ..draft })
        }
        Change::PostToChannels => {
            let one = [name];
            let names = pick(rng, &[&one[..], &one, &["club"], &CHANNELS[..2], &CHANNELS]);
            let channels = names.iter().copied().map(channel).collect();
            publish(
                other,
                Draft { channels, visibility: (rng.u8(..3) == 0).then_some(visibility), ..draft },
            )
        }
        Change::FollowOrUnfollowChannel => by(
            reader,
            pick(rng, &[Do::FollowChannel, Do::FollowChannel, Do::UnfollowChannel])(channel(name)),
        ),
        Change::JoinOrLeave => set_member(pick(rng, &[name, "club"]), one, rng.u8(..4) > 0),
        Change::SetAccess => {
            set_access(name, pick(rng, &[Access::Open, Access::Restricted, Access::Private]))
        }
        Change::SetChannelMode => {
            let mode = pick(rng, &[AuthorMode::Auto, AuthorMode::Push, AuthorMode::Pull]);
            Write::SetChannelMode(channel(name), mode)
        }
    }
}

/// One of the ways in which a post leaves a reader's feed.
pub fn hide(rng: &mut Rng, history: &History, reader: User, post: u64) -> Write {
    use store::Action as Do;
    let post = pick(rng, &[post, history.world().target(post)]);
    let author = history.posts[&post].1;
    if let Some(club) = history.world().audiences[&post].club.filter(|_| rng.bool()) {
        return set_member(club, reader, false);
    }
    let private = Edit { visibility: Some(Visibility::Private), ..Edit::default() };
    match rng.u8(..7) {
        0 => by(reader, Do::Block(user(author))),
        1 => by(author, Do::Block(user(reader))),
        2 => by(reader, Do::Mute(user(author))),
        3 => by(reader, Do::Unfollow(user(author))),
        4 => by(author, Do::Edit(named(post), private)),
        _ => by(author, Do::Delete(named(post))),
    }
}
