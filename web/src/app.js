// Signs in, and shows the view that the address names.

import { Refusal, send } from "./api.js";
import { badge, setBadge } from "./badge.js";
import { button, explain, failure, fill, find, guarded, h, loading, notice, toast } from "./dom.js";
import { home } from "./home.js";
import { listen } from "./live.js";
import { notifications } from "./notifications.js";
import { operations } from "./operations.js";
import { profileLink, refreshCard } from "./post.js";
import { profile } from "./profile.js";
import { actAs, session, signIn, signOut } from "./session.js";
import { thread } from "./thread.js";

/** @typedef {import("./session.js").Session} Session */

let current = { hash: "", leaving: new AbortController() };
/**
 * The feed, kept live while a thread is read, so that going back finds the same place.
 * @type {typeof current & {parts: Node[], top: number, post: string} | null}
 */
let parked = null;
/** @type {string | undefined} */
let shownToken;

function signInForm() {
  const token = h("input", { type: "password", id: "token", required: true, autocomplete: "off" });
  return h(
    "form",
    { className: "sign-in card", onsubmit: guarded(() => signIn(token.value.trim())) },
    h("h1", {}, "Sign in"),
    h("p", { className: "quiet" }, "Fanline keeps no passwords. On the server, this prints a token:"),
    h("code", {}, "fanline token ana --admin"),
    h("label", { htmlFor: "token" }, "Token"),
    token,
    h("button", { className: "primary" }, "Sign in"),
  );
}

/**
 * An admin can be anyone, and is offered those whom the token's own user follows.
 * @param {Session} who
 */
function personChoice({ owner, user }) {
  const choice = h("select", { ariaLabel: "Act as", onchange: () => actAs(choice.value) });
  /** @param {string[]} others */
  const offer = (others) => {
    const ids = [...new Set([owner, ...[user, ...others].sort()])];
    fill(choice, ...ids.map((id) => h("option", { value: id, selected: id === session()?.user }, id)));
  };
  const id = encodeURIComponent(owner);
  send("GET", `v1/users/${id}/following?limit=100`, { headers: { "Fanline-User": id } })
    .then((answer) => /** @type {Promise<import("./api.js").Schemas["UserList"]>} */ (answer.json()))
    .then(
      ({ items }) => offer(items.map(({ id }) => id)),
      () => {},
    );
  offer([]);
  return choice;
}

function drawAccount() {
  const who = session();
  // The choice keeps the focus while arrow keys move through it.
  if (document.querySelector("#account select:focus") && who?.token === shownToken) return;
  shownToken = who?.token;
  fill(find("#account"), who?.isAdmin && personChoice(who), who && button("Sign out", signOut, "plain"));
}

/** @param {Session | null} who */
function drawLinks(who) {
  const here = ["", "#/ranked"].includes(location.hash) ? "#/" : location.hash;
  /** @type {(label: string, href: string) => HTMLElement} */
  const link = (label, href) => h("a", { href, ariaCurrent: href === here ? "page" : null }, label);
  const inbox = link("Notifications", "#/notifications");
  inbox.append(badge);
  // A link to the address that is already open fires no `hashchange`, but the list may have new items.
  if (inbox.ariaCurrent) inbox.onclick = show;
  const links = who ? [link("Feed", "#/"), inbox, link("Profile", profileLink(who.user))] : [];
  fill(find("nav"), ...links, who?.isAdmin && link("Operations", "#/operations"));
}

/**
 * @param {Session | null} who
 * @param {AbortSignal} signal
 */
async function view(who, signal) {
  const [, name = "", id = ""] = location.hash.split("/").map(decodeURIComponent);
  if (!who) return [signInForm()];
  if (!["user", "post", "notifications", "operations"].includes(name)) {
    return home(signal, name === "ranked" ? "ranked" : "chronological", show);
  }
  // The feed's stream keeps the badge live, also while it is parked. Any other view needs a stream for that.
  if (!parked) listen(null, signal);
  if (name === "user") return profile(signal, id, show);
  if (name === "post") return thread(signal, id, show);
  if (name === "notifications") return notifications(signal);
  return who.isAdmin ? operations(signal) : [notice("This needs an admin token")];
}

async function show() {
  const [hash, who, main] = [location.hash || "#/", session(), find("main")];
  const [, post] = hash.split("#/post/");
  if (post && ["#/", "#/ranked"].includes(current.hash)) {
    parked = { ...current, parts: [...main.children], top: scrollY, post };
  } else current.leaving.abort();
  const back = parked?.hash === hash ? parked : null;
  if (!back && !post) parked?.leaving.abort();
  if (!post) parked = null;
  current = back ?? { hash, leaving: new AbortController() };
  const { signal } = current.leaving;
  drawLinks(who);
  main.className = location.hash === "#/operations" ? "wide" : "";
  if (back) {
    fill(main, ...back.parts);
    scrollTo({ top: back.top });
    return refreshCard(back.post);
  }
  fill(main, loading());
  const parts = await view(who, signal).catch((error) => [
    error instanceof Refusal && error.status === 404
      ? notice("Not found", h("p", {}, "It is gone, or you may not see it."))
      : failure(error, show),
  ]);
  if (signal.aborted) return;
  fill(main, ...parts);
  if (document.activeElement === document.body) main.focus({ preventScroll: true });
  scrollTo({ top: 0 });
}

/** A link's token is in the fragment, which reaches no server, and is taken out of the history. */
function route() {
  const [, token] = location.hash.split("#token=");
  if (token === undefined) return show();
  history.replaceState(null, "", "#/");
  try {
    return signIn(token);
  } catch (error) {
    toast(explain(error));
    return show();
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
  const next = { j: posts[at + 1], k: posts[at - 1], n: document.querySelector("textarea") }[key];
  if (next) event.preventDefault();
  next?.focus();
}

addEventListener("session", () => {
  parked?.leaving.abort();
  [parked, current.hash] = [null, ""];
  setBadge(0);
  drawAccount();
  show();
});
addEventListener("hashchange", route);
addEventListener("keydown", onKey);
history.scrollRestoration = "manual";
drawAccount();
route();
