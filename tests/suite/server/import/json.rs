//! JSON arrays, nested keys, and what `mongoexport` writes.

use serde_json::json;

use super::{Store, store_with};

const POST: &str = r#"{"author":"ana","created_at":"2024-01-02","text":"hi"}"#;

#[test]
fn an_array_is_the_same_whatever_its_line_breaks() {
    let [first, second] = ["a \"],[{\\", "b\nc"]
        .map(|text| json!({ "author": "ana", "created_at": "2024-01-02", "text": text }));
    let pretty = format!("{:#}", json!([first, second]));
    for contents in [
        format!("[{first},{second}]"),
        format!("\u{feff}\n [\n{first}\n,{second}]\n\n"),
        format!("[{first}]\n[]\n[{second}]\n"),
        pretty.replace('\n', "\r\n"),
        pretty.replace('\n', "\r"),
        pretty,
    ] {
        let store = store_with("posts f.txt --format json", &contents);
        assert_eq!(store.rows("post", "text"), ["a \"],[{\\", "b\nc"], "{contents}");
    }
}

#[test]
fn an_array_may_be_longer_than_a_row_but_an_item_may_not() {
    let item = |n, bytes| json!({ "follower": n, "followee": "bo", "pad": "x".repeat(bytes) });
    let array = json!((0..3_000).map(|n| item(n, 1_000)).collect::<Vec<_>>()).to_string();
    let store = Store::new();
    assert!(store.import("follows f.json --ignore pad", &array).starts_with("3,000 follows added"));
    let array = json!([item(0, 1), item(1, 2 << 20)]).to_string();
    store.refuses("follows f.json --ignore pad", &array, &["item 2: the row is longer than"]);
}

#[test]
fn a_fault_in_an_array_names_its_line_and_item() {
    let store = Store::new();
    let undated = POST.replace("2024-01-02", "soon");
    for (contents, phrase) in [
        (format!("[{POST},{undated}]"), "line 1: item 2: created_at: "),
        (format!("\r\n[\r\n{POST},\r\n\r\n{undated}]"), "line 5: item 2: created_at: "),
        (format!("[{POST},\n7]"), "line 2: item 2: each item of the array must be a JSON object"),
        (format!("[{POST},\n{{\"a\" 1}}]"), "line 2: item 2: expected `:`. Nothing"),
        (format!("[{POST}\n{POST}]"), "line 2: expected , or ]"),
        (format!("[{POST},\n]"), "line 2: remove the comma after the last item"),
        (format!("[{POST}];"), "line 1: something follows the end of the array"),
    ] {
        store.refuses("posts f.json", &contents, &[phrase]);
    }
    let whole = format!("[{POST},{POST}]");
    for end in [1, 20, POST.len() + 1, POST.len() + 2, whole.len() - 1] {
        store.refuses("posts f.json --skip-invalid", &whole[..end], &["ends before the array"]);
    }
    assert!(store.rows("post", "text").is_empty());
    assert_eq!(
        store.import("posts f.json --skip-invalid", &format!("[{undated},{POST}]")),
        "1 post added, 0 already there, 1 invalid (2 rows)"
    );
}

#[test]
fn a_nested_key_can_be_mapped_and_its_siblings_must_be_ignored() {
    let rows = r#"{"by":{"id":7,"karma":1},"created_at":"2024-01-02","body":{"en":{"text":"hi"}}}
        {"by":{"id":8},"created_at":"2024-01-02","body":null,"external_id":"x"}"#;
    let (store, line) = (Store::new(), "posts f.jsonl --map author=by.id --map text=body.en.text");
    store.refuses(line, rows, &["unknown column \"by.karma\""]);
    store.import(&format!("{line} --ignore by"), rows);
    assert_eq!(store.rows("post", "author text"), ["7|hi", "8|-"]);
}

#[test]
fn mongoexports_ids_and_dates_are_read_in_both_forms() {
    for (author, date) in [
        (json!(7), json!("2024-01-02T10:00:00.123Z")),
        (json!({ "$numberInt": "7" }), json!({ "$numberLong": "1704189600123" })),
        (json!({ "$numberLong": "7" }), json!(1_704_189_600_123_u64)),
    ] {
        let post = json!({ "_id": { "$oid": "65a1f0" }, "author": author, "created_at": { "$date": date } });
        let store = store_with("posts f.json --map external_id=_id", &post.to_string());
        assert_eq!(
            store.rows("post", "external_id author created_at"),
            ["65a1f0|7|2024-01-02T10:00:00.123Z"]
        );
        store.import("likes f.json", r#"[{"user":{"$oid":"77b2"},"post":{"$oid":"65a1f0"}}]"#);
        assert_eq!(store.rows("like", "user post_id"), ["77b2|65a1f0"]);
    }
    let other = r#"{"id":{"$oid":"65a1f0","db":"x"}}"#;
    Store::new().refuses("users f.json", other, &["id: must be a string or a whole number"]);
}
