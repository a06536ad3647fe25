// The home feed. New posts wait behind the pill, so that nothing moves under the reader.

import { get } from "./api.js";
import { button, counted, fill, h, notice, tabs, toast } from "./dom.js";
import { on } from "./events.js";
import { filterOf } from "./filters.js";
import { finder } from "./finder.js";
import { composer } from "./forms.js";
import { postList } from "./list.js";
import { listen } from "./live.js";
import { idOfCard } from "./post.js";
import { session } from "./session.js";
import { LONG_AGO, forget, nextVersion, postOf, refresh } from "./store.js";

/** @typedef {import("./api.js").Schemas["HomeFeed"]} Page */

/** Past so many, the pill reloads the feed. */
const MAX_WAITING = 200;
const PATHS = {
  precomputed: "Read from a precomputed timeline, with large authors merged in.",
  merged: "Merged from everyone you follow, just now. The posts are the same either way.",
};

/**
 * @param {Page} page
 * @param {number} number
 */
const pageMark = ({ source, order, stale }, number) =>
  h(
    "div",
    { className: `mark ${source}`, title: PATHS[source] },
    [`Page ${number}`, source, order === "ranked" && order, stale && "stale"].filter(Boolean).join(" · "),
  );

/**
 * @param {import("./navigation.js").View} view
 * @param {"chronological" | "ranked"} mode
 */
export function home({ signal, query, reload }, mode) {
  const filter = filterOf(query);
  /** @type {Map<string, import("./store.js").Post>} */
  const waiting = new Map();
  let hasMissed = false;
  const pill = h("div", { className: "pill", role: "status" });
  const state = h("span", { className: "live" });

  function showWaiting() {
    if (hasMissed) return reload();
    for (const post of waiting.values()) list.insert(post, LONG_AGO);
    // Others may have liked or answered them while they waited.
    refresh([...waiting.keys()]);
    waiting.clear();
    drawPill();
    list.rows.querySelector("article")?.focus({ preventScroll: true });
    scrollTo({ top: 0 });
  }

  const show = button("", showWaiting, "primary");
  function drawPill() {
    show.textContent = hasMissed ? "Refresh the feed" : counted(waiting.size, "new post");
    if (!hasMissed && !waiting.size) fill(pill);
    else if (!show.parentNode) fill(pill, show);
  }

  /** @type {import("./live.js").OnEvent} */
  function onEvent(name, item, isEarly) {
    // The feed has only just appeared, so the reader has no place in it to lose.
    if (name === "reset" && isEarly && pill.isConnected) {
      reload();
      return;
    }
    const id = item.post_id;
    if (name === "reset" || waiting.size >= MAX_WAITING) hasMissed = true;
    if (name === "delete") {
      waiting.delete(id);
      // It may only have been made private, and then its author still sees it.
      if (postOf(id)?.author.id === session()?.user) refresh([id]);
      else forget(id);
    } else if (name === "update") {
      if (waiting.has(id)) waiting.set(id, item);
      else if (mode !== "ranked") list.insert(item, postOf(id) ? LONG_AGO : nextVersion());
      refresh([id]);
    } else if (name === "post" && !hasMissed && !list.cardOf(id)) {
      waiting.set(id, item);
    }
    drawPill();
  }

  /** @param {boolean} isLive */
  function onState(isLive) {
    state.textContent = isLive ? "Live" : "Reconnecting…";
    state.classList.toggle("on", isLive);
  }

  /** @param {string | null} cursor */
  async function load(cursor) {
    /** @type {Page} */
    const page = await get("v1/feed/home", { mode, cursor, ...filter.parameters });
    if (!cursor) listen(signal, { newestId: page.newest_id, filter: filter.parameters, onEvent, onState });
    return page;
  }

  /** @param {import("./store.js").Post} post */
  function onPosted(post) {
    waiting.delete(post.post_id);
    drawPill();
    if (filter.keeps(post)) list.insert(post, nextVersion());
    else if (pill.isConnected) toast("Posted. Your filter keeps it out of this list.");
  }

  function offerRefresh() {
    hasMissed = true;
    drawPill();
  }

  const cards = () => [...list.rows.querySelectorAll("article")];

  /** Others' reposts of an author outlast an unfollow. @param {{id: string, isUnfollow: boolean}} author */
  function removePostsOf({ id, isUnfollow }) {
    for (const card of cards()) {
      const item = postOf(idOfCard(card));
      if (item?.author.id === id || (!isUnfollow && item?.repost_of?.author.id === id)) card.remove();
    }
  }

  const advice = filter.isSet
    ? "No post passes your filter."
    : "Write a post, or find someone to follow by their id.";
  const list = postList(signal, load, notice("Nothing here yet", h("p", {}, advice)), pageMark);
  on("posted", onPosted, signal);
  on("feedChanged", offerRefresh, signal);
  on("authorHidden", removePostsOf, signal);
  on("viewsOutdated", () => refresh(cards().map(idOfCard)), signal);
  const search = finder();
  const rest = query.size ? `?${query}` : "";
  const modes = tabs([
    ["Latest", `#/${rest}`, mode !== "ranked"],
    ["Ranked", `#/ranked${rest}`, mode === "ranked"],
  ]);
  return [
    h("h1", { className: "unseen" }, "Home feed"),
    h("div", { className: "card" }, composer(signal, { label: "What is new?" })),
    h("div", { className: "bar" }, modes, state, search.form),
    search.result,
    filter.controls,
    pill,
    list.element,
  ];
}
