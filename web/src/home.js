// The home feed. New posts wait behind the pill, so that nothing moves under the reader.

import { get } from "./api.js";
import { button, counted, fill, h, notice } from "./dom.js";
import { endlessList } from "./list.js";
import { listen } from "./live.js";
import { composer, postCard, profileLink } from "./post.js";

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

function personFinder() {
  const id = h("input", {
    placeholder: "Find by id",
    ariaLabel: "Find a person by their id",
    required: true,
  });
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = profileLink(id.value);
  };
  return h("form", { onsubmit, role: "search" }, id);
}

/**
 * @param {AbortSignal} signal
 * @param {"chronological" | "ranked"} mode
 * @param {() => void} reload
 */
export function home(signal, mode, reload) {
  /** @type {Map<string, import("./post.js").Post>} */
  const waiting = new Map();
  let hasMissed = false;
  const [pill, state] = [h("div", { className: "pill", role: "status" }), h("span", { className: "live" })];
  /** @param {string} id */
  const cardOf = (id) => posts.querySelector(`#post-${id}`);

  /**
   * Puts it above the first that is older, which in a ranked feed is near the top.
   * @param {import("./post.js").Post} post
   */
  function insert(post) {
    if (cardOf(post.post_id)) return;
    const cards = [...posts.querySelectorAll("article")];
    const older = cards.find((card) => BigInt(card.id.slice("post-".length)) < BigInt(post.post_id));
    if (older === cards[0]) posts.prepend(postCard(post));
    else if (older) older.before(postCard(post));
    else if (element.querySelector(".last")) posts.append(postCard(post));
  }

  function showWaiting() {
    if (hasMissed) return reload();
    waiting.forEach(insert);
    waiting.clear();
    drawPill();
    posts.querySelector("article")?.focus({ preventScroll: true });
    scrollTo({ top: 0 });
  }

  const show = button("", showWaiting, "primary");
  function drawPill() {
    show.textContent = hasMissed ? "Refresh the feed" : counted(waiting.size, "new post");
    if (!hasMissed && !waiting.size) fill(pill);
    else if (!show.isConnected) fill(pill, show);
  }

  /** @type {NonNullable<Parameters<typeof listen>[2]>} */
  function onEvent(name, item, isEarly) {
    // The feed has only just appeared, so the reader has no place in it to lose.
    if (name === "reset" && isEarly) return reload();
    const id = item.post_id;
    if (name === "reset" || waiting.size >= MAX_WAITING) hasMissed = true;
    if (name === "delete") {
      waiting.delete(id);
      cardOf(id)?.remove();
    } else if (name === "update") {
      cardOf(id)?.replaceWith(postCard(item));
      if (waiting.has(id)) waiting.set(id, item);
      else if (mode !== "ranked" && !cardOf(id)) insert(item);
    } else if (name === "post" && !hasMissed && !cardOf(id)) {
      waiting.set(id, item);
    }
    drawPill();
  }

  /** @param {string | null} cursor */
  async function load(cursor) {
    /** @type {Page} */
    const page = await get("v1/feed/home", { mode, cursor });
    if (!cursor) {
      listen(page.newest_id, signal, onEvent, (isLive) => {
        state.textContent = isLive ? "Live" : "Reconnecting…";
        state.classList.toggle("on", isLive);
      });
    }
    return page;
  }

  const empty = notice(
    "Nothing here yet",
    h("p", {}, "Write a post, or find someone to follow by their id."),
  );
  const { posts, element } = endlessList(signal, load, empty, pageMark);
  /**
   * @param {string} label
   * @param {string} href
   * @param {boolean} isCurrent
   */
  const choice = (label, href, isCurrent) => h("a", { href, ariaCurrent: String(isCurrent) }, label);
  return [
    h("h1", { className: "unseen" }, "Home feed"),
    composer(null, (post) => {
      waiting.delete(post.post_id);
      drawPill();
      insert(post);
    }),
    h(
      "div",
      { className: "bar" },
      h(
        "div",
        { className: "switch" },
        choice("Latest", "#/", mode !== "ranked"),
        choice("Ranked", "#/ranked", mode === "ranked"),
      ),
      state,
      personFinder(),
    ),
    pill,
    element,
  ];
}
