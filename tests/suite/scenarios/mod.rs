//! Faults as short scripts. `runner.rs` lists the commands.
//!
//! Every script runs three times, with `bo` in the small lane, in the large lane and pulled, and
//! must give the same answers each time.

#[cfg(feature = "cassandra")]
mod cassandra;
mod notifications;
mod ranking;
mod runner;
mod sources;

use self::runner::Travel;
use crate::support::ground::Kind;

const TRAVELS: [Travel; 3] = [Travel::SmallLane, Travel::LargeLane, Travel::Pulled];

macro_rules! script {
    ($name:ident) => {
        include_str!(concat!("scripts/", stringify!($name), ".txt"))
    };
}

macro_rules! scenarios {
    ($($name:ident,)*) => {
        $(#[test]
        fn $name() {
            for travel in TRAVELS {
                runner::run(script!($name), travel, &Kind::embedded());
            }
        })*

        #[cfg(feature = "cassandra")]
        mod on_cassandra {
            $(#[test]
            #[ignore = "needs servers"]
            fn $name() {
                super::cassandra::run(script!($name));
            })*
        }

        #[test]
        fn every_script_is_listed() {
            let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/suite/scenarios/scripts");
            assert_eq!(std::fs::read_dir(folder).unwrap().count(), [$(stringify!($name)),*].len());
        }
    };
}

scenarios! {
    new_posts_do_not_shift_a_walk,
    a_poll_larger_than_a_page,
    polling_while_fanout_is_paused,
    walking_past_the_cap,
    push_then_pull_then_push,
    following_without_a_timeline,
    a_rebuild_dies_halfway,
    a_read_that_is_given_up_still_brings_a_timeline,
    deleted_before_its_fanout,
    the_clock_steps_back,
    one_write_under_a_clock_that_is_a_year_ahead,
    one_write_under_a_clock_that_is_a_year_behind,
    neighbouring_ids,
    one_key_sent_twenty_times,
    imported_history_takes_its_place,
    a_reset_voids_timelines_and_caches,
    a_reset_overtakes_a_load,
    an_event_overtakes_a_load,
    a_load_from_the_future,
    the_log_is_trimmed_past_the_view,
    the_log_is_trimmed_past_the_marks,
    the_tail_does_not_reach_the_marks,
    a_backfill_raises_the_floor,
    a_floor_never_falls,
    an_outdated_rebuild_cannot_finish,
    a_post_arrives_during_a_rebuild,
    a_large_post_is_split,
    a_worker_reads_the_followers_of_now,
    a_follower_joins_a_cached_list,
    part_of_a_list_of_followers_is_not_cached,
    the_large_lane_does_not_delay_the_small,
    each_slice_has_its_own_marks,
    timelines_are_lost_or_rolled_back,
    a_timeline_of_dead_posts_is_rebuilt,
    an_idle_timeline_is_dropped,
    thresholds_apply_on_a_schedule,
    a_warm_read_leaves_the_store_alone,
    misses_are_loaded_once,
    a_key_from_before_a_reset_is_not_cached,
    a_cold_page_opens_no_followees_list,
    a_scan_that_is_overtaken_by_writes_loses_nothing,
    a_scan_from_before_a_reset_counts_for_nothing,
    a_cold_node_builds_a_short_timeline_that_deliveries_fill,
    a_page_gives_up_after_many_hidden,
    a_muted_author_buries_a_friend,
    a_post_during_a_mute_shows_after_it,
    a_mute_outlasts_a_follow,
    a_followee_replies_to_a_stranger,
    counts_never_go_negative,
    fifty_like_a_new_post_at_once,
    each_reader_has_their_own_liked,
    more_likes_and_blocks_than_a_reader_holds,
    an_edit_after_a_block_never_leaks,
    a_post_taken_down_during_a_suspension_never_shows,
    edited_and_deleted_in_one_batch,
    a_snapshot_keeps_the_memory_bound,
    hiding_touches_no_timeline,
    an_erasure_goes_on_after_a_crash,
    a_post_and_three_reposts_show_once,
    two_reposts_are_undone_in_turn,
    an_undone_repost_leaves_the_original,
    reposts_go_with_their_original,
    a_new_followees_old_reposts_repeat_nothing,
    a_page_ends_on_a_repost_of_an_old_post,
    a_blocked_user_posts_to_my_channel,
    a_post_in_three_channels_shows_once,
    a_removed_member_gets_nothing_more,
    a_private_channel_leaves_no_trace,
    a_post_made_private_leaves_a_channel_page_that_is_being_read,
    a_quote_outlives_what_it_quotes,
    a_deleted_reply_cuts_nothing_off,
}
