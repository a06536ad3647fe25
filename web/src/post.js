// A post, and the form that writes one.

import { get, send } from "./api.js";
import { button, guarded, h } from "./dom.js";
import { session } from "./session.js";

/** @typedef {import("./api.js").Schemas["Post"]} Post */

/** @param {string} id */
export const profileLink = (id) => `#/user/${encodeURIComponent(id)}`;

/**
 * An initial, since an avatar's address would be loaded from elsewhere.
 * @param {{id: string, name: string | null}} user
 */
export function avatar({ id, name }) {
  const [initial = ""] = name || id;
  const circle = h("span", { className: "avatar", ariaHidden: "true" }, initial.toUpperCase());
  const hue = [...id].reduce((sum, letter) => (sum * 37 + letter.charCodeAt(0)) % 360, 0);
  circle.style.setProperty("--hue", String(hue));
  return circle;
}

/** @param {string} time */
function age(time) {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60_000);
  if (minutes < 60) return minutes < 1 ? "now" : `${minutes} min`;
  return minutes < 1440 ? `${Math.floor(minutes / 60)} h` : new Date(time).toLocaleDateString();
}

/** @param {string} time */
export const timeAgo = (time) =>
  h("time", { dateTime: time, title: new Date(time).toLocaleString() }, age(time));

/** @param {Post} post */
function likeButton({ post_id, liked, like_count }) {
  const like = button("", async () => {
    await send(liked ? "DELETE" : "PUT", `v1/posts/${post_id}/like`);
    like_count += liked ? -1 : 1;
    liked = !liked;
    draw();
  });
  const draw = () => {
    like.textContent = `${liked ? "♥ Liked" : "♡ Like"} ${like_count || ""}`.trim();
    like.ariaPressed = String(liked);
  };
  draw();
  return like;
}

/** @param {Post["author"]} author */
export const nameLink = ({ id, name }) =>
  h("a", { href: profileLink(id), className: "name" }, h("bdi", {}, name || id));

/** @param {NonNullable<Post["quote_of"]>} quoted */
function quotation(quoted) {
  if (!("author" in quoted)) return h("blockquote", { className: "quiet" }, "This post is unavailable.");
  const text = h(
    "a",
    { href: `#/post/${quoted.post_id}`, className: "text", dir: "auto" },
    quoted.text ?? "See the post",
  );
  return h("blockquote", {}, nameLink(quoted.author), text);
}

/**
 * A repost is shown as its original, below a line that names who reposted it.
 * @param {Post} item
 * @param {() => void} [afterDelete]
 */
export function postCard(item, afterDelete) {
  const post = item.repost_of ?? item;
  const { post_id, author, created_at, reply_to } = post;
  const thread = `#/post/${post_id}`;
  const remove = async () => {
    if (!confirm("Delete this post?")) return;
    await send("DELETE", `v1/posts/${post_id}`);
    card.remove();
    afterDelete?.();
  };
  const byline = h(
    "div",
    { className: "byline" },
    nameLink(author),
    author.name && h("bdi", {}, `@${author.id}`),
    timeAgo(created_at),
    post.edited_at && h("span", {}, "edited"),
    post.visibility !== "public" && h("span", { className: "tag" }, post.visibility),
    ...post.channels.map((id) => h("bdi", { className: "tag" }, `#${id}`)),
  );
  const body = h(
    "div",
    {},
    item.repost_of && h("div", { className: "quiet" }, "Reposted by ", nameLink(item.author)),
    byline,
    reply_to &&
      h(
        "a",
        { className: "quiet", href: `#/post/${reply_to.post_id}` },
        "In reply to ",
        h("bdi", {}, reply_to.author_id),
      ),
    h("p", { className: "text", dir: "auto" }, post.text),
    ...post.media.map(({ ref, alt }) => h("p", { className: "media" }, alt ? `${alt}: ${ref}` : ref)),
    !post.text &&
      !post.media.length &&
      h("p", { className: "media" }, post.external_id ?? JSON.stringify(post.data ?? post.app_data)),
    post.quote_of && quotation(post.quote_of),
    h(
      "div",
      { className: "actions" },
      likeButton(post),
      h("a", { href: thread }, `Reply ${post.reply_count || ""}`.trim()),
      author.id === session()?.user && button("Delete", remove),
    ),
  );
  const card = h("article", { id: `post-${item.post_id}`, tabIndex: -1 }, avatar(author), body);
  return card;
}

/**
 * Brings a card's counts up to date. The stream removes that of a post that is gone.
 * @param {string} id
 */
export function refreshCard(id) {
  /** @type {Promise<Post>} */
  const fresh = get(`v1/posts/${encodeURIComponent(id)}`);
  fresh.then(
    (post) => document.getElementById(`post-${id}`)?.replaceWith(postCard(post)),
    () => {},
  );
}

/** An `@id` that is not part of an email address or a link. A full stop after it belongs to the sentence. */
const MENTION = /(?<![\p{L}\p{M}\p{N}_/])@([\p{L}\p{M}\p{N}_-]+(?:\.[\p{L}\p{M}\p{N}_-]+)*)/gu;
const MAX_MENTIONS = 20;
const MAX_ID_BYTES = 128;

/**
 * Fanline does not read a post's text, so the page finds the ids in it. It leaves out what is past the
 * server's limits, because the server would refuse the whole post.
 * @param {string} text
 */
function mentionsIn(text) {
  const ids = new Set([...text.matchAll(MENTION)].map(([, id = ""]) => id));
  return [...ids].filter((id) => new TextEncoder().encode(id).length <= MAX_ID_BYTES).slice(0, MAX_MENTIONS);
}

/** The last text that was not sent, and where it was written. */
let draft = { place: "", text: "", visibility: "" };

/**
 * @param {Post | null} parent
 * @param {(post: Post) => void} onPosted
 */
export function composer(parent, onPosted) {
  const label = parent ? "Write a reply" : "What is new?";
  const text = h("textarea", { placeholder: label, ariaLabel: label, required: true, rows: 2, dir: "auto" });
  const choices = ["public", "followers", "private"].map((value) => h("option", {}, value));
  const visibility = h("select", { ariaLabel: "Who sees it" }, ...choices);
  const place = JSON.stringify([session()?.user, parent?.post_id]);
  visibility.value = parent?.visibility ?? "public";
  // A parent that is for its thread or its channel matches no choice. The server keeps the reply within that audience.
  visibility.value ||= "public";
  if (draft.place === place) [text.value, visibility.value] = [draft.text, draft.visibility];
  // The same draft is the same post, however often it is sent.
  let key = "";
  const oninput = () => {
    [key, draft] = ["", { place, text: text.value, visibility: visibility.value }];
  };
  const submit = async () => {
    key ||= crypto.getRandomValues(new Uint32Array(4)).join("-");
    const body = {
      text: text.value,
      visibility: visibility.value,
      reply_to: parent?.post_id,
      mentions: mentionsIn(text.value),
    };
    const post = await (await send("POST", "v1/posts", { body, headers: { "Idempotency-Key": key } })).json();
    [text.value, key, draft.place] = ["", "", ""];
    onPosted(post);
  };
  const form = h(
    "form",
    { className: "composer card", onsubmit: guarded(submit), oninput },
    text,
    h(
      "div",
      {},
      visibility,
      h("button", { className: "primary", title: "Ctrl+Enter" }, parent ? "Reply" : "Post"),
    ),
  );
  text.onkeydown = ({ key, ctrlKey, metaKey }) => {
    if (key === "Enter" && (ctrlKey || metaKey)) form.requestSubmit();
  };
  return form;
}
