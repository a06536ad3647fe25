// A post with its replies.

import { get } from "./api.js";
import { h, notice } from "./dom.js";
import { endlessList } from "./list.js";
import { composer, postCard } from "./post.js";

/**
 * @param {AbortSignal} signal
 * @param {string} id
 * @param {() => void} reload
 */
export async function thread(signal, id, reload) {
  const path = `v1/posts/${encodeURIComponent(id)}`;
  /** @type {import("./post.js").Post} */
  const post = await get(path);
  /** @type {(cursor: string | null) => Promise<import("./api.js").Schemas["PostList"]>} */
  const replies = (cursor) => get(`${path}/replies`, { cursor });
  return [
    h("h1", { className: "unseen" }, "A post and its replies"),
    h(
      "div",
      { className: "card" },
      postCard(post, () => (location.hash = "#/")),
    ),
    composer(post, reload),
    endlessList(signal, replies, notice("No replies yet")).element,
  ];
}
