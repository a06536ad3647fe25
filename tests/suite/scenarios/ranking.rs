//! How long a ranked read waits, and what it asks for. Time is virtual, so the figures are exact.

use fanline::feed::Requester;
use fanline::model::{Cohort, RankingMode, RolloutEdit};
use fanline::ranking::{Order, RankedWalk};
use fanline::settings::Settings;
use fanline::store::Write;
use tokio::time::Instant;

use crate::support::gate::{Call, Hold, When};
use crate::support::ground::Kind;
use crate::support::rig::Rig;
use crate::support::{follow, like, post, rest, user, virtual_time};

/// `ana` has a timeline, and six posts in it.
fn with_rig(window: usize, test: impl AsyncFnOnce(&mut Rig)) {
    let mut settings = Settings::default();
    (settings.ranking.window, settings.ranking.shadow_log) = (window, Some("/dev/null".into()));
    virtual_time().block_on(async {
        let mut rig = Rig::start(settings, &Kind::embedded()).await;
        for write in [vec![follow("ana", "bo")], vec![post("bo", "hi"); 6]].concat() {
            rig.engine.writer.write(write).await.unwrap();
        }
        read(&rig).await;
        rest(100).await;
        test(&mut rig).await;
    });
}

/// The order of a whole first page, and how many milliseconds it took.
async fn read(rig: &Rig) -> (Order, u128) {
    let (ranking, began) = (rig.engine.ranking.clone(), Instant::now());
    let read = tokio::spawn(async move {
        ranking.home(Requester::in_background(&user("ana")), RankedWalk::FROM_THE_TOP, 20).await
    });
    let page = read.await.unwrap().unwrap().value;
    assert_eq!(page.items.len(), 6);
    (page.order, began.elapsed().as_millis())
}

fn hold_next(rig: &Rig, call: Call) {
    *rig.around.gate.hold.lock() = Hold::Next((When::Before, call));
}

fn count(rig: &Rig, counts: impl Fn(Call) -> bool) -> usize {
    std::mem::take(&mut *rig.around.gate.calls.lock())
        .into_iter()
        .filter(|&call| counts(call))
        .count()
}

#[test]
fn a_hung_ranker_costs_the_budget_until_the_breaker_opens_and_then_nothing() {
    with_rig(2, async |rig| {
        for _ in 0..5 {
            hold_next(rig, Call::Rank);
            assert_eq!(read(rig).await, (Order::Chronological, 50));
        }
        hold_next(rig, Call::Rank);
        count(rig, |_| true);
        for _ in 0..30 {
            assert_eq!(read(rig).await, (Order::Chronological, 0));
            rest(100).await;
        }
        assert_eq!(count(rig, |call| call == Call::Rank), 1, "one probe, which hung too");

        rest(2_000).await;
        assert_eq!(read(rig).await, (Order::Chronological, 0));
        rest(1).await;
        assert_eq!(read(rig).await, (Order::Ranked, 0));
    });
}

#[test]
fn the_windows_of_one_page_share_one_budget() {
    with_rig(2, async |rig| {
        hold_next(rig, Call::Rank);
        let slow_then_hung = async {
            rest(30).await;
            hold_next(rig, Call::Rank);
            rig.around.gate.parked.lock().pop().unwrap().release();
        };
        assert_eq!(tokio::join!(read(rig), slow_then_hung).0, (Order::Ranked, 50));
    });
}

#[test]
fn a_warm_ranked_read_leaves_the_store_alone_also_after_a_like() {
    with_rig(100, async |rig| {
        let newest = rig.engine.feed.view.progress().position;
        rig.engine.writer.write(like("ana", newest)).await.unwrap();
        count(rig, |_| true);
        assert_eq!((read(rig).await.0, count(rig, Call::is_to_store)), (Order::Ranked, 0));
    });
}

#[test]
fn a_window_that_the_store_fails_is_a_page_in_time_order() {
    with_rig(100, async |rig| {
        rig.restart().await;
        hold_next(rig, Call::Signals);
        let fail = async {
            rest(1).await;
            rig.around.gate.parked.lock().pop().unwrap().fail();
        };
        assert_eq!(tokio::join!(read(rig), fail).0.0, Order::Chronological);
        assert_eq!(read(rig).await.0, Order::Ranked);
    });
}

#[test]
fn the_shadow_scores_so_many_windows_a_second_and_nobody_waits() {
    with_rig(100, async |rig| {
        let shadow = RolloutEdit { mode: Some(RankingMode::Shadow), ..RolloutEdit::default() };
        rig.engine.writer.write(Write::SetRollout(shadow)).await.unwrap();
        hold_next(rig, Call::Rank);
        for second in 1..=2 {
            rest(1_000).await;
            for _ in 0..30 {
                assert_eq!(read(rig).await, (Order::Chronological, 0));
                rest(10).await;
            }
            assert_eq!(rig.engine.ranking.figures(Cohort::Shadow).calls(), 20 * second);
        }
    });
}

#[test]
fn one_readers_failures_leave_the_others_ranked() {
    with_rig(100, async |rig| {
        let read_as_bo = |rig: &Rig| {
            let ranking = rig.engine.ranking.clone();
            tokio::spawn(async move {
                ranking
                    .home(Requester::in_background(&user("bo")), RankedWalk::FROM_THE_TOP, 20)
                    .await
            })
        };
        for others_fail in [false, true] {
            for _ in 0..5 {
                hold_next(rig, Call::Rank);
                read(rig).await;
            }
            assert_eq!(read(rig).await, (Order::Chronological, 0));
            if others_fail {
                hold_next(rig, Call::Rank);
                read_as_bo(rig).await.unwrap().unwrap();
            }
            let order = read_as_bo(rig).await.unwrap().unwrap().value.order;
            assert_eq!(order == Order::Chronological, others_fail);
        }
    });
}

#[test]
fn missing_what_is_left_of_a_budget_is_no_timeout() {
    with_rig(2, async |rig| {
        hold_next(rig, Call::Rank);
        let rig = &*rig;
        let slow_ranker = async {
            rest(30).await;
            hold_next(rig, Call::Rank);
            rig.around.gate.parked.lock().pop().unwrap().release();
        };
        assert_eq!(tokio::join!(read(rig), slow_ranker).0, (Order::Ranked, 50));
        let figures = rig.engine.ranking.figures(Cohort::Ranked);
        assert_eq!((figures.timeouts, figures.fallbacks), (0, 1));
    });
}
