// The one place that holds each post's state. Every card of a post is drawn from here, so they all agree.

import { get } from "./api.js";

/** @typedef {import("./api.js").Schemas["Post"]} Post */

/** The most that `GET /v1/posts` takes. */
const POSTS_PER_READ = 50;

/**
 * A post is null once it is deleted or hidden. `asOf` is a version at which the state was not yet out of date.
 * @type {Map<string, {post: Post | null, asOf: number, watchers: Set<() => void>}>}
 */
const entries = new Map();
let lastVersion = 0;

/** Take a version before a read and after a write. Then a slow read never replaces what a later write has changed. */
export const nextVersion = () => ++lastVersion;

/** For a state whose age is not known, and which so replaces no other. */
export const LONG_AGO = 0;

/** @param {string | undefined} id */
export const postOf = (id) => entries.get(id ?? "")?.post;

/**
 * @param {string} id
 * @param {Post | null} post
 * @param {number} asOf
 */
function set(id, post, asOf) {
  const entry = entries.get(id) ?? { post, asOf, watchers: new Set() };
  if (entry.asOf > asOf) return;
  entries.set(id, Object.assign(entry, { post, asOf }));
  for (const redraw of entry.watchers) redraw();
}

/**
 * Keeps a post, and the posts that it holds.
 * @param {Post} post
 * @param {number} asOf
 */
export function remember(post, asOf) {
  const { repost_of, quote_of } = post;
  if (repost_of) remember(repost_of, asOf);
  if (quote_of && "author" in quote_of) remember(quote_of, asOf);
  if (quote_of && "unavailable" in quote_of) set(quote_of.post_id, null, asOf);
  set(post.post_id, post, asOf);
}

/** @param {string} id */
export const forget = (id) => entries.has(id) && set(id, null, nextVersion());

/**
 * Applies what the server has just acknowledged.
 * @param {string} id
 * @param {(post: Post) => Partial<Post>} changes
 */
export function change(id, changes) {
  const post = postOf(id);
  if (post) set(id, { ...post, ...changes(post) }, nextVersion());
}

/**
 * Reads again those of the posts that are held. If that fails, they stay as they are.
 * @param {(string | undefined)[]} ids
 */
export async function refresh(ids) {
  const held = [...new Set(ids)].flatMap((id) => (id && entries.has(id) ? [id] : []));
  while (held.length) {
    const asked = held.splice(0, POSTS_PER_READ);
    const asOf = nextVersion();
    /** @type {import("./api.js").Schemas["PostList"] | null} */
    const found = await get("v1/posts", { ids: asked.join() }).catch(() => null);
    if (!found) return;
    for (const id of asked) {
      const post = found.items.find(({ post_id }) => post_id === id);
      if (post) remember(post, asOf);
      else set(id, null, asOf);
    }
  }
}

/**
 * A reply counts in its parent and in its thread's first post.
 * @param {Post} post
 */
export const refreshParents = ({ reply_to }) => refresh([reply_to?.post_id, reply_to?.root_id]);

/**
 * Calls `redraw` now, and whenever one of the posts changes.
 * @param {(string | undefined)[]} ids
 * @param {AbortSignal} signal
 * @param {() => void} redraw
 */
export function watch(ids, signal, redraw) {
  for (const id of signal.aborted ? [] : ids) {
    const watchers = entries.get(id ?? "")?.watchers.add(redraw);
    signal.addEventListener("abort", () => watchers?.delete(redraw));
  }
  redraw();
}

/** Drops the posts that no view shows any more. */
export function dropUnwatched() {
  for (const [id, { watchers }] of entries) if (!watchers.size) entries.delete(id);
}
