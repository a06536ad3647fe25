//! The tests of the routes again, on each shared store and Redis.

use fanline_testbed::{Postgres, Redis};

use crate::server::access;
use crate::server::process::BACK_ENDS;

/// The variables name the store.
pub fn on_store<T>(mut variables: Vec<(&'static str, String)>, test: impl FnOnce() -> T) -> T {
    let redis = Redis::start(&[]).unwrap();
    variables.extend([
        ("FANLINE_STORE_TIMEOUT", "60s".into()),
        ("FANLINE_FEED_STALE_AFTER", "60s".into()),
        ("FANLINE_TIMELINES_URL", redis.url()),
        ("FANLINE_TIMELINES_TIMEOUT", "60s".into()),
        ("FANLINE_TIMELINES_BUCKETS", "4".into()),
    ]);
    BACK_ENDS.set(variables);
    let result = test();
    BACK_ENDS.take();
    result
}

pub fn on_postgres<T>(test: impl FnOnce() -> T) -> T {
    let postgres = Postgres::start(&["fsync=off", "max_connections=300"]).unwrap();
    on_store(
        vec![("FANLINE_STORE_URL", postgres.url()), ("FANLINE_STORE_SCHEMA", "fFOLDER".into())],
        test,
    )
}

macro_rules! again {
    ($($($part:ident)/+: $test:ident,)*) => {
        $(#[test]
        #[ignore = "needs servers"]
        fn $test() {
            on_postgres(crate::server::$($part::)+$test);
        })*

        #[cfg(feature = "cassandra")]
        mod on_cassandra {
            $(#[test]
            #[ignore = "needs servers"]
            fn $test() {
                crate::cluster::cassandra::on_cassandra(crate::server::$($part::)+$test);
            })*
        }
    };
}

#[test]
#[ignore = "needs servers"]
fn every_route_answers_as_the_access_table_says() {
    on_postgres(access::every_route_answers_each_relationship_and_token_as_the_table_says);
}

/// It starts a node with a keyspace of its own for each relationship, which takes minutes.
#[cfg(feature = "cassandra")]
#[test]
#[ignore = "needs servers"]
fn on_demand_every_route_answers_as_the_access_table_says_on_cassandra() {
    let test = access::every_route_answers_each_relationship_and_token_as_the_table_says;
    super::cassandra::on_cassandra(test);
}

again! {
    accounts: a_profile_shows_on_posts_that_are_already_cached,
    accounts: a_locked_account_decides_who_follows,
    backend: a_backend_dates_and_labels_posts_and_a_moderator_sees_them,
    channels: channels_answer_as_documented,
    edits: an_edit_keeps_what_is_omitted_clears_what_is_null_and_stays_in_place,
    edits: replies_are_listed_oldest_first_and_outlive_their_parent,
    edits: no_post_becomes_blank_and_a_stored_blank_one_can_still_be_hidden,
    edits: one_key_cannot_answer_two_posts,
    edits: fifty_simultaneous_likes_count_fifty,
    edits: several_posts_come_in_the_order_asked_for,
    events: the_log_comes_in_order_as_ids,
    events: a_wait_ends_with_an_event_with_its_time_or_with_the_server,
    events: a_position_behind_the_trimmed_log_is_gone,
    feeds: a_walk_and_a_poll_continue_after_a_restart,
    feeds: follows_show_in_profiles_and_lists,
    feeds: an_operator_steers_fanout_and_the_feed_stays_right,
    filters: a_filter_holds_on_every_list_and_in_the_stream_and_a_cursor_keeps_it,
    import/sources: channels_members_posts_and_reposts_are_imported_once,
    import/post_ids: an_id_of_another_authors_stored_post_is_refused_until_it_has_a_prefix,
    import/post_ids: an_id_that_two_authors_claim_is_invalid_and_so_are_the_replies_to_it,
    import/post_ids: one_authors_two_posts_with_one_id_are_refused_and_an_edited_post_is_not,
    import/post_ids: a_prefix_reaches_replies_and_likes_and_parents_may_have_another,
    import/post_ids: an_orphan_is_refused_or_kept_without_its_parent,
    import/post_ids: keeping_orphans_does_not_admit_a_circle_of_replies,
    import/post_ids: a_file_whose_every_row_the_store_refuses_fails,
    operating/dumps: one_users_export_has_what_is_theirs_and_cannot_be_restored,
    operating/dumps: a_dump_that_is_cut_off_or_damaged_is_refused_and_leaves_nothing,
    operating/dumps: a_dump_from_a_clock_that_was_a_year_ahead_is_restored,
    operating/fixtures: every_dump_opens,
    operating/metrics: requests_commits_deliveries_and_caches_are_counted_without_naming_anyone,
    operating/overload: each_step_adds_its_measure_and_a_walk_across_all_of_them_is_exact,
    operating/overload: a_crowd_drives_the_ladder_to_quick_refusals_and_it_comes_down_by_itself,
    operating/tools: warm_builds_each_timeline_once_at_its_rate_and_verify_finds_them_right,
    operating/tools: verify_and_the_servers_own_check_are_not_fooled_by_writes,
    operating/tools: plan_predicts_the_writes_that_the_same_posts_then_cost,
    operating/tuning: a_threshold_applies_without_waiting_and_outranks_its_setting_until_it_is_cleared,
    operating/tuning: a_large_lane_over_its_budget_holds_up_neither_the_small_one_nor_a_feed,
    notifications: notifications_answer_as_documented,
    notifications: an_erasure_leaves_no_notification_of_the_user_or_to_them,
    notifications: undoing_and_redoing_go_on_after_a_restore,
    posts: a_post_reads_back_the_same_everywhere,
    posts: each_limit_admits_its_value_and_names_its_setting_beyond,
    posts: an_external_id_is_for_admins_and_is_used_once,
    ranking/built_in: an_older_post_by_a_friend_is_lifted_over_a_newer_one,
    ranking/built_in: replies_make_affinity_and_others_make_engagement,
    ranking/built_in: affinity_goes_with_either_erased_account,
    ranking/rollout: a_change_keeps_what_it_omits_and_outlasts_a_restart,
    reposts: reposts_quotes_and_their_lists_answer_as_documented,
    streams: a_stream_tells_what_the_feed_would_show_and_nothing_else,
    stream_crowds: the_stream_of_a_user_who_was_never_mentioned_does_not_poll_the_store,
    streams: a_page_whose_newest_post_is_older_than_the_log_hears_of_what_happened_since,
    streams: a_followee_who_is_erased_or_suspended_resets_it_once,
    streams: it_resumes_after_a_restart_and_says_when_too_much_was_missed,
    ranking/walks: a_walk_keeps_its_order_through_new_posts_deletes_and_a_restart,
    import/removals: a_removal_outlasts_any_import,
    threads: a_reply_follows_its_roots_audience_through_every_change,
    threads: a_comment_has_the_roots_audience_and_the_roots_author_may_delete_it,
    threads: a_thread_and_its_ancestors_are_listed_across_gaps,
    threads: a_stream_tells_nothing_of_a_thread_that_its_reader_is_not_in,
    threads: private_posts_are_no_candidates_for_others,
    threads: the_bodies_of_many_hidden_replies_are_not_loaded,
    threads: an_account_is_a_stranger_from_the_start_of_its_erasure_and_its_streams_end,
}
