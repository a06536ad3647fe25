//! Fits the settings that the operator has not given to the machine: it divides `memory.total`, and follows the cores.

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use super::{Http, MIB, Settings};
use crate::cores;
use crate::model::{FanoutMode, MAX_POSTS_OF_A_PAGE};

const MIN_TOTAL: u64 = 192 * MIB;
const MAX_TOTAL: u64 = 1 << 42;
/// What no setting bounds: the program, its threads, and SQLite's pages or a driver's buffers.
const FIXED_BYTES: f64 = (96 * MIB) as f64;
/// The allocator rounds sizes up and keeps freed memory for a while, so a part takes this many times what it counts.
const ALLOCATOR_FACTOR: f64 = 1.2;
/// The parts that are not given must keep at least this much between them.
const MIN_LEFT: f64 = (16 * MIB) as f64;

/// What the process may use.
#[derive(Clone, Copy)]
pub struct Machine {
    /// `None` if the operating system does not tell.
    pub memory: Option<u64>,
    /// The limit of the process's control group, as in a container.
    pub container_memory: Option<u64>,
    pub cores: usize,
}

impl Machine {
    pub fn this_one() -> Self {
        let cores = cores::count();
        let Ok(mut system) = System::new() else {
            return Self { memory: None, container_memory: None, cores };
        };
        let pid = sysinfo::Pid::from_u32(std::process::id());
        system.refresh_memory();
        let (this, nothing) = (ProcessesToUpdate::Some(&[pid]), ProcessRefreshKind::nothing());
        system.refresh_processes_specifics(this, false, nothing);
        let limits = system.process(pid).and_then(|process| process.cgroup_limits());
        let memory = Some(system.total_memory()).filter(|&bytes| bytes > 0);
        Self { memory, container_memory: limits.map(|it| it.total_memory), cores }
    }

    /// A machine also runs the application and caches the store's files, whereas a container is the process's own.
    fn default_total(self) -> Option<u64> {
        let of_container = self.container_memory.map_or(u64::MAX, |limit| limit / 4 * 3);
        Some((self.memory? / 2).min(of_container).clamp(MIN_TOTAL, MAX_TOTAL))
    }
}

/// A setting that takes memory.
struct Part<'a> {
    name: &'static str,
    amount: Amount<'a>,
    /// What it takes for each unit of its amount.
    unit_bytes: f64,
    /// A cache takes all that it can get. Any other part is a limit, which never goes above its default.
    is_cache: bool,
}

enum Amount<'a> {
    Bytes(&'a mut u64),
    Count(&'a mut usize),
}

impl<'a> Part<'a> {
    fn cache(name: &'static str, bytes: &'a mut u64) -> Self {
        Self { name, amount: Amount::Bytes(bytes), unit_bytes: 1.0, is_cache: true }
    }

    fn limit(name: &'static str, bytes: &'a mut u64) -> Self {
        Self { is_cache: false, ..Self::cache(name, bytes) }
    }

    fn count(name: &'static str, count: &'a mut usize, unit_bytes: f64) -> Self {
        Self { name, amount: Amount::Count(count), unit_bytes, is_cache: false }
    }

    fn bytes(&self) -> f64 {
        self.unit_bytes
            * match &self.amount {
                Amount::Bytes(bytes) => **bytes as f64,
                Amount::Count(count) => **count as f64,
            }
    }

    fn scale(&mut self, factor: f64) {
        match &mut self.amount {
            Amount::Bytes(bytes) => **bytes = (**bytes as f64 * factor) as u64,
            Amount::Count(count) => **count = (**count as f64 * factor) as usize,
        }
    }
}

fn bytes_of(parts: &[Part<'_>]) -> f64 {
    parts.iter().map(Part::bytes).sum()
}

/// Gives the limits up to half of the room, or more if the caches still get their defaults, and the caches the rest.
fn divide(room: f64, parts: Vec<Part<'_>>) {
    let (mut caches, mut limits): (Vec<_>, Vec<_>) = parts.into_iter().partition(|it| it.is_cache);
    let for_limits = (room / 2.0).max(room - bytes_of(&caches));
    let factor = (for_limits / bytes_of(&limits)).min(1.0);
    limits.iter_mut().for_each(|part| part.scale(factor));
    let factor = (room - bytes_of(&limits)) / bytes_of(&caches);
    caches.iter_mut().for_each(|part| part.scale(factor));
}

impl Settings {
    /// The parts that this node has. The bytes of a connection and of a stream were measured, and the others are estimates.
    fn parts(&mut self) -> Vec<Part<'_>> {
        let is_cassandra = self.store.is_cassandra();
        let Self { http, store, stream, fanout, timelines, cache, .. } = self;
        let mut parts = vec![
            Part::count("http.max_connections", &mut http.max_connections, 16e3),
            Part::count("stream.max_open", &mut stream.max_open, 11e3),
            Part::count("cache.tail_events", &mut cache.tail_events, 300.0),
            Part::count("cache.pulled_authors", &mut cache.pulled_authors, 40.0),
            Part::count("cache.rate_limits", &mut cache.rate_limits, 200.0),
            Part::count("cache.tokens", &mut cache.tokens, 200.0),
            Part::limit("http.buffers", &mut http.buffers),
            Part::limit("stream.memory", &mut stream.memory),
            Part::cache("cache.newest", &mut cache.newest),
            Part::cache("cache.posts", &mut cache.posts),
            Part::cache("cache.authors", &mut cache.authors),
            Part::cache("cache.readers", &mut cache.readers),
            Part::cache("cache.followers", &mut cache.followers),
            Part::cache("cache.users", &mut cache.users),
            Part::cache("cache.profiles", &mut cache.profiles),
            Part::cache("cache.likes", &mut cache.likes),
            Part::cache("cache.roots", &mut cache.roots),
            Part::cache("cache.reposters", &mut cache.reposters),
            Part::cache("cache.affinities", &mut cache.affinities),
            Part::cache("cache.notifications", &mut cache.notifications),
            Part::cache("cache.actors", &mut cache.actors),
        ];
        if timelines.url.is_none() && fanout.mode != FanoutMode::Pull {
            parts.push(Part::cache("timelines.memory", &mut timelines.memory));
        }
        if is_cassandra {
            // A node may hold twice its overlay.
            parts
                .push(Part { unit_bytes: 2.0, ..Part::limit("store.overlay", &mut store.overlay) });
            parts.push(Part::limit("store.writer_cache", &mut store.writer_cache));
        }
        parts
    }

    /// Changes the settings that are not given, which must be at their defaults, and so leaves `memory.total` set. The given
    /// ones come out of the total first.
    pub fn fit(&mut self, machine: Machine, is_given: impl Fn(&str) -> bool) -> Result<(), String> {
        if self.store.url.is_none() && !is_given("store.connections") {
            self.store.connections = self.store.connections.max(machine.cores).min(1_000);
        }
        let total = (self.memory.total.or(machine.default_total())).ok_or(
            "memory.total must be set, because this system does not tell how much memory it has",
        )?;
        if !(MIN_TOTAL..=MAX_TOTAL).contains(&total) {
            return Err(format!(
                "memory.total must be between 192MiB and 4TiB, not {}MiB",
                total / MIB
            ));
        }
        let (is_bound, unscaled) = (self.memory.total.is_some(), self.http.clone());
        // Every node must be able to hold what the writer accepts, so the overlay never follows the machine.
        let is_fixed = |part: &Part<'_>| is_given(part.name) || part.name == "store.overlay";
        let (fixed, others): (Vec<_>, Vec<_>) = self.parts().into_iter().partition(is_fixed);
        let room = (total as f64 - FIXED_BYTES) / ALLOCATOR_FACTOR;
        let mut left = room - bytes_of(&fixed);
        if !is_bound {
            // The operator has not asked for this total, so their sizes may exceed it, and must not starve the others.
            left = left.max(bytes_of(&others).min(room / 2.0));
        } else if left < MIN_LEFT {
            let needed = (bytes_of(&fixed) + MIN_LEFT) * ALLOCATOR_FACTOR + FIXED_BYTES;
            let names: Vec<_> = fixed.iter().map(|part| part.name).collect();
            return Err(format!(
                "memory.total must be at least {}MiB to hold {}; raise it, or lower those",
                needed as u64 / MIB + 1,
                names.join(", ")
            ));
        }
        divide(left, others);
        self.keep_room_for_requests(&unscaled);
        self.memory.total = Some(total);
        Ok(())
    }

    /// Raises two limits again, at most to what they were, if other settings need more of them.
    fn keep_room_for_requests(&mut self, unscaled: &Http) {
        let for_streams = self.stream.max_open.saturating_add(self.stream.max_open / 3);
        self.http.max_connections =
            self.http.max_connections.max(for_streams.min(unscaled.max_connections));
        // A full page of the largest posts must fit.
        let for_a_page = self.limits.body.saturating_mul(MAX_POSTS_OF_A_PAGE as u64);
        self.http.buffers = self.http.buffers.max(for_a_page.min(unscaled.buffers));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIB: u64 = 1 << 30;
    const MACHINE: Machine = Machine { memory: Some(16 * GIB), container_memory: None, cores: 2 };

    /// The process's memory once every part is full.
    fn resident(settings: &mut Settings) -> f64 {
        bytes_of(&settings.parts()) * ALLOCATOR_FACTOR + FIXED_BYTES
    }

    fn fitted(machine: Machine, given: &[&str], change: impl Fn(&mut Settings)) -> Settings {
        let mut settings = Settings::default();
        change(&mut settings);
        settings.fit(machine, |name| given.contains(&name)).unwrap();
        settings.check().unwrap();
        settings
    }

    #[test]
    fn the_parts_add_up_to_the_total_on_every_store_and_no_limit_rises() {
        for total in [512 * MIB, GIB, 4 * GIB, 64 * GIB, MAX_TOTAL] {
            for url in [None, Some("postgres://db"), Some("cassandra://db/keyspace")] {
                let mut settings = fitted(MACHINE, &[], |settings| {
                    settings.memory.total = Some(total);
                    settings.store.url = url.map(Into::into);
                    settings.store.log_url = settings.store.is_cassandra().then(|| "kafka".into());
                    settings.timelines.url = url.map(|_| "redis://cache".into());
                });
                assert!((0.999..=1.01).contains(&(resident(&mut settings) / total as f64)));
                assert!(settings.stream.max_open < settings.http.max_connections);
                assert_eq!(settings.http.max_connections == 16_000, total >= 4 * GIB);
                assert_eq!(settings.store.overlay, Settings::default().store.overlay);
            }
        }
    }

    #[test]
    fn a_small_total_leaves_room_for_the_given_streams_and_bodies() {
        let settings = fitted(MACHINE, &["stream.max_open"], |it| {
            (it.memory.total, it.stream.max_open, it.limits.body) = (Some(GIB), 9_000, 2 * MIB);
        });
        assert_eq!((settings.http.max_connections, settings.http.buffers), (12_000, 100 * MIB));
    }

    #[test]
    fn the_default_is_half_of_a_machine_or_three_quarters_of_a_container() {
        for (limit, total) in [(None, 8 * GIB), (Some(16 * GIB), 8 * GIB), (Some(GIB), 768 * MIB)] {
            let mut settings = fitted(Machine { container_memory: limit, ..MACHINE }, &[], |_| {});
            assert!((resident(&mut settings) / total as f64 - 1.0).abs() < 0.001);
        }
        let machine = Machine::this_one();
        assert!(machine.memory >= Some(MIN_TOTAL) && machine.container_memory <= machine.memory);
    }

    #[test]
    fn a_given_size_stays_and_comes_out_of_the_total() {
        let with = |total, posts| {
            let mut settings = Settings::default();
            (settings.memory.total, settings.cache.posts) = (total, posts);
            settings.fit(MACHINE, |name| name == "cache.posts").map(|()| settings)
        };
        let mut bounded = with(Some(2 * GIB), GIB).ok().unwrap();
        assert!(bounded.cache.posts == GIB && resident(&mut bounded) <= 2.000_001 * GIB as f64);

        let refusal = with(Some(GIB), GIB).err().unwrap();
        assert!(refusal.contains("at least 1345MiB to hold cache.posts"), "{refusal}");
        assert!(with(Some(1_345 * MIB), GIB).is_ok());

        let mut within_default = with(None, 2 * GIB).ok().unwrap();
        assert!(resident(&mut within_default) <= 8.000_001 * GIB as f64);

        let (beyond, defaults) = (with(None, 12 * GIB).ok().unwrap(), Settings::default());
        assert_eq!(beyond.cache.posts, 12 * GIB);
        assert!(beyond.cache.readers.abs_diff(defaults.cache.readers) < MIB);
        assert!(beyond.http.max_connections.abs_diff(defaults.http.max_connections) <= 1);
    }

    #[test]
    fn only_sqlite_takes_more_reads_at_once_on_more_cores() {
        let machine = Machine { cores: 32, ..MACHINE };
        assert_eq!(fitted(machine, &[], |_| {}).store.connections, 32);
        assert_eq!(fitted(machine, &["store.connections"], |_| {}).store.connections, 8);
        let shared = fitted(machine, &[], |it| it.store.url = Some("postgres://db".into()));
        assert_eq!(shared.store.connections, 8);
    }
}
