import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import http from "node:http";
import { connect, createServer } from "node:net";
import { test } from "node:test";

import { SECRET, serve } from "../../../testbed/server.js";
import { Fanline, mintToken } from "../dist/index.js";

const as = (url, user, claims) => new Fanline({ url, token: () => mintToken(SECRET, user, claims) });
const post = (client, text) => client.call("POST /v1/posts", { body: { text } });

async function all(items) {
  const found = [];
  for await (const item of items) found.push(item);
  return found;
}

test("tokens, odd ids, pages and errors", async (t) => {
  const { url } = await serve(t, { FANLINE_AUTH_ISSUER: "app", FANLINE_AUTH_AUDIENCE: "feed" });
  const [claims, odd] = [{ issuer: "app", audience: "feed" }, "é/?#% {id}"];
  const [ana, admin] = [as(url, "ana", claims), as(url, "root", { ...claims, scope: "admin" })];
  assert.equal(await ana.call("PUT /v1/me/following/{id}", { id: odd }), undefined);
  for (const text of "abcde") await post(admin.as(odd), text);
  const feed = await all(ana.items("GET /v1/feed/home", { limit: 2 }));
  assert.equal(feed.map((item) => item.text).join(""), "edcba");
  assert.equal((await as(url, odd, claims).call("GET /v1/me")).post_count, 5);

  await assert.rejects(post(as(url, "ana", { ...claims, scope: "read" }), "hi"), {
    status: 403,
    code: "forbidden",
  });
  await assert.rejects(as(url, "ana").call("GET /v1/me"), { code: "unauthorized" });
});

test("two ids in a path, lists and filters", async (t) => {
  const admin = as((await serve(t)).url, "root", { scope: "admin" });
  const ids = async (route, parameters) => (await all(admin.items(route, parameters))).map((it) => it.id);
  await admin.call("PUT /v1/admin/channels/{id}/members/{user}", { id: "a/b", user: "c,d" });
  assert.deepEqual(await ids("GET /v1/channels/{id}/members", { id: "a/b" }), ["c,d"]);
  assert.deepEqual(await ids("GET /v1/users", { ids: ["c,d", "e"] }), ["c,d", "e"]);
  const first = await post(admin, "first");
  for (const kind of ["run", "swim"]) await admin.call("POST /v1/posts", { body: { text: kind, kind } });
  const stream = admin.stream({ sinceId: first.post_id, kind: "swim" });
  assert.equal((await stream.next()).value.data.text, "swim");
  await stream.return();
});

test("a follow tells whether it waits, and lists are parameters", async (t) => {
  const { url } = await serve(t);
  const [ana, bo] = [as(url, "ana"), as(url, "bo")];
  await bo.call("PATCH /v1/me", { body: { locked: true } });
  assert.deepEqual([await ana.follow("bo"), await bo.follow("ana")], ["requested", "following"]);
  const ids = [];
  for (const kind of ["run", "swim", "ride"]) {
    ids.push((await ana.call("POST /v1/posts", { body: { kind, text: kind } })).post_id);
  }
  const texts = async (route, input) => (await all(bo.items(route, input))).map((it) => it.text);
  assert.deepEqual(await texts("GET /v1/feed/home", { kind: ["run", "ride"], limit: 1 }), ["ride", "run"]);
  assert.deepEqual(await texts("GET /v1/posts", { ids }), ["run", "swim", "ride"]);
});

test("an id that would name another route or user is refused before anything is sent", async () => {
  const options = { url: "http://127.0.0.1:1", token: "no", retries: 0 };
  const nowhere = new Fanline(options);
  for (const id of ["", ".", "..", "../../me", "a/./b", "a\\..", "ext:..", "ext:../../me"]) {
    await assert.rejects(nowhere.call("DELETE /v1/me/following/{id}", { id }), RangeError);
  }
  for (const user of [undefined, null, ""]) {
    assert.throws(() => nowhere.as(user), TypeError);
    assert.throws(() => new Fanline({ ...options, user }), TypeError);
  }
});

test("calls and streams outlast a proxy's faults, and heed a date", async (t) => {
  const [{ url }, faults] = [await serve(t), []];
  const proxy = http
    .createServer((request, answer) => {
      if (faults.length) return answer.writeHead(...faults.shift()).end();
      http.get(url + request.url, { headers: request.headers }, (passed) => {
        passed.on("error", () => {}).pipe(answer.writeHead(passed.statusCode, passed.headers));
      });
    })
    .listen(0, "127.0.0.1");
  t.after(() => proxy.close().closeAllConnections());
  await once(proxy, "listening");
  const ana = as(`http://127.0.0.1:${proxy.address().port}`, "ana");
  for (const status of [408, 500, 520, 524]) {
    faults.push([status]);
    assert.equal((await ana.call("GET /v1/me")).id, "ana");
  }
  faults.push([501]);
  await assert.rejects(ana.call("GET /v1/me"), { status: 501 });

  const until = new Date(Date.now() + 2000).toUTCString();
  faults.push([503, { "Retry-After": until }]);
  await ana.call("GET /v1/me");
  assert.ok(Date.now() >= Date.parse(until));

  faults.push([408], [500], [522]);
  const stream = ana.stream({ lastEventId: "9000000000000000000" });
  assert.equal((await stream.next()).value.type, "reset");
  await stream.return();
});

test("a post whose answer is lost is sent again, and made once", async (t) => {
  const { url } = await serve(t);
  let connections = 0;
  const proxy = createServer((client) => {
    const server = connect(new URL(url).port, "127.0.0.1");
    client
      .on("error", () => {})
      .pipe(server)
      .on("error", () => {});
    if (++connections <= 2) server.once("data", () => client.destroy());
    else server.pipe(client);
  }).listen(0, "127.0.0.1");
  t.after(() => proxy.close());
  await once(proxy, "listening");
  const made = await post(as(`http://127.0.0.1:${proxy.address().port}`, "ana"), "once");
  assert.equal(connections, 3);
  assert.deepEqual(await all(as(url, "ana").items("GET /v1/users/{id}/posts", { id: "ana" })), [made]);
});

test("a stream resumes across a crash and the end of its token", async (t) => {
  const server = await serve(t);
  const [ana, bo] = [as(server.url, "ana", { ttlSeconds: 2 }), as(server.url, "bo")];
  await ana.call("PUT /v1/me/following/{id}", { id: "bo" });
  const [stop, sinceId] = [new AbortController(), (await ana.call("GET /v1/feed/home")).newest_id];
  const stream = ana.stream({ sinceId, signal: stop.signal });
  const next = async () => (await stream.next()).value;
  const first = await post(bo, "one\n\n\u2028two");
  assert.deepEqual(await next(), {
    id: first.post_id,
    type: "post",
    data: { ...first, reason: "following" },
  });

  await server.kill();
  const [second] = await Promise.all([post(bo, "while it was down"), server.restart()]);
  await bo.call("DELETE /v1/posts/{id}", { id: first.post_id });
  assert.equal((await next()).id, second.post_id);
  assert.deepEqual((await next()).data, { post_id: first.post_id });
  const later = next();
  await new Promise((resolve) => setTimeout(resolve, 2500));
  const third = await post(bo, "with another token");
  assert.equal((await later).id, third.post_id);
  const end = stream.next();
  stop.abort();
  assert.equal((await end).done, true);
  await assert.rejects(new Fanline({ url: server.url, token: "no" }).stream().next(), { status: 401 });
});

test("a stream that cannot begin says why, and one that is stopped tells no more", async (t) => {
  const [{ url }, errors, stop] = [await serve(t), [], new AbortController()];
  const broken = new Fanline({ url, token: () => Promise.reject(new Error("no secret")), retries: 1 });
  await assert.rejects(broken.stream({ onError: (error) => errors.push(error) }).next(), /no secret/);
  assert.equal(errors.length, 2);

  const ana = as(url, "ana");
  for (const key of "日本日") await ana.call("POST /v1/posts", { body: { text: key }, idempotencyKey: key });
  assert.equal((await ana.call("GET /v1/me")).post_count, 2);
  const stream = ana.stream({ sinceId: "0", signal: stop.signal });
  assert.equal((await stream.next()).value.data.text, "日");
  stop.abort();
  assert.equal((await stream.next()).done, true);
});

test("the guide's example runs", async (t) => {
  const { url } = await serve(t);
  const guide = readFileSync(new URL("../../../docs/integration.md", import.meta.url), "utf8");
  const printed = execFileSync(process.execPath, ["--input-type=module"], {
    input: guide.match(/```js\n(.*?)```/s)[1].replace("http://127.0.0.1:7410", url),
    cwd: new URL("..", import.meta.url),
    env: { FANLINE_AUTH_SECRET: SECRET },
    timeout: 60_000,
  });
  assert.equal(String(printed), "Shipped it.\nAnd it is live.\n");
});

test("reads ask for the largest position that any answer has named", async (t) => {
  const { url } = await serve(t);
  const admin = as(url, "root", { scope: "admin" });
  assert.equal((await post(admin.as("ana"), "hi")).post_id, admin.position);
  const [token, after] = [await mintToken(SECRET, "ana"), "9000000000000000000"];
  const ahead = new Fanline({ url, token, retries: 0, after });
  await post(ahead, "ho");
  await assert.rejects(ahead.call("GET /v1/feed/home"), /Fanline-After/);
  await assert.rejects(ahead.stream().next(), /Fanline-After/);
  assert.equal(ahead.position, after);
});

test("notifications are walked, filtered and marked as read", async (t) => {
  const { url } = await serve(t);
  const [ana, bo] = [as(url, "ana"), as(url, "bo")];
  const types = async (query) =>
    (await all(ana.items("GET /v1/me/notifications", query))).map((it) => it.type);
  await bo.call("PUT /v1/posts/{id}/like", { id: (await post(ana, "mine")).post_id });
  await bo.call("PUT /v1/me/following/{id}", { id: "ana" });
  const { newest_id: id } = await ana.call("GET /v1/me/notifications");
  const mention = await bo.call("POST /v1/posts", { body: { text: "hi", mentions: ["ana"] } });
  assert.deepEqual(mention.mentions, ["ana"]);
  assert.deepEqual(await types({ limit: 1 }), ["mention", "follow", "like"]);
  assert.deepEqual(await types({ limit: 1, type: "like,mention" }), ["mention", "like"]);
  assert.deepEqual(await types({ since_id: id }), ["mention"]);

  const name = "notifications";
  assert.deepEqual(await ana.call("GET /v1/me/markers/{name}", { name }), { id: "0" });
  await ana.call("PUT /v1/me/markers/{name}", { name, body: { id } });
  assert.deepEqual(await ana.call("GET /v1/me/markers/{name}", { name }), { id });
  const { items, unread_count } = await ana.call("GET /v1/me/notifications");
  assert.deepEqual([items.map((it) => it.unread), unread_count], [[true, false, false], 1]);
});

test("only a stream that asks gets notifications, and events name whom they notify", async (t) => {
  const admin = as((await serve(t)).url, "root", { scope: "admin" });
  const [ana, bo] = [admin.as("ana"), admin.as("bo")];
  const firstEvent = async (options) => {
    for await (const event of ana.stream(options)) return event;
  };
  const { post_id: start } = await post(ana, "first");
  await bo.call("PUT /v1/posts/{id}/like", { id: start });
  const [like] = (await ana.call("GET /v1/me/notifications")).items;
  assert.deepEqual(await firstEvent({ lastEventId: start, notifications: true }), {
    id: like.id,
    type: "notification",
    data: { ...like, unread_count: 1 },
  });
  await post(ana, "second");
  assert.equal((await firstEvent({ lastEventId: start })).type, "post");
  const { items } = await admin.call("GET /v1/admin/events", { after: start });
  assert.deepEqual(
    items.map((it) => it.notify),
    [["ana"], []],
  );
});
