//! Random histories of writes, reads and faults, with every page checked against a naive model.
//!
//! `MODEL_SEEDS=17` replays one history, and `MODEL_SEEDS=0..10000` runs many.

mod check;
mod clients;
mod history;
mod imports;
mod inboxes;
mod naive;
mod notified;
mod notifying;
mod plan;
mod ranked;
mod simulation;

use std::collections::BTreeMap;
use std::ops::Range;

use self::ranked::Reach;
use self::simulation::Simulation;
use crate::support::ground::{Kind, RedisServers};
use crate::support::virtual_time;

fn seeds(quick: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("MODEL_SEEDS") else { return quick };
    let number = |text: &str| text.parse::<u64>().expect("MODEL_SEEDS is N or N..M");
    match text.split_once("..") {
        Some((start, end)) => number(start)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}

fn check(kind: Kind, seeds: Range<u64>) {
    let (mut precomputed, mut merged, mut stale, mut lagging) = (0, 0, 0, 0);
    let (mut ranked, mut cases) = (Reach::default(), BTreeMap::<_, usize>::new());
    for seed in seeds.clone() {
        let record = virtual_time().block_on(Simulation::run(seed, &kind));
        ranked.add(record.ranked);
        record.cases.into_iter().for_each(|(case, count)| *cases.entry(case).or_default() += count);
        precomputed += record.precomputed_pages;
        merged += record.merged_pages;
        stale += record.stale_pages;
        lagging += record.lagging_pages;
    }
    println!(
        "home pages checked: {precomputed} precomputed, {merged} merged; stale pages: {stale}"
    );
    if kind.has_reading_region {
        println!("pages from a replica that lagged: {lagging}");
        assert!(lagging * 10 > precomputed + merged, "the replica hardly lags");
    }
    println!("ranked walks: {ranked:?}");
    println!("reposts, channels and notifications: {cases:?}");
    if seeds.clone().count() >= 64 {
        assert!(ranked.rarest() >= 10, "a case of ranking is hardly tested");
        assert!(
            cases.values().all(|&count| count >= 50),
            "a case of reposts, channels or notifications is hardly tested"
        );
    }
    if seeds.count() >= 12 {
        assert!(precomputed.min(merged) * 5 > precomputed + merged, "one path is hardly tested");
        assert!(stale * 5 < precomputed + merged, "too many pages are held to less");
    }
}

#[test]
fn every_page_equals_the_definition() {
    check(Kind::embedded(), seeds(0..128));
}

#[test]
fn every_page_of_two_nodes_equals_the_definition() {
    check(Kind { nodes: 2, ..Kind::embedded() }, seeds(0..16));
}

#[test]
#[ignore = "needs servers"]
fn every_page_on_postgres_and_redis_equals_the_definition() {
    check(Kind::postgres(RedisServers::one()), seeds(16..28));
}

#[test]
#[ignore = "needs servers"]
fn every_page_on_postgres_and_redis_cluster_equals_the_definition() {
    check(Kind::postgres(RedisServers::cluster()), seeds(28..32));
}

#[test]
fn every_page_of_timelines_with_heads_equals_the_definition() {
    check(Kind { nodes: 2, is_durable: true, ..Kind::embedded() }, seeds(32..40));
}

#[test]
fn every_page_of_a_lagging_replica_equals_the_definition() {
    check(Kind { nodes: 2, has_reading_region: true, ..Kind::embedded() }, seeds(44..52));
}

#[cfg(feature = "cassandra")]
mod on_cassandra {
    use super::*;

    fn kind(is_durable: bool) -> Kind {
        Kind { redis: Some(RedisServers::one().into()), nodes: 2, is_durable, ..Kind::cassandra() }
    }

    #[test]
    #[ignore = "needs servers"]
    fn every_page_equals_the_definition() {
        check(kind(false), seeds(40..42));
    }

    #[test]
    #[ignore = "needs servers"]
    fn every_page_of_durable_timelines_equals_the_definition() {
        check(kind(true), seeds(42..44));
    }
}

#[test]
fn a_seed_replays_exactly() {
    for (seed, nodes) in (0..).zip([1, 1, 1, 2]) {
        let kind = Kind { nodes, ..Kind::embedded() };
        let [first, second] =
            [(); 2].map(|()| virtual_time().block_on(Simulation::run(seed, &kind)).trace);
        let difference = first.iter().zip(&second).find(|(one, other)| one != other);
        assert_eq!((difference, first.len()), (None, second.len()), "seed {seed}");
    }
}
