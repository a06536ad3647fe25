// Two nodes on PostgreSQL and Redis, behind nginx with the settings of deploy/nginx.conf. It needs
// `cargo build -p fanline-testbed` and `testbed/install`.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

import { serve } from "./server.js";

const fromRoot = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));

async function backends(test) {
  const child = spawn(fromRoot("target/debug/fanline-testbed"), { stdio: ["pipe", "pipe", "inherit"] });
  const exited = once(child, "exit");
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  test.after(() => child.stdin.end() && exited);
  const tell = (command) => child.stdin.write(`${command}\n`) && lines.next();
  return { ...JSON.parse((await lines.next()).value), tell };
}

/** Only the example's ports and files are replaced. */
async function nginx(test, { ports: [port, first, second], certificate, key }) {
  const home = mkdtempSync(join(tmpdir(), "nginx-"));
  chmodSync(home, 0o755);
  const example = readFileSync(fromRoot("deploy/nginx.conf"), "utf8")
    .replace("127.0.0.1:7410", `127.0.0.1:${first}`)
    .replace("127.0.0.1:7411", `127.0.0.1:${second}`)
    .replace(/^ *listen 443/m, `listen 127.0.0.1:${port}`)
    .replace(/\S*fullchain.pem/, certificate)
    .replace(/\S*privkey.pem/, key)
    .replaceAll("/var/log/nginx", home);
  const folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((it) => `${it}_temp_path ${it};`);
  writeFileSync(
    join(home, "nginx.conf"),
    `daemon off; pid pid; events {} http { ${folders.join(" ")}\n${example} }`,
  );
  const env = { PATH: `${process.env.PATH}:/usr/sbin` };
  const child = spawn("nginx", ["-e", "errors", "-c", "nginx.conf", "-p", home], { env, stdio: "inherit" });
  const exited = once(child, "exit");
  test.after(async () => {
    child.kill();
    await exited;
    rmSync(home, { recursive: true });
  });
  // It writes its process id once it listens.
  while (!existsSync(join(home, "pid"))) {
    if (child.exitCode !== null) throw new Error("nginx stopped");
    await sleep(20);
  }
  return {
    url: `https://127.0.0.1:${port}/feeds`,
    log: () =>
      ["fanline.log", "fanline-errors.log", "errors"].map((it) => readFileSync(join(home, it))).join(""),
  };
}

/** Like `serve`. `url` leads through nginx, whose certificate nobody trusts, and `direct` to a node. */
export async function cluster(test, settings = {}, dump = undefined) {
  const servers = await backends(test);
  const shared = { FANLINE_STORE_URL: servers.postgres, FANLINE_TIMELINES_URL: servers.redis, ...settings };
  const nodes = [
    await serve(test, { ...shared, FANLINE_NODE_NAME: "one" }, dump, servers.ports[1]),
    await serve(test, { ...shared, FANLINE_NODE_NAME: "two" }, undefined, servers.ports[2]),
  ];
  const onEach = (method) => (argument) => Promise.all(nodes.map((node) => node[method](argument)));
  return {
    ...(await nginx(test, servers)),
    direct: nodes[0].url,
    nodes,
    tell: servers.tell,
    dump: nodes[0].dump,
    signal: onEach("signal"),
    kill: onEach("kill"),
    restart: onEach("restart"),
  };
}
