// Shows one view at a time, and keeps the last few as they are, so that Back finds the same place.

import { Refusal } from "./api.js";
import { failure, fill, find, h, loading, notice } from "./dom.js";
import { idOfCard } from "./post.js";
import { dropUnwatched, refresh } from "./store.js";
import { advanceAges } from "./time.js";

/**
 * What a view is given.
 * @typedef {object} View
 * @property {AbortSignal} signal It ends when the view is neither shown nor kept.
 * @property {URLSearchParams} query
 * @property {() => Promise<void>} reload It does nothing unless the view is the one that is shown.
 * @property {(callback: () => void) => void} onReturn
 */

/**
 * @typedef {object} Route
 * @property {(view: View) => Node[] | Promise<Node[]>} draw
 * @property {boolean} [isKept]
 * @property {boolean} [hasStream] A browser has few connections, so only one such view lives at a time.
 */

/**
 * A view at one entry of the browser's history.
 * @typedef {object} Visit
 * @property {string} key
 * @property {Route} route
 * @property {AbortController} life
 * @property {Node[] | null} parts They are null until the view has loaded.
 * @property {(() => void)[]} onReturn
 * @property {() => void} [scrollBack]
 */

const MAX_KEPT = 10;

/** @type {Visit | null} */
let shown = null;
/** @type {Map<string, Visit>} */
const kept = new Map();

/** @param {(visit: Visit) => boolean} isUnwanted */
export function dropKeptViews(isUnwanted = () => true) {
  for (const visit of [...kept.values()].filter(isUnwanted)) {
    kept.delete(visit.key);
    visit.life.abort();
  }
  dropUnwatched();
}

export function dropAllViews() {
  shown?.life.abort();
  shown = null;
  dropKeptViews();
}

export const hasLiveStream = () => [shown, ...kept.values()].some((visit) => visit?.route.hasStream);

/** Returns a function that scrolls to the same post, also if posts above it have come or gone meanwhile. */
function rememberPlace() {
  const top = scrollY;
  const cards = [...document.querySelectorAll("article")];
  const places = cards.map((card) => ({ card, offset: card.getBoundingClientRect().top }));
  return () => {
    scrollTo({ top });
    const anchor = top > 0 && places.find(({ card, offset }) => offset >= 0 && card.isConnected);
    if (anchor) scrollBy({ top: anchor.card.getBoundingClientRect().top - anchor.offset });
  };
}

/** @param {Visit} visit */
function restore(visit) {
  fill(find("main"), ...(visit.parts ?? []));
  advanceAges();
  visit.scrollBack?.();
  visit.onReturn.forEach((callback) => callback());
  // The store has the user's own changes already. This brings those of others, for the posts that are near.
  const isNear = (/** @type {Element} */ card) =>
    Math.abs(card.getBoundingClientRect().top) < 3 * innerHeight;
  refresh([...document.querySelectorAll("article")].filter(isNear).map(idOfCard));
}

/**
 * @param {Visit} visit
 * @param {() => Promise<void>} reload
 */
async function load(visit, reload) {
  const main = find("main");
  const { signal } = visit.life;
  const focused = document.activeElement?.id;
  /** @type {View} */
  const view = {
    signal,
    query: new URLSearchParams(location.hash.split("?")[1]),
    reload: async () => (shown === visit ? reload() : undefined),
    onReturn: (callback) => visit.onReturn.push(callback),
  };
  /** @type {Node[]} */
  let parts;
  try {
    parts = visit.parts = await visit.route.draw(view);
  } catch (error) {
    const isMissing = error instanceof Refusal && error.status === 404;
    parts = [isMissing ? notice("Not found", h("p", {}, error.message)) : failure(error, view.reload)];
  }
  if (signal.aborted) return;
  fill(main, ...parts);
  if (document.activeElement === document.body) {
    ((focused && document.getElementById(focused)) || main).focus({ preventScroll: true });
  }
  scrollTo({ top: 0 });
}

/**
 * Shows the view of the browser's current entry. If that is shown already, it is loaded anew.
 * @param {Route} route
 * @param {() => Promise<void>} reload
 */
export async function navigate(route, reload) {
  // An entry has no state until it has been shown once.
  if (!history.state) history.replaceState(crypto.getRandomValues(new Uint32Array(2)).join("-"), "");
  const key = String(history.state);
  const left = shown;
  const back = kept.get(key);
  kept.delete(key);
  if (left?.parts && left.route.isKept && left.key !== key) {
    kept.set(left.key, Object.assign(left, { scrollBack: rememberPlace() }));
  } else left?.life.abort();
  const [oldest] = kept.size > MAX_KEPT ? kept.values() : [];
  dropKeptViews((visit) => visit === oldest || Boolean(route.hasStream && visit.route.hasStream));

  shown = back ?? { key, route, life: new AbortController(), parts: null, onReturn: [] };
  if (back) return restore(back);
  // A reload leaves the old view in place until the new one is ready.
  if (left?.key !== key) fill(find("main"), loading());
  await load(shown, reload);
}
