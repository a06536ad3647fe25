// A page that stays open for long.

import assert from "node:assert/strict";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { test } from "node:test";

import { mintToken } from "../../clients/typescript/dist/index.js";
import { SECRET } from "../../testbed/server.js";
import { buttonOf, go, live, site } from "./support.js";

/** A way to the server whose open connections can be dropped without a word to either side. */
async function unreliableLink(t, url) {
  const [address, sockets] = [new URL(url), []];
  const port = Number(address.port);
  const relay = createServer((near) => {
    const far = connect(port, "127.0.0.1");
    sockets.push(...[near, far].map((socket) => socket.on("error", () => {})));
    near.pipe(far).pipe(near);
  });
  await once(relay.listen(0, "127.0.0.1"), "listening");
  relay.unref();
  t.signal.addEventListener("abort", () => sockets.forEach((socket) => socket.destroy()));
  address.port = relay.address().port;
  return { url: address.href.replace(/\/$/, ""), drop: () => sockets.forEach((socket) => socket.unpipe()) };
}

test("a stream that the network has dropped in silence is noticed, and catches up", async (t) => {
  const { url, api, open, post, tokenOf } = await site(t, { FANLINE_STREAM_HEARTBEAT: "200ms" });
  await api.as("ana").follow("bo");
  const link = await unreliableLink(t, url);
  const page = await open(`${link.url}/#token=${await tokenOf("ana")}`);
  await live(page);
  link.drop();
  await post("bo", "meanwhile");
  await page.getByText("Reconnecting…").waitFor();
  await buttonOf(page, "1 new post").waitFor({ timeout: 90_000 });
});

test("ages advance, also in a view that was left", async (t) => {
  const { post, pageOf } = await site(t);
  await post("ana", "hi");
  const page = await pageOf("ana");
  await page.clock.install();
  await page.reload();
  await page.getByText("now", { exact: true }).waitFor();
  await page.clock.fastForward("05:30");
  await page.getByText(/^[56] min$/).waitFor();
  await go(page, "People");
  await page.getByRole("heading", { name: "People" }).waitFor();
  await page.clock.fastForward("02:00:00");
  await page.goBack();
  await page.getByText("2 h", { exact: true }).waitFor();
});

test("an expired token is explained until the next sign-in, which finds the draft", async (t) => {
  const { url, open, tokenOf } = await site(t);
  const page = await open(`${url}/#token=${await mintToken(SECRET, "ana", { ttlSeconds: 5 })}`);
  await page.getByLabel("What is new?").fill("half a thought");
  await page.getByText("Your token has expired.").waitFor();
  await page.reload();
  await page.getByText("Your token has expired.").waitFor();
  await page.getByLabel("Token").fill(await tokenOf("ana"));
  await page.keyboard.press("Enter");
  assert.equal(await page.getByLabel("What is new?").inputValue(), "half a thought");
});
