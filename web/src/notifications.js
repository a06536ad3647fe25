// The user's notifications. Showing the list marks them as read.

import { get, send } from "./api.js";
import { refreshBadge } from "./badge.js";
import { button, counted, fill, h, notice, tag } from "./dom.js";
import { avatar, nameLink } from "./names.js";
import { textLink } from "./post.js";
import { session } from "./session.js";
import { nextVersion, postOf, remember, watch } from "./store.js";
import { timeAgo } from "./time.js";

/** @typedef {import("./api.js").Schemas} Schemas */

/** @type {Record<Schemas["NotificationType"], string>} */
const ACTIONS = {
  like: "liked your post",
  repost: "reposted your post",
  follow: "followed you",
  reply: "replied to your post",
  mention: "mentioned you",
  quote: "quoted your post",
  follow_request: "asked to follow you",
  follow_accepted: "accepted your request to follow them",
};

/**
 * @param {AbortSignal} signal
 * @param {Schemas["Notification"]} item
 * @param {number} asOf
 */
function row(signal, { type, actors: [actor], actor_count, post, created_at, unread }, asOf) {
  if (!actor) return "";
  const others = actor_count > 1 && ` and ${counted(actor_count - 1, "other")}`;
  const about = h(
    "div",
    {},
    type === "follow_request" && h("a", { href: "#/people/requests", className: "link" }, "Answer requests"),
  );
  const body = h(
    "div",
    {},
    h("p", { className: "summary" }, nameLink(actor), others, ` ${ACTIONS[type]}`),
    about,
    h("div", { className: "byline" }, timeAgo(created_at), unread && tag("new")),
  );
  const element = h("article", { className: "notification", tabIndex: -1 }, avatar(actor), body);
  if (post) {
    const id = post.post_id;
    remember(post, asOf);
    watch([id], signal, () => (postOf(id) ? fill(about, textLink(id, postOf(id)?.text)) : element.remove()));
  }
  return element;
}

/** @param {import("./navigation.js").View} view */
export async function notifications({ signal, onReturn, reload }) {
  const rows = h("div", { className: "posts" });
  const more = button("Show older", loadPage, "plain");
  /** @type {string | null} */
  let cursor = null;

  async function loadPage() {
    const asOf = nextVersion();
    /** @type {Schemas["NotificationList"]} */
    const page = await get("v1/me/notifications", { cursor });
    rows.append(...page.items.map((item) => row(signal, item, asOf)));
    cursor = page.next_cursor;
    more.hidden = !cursor;
    return page;
  }

  const { items, newest_id, unread_count } = await loadPage();
  // Whoever has already left the view has not seen the list, and neither has a user whom an admin acts as.
  if (unread_count && !signal.aborted && session()?.user === session()?.owner) {
    // A token that cannot write still gets the list, and its badge stays.
    send("PUT", "v1/me/markers/notifications", { body: { id: newest_id } }).then(refreshBadge, () => {});
  }
  /** @param {Schemas["Notification"][]} list */
  const summaryOf = (list) => list.map((it) => [it.type, it.created_at, it.actor_count]).join();
  onReturn(async () => {
    /** @type {Schemas["NotificationList"] | null} */
    const latest = await get("v1/me/notifications").catch(() => null);
    if (latest && summaryOf(latest.items) !== summaryOf(items)) reload();
  });
  const isEmpty = !items.length && !cursor;
  return [
    h("h1", {}, "Notifications"),
    h("section", { className: "list card" }, isEmpty ? notice("No notifications yet") : rows),
    more,
  ];
}
