// The operators' view, and the page of the API.

import assert from "node:assert/strict";
import { test } from "node:test";

import { THROUGH_NGINX, buttonOf, eventually, holdAnswer, press, site } from "./support.js";

const ONLY_A_CLUSTER = { skip: !THROUGH_NGINX };
const readsOf = (page) =>
  page.locator(".chart", { hasText: "Feed reads" }).locator(".legend b").allTextContents();

test("the controls show what the server has", async (t) => {
  const { api, post, pageOf } = await site(t, { FANLINE_FANOUT_POLICY_INTERVAL: "200ms" });
  await api.as("ana").follow("cy");
  await api.as("ana").call("PUT /v1/me/channels/{id}", { id: "cy" });
  await post("cy", "hi", { channels: ["cy"] });
  const modeOf = async (id, list = "authors") =>
    (await api.call(`GET /v1/admin/${list}/{id}/mode`, { id })).mode;
  const page = await pageOf("root", "#/operations");
  await buttonOf(page, "Pause fan-out").dblclick({ delay: 150 });
  await page.getByText("Fan-out is paused.").waitFor();

  const choice = page.getByLabel("Mode of cy");
  const slow = await holdAnswer(page, "PUT", /mode$/, () => choice.press("ArrowDown"));
  await choice.press("ArrowDown");
  await page.getByText("Saving…").waitFor();
  await slow.pass();
  await page.getByText("The next post by cy will be pulled.").waitFor();
  assert.deepEqual([await choice.inputValue(), await modeOf("cy")], ["pull", "pull"]);

  await page.route(/mode$/, (route) => route.abort(), { times: 1 });
  await choice.selectOption("auto");
  await page.getByText("The server does not answer.").waitFor();
  assert.equal(await choice.inputValue(), "pull");
  await page.getByLabel("Mode of #cy").selectOption("push");
  await eventually(() => modeOf("cy", "channels"), "push");

  await page.getByLabel("Their mode").selectOption("push");
  for (const [typed, answer] of [
    ["di", "Nobody has the id “di”."],
    ["cy ", "The next post by cy will be pushed."],
  ]) {
    await page.getByLabel("Any author's id").fill(typed);
    await press(page, "Set mode");
    await page.getByText(answer).waitFor();
  }
  assert.deepEqual(await Promise.all(["cy", "cy ", "di"].map((id) => modeOf(id))), ["push", "auto", "auto"]);
  assert.equal((await api.call("GET /v1/admin/status")).fanout.paused, true);
});

test("a frozen server's last figures are not shown as the present", async (t) => {
  const { pageOf, signal } = await site(t);
  const page = await pageOf("root", "#/operations");
  await eventually(() => readsOf(page), ["0/s", "0/s"]);
  await signal("SIGSTOP");
  await page.getByText("The last figures are from").waitFor();
  await page.getByText("The state of fan-out is not known.").waitFor();
  assert.deepEqual(await readsOf(page), ["–", "–"]);
  await signal("SIGCONT");
  await page.getByText("Fan-out is running").waitFor();
});

test("one node's counters are never subtracted from another's", ONLY_A_CLUSTER, async (t) => {
  const { api, pageOf } = await site(t);
  for (let n = 0; n < 300; n++) await api.call("GET /v1/feed/home");
  const page = await pageOf("root", "#/operations");
  await page.getByText("2 nodes that have answered: one, two.").waitFor();
  await page.waitForTimeout(5000);
  assert.deepEqual(await readsOf(page), ["0/s", "0/s"]);
  assert.equal(await page.locator(".chart .scale").first().textContent(), "2/s");

  const reading = setInterval(() => api.call("GET /v1/feed/home").catch(() => {}), 100);
  const isAboutTen = async () =>
    Math.abs((await readsOf(page)).reduce((sum, it) => sum + parseFloat(it), 0) - 10) < 3;
  await eventually(isAboutTen, true).finally(() => clearInterval(reading));
});

test("it says what is down, and shows what it still knows", ONLY_A_CLUSTER, async (t) => {
  const { pageOf, tell } = await site(t);
  const page = await pageOf("root", "#/operations");
  for (const [server, words] of [
    ["redis", "Redis does not answer"],
    ["postgres", "cannot reach the database"],
  ]) {
    await page.getByText("Fan-out is running").waitFor();
    await tell(`crash ${server}`);
    await page.getByRole("alert").getByText(words).first().waitFor();
    assert.equal(await page.getByText("Fan-out is running").count(), 0);
    await eventually(() => readsOf(page), ["0/s", "0/s"]);
    await tell(`resume ${server}`);
    await eventually(() => page.locator(".faults").textContent(), "");
  }
});

test("it says that no node delivers", ONLY_A_CLUSTER, async (t) => {
  const page = await (await site(t, { FANLINE_NODE_ROLE: "api" })).pageOf("root", "#/operations");
  await page.getByText("No node delivers posts.").waitFor();
  assert.equal(await page.getByText("Fan-out is running").count(), 0);
});

test("/docs follows the system's colours, and its first example works at the server's address", async (t) => {
  const { url, open, tokenOf, kill, log } = await site(t);
  const [page, token] = [await open(`${url}/docs`, { colorScheme: "dark" }), await tokenOf("ana")];
  const isDark = () =>
    page.evaluate(() =>
      /^rgb\(\d\d, \d\d, \d\d\)$/.test(getComputedStyle(document.documentElement).backgroundColor),
    );
  await page.getByRole("button", { name: "Authorize", exact: true }).click();
  assert.ok(await isDark());
  await page.emulateMedia({ colorScheme: "light" });
  await eventually(isDark, false);
  await page.locator(".modal-ux input").fill(token);
  await page.getByRole("button", { name: "Apply credentials" }).click();
  await press(page, "Close");
  await page.getByText("Create a post", { exact: true }).click();
  await page.getByRole("button", { name: "Try it out" }).click();
  const [answer] = await Promise.all([page.waitForResponse(`${url}/v1/posts`), press(page, "Execute")]);
  const created = new URL(answer.headers().location, answer.url()).href;
  assert.equal(created, `${url}/v1/posts/${(await answer.json()).post_id}`);

  if (!log) return;
  await page.evaluate((token) => fetch(`v1/me?access_token=${token}`), token);
  await eventually(() => log().includes("GET /feeds/v1/me"), true);
  await kill();
  await page.evaluate((token) => fetch(`v1/me?access_token=${token}`), token);
  await eventually(() => log().includes('"GET /feeds/v1/me" 502'), true);
  assert.ok(!log().includes(token));
});
