//! What is in `deploy/`, as far as it runs without Docker.

use std::path::Path;
use std::process::Command;

use fanline::settings::Settings;
use fanline_testbed::Postgres;
use serde_json::{Value, json};

use super::deployment::Deployment;
use crate::server::client::fields;
use crate::server::process::{Folder, Server, error_line, stdout};
use crate::server::ranking::{roll_out, status};

#[test]
fn the_deployment_files_name_only_settings_that_exist() {
    let text = concat!(
        include_str!("../../../deploy/compose.yaml"),
        include_str!("../../../deploy/Dockerfile")
    );
    let (known, names) = (json!(Settings::default()), text.split("FANLINE_").skip(1));
    assert!(names.clone().count() > 4);
    for name in names {
        let name = name.split([':', '=']).next().unwrap().to_lowercase();
        let (section, key) = name.split_once('_').unwrap();
        assert!(known[section].get(key).is_some(), "{name}");
    }
}

fn move_over(deployment: &Deployment, folder: &Folder) -> Command {
    let programs = [Path::new(env!("CARGO_BIN_EXE_fanline")).into(), Postgres::program("psql")];
    let path = programs.map(|it| format!("{}:", it.parent().unwrap().display())).concat()
        + &std::env::var("PATH").unwrap();
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/move-to-postgres"));
    command
        .arg(folder.path("fanline-data"))
        .env("PATH", path)
        .env("FANLINE_STORE_URL", deployment.postgres.url());
    command
}

fn everything(node: &Server) -> Vec<Value> {
    let paths =
        ["/v1/me", "/v1/feed/home", "/v1/me/blocks", "/v1/me/mutes", "/v1/me/follow-requests"];
    let read = |user| paths.map(|path| node.user(user).get(path));
    let mut all: Vec<_> = ["ana", "bo", "cy", "di"].into_iter().flat_map(read).collect();
    let rollout = status(node);
    all.push(
        json!({ "rollout": [rollout["mode"], rollout["percent"], rollout["holdout_percent"]] }),
    );
    all.iter_mut().for_each(|answer| answer["source"] = Value::Null);
    all
}

#[test]
#[ignore = "needs servers"]
fn a_data_folder_moves_to_postgres_with_its_ids_cursors_keys_and_log() {
    let (folder, (deployment, _redis)) = (Folder::new(), Deployment::with_redis());
    let alone = folder.serve();
    let [ana, bo, cy, di] = ["ana", "bo", "cy", "di"].map(|id| alone.user(id));
    ana.done("PUT /v1/me/following/bo");
    let awkward =
        json!({ "text": "\\.\n\\.\nDROP TABLE posts;\t\"é\u{1}|", "data": { "a": "\u{0}" } });
    let id = bo.header("Idempotency-Key", "k").publish(awkward.clone());
    (0..40).for_each(|n| drop(bo.post(&n.to_string())));
    bo.done(&format!("DELETE /v1/posts/{}", bo.post("deleted")));
    ana.publish(json!({ "text": "", "media": [{ "ref": "m" }], "reply_to": id }));
    ana.done(&format!("PUT /v1/posts/{id}/like"));
    cy.patch("/v1/me", json!({ "name": "", "locked": true })).expect(200);
    ana.call("PUT /v1/me/following/cy").expect(202);
    di.done("PUT /v1/me/blocks/bo");
    di.done("PUT /v1/me/mutes/ana");
    roll_out(&alone, json!({ "mode": "shadow", "percent": 12.5, "holdout_percent": 1 }));
    let cursor = ana.get("/v1/feed/home?limit=41")["next_cursor"].take();
    let (before, events) =
        (everything(&alone), alone.admin().get("/v1/admin/events")["items"].take());
    assert!(error_line(move_over(&deployment, &folder).output().unwrap()).contains("in use"));
    drop(alone);

    stdout(move_over(&deployment, &folder).output().unwrap());
    let (node, log) = (deployment.node(), || {
        deployment.postgres.sql("SELECT count(*) FROM fanline.log").unwrap()
    });
    let logged = log();
    let again = move_over(&deployment, &folder).output().unwrap();
    assert!(
        !again.status.success() && String::from_utf8_lossy(&again.stderr).contains("has users")
    );
    assert_eq!(log(), logged);
    assert_eq!(everything(&node), before);
    let moved = node.admin().get("/v1/admin/events")["items"].take();
    assert!(moved.as_array().unwrap().starts_with(events.as_array().unwrap()));
    let last = node.user("ana").get(&format!("/v1/feed/home?cursor={}", cursor.as_str().unwrap()));
    assert_eq!(
        (fields(&last, "post_id"), &last["items"][0]["text"]),
        (vec![id.clone()], &awkward["text"])
    );
    assert_eq!(node.user("bo").header("Idempotency-Key", "k").publish(awkward), id);
    node.user("newcomer").done("PUT /v1/me/following/bo");
}
