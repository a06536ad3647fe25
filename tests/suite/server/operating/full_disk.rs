use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use super::{Scrape, warm};
use crate::server::process::{Folder, SECRET, Server};

/// The data folder is a small file system that only the server sees, and this test through `/proc`.
#[test]
#[ignore = "needs Linux's user namespaces"]
fn a_full_disk_refuses_writes_serves_reads_and_damages_nothing() {
    let folder = Folder::new();
    let script = r#"mkdir disk && mount -t tmpfs -o size=8m disk disk && exec "$0" serve --data disk --listen 127.0.0.1:0"#;
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-c", script, env!("CARGO_BIN_EXE_fanline")]);
    command.current_dir(folder.path("")).env("FANLINE_AUTH_SECRET", SECRET);
    let server = Server::start(
        command
            .envs([("FANLINE_LIMITS_POSTS_PER_MINUTE", "0"), ("FANLINE_LOG_RETENTION", "200ms")]),
    );
    let disk = PathBuf::from(format!("/proc/{}/cwd/disk", server.process.0.id()));
    let (ana, bo, mut acknowledged) = (server.user("ana"), server.user("bo"), Vec::new());
    ana.done("PUT /v1/me/following/bo");
    let feed = |server: &Server| {
        let mut ids = server.user("ana").walk("/v1/feed/home?limit=50", "post_id");
        ids.reverse();
        ids
    };

    for round in 0..3 {
        acknowledged.extend((0..20).map(|_| bo.post("while there is room")));
        warm(&server, "ana");
        assert!(std::fs::write(disk.join("ballast"), vec![1; 8 << 20]).is_err());
        let mut refusals = 0;
        while refusals < 10 {
            let answer = bo.create(json!({ "text": "x".repeat(4_000) }));
            if answer.status == 201 {
                acknowledged.push(answer.json["post_id"].as_str().unwrap().into());
            } else {
                answer.problem(503, "store_unavailable", "disk is full");
                refusals += 1;
                std::thread::sleep(std::time::Duration::from_millis(50));
            }
        }
        assert_eq!(feed(&server), acknowledged);
        assert_eq!(
            server.user(&format!("cold{round}")).get("/v1/users/bo")["post_count"],
            acknowledged.len()
        );
        assert!(Scrape::of(&server).sum("fanline_commit_failures_total") >= 10.0);
        std::fs::remove_file(disk.join("ballast")).unwrap();
    }
    acknowledged.push(bo.post("there is room again"));

    server.process.signal(fanline_testbed::Signal::STOP);
    std::fs::create_dir(folder.path("fanline-data")).unwrap();
    for file in ["fanline.db", "fanline.db-wal"] {
        std::fs::copy(disk.join(file), folder.path("fanline-data").join(file)).unwrap();
    }
    assert_eq!(folder.query::<String>("PRAGMA integrity_check"), ["ok"]);
    assert_eq!(feed(&folder.serve()), acknowledged);
}
