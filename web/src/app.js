// Signs in, and shows the view that the address names.

import { Refusal, get } from "./api.js";
import { button, explain, failure, fill, find, guarded, h, loading, notice, toast } from "./dom.js";
import { home } from "./home.js";
import { operations } from "./operations.js";
import { profileLink } from "./post.js";
import { profile } from "./profile.js";
import { actAs, session, signIn, signOut } from "./session.js";
import { thread } from "./thread.js";

/** @typedef {import("./session.js").Session} Session */

let leaving = new AbortController();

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
 * An admin can be anyone, and is offered those whom they follow.
 * @param {Session} who
 */
function personChoice({ user }) {
  const choice = h("select", { ariaLabel: "Act as" }, h("option", { value: user }, user));
  choice.onchange = () => actAs(choice.value);
  /** @type {Promise<import("./api.js").Schemas["UserList"]>} */
  const followees = get(`v1/users/${encodeURIComponent(user)}/following`, { limit: "100" });
  followees.then(
    ({ items }) =>
      choice.append(
        ...items
          .map(({ id }) => id)
          .sort()
          .map((id) => h("option", { value: id }, id)),
      ),
    () => {},
  );
  return choice;
}

function drawAccount() {
  const who = session();
  fill(find("#account"), who?.isAdmin && personChoice(who), who && button("Sign out", signOut, "plain"));
}

/** @param {Session | null} who */
function drawLinks(who) {
  const here = ["", "#/ranked"].includes(location.hash) ? "#/" : location.hash;
  /** @type {(label: string, href: string) => Node} */
  const link = (label, href) => h("a", { href, ariaCurrent: href === here ? "page" : null }, label);
  const links = who ? [link("Feed", "#/"), link("Profile", profileLink(who.user))] : [];
  fill(find("nav"), ...links, who?.isAdmin && link("Operations", "#/operations"));
}

/**
 * @param {Session | null} who
 * @param {AbortSignal} signal
 */
async function view(who, signal) {
  const [, name, id = ""] = location.hash.split("/").map(decodeURIComponent);
  if (!who) return [signInForm()];
  if (name === "user") return profile(signal, id, show);
  if (name === "post") return thread(signal, id, show);
  if (name === "operations") return who.isAdmin ? operations(signal) : [notice("This needs an admin token")];
  return home(signal, name === "ranked" ? "ranked" : "chronological", show);
}

async function show() {
  leaving.abort();
  const [{ signal }, who, main] = [(leaving = new AbortController()), session(), find("main")];
  drawLinks(who);
  main.className = location.hash === "#/operations" ? "wide" : "";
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
  drawAccount();
  show();
});
addEventListener("hashchange", route);
addEventListener("keydown", onKey);
drawAccount();
route();
