// Text is never lost, and never posted twice.

import assert from "node:assert/strict";
import { test } from "node:test";

import { card, eventually, go, holdAnswer, press, site, texts } from "./support.js";

const postsOf = async (api, id) =>
  (await api.as(id).call("GET /v1/users/{id}/posts", { id })).items.map((post) => post.text);

test("each form keeps its own draft for its user, through a reload", async (t) => {
  const { url, api, post, pageOf } = await site(t);
  const id = await post("root", "first");
  await api.follow("bo");
  const page = await pageOf("root");
  const forms = [
    ["#/", null, "What is new?"],
    ["#/", "Quote", "Add your words"],
    ["#/", "Edit", "The post's text"],
    [`#/post/${id}`, null, "Write a reply"],
    ["#/channel/club", null, "Post to this channel"],
    ["#/user/root", "Edit profile", "Your name"],
  ];
  await page.getByLabel("Who sees it").selectOption("private");
  for (const [hash, opener, label] of forms) {
    await page.goto(`${url}/${hash}`);
    if (opener) await press(page, opener);
    await page.getByLabel(label).fill(`draft: ${label}`);
  }
  await page.reload();
  for (const [hash, , label] of forms.toReversed()) {
    await page.goto(`${url}/${hash}`);
    assert.equal(await page.getByLabel(label).inputValue(), `draft: ${label}`);
  }
  assert.equal(await page.getByLabel("Who sees it").first().inputValue(), "private");

  await page.getByLabel("Act as").selectOption("bo");
  await page.getByText("Acting as bo").waitFor();
  assert.equal(await page.getByLabel("What is new?").inputValue(), "");
  await press(page, "Back to root");
  await page.getByText("Acting as").waitFor({ state: "detached" });
  assert.equal(await page.getByLabel("What is new?").inputValue(), "draft: What is new?");
});

test("what is typed during a slow send stays, also in another view's form", async (t) => {
  const { api, pageOf } = await site(t);
  const page = await pageOf("ana");
  const text = page.getByLabel("What is new?");
  await text.fill("one");
  const first = await holdAnswer(page, "POST", /v1\/posts$/, () => press(page, "Post"));
  await text.fill("one two");
  await first.pass();
  await eventually(() => text.inputValue(), "two");

  const second = await holdAnswer(page, "POST", /v1\/posts$/, () => press(page, "Post"));
  await go(page, "Ranked");
  await card(page, "two").waitFor();
  await second.pass();
  await eventually(() => text.inputValue(), "");
  assert.deepEqual(await postsOf(api, "ana"), ["two", "one"]);

  await press(card(page, "one"), "Edit");
  await page.getByLabel("The post's text").fill("one!");
  const edit = await holdAnswer(page, "PATCH", /v1\/posts\/\d+$/, () => press(page, "Save"));
  await page.getByLabel("The post's text").fill("one!!");
  await edit.pass();
  await card(page, "one!").waitFor();
  assert.equal(await page.getByLabel("The post's text").inputValue(), "one!!");
});

test("a post whose answer is lost is made once, wherever it is sent again", async (t) => {
  const { api, pageOf } = await site(t);
  const page = await pageOf("ana");
  const text = page.getByLabel("What is new?");
  async function sendAndLoseAnswer(words) {
    await text.fill(words);
    await (await holdAnswer(page, "POST", /v1\/posts$/, () => press(page, "Post"))).lose();
    await page.getByText("The server does not answer.").waitFor();
  }
  await sendAndLoseAnswer("once");
  await go(page, "Ranked");
  await go(page, "Latest");
  await page.reload();
  await press(page, "Post");
  await eventually(() => text.inputValue(), "");
  assert.deepEqual([await postsOf(api, "ana"), await texts(page)], [["once"], ["once"]]);

  await sendAndLoseAnswer("tpyo");
  await text.fill("typo");
  await press(page, "Post");
  await page.getByText("An earlier version of this text was posted").waitFor();
  assert.deepEqual(await postsOf(api, "ana"), ["tpyo", "once"]);
  await press(page, "Post");
  await eventually(() => postsOf(api, "ana"), ["typo", "tpyo", "once"]);
});

test("a counter follows the server's limit, and a refusal is in plain words", async (t) => {
  const { api, pageOf } = await site(t, { FANLINE_LIMITS_TEXT: "5" });
  const page = await pageOf("ana");
  const text = page.getByLabel("What is new?");
  await text.fill("😀".repeat(7));
  await page.getByText("7 / 5").waitFor();
  assert.equal(await text.evaluate((field) => field.validationMessage), "That is too long by 2.");
  await text.fill("😀".repeat(5));
  await api.call("PUT /v1/admin/users/{id}/suspension", { id: "ana" });
  await press(page, "Post");
  await page.getByText("Your account is suspended").waitFor();
  await api.call("DELETE /v1/admin/users/{id}/suspension", { id: "ana" });
  await press(page, "Post");
  await card(page, "😀").waitFor();
  assert.equal(await page.getByText("Your account is suspended").count(), 0);
});

test("all forms of one draft agree, also in a view that Back brings again", async (t) => {
  const { post, pageOf } = await site(t);
  await post("ana", "first");
  const page = await pageOf("ana");
  await press(page, "Edit");
  await page.getByLabel("The post's text").fill("abc");
  await go(page, "Reply");
  await page.getByLabel("Write a reply").waitFor();
  await page.getByLabel("The post's text").fill("abcdef");
  await page.goBack();
  await page.getByLabel("What is new?").waitFor();
  assert.equal(await page.getByLabel("The post's text").inputValue(), "abcdef");
  await press(page, "Cancel");
  await page.goForward();
  await page.getByLabel("Write a reply").waitFor();
  assert.equal(await page.getByLabel("The post's text").count(), 0);
});

test("a slow answer for one user never reaches the views of the next", async (t) => {
  const { api, post, pageOf } = await site(t);
  await api.follow("bo");
  await post("bo", "for all");
  const page = await pageOf("root");
  await page.getByLabel("What is new?").fill("only for me");
  await page.getByLabel("Who sees it").selectOption("private");
  const answer = await holdAnswer(page, "POST", /v1\/posts$/, () => press(page, "Post"));
  await page.getByLabel("Act as").selectOption("bo");
  await page.getByText("The user changed before the server answered").waitFor();
  await answer.pass();
  await eventually(() => texts(page), ["for all"]);

  await press(page, "Back to root");
  await card(page, "only for me").waitFor();
  await press(page, "Post");
  await eventually(() => page.getByLabel("What is new?").inputValue(), "");
  assert.deepEqual(await postsOf(api, "root"), ["only for me"]);
});
