// A post, below the posts that it answers and above its replies.

import { get } from "./api.js";
import { button, fill, h, notice } from "./dom.js";
import { hasDraft } from "./drafts.js";
import { on } from "./events.js";
import { composer, placeOfPost } from "./forms.js";
import { postList } from "./list.js";
import { postCard } from "./post.js";
import { nextVersion, postOf, watch } from "./store.js";

/** @typedef {import("./api.js").Schemas} Schemas */

/** The topmost of them links to those above it. */
const MAX_ANCESTORS = "5";
const LOCKED_HINT =
  "Your account is locked. Unless you choose the whole thread, only your followers see your reply.";

/**
 * @param {import("./navigation.js").View} view
 * @param {string} id
 */
export async function thread({ signal, onReturn, reload }, id) {
  const path = `v1/posts/${encodeURIComponent(id)}`;
  const asOf = nextVersion();
  /** @type {[Schemas["Post"], Schemas["AncestorList"], Schemas["User"]]} */
  const [found, ancestors, me] = await Promise.all([
    get(path),
    get(`${path}/ancestors`, { limit: MAX_ANCESTORS }),
    get("v1/me"),
  ]);
  const post = found.repost_of ?? found;
  const above = ancestors.items
    .toReversed()
    .map((ancestor) =>
      "author" in ancestor
        ? postCard(signal, ancestor, asOf)
        : h("p", { className: "last" }, "This post is unavailable."),
    );
  const card = postCard(signal, post, asOf);
  card.classList.add("focal");

  // A thread's first post shows all the replies under it, and any other post its direct ones.
  /** @type {(cursor: string | null) => Promise<Schemas["PostList"]>} */
  const replies = (cursor) =>
    get(`v1/posts/${post.post_id}/${post.reply_to ? "replies" : "thread"}`, { cursor });
  const list = postList(signal, replies, notice("No replies yet"));
  /** @param {Schemas["Post"]} reply */
  function onPosted(reply) {
    if (![reply.reply_to?.post_id, reply.reply_to?.root_id].includes(post.post_id)) return;
    // Replies are listed oldest first, so its place may be many pages down. It is shown first instead.
    list.cardOf(reply.post_id)?.remove();
    list.rows.prepend(postCard(signal, reply, nextVersion()));
  }
  on("posted", onPosted, signal);
  const pill = h("div", { className: "pill", role: "status" });
  onReturn(async () => {
    const latest = await replies(null).catch(() => null);
    if (latest?.items.some((reply) => !list.cardOf(reply.post_id)))
      fill(pill, button("Show new replies", reload, "primary"));
  });

  // A reply for the whole thread would show a locked account's words to people who do not follow it.
  /** @type {Schemas["Visibility"][]} */
  const audiences = [me.locked ? "followers" : "thread", "thread", "public", "followers", "private"];
  const to = { reply_to: post.post_id };
  const form = h("div", { className: "card" }, composer(signal, { label: "Write a reply", to, audiences }));
  const gone = notice("This post is gone");
  watch([post.post_id], signal, () => {
    if (postOf(post.post_id)) return;
    // What the user has typed stays, so that they can copy it.
    if (hasDraft(placeOfPost(to))) form.prepend(gone);
    else fill(form, gone);
  });
  return [
    h("h1", { className: "unseen" }, "A post and its replies"),
    h("div", { className: "list card posts" }, ...above, card),
    form,
    ...(me.locked ? [h("p", { className: "quiet" }, LOCKED_HINT)] : []),
    pill,
    list.element,
  ];
}
