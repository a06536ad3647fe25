// How people and channels are named and linked to.

import { h } from "./dom.js";

/** @typedef {{id: string, name: string | null}} Named */

/** @param {string} id */
export const profileLink = (id) => `#/user/${encodeURIComponent(id)}`;

/** @param {string} id */
export const channelLink = (id) => `#/channel/${encodeURIComponent(id)}`;

/**
 * An initial, since an avatar's address would be loaded from elsewhere.
 * @param {Named} user
 */
export function avatar({ id, name }) {
  const [initial = ""] = name || id;
  const circle = h("span", { className: "avatar", ariaHidden: "true" }, initial.toUpperCase());
  const hue = [...id].reduce((sum, letter) => (sum * 37 + letter.charCodeAt(0)) % 360, 0);
  circle.style.setProperty("--hue", String(hue));
  return circle;
}

/** @param {Named} named */
export const nameLink = ({ id, name }, href = profileLink(id)) =>
  h("a", { href, className: "name" }, h("bdi", {}, name || id));
