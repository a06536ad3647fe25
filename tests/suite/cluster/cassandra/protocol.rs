//! One test for each rule that the store's safety rests on. Each holds back some of a process's traffic, so
//! that exactly that rule is needed.

use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use fanline::model::{Edit, Lane, Position, PostId, PostRef, Span, UserKey};
use fanline::settings::Settings;
use fanline::store::cassandra::CassandraStore;
use fanline::store::{Action, Applied, Rules, Store, Write};
use fanline::timelines::{Delivery, Mark, Timelines};
use fanline_testbed::{Direction, Proxy};
use parking_lot::{Mutex, MutexGuard};
use tokio::task::JoinHandle;

use super::Place;
use crate::server::process::eventually;
use crate::support::cassandra::{SAFE_TOPIC, Servers};
use crate::support::ground::in_real_time;
use crate::support::{START_MS, by, like, post};

/// Long enough for whatever is not held back to happen.
const A_WHILE: Duration = Duration::from_millis(700);

#[derive(Clone)]
struct Process(Arc<CassandraStore>);

/// The paths from one process to the two servers.
struct Paths {
    cassandra: Proxy,
    kafka: &'static Proxy,
    _kafka_proxy_is_ours: MutexGuard<'static, ()>,
}

impl Drop for Paths {
    fn drop(&mut self) {
        self.cassandra.mend();
        self.kafka.mend();
    }
}

fn spawn<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
    in_real_time(async { Some(tokio::spawn(work)) }).unwrap()
}

impl Process {
    fn open(settings: &Settings) -> Self {
        Self(in_real_time(CassandraStore::open(settings)).unwrap().into())
    }

    fn behind_proxies(place: &Place, mut settings: Settings) -> (Self, Paths) {
        static KAFKA_PROXY: Mutex<()> = Mutex::new(());
        let servers = Servers::shared();
        let paths = Paths {
            cassandra: Proxy::to(servers.cassandra[0].port).unwrap(),
            kafka: &servers.kafka[0].proxy,
            _kafka_proxy_is_ours: KAFKA_PROXY.lock(),
        };
        settings.store.url =
            Some(format!("cassandra://127.0.0.1:{}/{}", paths.cassandra.port, place.name));
        settings.store.log_url =
            Some(format!("kafka://127.0.0.1:{}/{}", paths.kafka.port, place.name));
        (Self::open(&settings), paths)
    }

    /// Returns the post's id, if the write has one.
    fn begin_write(&self, write: Write) -> JoinHandle<PostId> {
        let (store, rules) = (self.0.clone(), Rules::of(&Settings::default()));
        spawn(async move {
            match store
                .commit(vec![write], rules, START_MS)
                .await
                .unwrap()
                .outcomes
                .remove(0)
                .unwrap()
            {
                Applied::Posted(posted) => posted.post.id,
                _ => PostId::ZERO,
            }
        })
    }

    fn write(&self, write: Write) -> PostId {
        in_real_time(self.begin_write(write)).unwrap()
    }

    fn text(&self, id: PostId) -> String {
        in_real_time(self.0.posts(vec![id])).unwrap().value.remove(0).unwrap().content.text.unwrap()
    }

    fn logged_posts(&self) -> Vec<PostId> {
        let events = in_real_time(self.0.log(Span::ALL, 100)).unwrap().value;
        events.iter().filter(|event| event.change.adds_post()).map(|event| event.position).collect()
    }

    fn is_writer(&self) -> bool {
        self.0.applier_status().unwrap().is_writer
    }

    fn has_backlog(&self) -> bool {
        self.0.applier_status().unwrap().overlay.bytes > 0
    }

    fn until_applied(&self) {
        self.logged_posts();
        eventually(|| !self.has_backlog());
    }
}

fn edit(id: PostId, text: &str) -> Write {
    by(
        "bo",
        Action::Edit(PostRef::Id(id), Edit { text: Some(Some(text.into())), ..Edit::default() }),
    )
}

#[test]
#[ignore = "needs servers"]
fn of_two_writers_only_one_counts_and_nothing_is_acknowledged_before_that_is_known() {
    let place = Place::new();
    let (old, paths) = Process::behind_proxies(&place, place.settings());
    let first = old.write(post("bo", "first"));
    let new = Process::open(&place.settings());

    // The old writer takes a request and waits for Cassandra. When it has decided, its batch is held back.
    paths.cassandra.hold(Direction::ToClient);
    let contested = old.begin_write(post("cy", "contested"));
    sleep(A_WHILE);
    paths.kafka.hold(Direction::ToServer);
    paths.kafka.hold(Direction::ToClient);
    paths.cassandra.mend();
    let later = [new.write(post("di", "later")), new.write(post("cy", "last"))];
    assert!(new.is_writer() && !contested.is_finished());

    paths.kafka.mend();
    let contested = in_real_time(contested).unwrap();
    for process in [&old, &new] {
        assert_eq!(process.logged_posts(), [first, contested, later[0], later[1]]);
        assert_eq!(
            [contested, later[0], later[1]].map(|id| process.text(id)),
            ["contested", "later", "last"]
        );
        // The old writer's batch would take the log's head back.
        assert_eq!(in_real_time(process.0.log(Span::ALL, 0)).unwrap().log.head, later[1]);
    }
}

#[test]
#[ignore = "needs servers"]
fn an_applier_that_is_late_overwrites_nothing() {
    let place = Place::new();
    let (old, paths) = Process::behind_proxies(&place, place.settings());
    let id = old.write(post("bo", "first"));
    old.write(edit(id, "second"));
    old.until_applied();
    let new = Process::open(&place.settings());

    paths.cassandra.hold(Direction::ToServer);
    old.write(edit(id, "late"));
    sleep(A_WHILE);
    paths.kafka.hold(Direction::ToServer);
    new.write(edit(id, "newest"));
    new.until_applied();
    let watermark = || place.cql::<(i64,)>("SELECT batch_number FROM KEYSPACE_NAME.watermark")[0].0;
    let (applied, began) = (watermark(), Instant::now());
    paths.cassandra.mend();
    while began.elapsed() < A_WHILE {
        assert!(watermark() >= applied);
    }
    assert_eq!(new.text(id), "newest");
    assert_eq!(Process::open(&place.settings()).text(id), "newest");
}

#[test]
#[ignore = "needs servers"]
fn a_half_applied_batch_stays_above_the_watermark_and_is_never_trimmed() {
    let place = Place::new();
    let mut settings = place.settings();
    settings.log.retention = Duration::from_secs(1);
    let applier = Process::open(&settings);
    applier.write(post("bo", "first"));
    applier.until_applied();

    // The post's row is written, and its body cannot be. The body is so long that it has a call to itself.
    let half = "half".repeat(1_200);
    let described =
        place.cql::<(String, String, String, String)>("DESCRIBE TABLE KEYSPACE_NAME.bodies_2027");
    place.run_cql("DROP TABLE KEYSPACE_NAME.bodies_2027");
    let id = applier.write(post("bo", &half));
    let row = format!("SELECT id FROM KEYSPACE_NAME.posts_2027 WHERE id = {id}");
    eventually(|| !place.cql::<(i64,)>(&row).is_empty() && place.log_start() > 0);
    sleep(settings.log.retention * 3);
    drop(applier);

    let next = Process::open(&settings);
    assert!(next.text(id) == half && next.has_backlog());
    place.run_cql(&described[0].3);
    next.until_applied();
    assert_eq!(next.text(id), half);
}

#[test]
#[ignore = "needs servers"]
fn a_read_that_has_seen_a_batch_in_cassandra_waits_to_see_it_in_the_log() {
    let place = Place::new();
    let writer = Process::open(&place.settings());
    let id = writer.write(post("bo", "hi"));
    writer.until_applied();
    let (reader, paths) = Process::behind_proxies(&place, place.settings());

    paths.cassandra.hold(Direction::ToServer);
    let read = spawn(async move { reader.0.posts(vec![id]).await.unwrap() });
    sleep(A_WHILE);
    paths.kafka.hold(Direction::ToClient);
    writer.write(like("ana", id));
    writer.until_applied();
    paths.cassandra.mend();
    sleep(A_WHILE);
    paths.kafka.mend();
    let read = in_real_time(read).unwrap();
    assert_eq!(read.value[0].as_ref().unwrap().counts.likes, 1);
    assert!(read.log.head > id, "the answer has a like that its position does not");
}

/// A deposed broker is like this: it tells where its log ends, and can commit nothing.
#[test]
#[ignore = "needs servers"]
fn a_broker_that_cannot_commit_vouches_for_no_read() {
    let place = Place::new();
    let mut settings = place.settings();
    settings.store.timeout = Duration::from_secs(4);
    let process = Process::open(&settings);
    let id = process.write(post("bo", "hi"));
    place.set_topic(&[&SAFE_TOPIC[..], &[("max.message.bytes", "1")]].concat());
    eventually(|| in_real_time(process.0.log(Span::ALL, 1)).is_err());
    place.set_topic(&SAFE_TOPIC);
    eventually(|| in_real_time(process.0.log(Span::ALL, 1)).is_ok());
    assert_eq!(process.logged_posts(), [id]);
}

#[test]
#[ignore = "needs servers"]
fn a_node_whose_place_in_the_log_was_trimmed_goes_on_from_the_watermark() {
    let place = Place::new();
    let mut settings = place.settings();
    settings.log.retention = Duration::from_secs(1);
    let writer = Process::open(&settings);
    let id = writer.write(post("bo", "old"));
    let (away, paths) = Process::behind_proxies(&place, settings);
    assert_eq!(away.text(id), "old");

    paths.kafka.hold(Direction::ToServer);
    // A fetch that is waiting at the broker ends meanwhile.
    sleep(A_WHILE);
    writer.write(edit(id, "new"));
    writer.until_applied();
    let offset = || place.cql::<(i64,)>("SELECT log_offset FROM KEYSPACE_NAME.watermark")[0].0;
    let edited_by = offset();
    eventually(|| place.log_start() > edited_by);
    paths.kafka.mend();
    eventually(|| in_real_time(away.0.log(Span::ALL, 1)).is_ok());
    assert_eq!(away.text(id), "new");
}

#[test]
#[ignore = "needs servers"]
fn a_write_that_is_larger_than_a_record_goes_in_parts() {
    let place = Place::new();
    let (process, text) = (Process::open(&place.settings()), "0123456789é".repeat(300_000));
    let id = process.write(post("bo", "small"));
    process.write(edit(id, &text));
    assert!(process.text(id) == text);
    process.until_applied();
    assert!(process.text(id) == text);
}

#[test]
#[ignore = "needs servers"]
fn a_batch_that_is_applied_during_a_read_is_still_laid_over_it() {
    let place = Place::new();
    let writer = Process::open(&place.settings());
    let id = writer.write(post("bo", "hi"));
    writer.until_applied();
    let (reader, paths) = Process::behind_proxies(&place, place.settings());

    // The read gets the old rows. Its node then learns of the new watermark before it has read the batch.
    paths.kafka.hold(Direction::ToServer);
    let read = spawn(async move { reader.0.posts(vec![id]).await.unwrap() });
    sleep(A_WHILE);
    writer.write(like("ana", id));
    writer.until_applied();
    sleep(A_WHILE);
    paths.kafka.mend();
    let read = in_real_time(read).unwrap();
    assert_eq!((read.log.head > id, read.value[0].as_ref().unwrap().counts.likes), (true, 1));
}

#[test]
#[ignore = "needs servers"]
fn a_request_that_comes_twice_or_after_its_deadline_writes_nothing() {
    let place = Place::new();
    let writer = Process::open(&place.settings());
    let first = writer.write(post("bo", "once"));
    place.append("-requests", place.records("-requests"));

    let mut hasty = place.settings();
    hasty.store.timeout = Duration::from_secs(3);
    let (sender, paths) = Process::behind_proxies(&place, hasty);
    let second = sender.write(post("bo", "in time"));
    paths.kafka.hold(Direction::ToServer);
    let rules = Rules::of(&Settings::default());
    assert!(in_real_time(sender.0.commit(vec![post("bo", "late")], rules, START_MS)).is_err());
    paths.kafka.mend();
    eventually(|| {
        place.records("-requests").iter().any(|record| record.windows(4).any(|it| it == b"late"))
    });
    let last = writer.write(post("bo", "last"));
    assert_eq!(writer.logged_posts(), [first, second, last]);
}

#[test]
#[ignore = "needs servers"]
fn a_node_that_cannot_read_the_watermark_stops_at_twice_its_overlay() {
    const BUDGET: usize = 100_000;
    let place = Place::new();
    let (writer, text) = (Process::open(&place.settings()), "x".repeat(4_000));
    let id = writer.write(post("bo", "first"));
    let mut small = place.settings();
    small.store.overlay = BUDGET as u64;
    let (cut_off, paths) = Process::behind_proxies(&place, small);

    paths.cassandra.hold(Direction::ToServer);
    (0..100).for_each(|n| _ = writer.write(edit(id, &format!("{text}{n}"))));
    let held = || cut_off.0.applier_status().unwrap().overlay.bytes;
    eventually(|| held() >= BUDGET * 2);
    sleep(A_WHILE);
    assert!(held() < BUDGET * 2 + 20_000);
    let follows_the_log = || in_real_time(cut_off.0.log(Span::ALL, 1)).is_ok();
    assert!(!follows_the_log());
    paths.cassandra.mend();
    eventually(follows_the_log);
    assert!(cut_off.text(id) == text + "99");
}

/// Gives a reader an empty durable timeline, and returns a delivery of one post to it.
fn prepare_delivery(timelines: &dyn Timelines, reader: UserKey, id: PostId) -> Delivery {
    in_real_time(async {
        let bucket = timelines.buckets().of(reader);
        let state = timelines.open(bucket, Position::ZERO, id.previous()).await.unwrap();
        let token = timelines.begin_rebuild(reader, 0).await.unwrap().unwrap();
        assert!(timelines.finish_rebuild(reader, token, &[], PostId::ZERO).await.unwrap());
        let (generation, from, to) = (state.generation, state.marks.small, Mark::through(id));
        Delivery {
            bucket,
            lane: Lane::Small,
            generation,
            from,
            to,
            inserts: vec![(reader, id)],
            floors: Vec::new(),
        }
    })
}

#[test]
#[ignore = "needs servers"]
fn a_durable_mark_is_written_after_its_entries_and_read_before_them() {
    let (place, settings) = (Place::new(), Settings::default().timelines);
    let (ana, id) = (UserKey::nth(1).unwrap(), Position::at(START_MS));
    let worker = Process::open(&place.settings());
    let timelines = worker.0.timelines(&settings);
    let delivery = prepare_delivery(&timelines, ana, id);
    let (reader, paths) = Process::behind_proxies(&place, place.settings());
    let read = move || {
        let timelines = reader.0.timelines(&Settings::default().timelines);
        spawn(async move { timelines.read(ana, Span::ALL, 9, 0).await.unwrap().unwrap() })
    };
    // This prepares the statements, so that the next read's first call is a query.
    in_real_time(read()).unwrap();

    paths.cassandra.hold(Direction::ToClient);
    let slice = read();
    sleep(A_WHILE);
    in_real_time(timelines.deliver(&delivery)).unwrap();
    paths.cassandra.mend();
    let slice = in_real_time(slice).unwrap();
    assert!(slice.marks.small < id || slice.ids == [id], "{slice:?}");

    place.run_cql("DROP TABLE KEYSPACE_NAME.timelines");
    let next = Delivery { from: delivery.to, to: Mark::through(id.next(0)), ..delivery };
    assert!(in_real_time(timelines.deliver(&next)).is_err());
    assert_eq!(in_real_time(timelines.state(next.bucket)).unwrap().unwrap().marks.small, next.from);
}
