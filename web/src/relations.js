// Changes the user's follows, blocks and mutes.

import { send } from "./api.js";
import { button } from "./dom.js";
import { announce } from "./events.js";

/** @typedef {"following" | "followers" | "channels" | "blocks" | "mutes"} List */

/**
 * The stream tells nothing of earlier posts that such a change shows or hides, so the page tells its views.
 * @param {List} list
 * @param {string} id
 * @param {boolean} isIn Whether they are to be in the list.
 */
export async function setRelation(list, id, isIn) {
  const hidesPosts = list !== "followers" && isIn === (list === "blocks" || list === "mutes");
  try {
    await send(isIn ? "PUT" : "DELETE", `v1/me/${list}/${encodeURIComponent(id)}`);
    if (hidesPosts && list !== "channels") announce("authorHidden", { id, isUnfollow: list === "following" });
  } finally {
    // The change may have been made although its answer was lost.
    if (list !== "followers") announce("feedChanged");
    if (hidesPosts) announce("viewsOutdated");
  }
}

/**
 * A button after which the view is read again, so that it shows what the server has even if the answer was lost.
 * @param {import("./navigation.js").View} view
 * @param {{id: string, label: string, isPrimary?: boolean}} look With the `id`, it keeps the focus.
 * @param {() => Promise<unknown>} write
 */
export function writeButton({ reload }, { id, label, isPrimary }, write) {
  const element = button(label, () => write().finally(reload), isPrimary ? "primary" : "");
  return Object.assign(element, { id });
}
