//! `--date-format` with zone names and with milliseconds.

use super::{Store, store_with};

const WITH_ZONE: &str = "posts f.csv --date-format '%Y-%m-%d %H:%M:%S %Q'";

fn post_at(date: &str) -> String {
    format!("author,created_at,text\nana,{date},hi\n")
}

#[test]
fn a_zone_name_gives_the_offset_that_held_on_that_day() {
    for (local, utc) in [
        ("2024-01-02 10:00:00 America/New_York", "2024-01-02T15:00:00.000Z"),
        ("2024-07-02 10:00:00 America/New_York", "2024-07-02T14:00:00.000Z"),
        ("2024-01-02 10:00:00 +0530", "2024-01-02T04:30:00.000Z"),
        ("2024-01-02 10:00:00 UTC", "2024-01-02T10:00:00.000Z"),
    ] {
        assert_eq!(store_with(WITH_ZONE, &post_at(local)).rows("post", "created_at"), [utc]);
    }
}

#[test]
fn an_unknown_zone_and_a_time_that_its_clocks_skipped_or_repeated_are_refused() {
    let store = Store::new();
    for (local, phrase) in [
        ("2024-01-02 10:00:00 America/Gotham", "America/Gotham"),
        ("2024-03-10 02:30:00 America/New_York", "ambiguous"),
        ("2024-11-03 01:30:00 America/New_York", "ambiguous"),
    ] {
        store.refuses(WITH_ZONE, &post_at(local), &["line 2: created_at: ", phrase]);
    }
    let with_offset = post_at("2024-11-03 01:30 -0500 America/New_York");
    store.import("posts f.csv --date-format '%F %R %z %Q'", &with_offset);
    assert_eq!(store.rows("post", "created_at"), ["2024-11-03T06:30:00.000Z"]);
}

#[test]
fn unix_milliseconds_are_read_with_their_option_and_seconds_are_not() {
    let json = r#"{"author":"ana","created_at":1704189600123,"text":"hi"}"#;
    for (name, contents) in [("f.jsonl", json), ("f.csv", &post_at("1704189600123"))] {
        let store = Store::new();
        store.refuses(&format!("posts {name}"), contents, &["ms for Unix milliseconds"]);
        store.import(&format!("posts {name} --date-format ms"), contents);
        assert_eq!(store.rows("post", "created_at"), ["2024-01-02T10:00:00.123Z"]);
    }
    for (number, phrase) in [
        ("1704189600", "for seconds give --date-format %s"),
        ("1704189600123000", "not a time in whole Unix milliseconds"),
        ("-5", "before 1970"),
    ] {
        Store::new().refuses("posts f.csv --date-format ms", &post_at(number), &[phrase]);
    }
}
