//! An import never undoes what a user has ended.

use serde_json::json;

use crate::server::process::Folder;

const FILES: [(&str, &str, &str); 4] = [
    (
        "follows",
        "follower,followee\nremoved,ana\nblocked,ana\nearly,ana\nana,left\nana,kept",
        "4 removed",
    ),
    ("blocks", "user,target\nana,forgiven", "1 removed"),
    ("mutes", "user,target\nana,kept", "1 removed"),
    ("likes", "user,post\nana,p", "1 removed"),
];

fn import_all(folder: &Folder) -> [String; 4] {
    FILES.map(|(kind, rows, _)| {
        folder.write("f.csv", rows);
        folder.run(&format!("import {kind} f.csv"))
    })
}

/// The removals come after the first import, or before it, as they can while an application moves over.
#[test]
pub fn a_removal_outlasts_any_import() {
    let folder = Folder::new();
    folder.write("f.csv", "author,created_at,external_id\nkept,2024-01-01,p");
    folder.run("import posts f.csv");
    let server = folder.serve();
    for route in
        ["DELETE /v1/me/following/left", "PUT /v1/me/blocks/early", "DELETE /v1/me/blocks/early"]
    {
        server.user("ana").done(route);
    }
    drop(server);
    assert!(import_all(&folder)[0].starts_with("3 follows added"));

    let server = folder.serve();
    let ana = server.user("ana");
    ana.patch("/v1/me", json!({ "locked": true })).expect(200);
    ana.done("PUT /v1/me/blocks/blocked");
    for path in ["followers/removed", "blocks/blocked", "blocks/forgiven", "mutes/kept"] {
        ana.done(&format!("DELETE /v1/me/{path}"));
    }
    ana.done("DELETE /v1/posts/ext:p/like");
    drop(server);
    for (summary, (_, _, removed)) in import_all(&folder).iter().zip(FILES) {
        assert!(summary.starts_with("0 ") && summary.contains(removed), "{summary}");
    }
    let server = folder.serve();
    let me = server.user("ana").get("/v1/me");
    assert_eq!([&me["follower_count"], &me["following_count"]], [0, 1]);
}
