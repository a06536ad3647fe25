// The number of unread notifications, as the navigation shows it.

import { get } from "./api.js";
import { fill, h } from "./dom.js";

/** The server stops counting here. */
const MAX_UNREAD = 100;

export const badge = h("span", { className: "badge" });

/** Counts the changes and the requests, so that a slow answer never replaces a newer number. */
let version = 0;

/** @param {number} count */
export function setBadge(count) {
  version++;
  if (!count) fill(badge);
  else fill(badge, count < MAX_UNREAD ? String(count) : "99+", h("span", { className: "unseen" }, " unread"));
}

/** Asks the server for the number. If that fails, the badge stays as it is until the stream next connects. */
export function refreshBadge() {
  const asked = ++version;
  /** @type {Promise<import("./api.js").Schemas["NotificationList"]>} */
  const page = get("v1/me/notifications", { limit: "1" });
  page.then(
    ({ unread_count }) => asked === version && setBadge(unread_count),
    () => {},
  );
}
