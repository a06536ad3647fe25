// A post's card. It is drawn from the store, and again whenever the post changes there.

import { actionBar } from "./actions.js";
import { fill, h, tag } from "./dom.js";
import { AUDIENCES } from "./forms.js";
import { avatar, channelLink, nameLink } from "./names.js";
import { session } from "./session.js";
import { postOf, remember, watch } from "./store.js";
import { timeAgo } from "./time.js";

/** @typedef {import("./store.js").Post} Post */

/**
 * @param {string} id
 * @param {string | null | undefined} text
 */
export const textLink = (id, text) =>
  h("a", { href: `#/post/${id}`, className: "text", dir: "auto" }, text || "See the post");

/** @param {string} id */
function quotation(id) {
  const quoted = postOf(id);
  if (quoted === null) return h("blockquote", { className: "quiet" }, "This post is unavailable.");
  return h("blockquote", {}, quoted && nameLink(quoted.author), textLink(id, quoted?.text));
}

/** @param {Post} post */
function byline({ author, created_at, edited_at, visibility, kind, channels }) {
  return h(
    "div",
    { className: "byline" },
    nameLink(author),
    author.name && h("bdi", {}, `@${author.id}`),
    timeAgo(created_at),
    edited_at && h("span", {}, "edited"),
    !["public", "thread"].includes(visibility) && tag(AUDIENCES[visibility].toLowerCase()),
    kind && h("a", { href: `#/?kind=${kind}` }, tag(kind)),
    ...channels.map((id) => h("a", { href: channelLink(id) }, tag(`#${id}`))),
  );
}

/** @param {Post} post */
function content(post) {
  const { reply_to, text, media, quote_of } = post;
  const parent = reply_to && h("bdi", {}, reply_to.author_id);
  return [
    byline(post),
    reply_to && h("a", { className: "quiet", href: `#/post/${reply_to.post_id}` }, "In reply to ", parent),
    h("p", { className: "text", dir: "auto" }, text),
    ...media.map(({ ref, alt }) => h("p", { className: "media" }, alt ? `${alt}: ${ref}` : ref)),
    !text &&
      !media.length &&
      h("p", { className: "media" }, post.external_id ?? JSON.stringify(post.data ?? post.app_data)),
    quote_of && quotation(quote_of.post_id),
  ];
}

/**
 * A repost is shown as its original, below a line that names who reposted it.
 * @param {AbortSignal} signal
 * @param {Post} item
 * @param {number} asOf
 */
export function postCard(signal, item, asOf) {
  remember(item, asOf);
  const { post_id: id, author, quote_of } = item.repost_of ?? item;
  const isOwnRepost = item.repost_of && item.author.id === session()?.user;
  const body = h("div");
  const actions = actionBar(signal, id);
  const reposter = item.repost_of && h("div", { className: "quiet" }, "Reposted by ", nameLink(item.author));
  const card = h(
    "article",
    { id: `post-${item.post_id}`, tabIndex: -1 },
    avatar(author),
    h("div", {}, reposter, body, actions.element),
  );
  let drawn = "";
  watch([item.post_id, id, quote_of?.post_id], signal, () => {
    const post = postOf(id);
    if (!post || !postOf(item.post_id) || (isOwnRepost && !post.reposted)) {
      card.hidden = true;
      return card.remove();
    }
    actions.draw(post);
    // New counts alone leave the text as it is, so that a selection or the focus in it stays.
    const quoted = postOf(quote_of?.post_id);
    const version = JSON.stringify([
      post.author,
      post.edited_at,
      post.text,
      post.visibility,
      quoted && [quoted.text],
    ]);
    if (version !== drawn) fill(body, ...content(post));
    drawn = version;
  });
  return card;
}

/** @param {Element} card */
export const idOfCard = (card) => card.id.slice("post-".length);
