//! Whole imports: each format as people save it, invalid rows, kills and repeats.

use std::io::Write;
use std::process::Stdio;

use flate2::write::GzEncoder;
use serde_json::json;

use crate::server::process::{Folder, Running, stdout};

const FOLLOWS: &str = "SELECT a.id || '>' || b.id FROM follows
    JOIN users a ON a.key = follower JOIN users b ON b.key = followee ORDER BY 1";
pub const POSTS: &str = "SELECT json_array(posts.id, users.id, external_id, text, media, data)
    FROM posts LEFT JOIN bodies USING (id) JOIN users ON key = author ORDER BY posts.id";

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn imported(kind: &str, name: &str, contents: &[u8], query: &str) -> (String, Vec<String>) {
    let folder = Folder::new();
    folder.write(name.split(' ').next().unwrap(), contents);
    (folder.run(&format!("import {kind} {name}")), folder.query(query))
}

#[test]
fn follows_are_the_same_however_they_were_saved() {
    let clean = "follower,followee\nana,bo\n12,é\nana,bo\nbo,bo\n";
    let utf16 = format!("\u{feff}{}", clean.replace(',', "\t"));
    let files: [(&str, Vec<u8>); 14] = [
        ("clean.csv", clean.into()),
        (
            "excel.csv",
            "\u{feff}Follower;Followee\r\nana;bo\r\n12;é\r\nana;bo\r\nbo;bo\r\n;\r\n".into(),
        ),
        ("old-mac.CSV", clean.replace('\n', "\r").into()),
        ("title.csv", format!("sep=,\nExported follows\n\n{}", clean.trim_end()).into()),
        ("spaced.csv", clean.replace(',', " , ").into()),
        (
            "joined.csv",
            "follower,followee\nana,bo\n12,é\n\u{feff}follower,followee\nana,bo\nbo,bo".into(),
        ),
        (
            "wide.csv --ignore since",
            ",followee,since,follower\n0,bo,\"a,\nb\",ana\n1,\"é\",,12\n2,bo,,ana\n3,bo,,bo\n"
                .into(),
        ),
        ("unicode.txt", utf16.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("tabs.tsv.gz", gzip(clean.replace(',', "\t").as_bytes())),
        ("snap.txt", "# From\tTo\r\nana\tbo\r\n12\té\r\nana\tbo\r\nbo\tbo\r\n".into()),
        ("out.konect", gzip("% asym\nana bo 1\n\n12  é 5 99\nana bo\nbo bo\n".as_bytes())),
        ("reversed.txt", "followee follower\nbo ana\né 12\nbo ana\nbo bo\n".into()),
        ("bare.tsv --format edges", "ana\tbo\n12\té\nana\tbo\nbo\tbo\n".into()),
        ("lines.jsonl", {
            let rows =
                [json!(["ana", "bo"]), json!([12, "é"]), json!(["ana", "bo"]), json!(["bo", "bo"])];
            rows.map(|row| json!({ "follower": row[0], "followee": row[1] }).to_string())
                .join("\n")
                .into()
        }),
    ];
    for (name, contents) in files {
        let (summary, follows) = imported("follows", name, &contents, FOLLOWS);
        assert_eq!(
            summary, "2 follows added, 1 already there, 1 self-follow, 0 invalid (4 rows)",
            "{name}"
        );
        assert_eq!(follows, ["12>é", "ana>bo"], "{name}");
    }
}

#[test]
fn posts_from_csv_equal_their_json_lines_twin() {
    let json_lines = r#"
{"author":7,"created_at":"2024-01-02T00:00:00Z","text":" a \"quote\", and\r\n\na break ","external_id":90071992547409931}
{"author":"bo","created_at":"2024-01-01T10:00:00.5Z","media":[{"ref":"m","alt":"x"}],"data":{"a":[1.50]},"text":null}
{"author":"bo","created_at":"2024-01-01T11:00:00Z","text":"5\" of rain","visibility":"public"}"#;
    let csv = "id,Author,Created At,text,media,data,external_id\n\
        1,bo,2024-01-01 11:00:00,5\" of rain,[],null,\\N\n\
        2,7,2024-01-02,\" a \"\"quote\"\", and\r\n\na break \",,,90071992547409931\n\
        3,bo,2024-01-01 12:00:00.5+02,,\"[{\"\"alt\"\": \"\"x\"\", \"\"ref\"\": \"\"m\"\"}]\",\"{\"\"a\"\": [1.50]}\",\n";
    let twin = imported("posts", "posts.jsonl", json_lines.as_bytes(), POSTS);
    assert_eq!(imported("posts", "posts.csv --ignore id", csv.as_bytes(), POSTS), twin);
    assert_eq!(twin.0, "3 posts added, 0 already there, 0 invalid (3 rows)");
    let id = (1_704_153_600_000_u64 << 21) + (1 << 20);
    let newest =
        json!([id, "7", "90071992547409931", " a \"quote\", and\r\n\na break ", null, null]);
    assert_eq!(twin.1[2], newest.to_string());
}

#[test]
fn an_invalid_row_stops_the_import_with_its_line_and_nothing_is_written() {
    let folder = Folder::new();
    let posts = |row: &str| {
        format!("author,created_at,text\nbo,2024-01-01,\"two\nlines\"\n{row}\n").into_bytes()
    };
    let line = |row: &str| {
        format!("\n{{\"author\":\"bo\",\"created_at\":\"2024-01-01\",{row}}}").into_bytes()
    };
    let whole = gzip("a b\n".repeat(50_000).as_bytes());
    for (command, contents, words) in [
        (
            "posts f.csv",
            posts("bo,2099-01-01,hi"),
            "f.csv, line 4: created_at: 2099-01-01 is in the future",
        ),
        (
            "posts f.csv",
            posts("bo,01/02/2024,hi"),
            "line 4: created_at: \"01/02/2024\" is not a date",
        ),
        ("posts f.csv", posts(",2024-01-01,hi"), "line 4: author: is missing"),
        (
            "posts f.csv",
            posts("1.23457E+18,2024-01-01,hi"),
            "line 4: author: a spreadsheet has rounded",
        ),
        ("posts f.csv", posts("bo,2024-01-01,"), "line 4: a post needs at least one of"),
        (
            "posts f.csv",
            posts("bo,2024-01-01,a, b"),
            "line 4: the row has 4 cells where the header names 3",
        ),
        (
            "posts f.csv",
            posts("bo,2024-01-01,\"Hi\" she said"),
            "line 4: text follows a closing quote",
        ),
        ("posts f.csv", posts("bo,2024-01-01,\"cut\nbo,2024-01-01,off"), "line 4: a quote opens"),
        (
            "posts f.csv",
            b"author,created_at,text\nbo,2024-01-01,caf\xe9".into(),
            "line 2: the text is not UTF-8",
        ),
        ("posts f.csv", b"author,created_at,body\n".into(), "line 1: unknown column \"body\""),
        (
            "posts f.csv",
            b"author,created_at,text,Text\n".into(),
            "line 1: the header has the column \"Text\" twice",
        ),
        ("posts f.jsonl", line(r#""text":"hi","visibility":"friends""#), "line 2: visibility: "),
        ("posts f.jsonl", line(r#""text":"hi","reply_to":5"#), "line 2: reply_to: no valid post"),
        ("posts f.csv", posts(r"bo,2024-01-01,\N"), r"line 4: text: \N is ambiguous"),
        (
            "likes f.csv",
            b"user,post\n\nana,7\n".into(),
            "line 3: post: no post has the external_id",
        ),
        ("users f.csv", b"id,locked\nana,maybe\n".into(), "line 2: locked: \"maybe\" is neither"),
        ("users f.csv", b"id,private\nana,t\n".into(), "line 1: unknown column \"private\""),
        ("users f.csv", b"id,data,locked\nana,[],t\n".into(), "the account is not locked"),
        (
            "posts f.tsv",
            b"author\tcreated_at\ttext\na\t2024-01-01\t\"hi\nb\t2024-01-01\tbye\"\n".into(),
            "line 2: a quote joins lines",
        ),
        ("blocks f.csv", b"user,target\nana,\n".into(), "line 2: target: is missing"),
        ("posts f.jsonl", line(r#""data":"{}""#), "line 2: data: must be a JSON object"),
        ("posts f.jsonl", line(r#""text":"#), "line 2: expected value at byte"),
        ("posts f.txt", Vec::new(), "give --format"),
        (
            "follows f.csv",
            b"ana,bo\n".into(),
            "line 1: expected a header that names follower and followee",
        ),
        ("follows f.txt", b"a b\nc\n".into(), "line 2: expected two ids"),
        ("follows f.txt", b"a, b\n".into(), "line 1: expected two ids"),
        ("follows f.txt", b"Source Target\n".into(), "line 1: a header must name"),
        ("follows f.txt", b"1\t\t2024\n".into(), "line 1: expected two ids"),
        ("follows f.txt", b"\t2\t2024\n".into(), "line 1: expected two ids"),
        ("follows f.txt", b"Mary Ann\tbo\n".into(), "line 1: expected two ids"),
        ("follows f.txt", b"1\t2\n3\t\\N\n".into(), "line 2: expected two ids"),
        ("follows f.txt", b"1 | 2\n".into(), "line 1: expected two ids"),
        ("follows f.txt", b"a -> b\n".into(), "line 1: expected two ids"),
        ("follows f.txt", b"user_id friend_id\na b\n".into(), "line 1: a header must name"),
        ("follows f.txt", b"node1 node2\n1 2\n".into(), "line 1: a header must name"),
        ("follows f.csv", b"follower,followee\n1,2.0\n".into(), "followee: 2.0 is ambiguous"),
        ("follows f.csv", b"follower,followee\n#N/A,2\n".into(), "follower: #N/A is ambiguous"),
        (
            "posts f.tsv",
            b"author\tcreated_at\ttext\tdata\nbo\t2024-01-01\ta\\nb\t\\N\n".into(),
            "line 2: in a file with \\N for null",
        ),
        ("follows f.gz", whole[..whole.len() - 9].into(), "f.gz, line "),
        ("follows f.gz", gzip(&vec![b'a'; 3 << 20]), "line 1: the row is longer than"),
    ] {
        folder.write(command.split(' ').nth(1).unwrap(), contents);
        let error = folder.refuse(&format!("import {command}"));
        assert!(error.contains(words), "{error}");
    }
    assert!(folder.refuse("import posts absent.csv").contains("cannot read absent.csv"));
    assert_eq!(
        folder.query::<i64>("SELECT count(*) FROM users UNION SELECT count(*) FROM log"),
        [0]
    );
}

#[test]
fn skipping_invalid_rows_accounts_for_each() {
    let folder = Folder::new();
    folder.write(
        "f.csv",
        "author,created_at,text\nbo,2099-01-01,a\nbo,2024-01-01,b\nbo,2024-01-01\n",
    );
    let output = folder.command("import posts f.csv --skip-invalid").output().unwrap();
    let skipped = String::from_utf8(output.stderr.clone()).unwrap();
    assert!(
        skipped.contains("f.csv, line 2: ") && skipped.contains("f.csv, line 4: "),
        "{skipped}"
    );
    assert_eq!(stdout(output), "1 post added, 0 already there, 2 invalid (3 rows)");
}

#[test]
fn an_import_that_is_killed_or_repeated_equals_one_clean_run() {
    let row = |n: usize| format!("u{},2024-01-01 10:00:{:02},post {n}\n", n % 7, n % 60);
    let file = format!("author,created_at,text\n{}", (0..20_000).map(row).collect::<String>());
    let folder = Folder::new();
    let start = || {
        let mut command = folder.command("import posts - --format csv");
        let mut import =
            Running(command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap());
        import.0.stdin.as_mut().unwrap().write_all(file.as_bytes()).unwrap();
        import
    };
    drop(start());
    assert_eq!(folder.query::<i64>("SELECT count(*) FROM users"), [0]);
    for _ in 0..2 {
        assert!(start().0.wait().unwrap().success());
    }
    assert!(folder.query::<String>(POSTS) == imported("posts", "f.csv", file.as_bytes(), POSTS).1);
    let indexes = "SELECT sql FROM sqlite_schema WHERE tbl_name = 'posts' ORDER BY name";
    assert_eq!(
        folder.query::<String>(indexes),
        imported("follows", "f.txt", b"follower followee", indexes).1
    );

    let server = folder.serve();
    let feed = server.user("u0").get("/v1/feed/home?limit=1");
    assert_eq!(feed["items"][0]["created_at"], "2024-01-01T10:00:59.000Z");
}

#[test]
fn an_import_of_edges_leaves_every_index_in_place() {
    let schema = "SELECT sql FROM sqlite_schema WHERE sql NOT NULL ORDER BY name";
    let untouched = imported("follows", "f.txt", b"follower followee", schema).1;
    assert!(untouched.iter().any(|sql| sql.contains("follows_by_followee")));
    assert_eq!(imported("follows", "f.txt", b"a b\nb c\n", schema).1, untouched);
    assert_eq!(imported("blocks", "f.csv", b"user,target\na,b\n", schema).1, untouched);
}

#[test]
fn an_application_moves_in_with_every_kind() {
    let folder = Folder::new();
    for (kind, csv, summary) in [
        (
            "users",
            "id,name,avatar_url,data,locked\n1,Ana,a.png,\"{\"\"x\"\": 1}\",f\n2,Bo,,,t\n",
            "2 users added, 0 already there, 0 invalid (2 rows)",
        ),
        (
            "blocks",
            "user,target\n3,1\n3,3\n",
            "1 block added, 0 already there, 1 self-block, 0 invalid (2 rows)",
        ),
        (
            "follows",
            "follower,followee\n1,2\n1,3\n1,4\n",
            "2 follows added, 0 already there, 0 self-follows, 1 across a block, 0 invalid (3 rows)",
        ),
        (
            "mutes",
            "user,target\n1,4\n",
            "1 mute added, 0 already there, 0 self-mutes, 0 invalid (1 row)",
        ),
        (
            "posts",
            "external_id,author,created_at,text,visibility,reply_to\n11,2,2024-01-02,reply,,10\n\
             10,1,2024-01-01,root,public,\n12,2,2024-01-03,own,private,\n13,4,2024-01-04,muted,,\n\
             ,2,2024-01-05,+1,,10\n,2,2024-01-05,+1,,11\n14,2,2024-01-06,lost,,99\n10,1,2024-01-07,clash,,\n",
            "6 posts added, 0 already there, 2 invalid (8 rows)",
        ),
        (
            "likes",
            "user,post\n1,11\n2,11\n2,14\n",
            "2 likes added, 0 already there, 1 invalid (3 rows)",
        ),
    ] {
        folder.write("f.csv", csv);
        let output =
            folder.command(&format!("import {kind} f.csv --skip-invalid")).output().unwrap();
        let notes = String::from_utf8(output.stderr.clone()).unwrap();
        assert_eq!(
            notes.contains("line 9: external_id: an earlier row is another post"),
            kind == "posts",
            "{notes}"
        );
        assert_eq!(stdout(output), summary);
    }

    let server = folder.serve();
    let ana = server.user("1");
    assert_eq!(ana.walk("/v1/feed/home?limit=2", "text"), ["+1", "+1", "reply", "root"]);
    let (root, reply) = (ana.get("/v1/posts/ext:10"), ana.get("/v1/posts/ext:11"));
    assert_eq!(root["author"], json!({ "id": "1", "name": "Ana", "avatar_url": "a.png" }));
    assert_eq!(
        reply["reply_to"],
        json!({ "post_id": root["post_id"], "author_id": "1", "root_id": root["post_id"] })
    );
    assert_eq!(
        json!([root["reply_count"], reply["like_count"], reply["liked"]]),
        json!([2, 2, true])
    );
    assert_eq!(ana.get("/v1/me")["data"], json!({ "x": 1 }));
    server.user("4").call("GET /v1/posts/ext:11").problem(404, "not_found", "post");
}

#[test]
fn a_repeated_row_that_would_have_hidden_more_is_reported() {
    let folder = Folder::new();
    folder.write("f.csv", "id,locked\na,f\na,t\n");
    let output = folder.command("import users f.csv").output().unwrap();
    let notes = String::from_utf8_lossy(&output.stderr);
    assert!(notes.contains("line 3: locked: the account stays open"), "{notes}");
    assert!(stdout(output).contains("added, 1 already there"));

    let posts =
        "external_id,author,created_at,visibility\n1,a,2024-01-01,public\n1,a,2024-01-01,private\n";
    folder.write("f.csv", posts);
    let refusal = folder.refuse("import posts f.csv");
    assert!(refusal.contains("line 3: external_id: an earlier row is another post"), "{refusal}");
}
