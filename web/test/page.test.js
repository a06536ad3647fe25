// The feed, signing in and notifications.

import assert from "node:assert/strict";
import { test } from "node:test";

import { Fanline, mintToken } from "../../clients/typescript/dist/index.js";
import { SECRET, run, serve } from "../../testbed/server.js";
import { MARKUP, THROUGH_NGINX, browser, eventually, press, site, texts } from "./support.js";

test("post, see the pill, scroll past the cap, and block", async (t) => {
  const { url, api, open } = await site(t, { FANLINE_TIMELINES_CAP: "30" });
  const history = Array.from({ length: 70 }, (_, n) => `post ${n}`);
  await api.as("ana").call("PUT /v1/me/following/{id}", { id: "bo" });
  for (const text of history) await api.as("bo").call("POST /v1/posts", { body: { text } });
  const script = "javascript:window.hacked = 1";
  await api.as("bo").call("PATCH /v1/me", { body: { name: "<b>Bo</b>", avatar_url: script } });
  await api.call("PUT /v1/admin/timelines/{user}", { user: "ana" });
  const [ana, bo] = await Promise.all(
    ["ana", "bo"].map(async (id) => open(`${url}/#token=${await mintToken(SECRET, id)}`)),
  );
  await ana.getByText("Live", { exact: true }).waitFor();
  assert.equal(ana.url(), `${url}/#/`);

  await bo.getByLabel("What is new?").fill(MARKUP);
  await bo.keyboard.press("Control+Enter");
  await ana.getByRole("button", { name: "1 new post" }).waitFor();
  await api.as("bo").call("POST /v1/posts", { body: { text: "a file", media: [{ ref: script }] } });
  assert.equal((await texts(ana))[0], "post 69");
  await press(ana, "2 new posts");
  while (!(await ana.getByText("That is all.").isVisible())) await ana.mouse.wheel(0, 2000);
  assert.deepEqual(await texts(ana), ["a file", MARKUP, ...history.toReversed()]);
  const marks = await ana.locator(".mark").allTextContents();
  assert.deepEqual([marks[0], marks.at(-1)], ["Page 1 · precomputed", "Page 4 · merged"]);
  assert.equal(await ana.locator(".media").textContent(), script);
  assert.equal(await ana.locator("main :is(script, img, b, a:not([href^='#/']))").count(), 0);
  assert.equal(await ana.evaluate(() => window.hacked), undefined);

  const card = (page) => page.locator("article", { hasText: "a file" });
  await card(ana).getByRole("button", { name: "Like" }).click();
  await card(ana).getByRole("button", { name: "Liked 1" }).waitFor();
  await card(ana).getByRole("link", { name: "Reply" }).click();
  await ana.getByLabel("Write a reply").fill("nice");
  await press(ana, "Reply");
  await card(ana).getByRole("link", { name: "Reply 1" }).waitFor();
  await ana.getByRole("link", { name: "Feed" }).click();
  await ana.getByText("Live", { exact: true }).waitFor();
  await press(bo, "1 new post");
  await card(bo).getByRole("button", { name: "Delete" }).click();
  await card(ana).waitFor({ state: "detached" });

  await ana.getByRole("link", { name: "<b>Bo</b>" }).first().click();
  await press(ana, "Block");
  await ana.getByText("You have blocked them").waitFor();
  await ana.getByRole("link", { name: "Feed" }).click();
  await ana.getByText("That is all.").waitFor();
  assert.deepEqual(await texts(ana), ["nice"]);
  await bo.goto(`${url}/#/user/ana`);
  await bo.getByText("Not found").waitFor();
});

test("the feed keeps its order, its draft and its place, and rests while hidden", async (t) => {
  const { url, api, open, nodes = [{ url }] } = await site(t);
  const post = (text) => api.as("bo").call("POST /v1/posts", { body: { text, visibility: "followers" } });
  await api.as("ana").call("PUT /v1/me/following/{id}", { id: "bo" });
  for (let n = 0; n < 30; n++) await post(`post ${n}`);
  const page = await open(`${url}/#token=${await mintToken(SECRET, "ana")}`);
  await page.getByText("Live", { exact: true }).waitFor();

  const { post_id: id } = await post("theirs");
  await page.getByLabel("What is new?").fill("mine");
  await press(page, "Post");
  await page.locator("article", { hasText: "mine" }).waitFor();
  await press(page, "1 new post");
  for (const [visibility, state] of [
    ["private", "detached"],
    ["public", "visible"],
  ]) {
    await api.as("bo").call("PATCH /v1/posts/{id}", { id, body: { visibility } });
    await page.getByText("theirs").waitFor({ state });
  }
  assert.deepEqual((await texts(page)).slice(0, 3), ["mine", "theirs", "post 29"]);

  const reply = page.locator("article", { hasText: "post 12" }).getByRole("link", { name: "Reply" });
  await reply.scrollIntoViewIfNeeded();
  const top = await page.evaluate(() => scrollY);
  await reply.click();
  await page.getByLabel("Write a reply").waitFor();
  assert.equal(await page.getByLabel("Who sees it").inputValue(), "thread");
  await page.goBack();
  await page.getByLabel("What is new?").waitFor();
  assert.deepEqual([top > 1000, await page.evaluate(() => scrollY)], [true, top]);

  const hide = (value) => {
    Object.defineProperty(document, "hidden", { value, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
  };
  const metrics = {
    headers: { Authorization: `Bearer ${await mintToken(SECRET, "root", { scope: "admin" })}` },
  };
  await page.evaluate(hide, true);
  await page.waitForFunction(() => document.querySelector(".live:not(.on)"));
  await post("while hidden");
  await page.waitForTimeout(3500);
  for (const node of nodes) {
    assert.match(await (await fetch(`${node.url}/metrics`, metrics)).text(), /^fanline_open_streams 0$/m);
  }
  await page.evaluate(hide, false);
  await press(page, "1 new post");

  await page.getByLabel("What is new?").fill("half a thought");
  await api.as("bo").call("DELETE /v1/me");
  await press(page, "Refresh the feed");
  await page.getByText("That is all.").waitFor();
  assert.deepEqual(await texts(page), ["mine"]);
  assert.equal(await page.getByLabel("What is new?").inputValue(), "half a thought");
});

test("a server lets nobody in without a token, and its faults are shown", async (t) => {
  const server = await site(t);
  const page = await server.open(`${server.url}/`);
  const signIn = async (secret) => {
    await page.getByLabel("Token").fill(await mintToken(secret, "ana"));
    await page.keyboard.press("Enter");
  };
  await signIn("another secret");
  await page.getByText("The server does not accept your token.").waitFor();
  await signIn(SECRET);
  await page.getByText("Nothing here yet").waitFor();
  assert.equal(await page.getByRole("link", { name: "Operations" }).count(), 0);
  await server.kill();
  await page.getByText("Reconnecting…").waitFor();
  await page.getByRole("link", { name: "Ranked" }).click();
  await page.getByText("The server does not answer.").waitFor();
  await server.restart();
  // A proxy takes a moment to try its nodes again.
  await eventually(() => page.evaluate(async () => (await fetch("readyz")).status), 200);
  await press(page, "Try again");
  await page.getByText("Nothing here yet").waitFor();
});

test("the demo's link signs in, switches people and steers fan-out", { skip: THROUGH_NGINX }, async (t) => {
  const { found: link } = await run(t, ["demo", "--listen", "127.0.0.1:0"], {}, /^(http.*#token=.*)/);
  const { open, close } = await browser();
  t.after(close);
  const page = await open(link);
  await page.locator("article").first().waitFor();
  await page.keyboard.type("jj");
  assert.equal(
    await page.locator("article:focus").getAttribute("id"),
    await page.locator("article").nth(1).getAttribute("id"),
  );
  await page.getByRole("link", { name: "Ranked" }).click();
  await page.getByText(/Page 1 .* ranked/).waitFor();
  await page.getByLabel("Act as").selectOption("city_news");
  await page.getByRole("link", { name: "Profile" }).click();
  await page.getByRole("heading", { name: "city_news" }).waitFor();
  await page.getByLabel("Act as").selectOption("night_sky");

  await page.getByRole("link", { name: "Operations" }).click();
  await press(page, "Pause fan-out");
  await page.getByText(/small lane [1-9]/).waitFor();
  await press(page, "Resume fan-out");
  await page.getByText("small lane 0 s").waitFor();
  await press(page, "Drop all timelines");
  await page.getByText(/merged [1-9].*\/s/).waitFor();
  await page.getByLabel("Mode of city_news").selectOption("push");
  await page.getByRole("row", { name: /city_news.*pushed/ }).waitFor();
  await page.setViewportSize({ width: 360, height: 700 });
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
});

test("a suspension after the newest post costs one reload, and no more", async (t) => {
  const { url, api, open } = await site(t);
  for (const id of ["cy", "bo"]) {
    await api.as("ana").call("PUT /v1/me/following/{id}", { id });
    await api.as(id).call("POST /v1/posts", { body: { text: `by ${id}` } });
  }
  await api.call("PUT /v1/admin/users/{id}/suspension", { id: "cy" });
  const page = await open(`${url}/#token=${await mintToken(SECRET, "ana")}`);
  await page.getByText("Live", { exact: true }).waitFor();
  await page.waitForTimeout(1000);
  await api.as("bo").call("POST /v1/posts", { body: { text: "new" } });
  await press(page, "1 new post");
  assert.deepEqual(await texts(page), ["new", "by bo"]);
});

test("a stored user whose id is two dots can be opened and blocked", async (t) => {
  const source = await serve(t);
  const as = async (url, user) => new Fanline({ url, token: await mintToken(SECRET, user) });
  await (await as(source.url, "ana")).call("PUT /v1/me/following/{id}", { id: "DOTS" });
  await (await as(source.url, "DOTS")).call("POST /v1/posts", { body: { text: "hi" } });
  const { url, api, open } = await site(t, {}, source.dump().replaceAll("DOTS", ".."));
  const page = await open(`${url}/#token=${await mintToken(SECRET, "ana")}`);
  await page.locator("article").getByRole("link", { name: ".." }).first().click();
  await press(page, "Block");
  await page.getByRole("button", { name: "Unblock" }).waitFor();
  const { items } = await api.as("ana").call("GET /v1/me/blocks");
  assert.deepEqual(
    items.map((user) => user.id),
    [".."],
  );
});

test("a read after a post asks for that post's position", async (t) => {
  const { url, open } = await site(t);
  const page = await open(`${url}/#token=${await mintToken(SECRET, "ana")}`);
  await page.getByLabel("What is new?").fill("mine");
  const posted = page.waitForResponse((answer) => answer.request().method() === "POST");
  await page.keyboard.press("Control+Enter");
  const position = (await posted).headers()["fanline-position"];
  await page.locator("article").waitFor();
  const read = page.waitForRequest(/v1\/users\/ana/);
  await page.locator("article a").first().click();
  assert.equal((await read).headers()["fanline-after"], position);
});

const summaries = (page) => page.locator(".notification .summary").allTextContents();
/** Waits until the navigation's link has exactly this badge, or none. */
const badge = (page, count) =>
  page
    .getByRole("link", { name: count ? RegExp(`^Notifications ?${count} unread$`) : /^Notifications$/ })
    .waitFor();

test("notifications are told in words, paged and marked as read, and the badge is live", async (t) => {
  const { url, api, open } = await site(t);
  const post = (user, body) => api.as(user).call("POST /v1/posts", { body });
  const follow = (user, id) => api.as(user).call("PUT /v1/me/following/{id}", { id });
  await api.as("bo").call("PATCH /v1/me", { body: { name: "<b>Bo</b>" } });
  await api.as("cy").call("PATCH /v1/me", { body: { locked: true } });
  for (let n = 0; n < 20; n++) await post("di", { text: `old ${n}`, mentions: ["ana"] });
  const { post_id: id } = await post("ana", { text: "10 km" });
  const page = await open(`${url}/#token=${await mintToken(SECRET, "ana")}`);
  await badge(page, 20);

  for (const user of ["ed", "di", "cy", "bo"]) await api.as(user).call("PUT /v1/posts/{id}/like", { id });
  await badge(page, 21);
  await page.getByRole("link", { name: "Profile" }).click();
  await page.getByRole("heading", { name: "ana" }).waitFor();
  await api.as("di").call("PUT /v1/posts/{id}/repost", { id });
  for (const user of ["ed", "di"]) await follow(user, "ana");
  await post("bo", { text: MARKUP, reply_to: id });
  await post("di", { text: "look", quote_of: id });
  await follow("ana", "cy");
  await api.as("cy").call("PUT /v1/me/followers/{id}", { id: "ana" });
  await api.as("ana").call("PATCH /v1/me", { body: { locked: true } });
  await follow("cy", "ana");
  await badge(page, 27);

  await page.getByRole("link", { name: "Notifications" }).click();
  await page.getByRole("heading", { name: "Notifications" }).waitFor();
  await badge(page, 0);
  assert.equal((await api.as("ana").call("GET /v1/me/notifications")).unread_count, 0);
  assert.equal((await summaries(page)).length, 20);
  await press(page, "Show older");
  await page.getByText("old 0").waitFor();
  assert.equal(await page.getByRole("button", { name: "Show older" }).count(), 0);
  assert.deepEqual(await summaries(page), [
    "cy asked to follow you",
    "cy accepted your request to follow them",
    "di quoted your post",
    "<b>Bo</b> replied to your post",
    "di and 1 other followed you",
    "di reposted your post",
    "<b>Bo</b> and 3 others liked your post",
    ...Array(20).fill("di mentioned you"),
  ]);
  assert.deepEqual((await texts(page)).slice(0, 3), ["look", MARKUP, "10 km"]);
  assert.equal(await page.locator("main :is(script, img, b, a:not([href^='#/']))").count(), 0);
  // The second page was loaded after the marker had moved, so only the first has new items.
  assert.equal(await page.locator(".notification .tag").count(), 20);

  await post("ed", { text: "one more", mentions: ["ana"] });
  await badge(page, 1);
  await page.getByRole("link", { name: "Notifications" }).click();
  await page.getByText("one more").waitFor();
  await badge(page, 0);
  assert.equal(await page.locator(".notification .tag").count(), 1);
  await page.getByRole("link", { name: "10 km" }).first().click();
  await page.getByLabel("Write a reply").waitFor();
  assert.equal(page.url(), `${url}/#/post/${id}`);
  await page.goBack();
  await page.locator(".notification").getByRole("link", { name: "cy" }).first().click();
  await page.getByRole("heading", { name: "cy" }).waitFor();
});

test("the ids after an @ in a post or a reply are its mentions", async (t) => {
  const { url, open } = await site(t);
  const page = await open(`${url}/#token=${await mintToken(SECRET, "ana")}`);
  const mentionsOf = async (label, text) => {
    await page.getByLabel(label).fill(text);
    const posted = page.waitForResponse((answer) => answer.request().method() === "POST");
    await page.keyboard.press("Control+Enter");
    return (await (await posted).json()).mentions;
  };
  const text = `@bo, (@zoë) and @cy.k. Not di@example.com, example.com/@ed or @${"é".repeat(65)}, but @bo`;
  assert.deepEqual(await mentionsOf("What is new?", text), ["bo", "zoë", "cy.k"]);
  await page.getByRole("link", { name: "Reply" }).click();
  const many = Array.from({ length: 21 }, (_, n) => `user_${n}`);
  assert.deepEqual(await mentionsOf("Write a reply", `@${many.join(" @")}`), many.slice(0, 20));
});
