// Decides which view the address names, and keeps the header in step with it.

import { drawAccount, signInForm } from "./account.js";
import { badge, setBadge } from "./badge.js";
import { channel } from "./channel.js";
import { explain, fill, find, h, notice } from "./dom.js";
import { on } from "./events.js";
import { home } from "./home.js";
import { listen } from "./live.js";
import { profileLink } from "./names.js";
import { dropAllViews, dropKeptViews, hasLiveStream, navigate } from "./navigation.js";
import { notifications } from "./notifications.js";
import { operations } from "./operations.js";
import { people } from "./people.js";
import { profile } from "./profile.js";
import { session, signIn, signOut } from "./session.js";
import { thread } from "./thread.js";
import { advanceAges } from "./time.js";

/** @type {AbortController | null} */
let badgeStream = null;

/**
 * @param {string} name
 * @param {string} id It is percent-encoded.
 * @returns {import("./navigation.js").Route}
 */
function routeOf(name, id) {
  const who = session();
  if (!who) return { draw: () => [signInForm()] };
  switch (name) {
    case "user":
      return { draw: (view) => profile(view, decodeURIComponent(id)), isKept: true };
    case "channel":
      return { draw: (view) => channel(view, decodeURIComponent(id)), isKept: true };
    case "post":
      return { draw: (view) => thread(view, decodeURIComponent(id)), isKept: true };
    case "notifications":
      return { draw: notifications, isKept: true };
    case "people":
      return { draw: (view) => people(view, id), isKept: true };
    case "operations":
      return { draw: (view) => (who.isAdmin ? operations(view) : [notice("This needs an admin token")]) };
    default: {
      const mode = name === "ranked" ? "ranked" : "chronological";
      return { draw: (view) => home(view, mode), isKept: true, hasStream: true };
    }
  }
}

/** @param {string} here */
function drawLinks(here) {
  const who = session();
  /** @type {(label: string, href: string) => HTMLElement} */
  const link = (label, href) =>
    // A link to the address that is already open fires no `hashchange`, but the view may have new items.
    h(
      "a",
      { href, ariaCurrent: href === here ? "page" : null, onclick: href === location.hash ? show : null },
      label,
    );
  const inbox = link("Notifications", "#/notifications");
  inbox.append(badge);
  const links = who
    ? [link("Feed", "#/"), inbox, link("People", "#/people"), link("Profile", profileLink(who.user))]
    : [];
  fill(find("nav"), ...links, who?.isAdmin && link("Operations", "#/operations"));
}

/** A feed's stream keeps the badge live, also while that view is only kept. Otherwise the badge needs its own. */
function keepBadgeLive() {
  if (session() && !hasLiveStream()) {
    if (!badgeStream) listen((badgeStream = new AbortController()).signal);
  } else stopBadgeStream();
}

function stopBadgeStream() {
  badgeStream?.abort();
  badgeStream = null;
}

async function show() {
  const [path = ""] = location.hash.split("?");
  const [, name = "", id = ""] = path.split("/");
  const route = routeOf(name, id);
  const shown = navigate(route, show);
  drawLinks(route.hasStream ? "#/" : name === "people" ? "#/people" : path);
  find("main").className = name === "operations" ? "wide" : "";
  keepBadgeLive();
  await shown;
}

/** A link's token is in the fragment, which reaches no server, and is taken out of the history. */
function onAddress() {
  const [, token] = location.hash.split("#token=");
  if (token === undefined) return show();
  history.replaceState(null, "", "#/");
  try {
    return signIn(token);
  } catch (error) {
    return signOut(explain(error));
  }
}

/** `j` and `k` move between posts, and `n` goes to the form. @param {KeyboardEvent} event */
function onKey(event) {
  const { key, target, ctrlKey, metaKey, altKey } = event;
  if (
    ctrlKey ||
    metaKey ||
    altKey ||
    !(target instanceof Element) ||
    target.matches("input, textarea, select")
  )
    return;
  const posts = [...document.querySelectorAll("article")];
  const at = posts.findIndex((post) => post.contains(target));
  const firstInSight = posts.find((post) => post.getBoundingClientRect().top >= 0);
  const next = {
    j: at < 0 ? firstInSight : posts[at + 1],
    k: posts[at - 1],
    n: document.querySelector("textarea"),
  }[key];
  if (next) event.preventDefault();
  next?.focus();
}

on("session", () => {
  dropAllViews();
  stopBadgeStream();
  setBadge(0);
  drawAccount();
  show();
});
on("viewsOutdated", () => {
  // The feed mends itself, so that the reader keeps their place in it.
  dropKeptViews((visit) => !visit.route.hasStream);
});
addEventListener("hashchange", onAddress);
addEventListener("keydown", onKey);
setInterval(advanceAges, 15_000);
history.scrollRestoration = "manual";
drawAccount();
onAddress();
