// Threads, reposts, quotes, channels and filters, and one state for each post.

import assert from "node:assert/strict";
import { test } from "node:test";

import { buttonOf, card, eventually, go, holdAnswer, live, press, site, texts } from "./support.js";

test("a reply reaches its thread, is shown at once, and exposes no locked account", async (t) => {
  const { url, api, post, pageOf } = await site(t);
  await api.as("ana").follow("bo");
  const id = await post("bo", "for followers", { visibility: "followers" });
  let parent = id;
  for (let n = 0; n < 70; n++)
    parent = await post("bo", `reply ${n}`, { reply_to: parent, visibility: "thread" });
  const page = await pageOf("ana", `#/post/${id}`);
  await card(page, "reply 19").waitFor();
  await page.getByLabel("Write a reply").fill("mine");
  await press(page, "Reply");
  await card(page, "for followers").getByText("Reply 71").waitFor();
  assert.deepEqual((await texts(page)).slice(0, 3), ["for followers", "mine", "reply 0"]);
  const { items } = await api.as("bo").call("GET /v1/posts/{id}/replies", { id });
  assert.deepEqual([items.at(-1).text, items.at(-1).visibility], ["mine", "thread"]);
  while (!(await page.getByText("That is all.").isVisible())) await page.mouse.wheel(0, 3000);
  assert.deepEqual([(await texts(page)).length, await card(page, "mine").count()], [72, 1]);

  await go(page, "Profile");
  await press(page, "Lock account");
  await buttonOf(page, "Unlock account").waitFor();
  await page.goBack();
  await page.getByLabel("Write a reply").waitFor();
  assert.equal(await page.getByLabel("Who sees it").inputValue(), "followers");
  await page.goto(`${url}/#/post/${parent}`);
  assert.equal(await page.getByLabel("Who sees it").inputValue(), "followers");
  assert.deepEqual((await texts(page)).slice(-2), ["reply 68", "reply 69"]);
});

test("Back finds the same place, with the right counts, from any view", async (t) => {
  const { api, post, pageOf } = await site(t);
  await api.as("ana").follow("bo");
  const ids = [];
  for (let n = 0; n < 30; n++) ids.push(await post("bo", `post ${n}.`));
  await post("ana", "my reply", { reply_to: ids[12] });
  const page = await pageOf("ana");
  const [twelfth, place] = [card(page, "post 12."), async () => Math.round((await twelfth.boundingBox()).y)];
  await twelfth.evaluate((element) => element.scrollIntoView({ block: "center" }));
  const before = await place();
  // A browser scrolls by whole pixels, and a post's height has fractions.
  const assertPlace = async (y) =>
    assert.ok(Math.abs((await place()) - y) <= 1, `${await place()} is not ${y}`);

  await go(twelfth, "Reply 1");
  await press(card(page, "my reply"), "Delete");
  await twelfth.getByRole("link", { name: "Reply", exact: true }).waitFor();
  await press(twelfth, "♡ Like");
  await buttonOf(twelfth, "♥ Liked 1").waitFor();
  await page.goBack();
  await live(page);
  await buttonOf(twelfth, "♥ Liked 1").waitFor();
  await twelfth.getByRole("link", { name: "Reply", exact: true }).waitFor();
  await assertPlace(before);
  assert.equal(await card(page, "my reply").count(), 0);

  await go(twelfth, "bo");
  await page.getByRole("heading", { name: "bo" }).waitFor();
  await press(twelfth, "♥ Liked 1");
  await buttonOf(twelfth, "♡ Like").waitFor();
  const inProfile = await place();
  await go(twelfth, "Reply");
  await page.getByLabel("Write a reply").waitFor();
  await api.as("cy").call("PUT /v1/posts/{id}/like", { id: ids[11] });
  await page.goBack();
  await buttonOf(card(page, "post 11."), "♡ Like 1").waitFor();
  await assertPlace(inProfile);
  await page.goBack();
  await live(page);
  await buttonOf(twelfth, "♡ Like").waitFor();
  await assertPlace(before);
});

test("a slow read does not undo a like, and a like whose answer is lost is shown", async (t) => {
  const { url, post, pageOf } = await site(t);
  const id = await post("ana", "mine");
  const page = await pageOf("ana");
  const like = await holdAnswer(page, "PUT", /like$/, () => buttonOf(page, "♡ Like").dblclick());
  await like.lose();
  await buttonOf(page, "♥ Liked 1").waitFor();

  const list = await holdAnswer(page, "GET", /v1\/users\/ana\/posts/, () => go(page, "Profile"));
  await page.goto(`${url}/#/post/${id}`);
  await press(page, "♥ Liked 1");
  await buttonOf(page, "♡ Like").waitFor();
  await page.goBack();
  await list.pass();
  await card(page, "mine").waitFor();
  assert.equal(await buttonOf(page, "♡ Like").count(), 1);
});

test("an edit or a delete shows in a post's reposts and quotes", async (t) => {
  const { post, pageOf } = await site(t);
  await post("ana", "first words");
  const page = await pageOf("ana", "#/user/ana");
  await press(page, "Quote");
  await page.getByLabel("Add your words").fill("look");
  await press(page, "Post");
  await card(page, "look").waitFor();
  await press(card(page, "first words"), "Repost");
  await buttonOf(page, "Reposted 1").waitFor();
  await page.reload();
  const repost = page.locator("article", { hasText: "Reposted by" });
  await press(repost, "Edit");
  await page.getByLabel("The post's text").fill("better words");
  await press(page, "Save");
  await eventually(() => texts(page), ["better words", "look", "better words", "better words"]);
  await page.getByText("edited").first().waitFor();
  await press(repost, "Reposted 1");
  await repost.waitFor({ state: "detached" });
  await press(card(page, "better words"), "Delete");
  await page.getByText("This post is unavailable.").waitFor();
  await page.getByText("1 post ·").waitFor();
  assert.deepEqual(await texts(page), ["look"]);
});

test("channels are found, followed and posted to, and a private one stays private", async (t) => {
  const { url, api, post, pageOf } = await site(t);
  await api.call("PUT /v1/admin/channels/{id}", { id: "a/club", body: { access: "private", name: "Club" } });
  await api.call("PUT /v1/admin/channels/{id}/members/{user}", { id: "a/club", user: "ana" });
  await post("bo", "it compiles", { channels: ["rust"] });
  const page = await pageOf("ana");
  await page.getByLabel("Find a person").fill(" #rust ");
  await page.keyboard.press("Enter");
  await press(page, "Follow");
  await buttonOf(page, "Unfollow").waitFor();
  await page.goBack();
  await press(page, "Refresh the feed");
  await go(page, "#rust");
  await page.getByRole("heading", { name: "#rust" }).waitFor();

  await page.goto(`${url}/#/channel/a%2Fclub`);
  await page.getByRole("heading", { name: "Club" }).waitFor();
  await page.getByLabel("Post to this channel").fill("at the pier");
  await press(page, "Post");
  await card(page, "at the pier").getByText("members").waitFor();
  assert.equal(await buttonOf(page, "Repost").count(), 0);
  await (await pageOf("bo", "#/channel/a%2Fclub")).getByText("Not found").waitFor();
});

test("filters hold for pages, for the stream and through a reload", async (t) => {
  const { api, post, pageOf } = await site(t);
  await api.as("ana").follow("bo");
  const id = await post("bo", "a run", { kind: "run" });
  await post("bo", "a reply", { reply_to: id });
  await api.as("bo").call("PUT /v1/posts/{id}/repost", { id: await post("cy", "a swim", { kind: "swim" }) });
  const page = await pageOf("ana");
  await page.getByLabel("Replies").uncheck();
  await eventually(() => texts(page), ["a swim", "a run"]);
  await page.getByLabel("Reposts").uncheck();
  await eventually(() => texts(page), ["a run"]);
  await page.getByLabel("Only this kind").fill("Ride, swim");
  await page.keyboard.press("Enter");
  await page.getByText("No post passes your filter.").waitFor();
  await page.reload();
  await live(page);
  await post("bo", "another run", { kind: "run" });
  await post("bo", "a ride", { kind: "ride" });
  await press(page, "1 new post");
  await page.getByLabel("What is new?").fill("my swim");
  await page.getByLabel("Its kind").fill("swim");
  await press(page, "Post");
  await eventually(() => texts(page), ["my swim", "a ride"]);
});

test("after a mute, Back finds the same place without that author's posts", async (t) => {
  const { api, post, pageOf } = await site(t);
  for (const id of ["bo", "cy"]) await api.as("ana").follow(id);
  for (let n = 0; n < 40; n++) await post(n % 4 ? "bo" : "cy", `post ${n}.`);
  const page = await pageOf("ana");
  const kept = card(page, "post 29.");
  await kept.evaluate((element) => element.scrollIntoView({ block: "start" }));
  await page.evaluate(() => scrollBy({ top: -60 }));
  const before = (await kept.boundingBox()).y;
  await go(card(page, "post 28."), "cy");
  await press(page, "Mute");
  await buttonOf(page, "Unmute").waitFor();
  await page.goBack();
  await buttonOf(page, "Refresh the feed").waitFor();
  assert.ok(Math.abs((await kept.boundingBox()).y - before) <= 1);
  assert.equal(await page.getByRole("link", { name: "cy", exact: true }).count(), 0);
});

test("a view that Back brings again shows its own filter, and offers what is new", async (t) => {
  const { url, api, post, pageOf } = await site(t);
  const id = await post("bo", "first");
  const page = await pageOf("ana", "#/user/bo");
  await card(page, "first").waitFor();
  await page.getByLabel("Only this kind").fill("run");
  await page.getByLabel("Replies").click();
  await page.getByText("No post passes your filter").waitFor();
  await page.goBack();
  await card(page, "first").waitFor();
  assert.ok(await page.getByLabel("Replies").isChecked());
  assert.equal(await page.getByLabel("Only this kind").inputValue(), "");

  await page.goto(`${url}/#/post/${id}`);
  await page.getByText("No replies yet").waitFor();
  await go(page, "Notifications");
  await page.getByText("No notifications yet").waitFor();
  await go(page, "People");
  await page.getByText("You follow nobody yet").waitFor();
  await post("bo", "second", { reply_to: id });
  await api.as("cy").follow("ana");
  await page.goBack();
  await page.getByText("followed you").waitFor();
  await page.goBack();
  await press(page, "Show new replies");
  await card(page, "second").waitFor();

  await page.getByLabel("Write a reply").fill("too late");
  await go(page, "People");
  await api.as("bo").call("DELETE /v1/posts/{id}", { id });
  await page.goBack();
  await page.getByText("This post is gone").waitFor();
  assert.equal(await page.getByLabel("Write a reply").inputValue(), "too late");
  await page.goto(`${url}/#/user/100%`);
  await page.getByText("That did not load").waitFor();
});
