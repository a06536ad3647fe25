// The user's own lists: whom they follow, who follows them or has asked to, and whom they block or mute.

import { get } from "./api.js";
import { refreshBadge } from "./badge.js";
import { button, fill, h, notice, tabs } from "./dom.js";
import { on } from "./events.js";
import { endlessList } from "./list.js";
import { avatar, channelLink, nameLink, profileLink } from "./names.js";
import { setRelation } from "./relations.js";
import { session } from "./session.js";

/**
 * @typedef {object} Tab
 * @property {string} title
 * @property {string} path `{me}` stands for the user's id.
 * @property {string} empty
 * @property {import("./relations.js").List} list What its buttons change.
 * @property {{label: string, done: string, isIn?: boolean}[]} actions
 */

const UNFOLLOW = [{ label: "Unfollow", done: "Unfollowed" }];

/** @type {Record<string, Tab>} */
const TABS = {
  following: {
    title: "Following",
    path: "users/{me}/following",
    empty: "You follow nobody yet",
    list: "following",
    actions: UNFOLLOW,
  },
  channels: {
    title: "Channels",
    path: "me/channels",
    empty: "You follow no channel yet",
    list: "channels",
    actions: UNFOLLOW,
  },
  followers: {
    title: "Followers",
    path: "users/{me}/followers",
    empty: "Nobody follows you yet",
    list: "followers",
    actions: [{ label: "Remove", done: "Removed" }],
  },
  requests: {
    title: "Requests",
    path: "me/follow-requests",
    empty: "Nobody is waiting to follow you",
    list: "followers",
    actions: [
      { label: "Accept", done: "Accepted", isIn: true },
      { label: "Refuse", done: "Refused" },
    ],
  },
  blocked: {
    title: "Blocked",
    path: "me/blocks",
    empty: "You have blocked nobody",
    list: "blocks",
    actions: [{ label: "Unblock", done: "Unblocked" }],
  },
  muted: {
    title: "Muted",
    path: "me/mutes",
    empty: "You have muted nobody",
    list: "mutes",
    actions: [{ label: "Unmute", done: "Unmuted" }],
  },
};

/**
 * @param {import("./navigation.js").View} view
 * @param {Tab} tab
 * @param {import("./names.js").Named} named
 */
function row(view, { list, actions }, named) {
  const { id, name } = named;
  const [link, sign] = list === "channels" ? [channelLink(id), "#"] : [profileLink(id), "@"];
  const buttons = h("fieldset", { className: "row" });
  /** @param {Tab["actions"][number]} action */
  async function act({ done, isIn = false }) {
    // Otherwise Accept and Refuse could both be on their way, and the row could tell the wrong one.
    buttons.disabled = true;
    try {
      await setRelation(list, id, isIn);
    } catch (error) {
      // The change may have been made although its answer was lost.
      view.reload();
      throw error;
    } finally {
      buttons.disabled = false;
      element.focus({ preventScroll: true });
    }
    fill(buttons, h("span", { className: "quiet", role: "status" }, done));
    refreshBadge();
  }
  fill(
    buttons,
    ...actions.map((action) => button(action.label, () => act(action), action.isIn ? "primary" : "")),
  );
  const names = h("div", { className: "byline" }, nameLink(named, link), name && h("bdi", {}, sign + id));
  const element = h("article", { className: "person", tabIndex: -1 }, avatar(named), names, buttons);
  return element;
}

/**
 * @param {import("./navigation.js").View} view
 * @param {string} name
 */
export function people(view, name) {
  const tab = new Map(Object.entries(TABS)).get(name || "following");
  if (!tab) return [notice("Not found")];
  const path = `v1/${tab.path.replace("{me}", encodeURIComponent(session()?.user ?? ""))}`;
  /** @type {(cursor: string | null) => Promise<{items: import("./names.js").Named[], next_cursor: string | null}>} */
  const load = (cursor) => get(path, { cursor, limit: "50" });
  const list = endlessList(
    view.signal,
    load,
    ({ items }) => items.map((item) => row(view, tab, item)),
    notice(tab.empty),
  );
  let isOutdated = false;
  on("feedChanged", () => (isOutdated ||= !list.element.isConnected), view.signal);
  view.onReturn(() => isOutdated && view.reload());
  return [
    h("h1", {}, "People"),
    tabs(Object.entries(TABS).map(([name, other]) => [other.title, `#/people/${name}`, other === tab])),
    list.element,
  ];
}
