//! External ids that collide, their prefixes, and replies without a parent. These need the store's
//! data, so they run on PostgreSQL too.

use super::{Store, store_with};

/// A table of posts from rows like `1,ana,` or, for a reply to that post, `2,bo,1`.
fn table(rows: &[&str]) -> String {
    let rows: String = rows.iter().map(|row| format!("{row},2024-01-02,hi\n")).collect();
    format!("external_id,author,reply_to,created_at,text\n{rows}")
}

fn posts(store: &Store) -> Vec<String> {
    store.rows("post", "external_id author reply_to")
}

#[test]
pub fn an_id_of_another_authors_stored_post_is_refused_until_it_has_a_prefix() {
    let store = store_with("posts f.csv", &table(&["1,ana,"]));
    let second = table(&["2,bo,", "1,bo,"]);
    let phrases = ["line 3: external_id: \"1\" belongs to another post", "--id-prefix"];
    store.refuses("posts f.csv", &second, &phrases);
    assert_eq!(posts(&store), ["1|ana|-"]);
    for summary in ["2 posts added, 0 already there", "0 posts added, 2 already there"] {
        assert!(store.import("posts f.csv --id-prefix c:", &second).starts_with(summary));
    }
    assert_eq!(posts(&store), ["1|ana|-", "c:1|bo|-", "c:2|bo|-"]);
}

#[test]
pub fn an_id_that_two_authors_claim_is_invalid_and_so_are_the_replies_to_it() {
    let store = store_with("posts f.csv", &table(&["1,ana,"]));
    let phrase = "line 3: external_id: \"2\" belongs to another post";
    store.refuses("posts f.csv", &table(&["2,ana,", "2,bo,"]), &[phrase]);

    let rows = table(&["1,bo,", "1,ana,", "2,ana,", "2,bo,", "3,cy,1", "4,cy,2", "5,cy,4"]);
    for counts in ["1 post added, 1 already there", "0 posts added, 2 already there"] {
        let summary = store.import("posts f.csv --skip-invalid", &rows);
        assert_eq!(summary, format!("{counts}, 5 invalid (7 rows)"));
        assert_eq!(posts(&store), ["1|ana|-", "2|ana|-"]);
    }
}

#[test]
pub fn one_authors_two_posts_with_one_id_are_refused_and_an_edited_post_is_not() {
    let file = |rows: &str| format!("external_id,author,created_at,text\n{rows}");
    let store = store_with("posts f.csv", &file("1,ana,2024-01-02,A run"));
    let phrases = ["\"1\" belongs to another post", "--id-prefix"];
    for row in ["1,ana,2024-01-03,A comment", "1,ana,2024-01-03,A run"] {
        store.refuses("posts f.csv", &file(row), &phrases);
    }
    for second in ["2,ana,2024-01-03,Another", "2,ana,2024-01-04,One"] {
        let twice = file(&format!("2,ana,2024-01-03,One\n{second}"));
        store.refuses("posts f.csv", &twice, &["line 3: external_id: an earlier row is another"]);
    }
    assert!(store.output("posts f.csv", &file("1,ana,2024-01-02,A run")).stderr.is_empty());
    let output = store.output("posts f.csv", &file("1,ana,2024-01-02,A long run"));
    let [edited, warning] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(warning.contains("line 2: external_id: the stored post \"1\" has other content"));
    assert!(edited.starts_with("0 posts added, 1 already there"), "{edited}");
    assert_eq!(store.rows("post", "text"), ["A run"]);
}

#[test]
pub fn a_prefix_reaches_replies_and_likes_and_parents_may_have_another() {
    let store = store_with("posts f.csv", &table(&["1,ana,"]));
    store.import("posts f.csv --id-prefix t:", &table(&["1,bo,", "2,cy,1"]));
    let comments = table(&["1,di,1"]);
    store.refuses("posts f.csv --id-prefix c:", &comments, &["\"c:1\"", "--parent-prefix"]);
    store.import("posts f.csv --id-prefix c: --parent-prefix ''", &comments);
    store.import("posts f.csv --id-prefix d: --parent-prefix t:", &comments);
    assert_eq!(posts(&store), ["1|ana|-", "c:1|di|1", "d:1|di|t:1", "t:1|bo|-", "t:2|cy|t:1"]);

    store.import("likes f.csv --id-prefix c:", "user,post\nana,1\n");
    assert_eq!(store.rows("like", "user post_id"), ["ana|c:1"]);
}

#[test]
pub fn an_orphan_is_refused_or_kept_without_its_parent() {
    let store = store_with("posts f.csv", &table(&["1,ana,"]));
    let rows = table(&["4,bo,3", "3,ana,99", "2,bo,1", ",cy,98"]);
    store.refuses("posts f.csv", &rows, &["line 2: reply_to: no valid post", "--orphans keep"]);

    let output = store.output("posts f.csv --orphans keep", &rows);
    assert_eq!(
        String::from_utf8_lossy(&output.stderr),
        "kept 2 posts without a parent or a quoted post\n"
    );
    assert_eq!(
        store.import("posts f.csv --orphans keep", &rows),
        "0 posts added, 4 already there, 0 invalid (4 rows)"
    );
    assert_eq!(posts(&store), ["-|cy|-", "1|ana|-", "2|bo|1", "3|ana|-", "4|bo|3"]);
}

#[test]
pub fn keeping_orphans_does_not_admit_a_circle_of_replies() {
    let rows = table(&["1,ana,2", "2,bo,1"]);
    Store::new().refuses("posts f.csv --orphans keep", &rows, &["line 2: ", "runs in a circle"]);
}

#[test]
pub fn a_file_whose_every_row_the_store_refuses_fails() {
    let output = Store::new().output("likes f.csv --skip-invalid", "user,post\nana,1\nbo,\n");
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("every row is invalid"));
}
