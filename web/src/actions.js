// What a user can do with a post: the buttons under its card, and the forms that they open.

import { send } from "./api.js";
import { button, fill, h } from "./dom.js";
import { hasDraft } from "./drafts.js";
import { announce } from "./events.js";
import { composer, placeOfEdit, placeOfPost, postEditor } from "./forms.js";
import { session } from "./session.js";
import { change, forget, postOf, refresh, refreshParents } from "./store.js";

/** @typedef {import("./store.js").Post} Post */

const REACTIONS = /** @type {const} */ ({
  like: { flag: "liked", count: "like_count", on: "♥ Liked", off: "♡ Like" },
  repost: { flag: "reposted", count: "repost_count", on: "Reposted", off: "Repost" },
});

/**
 * @param {string} id
 * @param {keyof typeof REACTIONS} name
 */
function reactionButton(id, name) {
  const { flag, count, on, off } = REACTIONS[name];
  async function toggle() {
    const isOn = !postOf(id)?.[flag];
    try {
      await send(isOn ? "PUT" : "DELETE", `v1/posts/${id}/${name}`);
      change(id, (post) => ({ [flag]: isOn, [count]: post[count] + Number(isOn) - Number(post[flag]) }));
    } finally {
      // Even a write that seems to have failed may have been made.
      refresh([id]);
    }
  }
  const element = button("", toggle, name);
  /** @param {Post} post */
  function draw(post) {
    element.textContent = `${post[flag] ? on : off} ${post[count] || ""}`.trim();
    element.ariaPressed = String(post[flag]);
  }
  return { element, draw };
}

/** @param {string} id */
async function remove(id) {
  const post = postOf(id);
  if (!post || !confirm("Delete this post?")) return;
  try {
    await send("DELETE", `v1/posts/${id}`);
    forget(id);
    announce("deleted");
  } finally {
    refresh([id]);
    refreshParents(post);
  }
}

/**
 * @param {AbortSignal} signal
 * @param {string} id
 */
export function actionBar(signal, id) {
  const like = reactionButton(id, "like");
  const repost = reactionButton(id, "repost");
  const reply = h("a", { href: `#/post/${id}` });
  const forms = h("div");
  /**
   * A button that opens a form. The form is open from the start if it has a draft.
   * @param {string} label
   * @param {string} place
   * @param {(post: Post, onClose: () => void) => Node} form
   */
  function opener(label, place, form) {
    const slot = forms.appendChild(h("div"));
    function open() {
      const post = postOf(id);
      if (post) fill(slot, form(post, close));
    }
    function close() {
      if (slot.contains(document.activeElement)) element.focus();
      fill(slot);
    }
    const element = button(label, () => {
      open();
      slot.querySelector("textarea")?.focus();
    });
    if (hasDraft(place)) open();
    return element;
  }
  const to = { quote_of: id };
  const quote = opener("Quote", placeOfPost(to), (_, onClose) =>
    composer(signal, { label: "Add your words", to, onClose }),
  );
  const edit = opener("Edit", placeOfEdit(id), (post, onClose) => postEditor(signal, post, onClose));
  const deletion = button("Delete", () => remove(id));

  /** @param {Post} post */
  function draw(post) {
    like.draw(post);
    repost.draw(post);
    reply.textContent = `Reply ${(post.thread_count ?? post.reply_count) || ""}`.trim();
    const me = session()?.user;
    // A reply for the whole thread has the audience of the thread's first post, which may not be loaded.
    const root = post.visibility === "thread" ? postOf(post.reply_to?.root_id) : undefined;
    const isUnderOwnPost = root?.author.id === me;
    quote.hidden = !["public", "thread"].includes((root ?? post).visibility);
    repost.element.hidden = quote.hidden && !post.reposted;
    edit.hidden = post.author.id !== me;
    deletion.hidden = edit.hidden && !isUnderOwnPost;
  }
  const bar = h("div", { className: "actions" }, like.element, reply, repost.element, quote, edit, deletion);
  return { element: h("div", {}, bar, forms), draw };
}
