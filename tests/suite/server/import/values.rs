//! Cells that may not mean what they say, blanks around cells, and files without rows.

use super::{Store, store_with};

#[test]
fn a_word_for_no_value_is_never_taken_for_an_id() {
    let store = Store::new();
    for word in ["#DIV/0!", "n/a", "null", "NA", "N/A", "None", "nan", "undefined", "#NUM!"] {
        let phrase = format!("followee: {word} is ambiguous");
        store.refuses("follows f.csv", &format!("follower,followee\nana,{word}\n"), &[&phrase]);
        store.refuses("follows f.txt", &format!("ana {word}\n"), &[&phrase]);
    }
    for id in ["1e+05", "1.23457e+18"] {
        store.refuses("users f.csv", &format!("id\n{id}\n"), &["has rounded the id"]);
    }
    store.import("users f.csv", "id\nNan\nna\n12e45\n\"null\"\n");
    assert_eq!(store.rows("user", "id"), ["12e45", "Nan", "na", "null"]);
}

#[test]
fn a_bare_na_is_refused_until_null_says_what_it_means() {
    let store = Store::new();
    let posts = "\"author\",\"created_at\",\"text\",\"external_id\"\n\
        \"ana\",2024-01-02,\"NA\",NA\n\"bo\",2024-01-03,\"two\",NA\n";
    store.refuses("posts f.csv", posts, &["line 2: external_id: NA is ambiguous", "--null 'NA'"]);
    store.import("posts f.csv --null NA", posts);
    assert_eq!(store.rows("post", "author text external_id"), ["ana|NA|-", "bo|two|-"]);
}

#[test]
fn a_bare_null_is_refused_in_every_field_until_an_option_says_what_it_means() {
    let store = Store::new();
    for field in ["name", "avatar_url", "data", "locked"] {
        let phrase = format!("{field}: NULL is ambiguous");
        store.refuses("users f.csv", &format!("id,{field}\n1,NULL\n"), &[&phrase, "--null"]);
    }
    for field in ["text", "media", "visibility", "reply_to"] {
        let posts = format!("author,created_at,external_id,{field}\na,2024-01-02,1,NULL\n");
        store.refuses("posts f.csv", &posts, &[&format!("{field}: NULL is ambiguous")]);
    }
    let users = "id,name,avatar_url,data,locked\n1,NULL,NULL,NULL,NULL\n2,\\N,,,\n3,None,,,\n";
    store.import(r"users f.csv --null NULL --null \N --literal None", users);
    assert_eq!(store.rows("user", "id name avatar_url"), ["1|-|-", "2|-|-", "3|None|-"]);

    store.refuses("follows f.txt --null NULL", "1 NULL\n", &["followee: is missing"]);
    store.import("follows f.txt --literal null", "1 null\n");
    assert_eq!(store.rows("follow", "user target"), ["1|null"]);
}

#[test]
fn blanks_after_commas_are_not_part_of_the_values() {
    for users in [
        "id, name, avatar_url\nana, Ana, a.png\n",
        "id ; name  ; avatar_url\r\nana ; \"Ana\"  ; a.png \r\n",
        "id,\tname,\tavatar_url\nana,\tAna,\t\"a.png\"",
        "id,name,avatar_url\nana, Ana, a.png\n",
    ] {
        let store = store_with("users f.csv", users);
        assert_eq!(store.rows("user", "id name avatar_url"), ["ana|Ana|a.png"], "{users}");
    }
    let posts = "author, created_at, text, external_id\n\
        ana, 2024-01-02, \"Hello there\", \nbo, 2024-01-02, \" a, \"\"b\"\",\n c\", 2\n";
    assert_eq!(
        store_with("posts f.csv", posts).rows("post", "author text external_id"),
        ["ana|Hello there|-", "bo| a, \"b\",\n c|2"]
    );
}

#[test]
fn under_a_plain_header_a_text_keeps_its_blanks_and_a_quote_after_one_is_refused() {
    let store = store_with("posts f.csv", "author,created_at,text\nana,2024-01-02,  indented \n");
    assert_eq!(store.rows("post", "text"), ["  indented "]);
    let quoted = "author,created_at,text\nana,2024-01-02, \"Hello\"\n";
    store.refuses("posts f.csv", quoted, &["line 2: text: there are blanks before the opening"]);
}

#[test]
fn an_empty_file_fails_and_an_empty_table_does_not() {
    let store = Store::new();
    for line in ["follows f.txt", "posts f.jsonl", "posts f.json", "users f.csv", "likes f.tsv"] {
        for contents in ["", "\u{feff} \r\n\n"] {
            store.refuses(line, contents, &["the file is empty"]);
        }
    }
    store.refuses("follows f.txt", "# Nodes: 0\n", &["the file is empty"]);
    for (name, contents) in [("f.csv", "user,target\n"), ("f.json", "[ ]\n")] {
        assert!(store.import(&format!("mutes {name}"), contents).ends_with("(0 rows)"));
    }
}

#[test]
fn skipping_every_row_fails() {
    let store = Store::new();
    for (name, contents) in
        [("f.csv", "follower,followee\na,\n"), ("f.jsonl", "{}\n{}\n"), ("f.txt", "a\nb\n")]
    {
        let output = store.output(&format!("follows {name} --skip-invalid"), contents);
        assert_eq!(output.status.code(), Some(1), "{name}");
        assert!(String::from_utf8_lossy(&output.stderr).contains("every row is invalid"));
    }
    assert!(store.import("follows f.txt --skip-invalid", "a a\nb\n").contains("1 self-follow"));
}
