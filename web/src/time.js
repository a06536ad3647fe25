// Ages, which advance while the page is open.

import { h } from "./dom.js";

/** @param {string} time */
function age(time) {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60_000);
  if (minutes < 60) return minutes < 1 ? "now" : `${minutes} min`;
  return minutes < 1440 ? `${Math.floor(minutes / 60)} h` : new Date(time).toLocaleDateString();
}

/** @param {string} time */
export const timeAgo = (time) =>
  h("time", { dateTime: time, title: new Date(time).toLocaleString() }, age(time));

export function advanceAges() {
  for (const time of document.querySelectorAll("time")) {
    const now = age(time.dateTime);
    if (time.textContent !== now) time.textContent = now;
  }
}
