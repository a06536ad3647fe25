//! Which column gives which field: `--map`, `--set`, `--ignore` and refused headers.

use super::{Store, store_with};

#[test]
fn an_unknown_column_is_refused_for_every_kind_and_format_until_it_is_ignored() {
    let store = store_with("posts f.csv", "author,created_at,external_id\nbo,2024-01-02,bo\n");
    for (kind, [one, other], stored_as) in [
        ("follows", ["follower", "followee"], "follow"),
        ("mutes", ["user", "target"], "mute"),
        ("likes", ["user", "post"], "like"),
        ("blocks", ["user", "target"], "block"),
    ] {
        let csv = format!("{one},{other},pending\nana,bo,true\n");
        let json = format!(r#"{{"{one}":"ana","{other}":"bo","pending":true}}"#);
        for (name, contents) in [("f.csv", &csv), ("f.jsonl", &json)] {
            let phrases = ["line 1: unknown column \"pending\"", "--ignore 'pending'"];
            store.refuses(&format!("{kind} {name}"), contents, &phrases);
        }
        assert!(store.rows(stored_as, "user").is_empty());
        store.import(&format!("{kind} f.csv --ignore pending"), &csv);
        assert_eq!(store.rows(stored_as, "user"), ["ana"]);
    }
    let edges = "follower followee pending\nana cy true\n";
    store.refuses("follows f.txt", edges, &["unknown column \"pending\""]);
    store.import("follows f.txt --ignore pending", edges);
    let odd_name = "follower,followee,\"since, roughly\"\nana,di,2020\n";
    store.import("follows f.csv --ignore 'since, roughly'", odd_name);
    assert_eq!(store.rows("follow", "user target"), ["ana|cy", "ana|di"]);
}

#[test]
fn a_tables_bookkeeping_columns_need_no_naming_except_a_posts_id() {
    let store =
        store_with("follows f.csv", "id,follower,followee,created_at,updated_at\n1,a,b,,\n");
    assert_eq!(store.rows("follow", "user target"), ["a|b"]);
    store.import("users f.csv", "id,name,Created At,updated_at\na,Ana,2020,2021\n");
    assert_eq!(store.rows("user", "id name"), ["a|Ana", "b|-"]);

    let posts = "id,author,created_at,updated_at,text\n7,a,2024-01-02,2024-01-03,hi\n";
    store.refuses("posts f.csv", posts, &["unknown column \"id\"", "--ignore 'id'"]);
    store.import("posts f.csv --map external_id=id", posts);
    assert_eq!(store.rows("post", "external_id text"), ["7|hi"]);
}

#[test]
fn map_and_set_work_in_every_format_that_has_names() {
    for (name, contents) in [
        ("f.csv", "Export of 2024\nFrom,To\nana,bo\n"),
        ("f.tsv", "To\tFrom\nbo\tana\n"),
        ("f.txt", "# A graph\nfrom to\nana bo\n"),
        ("f.jsonl", r#"{"from":"ana","to":"bo"}"#),
        ("f.json", r#"[{"from":"ana","to":"bo"}]"#),
    ] {
        let store =
            store_with(&format!("follows {name} --map follower=from --map followee=to"), contents);
        let line = format!("follows {name} --set follower=cy --map followee=to --ignore from");
        store.import(&line, contents);
        assert_eq!(store.rows("follow", "user target"), ["ana|bo", "cy|bo"], "{name}");
    }
}

#[test]
fn map_and_set_work_for_every_kind() {
    let store = Store::new();
    store.import("users f.csv --map id=who --map name=who --set locked=yes", "who\nana\n");
    assert_eq!(store.rows("user", "id name locked"), ["ana|ana|true"]);

    let options = r#"--set author=ana --set visibility=followers --set 'data={"a":1}'"#;
    let line = format!("posts f.csv {options} --map created_at=on --map external_id=n");
    store.import(&line, "n;on;text\n1;2024-01-02;hi\n");
    assert_eq!(store.rows("post", "author visibility data text"), [r#"ana|followers|{"a":1}|hi"#]);

    store.import("likes f.csv --set user=bo --map post=n", "n\n1\n");
    assert_eq!(store.rows("like", "user post_id"), ["bo|1"]);
    for kind in ["mute", "block"] {
        store.import(
            &format!("{kind}s f.csv --map user=target --map target=user"),
            "user,target\na,b",
        );
        assert_eq!(store.rows(kind, "user target"), ["b|a"]);
    }
}

#[test]
fn a_refused_header_lists_its_columns_and_the_options() {
    let options = ["--map FIELD=COLUMN", "--set FIELD=VALUE", "--ignore 'Who,Whom'"];
    for (name, contents, line) in [
        ("f.csv", "My follows\n\nWho;Whom\n\"a,b,c\";d\n", "line 3: "),
        ("f.tsv", "Who\tWhom\n", "line 1: "),
        ("f.txt", "Who Whom\n1 2\n", "line 1: "),
        ("f.jsonl", r#"{"Who":1,"Whom":2}"#, "line 1: "),
    ] {
        let phrases = [&[line, r#"found are "Who", "Whom""#], &options[..]].concat();
        Store::new().refuses(&format!("follows {name}"), contents, &phrases);
    }
    let wide: Vec<_> = (0..50_000).map(|n| format!("c{n}")).collect();
    Store::new().refuses("users f.csv", &wide.join(","), &["\"c39\" and 49960 more"]);
}

#[test]
fn options_that_would_lose_a_column_or_do_nothing_are_refused() {
    let store = Store::new();
    let post = r#"{"author":"a","created_at":"2024-01-02","external_id":"1"}"#;
    let pair = "follower,followee\na,b\n";
    for (line, contents, phrase) in [
        ("follows f.csv --set follower=cy", pair, "the column \"follower\" would not be read"),
        ("follows f.csv --map followee=whom", pair, "a header that names follower and whom"),
        ("follows f.csv --map whom=followee", pair, "the field comes first"),
        ("follows f.csv --set follower=a --map follower=b", pair, "and again by --set or --map"),
        ("follows f.txt --set follower=cy", "a b\n", "expected a header that names followee"),
        ("follows f.csv --id-prefix c:", pair, "--id-prefix is for the ids of posts"),
        ("follows f.csv --orphans keep", pair, "only for posts"),
        ("follows f.csv --null NA --literal NA", pair, "both name \"NA\""),
        ("posts f.jsonl --null NA", post, "in JSON a string is always read as it is"),
        ("posts f.jsonl --map text=bdy", post, "no row has the column \"bdy\""),
        ("users f.csv --map name=a --map name=b", "id,a,b\n1,A,B\n", "name: is given twice"),
        ("dump f.jsonl --set user=a", "", "leave out the options for rows"),
    ] {
        store.refuses(line, contents, &[phrase]);
    }
    assert!(store.rows("user", "id").is_empty());
}
