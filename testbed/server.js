// The debug build of Fanline on a throwaway folder, for tests that run on Node.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

export const SECRET = "a secret that only these tests know";
const PROGRAM = fileURLToPath(new URL("../target/debug/fanline", import.meta.url));

/** Runs a command until the test ends, and returns the first match in what it prints. */
export async function run(test, args, env, pattern) {
  const child = spawn(PROGRAM, args, { env });
  const exited = once(child, "exit");
  const stop = (signal) => child.kill(signal) && exited;
  // A test may have left it frozen.
  test.after(() => child.kill("SIGCONT") && stop("SIGTERM"));
  const found = await new Promise((resolve, reject) => {
    for (const input of [child.stdout, child.stderr]) {
      createInterface({ input }).on("line", (line) => pattern.test(line) && resolve(line.match(pattern)[1]));
    }
    exited.then(() => reject(new Error("fanline stopped")), reject);
  });
  return { found, stop, signal: (name) => child.kill(name) };
}

/** Starts with an empty store, or with the one that a dump holds. */
export async function serve(test, settings = {}, dump = undefined, port = 0) {
  const data = mkdtempSync(join(tmpdir(), "fanline-"));
  const env = { FANLINE_AUTH_SECRET: SECRET, ...settings };
  const command = (args, input) =>
    String(execFileSync(PROGRAM, [...args, "--data", data], { env, input, stdio: "pipe" }));
  if (dump) command(["import", "dump", "-"], dump);
  const start = (address) =>
    run(test, ["serve", "--data", data, "--listen", address], env, /listening on http:..(.*)/);
  let running = await start(`127.0.0.1:${port}`);
  test.after(async () => {
    await running.stop("SIGKILL");
    rmSync(data, { recursive: true });
  });
  return {
    url: `http://${running.found}`,
    signal: (name) => running.signal(name),
    dump: () => command(["export"]),
    kill: () => running.stop("SIGKILL"),
    restart: async () => (running = await start(running.found)),
  };
}
