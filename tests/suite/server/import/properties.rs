//! Seeded files of awkward posts, in every format and with random damage.

use fastrand::Rng;
use serde_json::{Value, json};

use super::files::{POSTS, gzip};
use crate::server::process::Folder;

const SEEDS: u64 = 12;
const COLUMNS: [&str; 5] = ["external_id", "author", "created_at", "text", "data"];
const PIECES: [&str; 18] = [
    "a", "é", "🙂", " ", "\"", "\"\"", ",", ";", "|", "\t", "\n", "\r", "\r\n", "\n\n", "\\", "#",
    "\u{feff}", "NULL",
];

fn awkward(rng: &mut Rng) -> String {
    (0..rng.usize(1..8)).map(|_| PIECES[rng.usize(..PIECES.len())]).collect()
}

/// Oldest first, each with its cells in the order of [`COLUMNS`].
fn posts(rng: &mut Rng) -> Vec<[Value; 5]> {
    let post = |n: u8| {
        let (text, data) = (awkward(rng), json!({ awkward(rng): [awkward(rng), n] }));
        let (author, date) =
            (format!("u\"{},", rng.u8(..3)), format!("2024-01-01 10:{n:02}:00+00"));
        let data = if rng.bool() { data } else { Value::Null };
        [json!(n.to_string()), json!(author), json!(date), json!(text), data]
    };
    (0..60).map(post).collect()
}

/// Quotes a cell when it must, as `COPY` and spreadsheets do, and sometimes when it need not. A
/// bare `NULL` would be ambiguous.
fn table(rng: &mut Rng, posts: &[[Value; 5]]) -> String {
    let delimiter = rng.choice([",", ";", "\t", "|"]).unwrap();
    let end = rng.choice(["\n", "\r\n", "\r"]).unwrap();
    let mut order = [0, 1, 2, 3, 4];
    rng.shuffle(&mut order);
    let mut lines = vec![order.map(|column| COLUMNS[column]).join(delimiter)];
    for post in posts {
        let cells = order.map(|column| {
            let text = match &post[column] {
                Value::Null => return String::new(),
                Value::String(text) => text.clone(),
                json => json.to_string(),
            };
            let must = text.contains(['"', '\n', '\r', '\u{feff}'])
                || text.contains(delimiter)
                || text.trim() == "NULL";
            if must || rng.u8(..4) == 0 {
                format!("\"{}\"", text.replace('"', "\"\""))
            } else {
                text
            }
        });
        lines.push(cells.join(delimiter));
    }
    rng.shuffle(&mut lines[1..]);
    lines.join(end) + if rng.bool() { end } else { "" }
}

fn json_lines(posts: &[[Value; 5]]) -> String {
    let line =
        |post: &[Value; 5]| Value::from_iter(COLUMNS.into_iter().zip(post.clone())).to_string();
    posts.iter().map(line).collect::<Vec<_>>().join("\n")
}

fn saved(rng: &mut Rng, text: &str) -> Vec<u8> {
    let marked = format!("\u{feff}{text}");
    let bytes = match rng.u8(..3) {
        0 => text.into(),
        1 => marked.into_bytes(),
        _ => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    };
    if rng.bool() { gzip(&bytes) } else { bytes }
}

#[test]
fn what_was_written_is_what_is_stored() {
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let posts = posts(rng);
        for (name, text) in [("f.csv", table(rng, &posts)), ("f.jsonl", json_lines(&posts))] {
            let folder = Folder::new();
            folder.write(name, saved(rng, &text));
            folder.run(&format!("import posts {name}"));
            let stored = folder.query::<String>(POSTS);
            assert_eq!(stored.len(), posts.len(), "seed {seed}, {name}");
            for (row, [id, author, _, text, data]) in stored.iter().zip(&posts) {
                let row: Vec<Value> = serde_json::from_str(row).unwrap();
                let data = json!(data.is_object().then(|| data.to_string()));
                assert_eq!(
                    [&row[1], &row[2], &row[3], &row[5]],
                    [author, id, text, &data],
                    "seed {seed}, {name}"
                );
            }
        }
    }
}

#[test]
fn a_damaged_file_is_imported_whole_or_refused_by_line() {
    let mut refusals = 0;
    for seed in 0..SEEDS * 4 {
        let rng = &mut Rng::with_seed(seed);
        let posts = posts(rng);
        let (name, text) = if rng.bool() {
            ("f.csv", table(rng, &posts))
        } else {
            ("f.jsonl", json_lines(&posts))
        };
        let mut bytes = saved(rng, &text);
        let at = rng.usize(2..bytes.len());
        match rng.u8(..3) {
            0 => bytes.truncate(at),
            1 => bytes[at] = rng.u8(..),
            _ => bytes.insert(at, rng.choice(*b"\"\n,\0{\\").unwrap()),
        }
        let folder = Folder::new();
        folder.write(name, bytes);
        let output = folder.command(&format!("import posts {name}")).output().unwrap();
        let [summary, error] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        let stored = folder.query::<String>(POSTS).len();
        if output.status.success() {
            assert!(summary.starts_with(&format!("{stored} post")), "seed {seed}: {summary}");
        } else {
            assert!(error.starts_with(&format!("error: {name}, line ")), "seed {seed}: {error}");
            assert_eq!((output.status.code(), stored), (Some(1), 0), "seed {seed}");
            refusals += 1;
        }
    }
    assert!(refusals > SEEDS, "the damage is too slight to test anything");
}
