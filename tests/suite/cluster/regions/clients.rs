//! The real clients write in one region, and read in another that is behind. They need `testbed/tools`.

use std::process::Command;

use fanline_testbed::output;

use super::cases::A_WHILE;
use super::{Region, Servers, until_caught_up};
use crate::server::process::{SECRET, eventually};

const PYTHON: &str = r#"
import sys
from fanline import Fanline, mint_token
secret, east, west = sys.argv[1:]
token = mint_token(secret, "python")
writer = Fanline(east, token)
writer.post({"text": "mine"})
print(*(item["text"] for item in Fanline(west, token, after=writer.position).home()))
"#;

const JAVASCRIPT: &str = r#"
import { Fanline, mintToken } from "./clients/typescript/dist/index.js";
const [secret, east, west] = process.argv.slice(1);
const token = await mintToken(secret, "node");
const writer = new Fanline({ url: east, token });
await writer.call("POST /v1/posts", { body: { text: "mine" } });
const page = await new Fanline({ url: west, token, after: writer.position }).call("GET /v1/feed/home");
console.log(...page.items.map((item) => item.text));
"#;

pub fn a_user_sees_their_write_in_the_other_region<S: Servers>(east: &Region<S>, west: &Region<S>) {
    let root = env!("CARGO_MANIFEST_DIR");
    output(
        Command::new("npx")
            .args(["--no", "--", "tsc", "-p", "clients/typescript"])
            .current_dir(root),
    )
    .unwrap();
    let [mut python, mut node] =
        [format!("{root}/target/python/bin/python"), "node".into()].map(Command::new);
    python.args(["-c", PYTHON]).env("PYTHONPATH", "clients/python/src");
    node.args(["--input-type=module", "--eval", JAVASCRIPT]);
    for (user, mut client) in [("python", python), ("node", node)] {
        let urls = [east, west].map(|region| format!("http://{}", region.nodes[0].address));
        client.arg(SECRET).args(urls).current_dir(root).env("NO_PROXY", "127.0.0.1");
        until_caught_up(&west.nodes[0]);
        std::thread::scope(|scope| {
            let held = west.hold_replication();
            let printed = scope.spawn(|| output(&mut client).unwrap());
            eventually(|| {
                printed.is_finished() || east.nodes[0].user(user).get("/v1/me")["post_count"] == 1
            });
            std::thread::sleep(A_WHILE);
            drop(held);
            assert_eq!(printed.join().unwrap(), "mine");
        });
    }
}
