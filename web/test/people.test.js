// Finding people, profiles, follow requests, blocks and mutes.

import assert from "node:assert/strict";
import { test } from "node:test";

import { MARKUP, buttonOf, eventually, go, holdAnswer, press, site } from "./support.js";

const row = (page, id) => page.locator("article", { has: page.getByRole("link", { name: id, exact: true }) });

test("a typed id finds the user who was meant, or says that nobody has it", async (t) => {
  const { url, post, pageOf } = await site(t);
  for (const id of ["bo", "@home", "a/b"]) await post(id, "hi");
  const page = await pageOf("ana");
  async function find(typed) {
    await page.goto(`${url}/#/`);
    await page.getByLabel("Find a person").fill(typed);
    await page.keyboard.press("Enter");
  }
  for (const [typed, id] of [
    ["bo ", "bo"],
    ["@bo", "bo"],
    ["Bo", "bo"],
    ["@home", "@home"],
    ["a/b", "a/b"],
  ]) {
    await find(typed);
    await page.getByRole("heading", { name: id, exact: true }).waitFor();
    await page.getByText("1 post ·").waitFor();
  }
  await post("bo", "in a channel", { channels: ["rust"] });
  await find("#Rust");
  await page.getByRole("heading", { name: "#rust", exact: true }).waitFor();
  await find("#rsut");
  await page.getByText("Nobody uses a channel “rsut”").waitFor();
  await find("@cy ");
  await page.getByText("Nobody has the id “cy”.").waitFor();
  await go(page, "Open it anyway");
  await page.getByText("Nobody has used this id yet").waitFor();
});

test("a locked account answers requests, removes a follower and edits its profile", async (t) => {
  const { api, pageOf } = await site(t);
  await api.as("di").follow("ana");
  const page = await pageOf("ana", "#/user/ana");
  await press(page, "Edit profile");
  await page.getByLabel("Your name").fill(MARKUP);
  await press(page, "Save");
  await page.getByRole("heading", { name: MARKUP }).waitFor();
  await press(page, "Lock account");
  await buttonOf(page, "Unlock account").waitFor();
  for (const id of ["bo", "cy"]) assert.equal(await api.as(id).follow("ana"), "requested");

  await page.getByRole("link", { name: "Notifications" }).click();
  await go(page, "Answer requests");
  await press(row(page, "bo"), "Accept");
  await press(row(page, "cy"), "Refuse");
  await row(page, "bo").getByText("Accepted").waitFor();
  await row(page, "cy").getByText("Refused").waitFor();
  await go(page, "Followers");
  await press(row(page, "di"), "Remove");
  await page.getByText("Removed").waitFor();
  const ids = async (route) => (await api.as("ana").call(route, { id: "ana" })).items.map(({ id }) => id);
  assert.deepEqual(await ids("GET /v1/users/{id}/followers"), ["bo"]);
  assert.deepEqual(await ids("GET /v1/me/follow-requests"), []);
});

test("a mute and a mutual block can be lifted", async (t) => {
  const { api, pageOf } = await site(t);
  await api.as("ana").call("PUT /v1/me/blocks/{id}", { id: "bo" });
  await api.as("bo").call("PUT /v1/me/blocks/{id}", { id: "ana" });
  await api.as("ana").call("PUT /v1/me/mutes/{id}", { id: "cy" });
  const page = await pageOf("ana", "#/people");
  for (const [tab, action, list] of [
    ["Blocked", "Unblock", "blocks"],
    ["Muted", "Unmute", "mutes"],
  ]) {
    await go(page, tab);
    await press(page, action);
    await eventually(async () => (await api.as("ana").call(`GET /v1/me/${list}`)).items, []);
  }
});

test("a button shows what the server has after a double click, a lost answer or a failure", async (t) => {
  const { api, post, pageOf } = await site(t);
  await post("bo", "hi");
  const page = await pageOf("ana", "#/user/bo");
  // The second click of a slow double click lands on the button that has replaced the first.
  await press(page, "Follow");
  await buttonOf(page, "Unfollow").hover();
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  await (await holdAnswer(page, "PUT", /mutes/, () => press(page, "Mute"))).lose();
  await buttonOf(page, "Unmute").waitFor();
  const { following, muting } = await api.as("ana").call("GET /v1/users/{id}", { id: "bo" });
  assert.deepEqual([following, muting], [true, true]);

  await api.call("PUT /v1/admin/users/{id}/suspension", { id: "ana" });
  await press(page, "Unfollow");
  await page.getByText("Your account is suspended").waitFor();
  assert.equal(await buttonOf(page, "Unfollow").count(), 1);
});

test("the longest ids and names fit a phone in every view", async (t) => {
  const { url, api, post, pageOf } = await site(t, { FANLINE_FANOUT_POLICY_INTERVAL: "200ms" });
  const [long, other] = ["W".repeat(128), "M".repeat(128)];
  await api.as(long).call("PATCH /v1/me", { body: { name: "N".repeat(200) } });
  await Promise.all([api.follow(long), api.as(long).follow(other), api.as(other).follow(long)]);
  const id = await post(long, long, { channels: [long], kind: "k".repeat(32) });
  await post(other, "hi", { quote_of: id, reply_to: id });
  await api.as(other).call("PUT /v1/posts/{id}/repost", { id });
  const page = await pageOf("root", "", { viewport: { width: 320, height: 700 } });
  async function checkFits(hash, selector) {
    await page.goto(`${url}/#/${hash}`);
    await page.locator(selector).first().waitFor();
    const overflowing = (all) =>
      all.filter((it) => it.getBoundingClientRect().right > innerWidth).map((it) => it.outerHTML);
    assert.deepEqual(await page.$$eval("main *, #acting > *, #account > *", overflowing), [], hash);
  }
  await checkFits("operations", "td a");
  await page.getByLabel("Act as").selectOption(long);
  for (const hash of ["", `post/${id}`, `user/${long}`, `channel/${long}`, "notifications", "people"]) {
    await checkFits(hash, "article");
  }
});

test("a request that was accepted although the answer was lost can no longer be refused", async (t) => {
  const { api, pageOf } = await site(t);
  await api.as("ana").call("PATCH /v1/me", { body: { locked: true } });
  await api.as("bo").follow("ana");
  const page = await pageOf("ana", "#/people/requests");
  await (await holdAnswer(page, "PUT", /followers/, () => press(page, "Accept"))).lose();
  await page.getByText("Nobody is waiting to follow you").waitFor();
});

test("an admin who looks at a user's notifications leaves them unread", async (t) => {
  const { api, pageOf } = await site(t);
  await api.follow("bo");
  const page = await pageOf("root", "#/notifications");
  const writes = [];
  page.on("request", (request) => request.method() === "PUT" && writes.push(request.url()));
  await page.getByLabel("Act as").selectOption("bo");
  await page.getByText("followed you").waitFor();
  const { unread_count } = await api.as("bo").call("GET /v1/me/notifications");
  assert.deepEqual([unread_count, writes], [1, []]);
});
