// A server and a real Chromium, which is `chromium` on the PATH, or $CHROMIUM. With $THROUGH_NGINX, the
// server is two nodes behind nginx with a prefix.

import assert from "node:assert/strict";
import { execSync } from "node:child_process";

import { chromium } from "playwright-core";

import { Fanline, mintToken } from "../../clients/typescript/dist/index.js";
import { cluster } from "../../testbed/cluster.js";
import { SECRET, serve } from "../../testbed/server.js";

export const THROUGH_NGINX = Boolean(process.env.THROUGH_NGINX);
export const MARKUP = `<script>window.hacked = 1</script><img src=x onerror="window.hacked = 1">`;

/** Any error of a script, breach of the policy or request outside the link's folder fails the test. */
export async function browser() {
  const executablePath = process.env.CHROMIUM ?? execSync("command -v chromium").toString().trim();
  const args = ["--disable-quic", "--ignore-certificate-errors"];
  const instance = await chromium.launch({ executablePath, args });
  const faults = [];
  const open = async (link, options = {}) => {
    const page = await instance.newPage({ ignoreHTTPSErrors: true, ...options });
    const folder = new URL(".", link).href;
    page.on("pageerror", (error) => faults.push(error));
    page.on("console", (message) => /policy|trusted/i.test(message.text()) && faults.push(message.text()));
    page.on("request", (request) => request.url().startsWith(folder) || faults.push(request.url()));
    page.on("dialog", (dialog) => dialog.accept());
    await page.goto(link);
    return page;
  };
  const close = async () => {
    await instance.close();
    assert.deepEqual(faults, []);
  };
  return { open, close };
}

/** `api` is an admin's client, and `pageOf` opens a view as a user. `root` is an admin. */
export async function site(t, settings = {}, dump = undefined) {
  const server = await (THROUGH_NGINX ? cluster : serve)(t, settings, dump);
  const { open, close } = await browser();
  // It is the last hook, because one that fails keeps later ones from running.
  t.after(close);
  const tokenOf = (user) => mintToken(SECRET, user, user === "root" ? { scope: "admin" } : {});
  const api = new Fanline({ url: server.direct ?? server.url, token: await tokenOf("root") });
  async function pageOf(user, hash = "", options = {}) {
    const page = await open(`${server.url}/#token=${await tokenOf(user)}`, options);
    await live(page);
    if (hash) await page.goto(`${server.url}/${hash}`);
    return page;
  }
  const post = async (user, text, more = {}) =>
    (await api.as(user).call("POST /v1/posts", { body: { text, ...more } })).post_id;
  return { ...server, api, open, pageOf, post, tokenOf };
}

export const live = (page) => page.getByText("Live", { exact: true }).waitFor();
export const buttonOf = (within, name) => within.getByRole("button", { name, exact: true });
export const press = (within, name) => buttonOf(within, name).click();
export const go = (within, name) => within.getByRole("link", { name, exact: true }).first().click();
export const card = (page, text) =>
  page.locator("article").filter({ has: page.locator("p.text", { hasText: text }) });
export const texts = (page) => page.locator("article .text").allTextContents();

/** Waits until `read` gives the value. */
export async function eventually(read, expected) {
  for (const deadline = Date.now() + 30_000; ;) {
    try {
      return assert.deepEqual(await read(), expected);
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await new Promise((resolve) => setTimeout(resolve, 50));
    }
  }
}

/** The request that `act` causes reaches the server, and its answer waits. Resolves to a way to pass or lose that. */
export async function holdAnswer(page, method, pattern, act) {
  let isTaken = false;
  let resolve = null;
  const held = new Promise((it) => (resolve = it));
  await page.route(pattern, async (route) => {
    if (isTaken || route.request().method() !== method) return route.fallback();
    isTaken = true;
    const response = await route.fetch();
    resolve({ pass: () => route.fulfill({ response }), lose: () => route.abort() });
  });
  await act();
  return held;
}
