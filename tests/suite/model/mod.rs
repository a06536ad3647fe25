//! Random histories of writes, reads and faults, with every page checked against a naive model.
//!
//! `MODEL_SEEDS=17` replays one history, and `MODEL_SEEDS=0..10000` runs many.

mod check;
mod clients;
mod history;
mod naive;
mod plan;
mod simulation;

use std::ops::Range;

use self::simulation::Simulation;
use crate::support::virtual_time;

const QUICK_SEEDS: Range<u64> = 0..64;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("MODEL_SEEDS") else { return QUICK_SEEDS };
    let number = |text: &str| text.parse::<u64>().expect("MODEL_SEEDS is N or N..M");
    match text.split_once("..") {
        Some((start, end)) => number(start)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}

#[test]
fn every_page_equals_the_definition() {
    let (mut precomputed, mut merged) = (0, 0);
    for seed in seeds() {
        let record = virtual_time().block_on(Simulation::run(seed));
        precomputed += record.precomputed_pages;
        merged += record.merged_pages;
    }
    println!("home pages checked: {precomputed} precomputed, {merged} merged");
    if seeds().count() >= 20 {
        assert!(precomputed.min(merged) * 5 > precomputed + merged, "one path is hardly tested");
    }
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..3 {
        let [first, second] =
            [(); 2].map(|()| virtual_time().block_on(Simulation::run(seed)).trace);
        let difference = first.iter().zip(&second).find(|(one, other)| one != other);
        assert_eq!((difference, first.len()), (None, second.len()), "seed {seed}");
    }
}
