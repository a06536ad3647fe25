// Signing in and out, and whom an admin acts as.

import { jsonOf, send } from "./api.js";
import { button, explain, fill, find, h } from "./dom.js";
import { actAs, reasonForSignIn, session, signIn, signOut } from "./session.js";

/** @type {string | undefined} */
let shownToken;

export function signInForm() {
  const token = h("input", { type: "password", id: "token", required: true, autocomplete: "off" });
  const reason = h("p", { className: "error", role: "alert" }, reasonForSignIn());
  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault();
    try {
      signIn(token.value.trim());
    } catch (error) {
      fill(reason, explain(error));
    }
  }
  return h(
    "form",
    { className: "sign-in card", onsubmit },
    h("h1", {}, "Sign in"),
    reason,
    h("p", { className: "quiet" }, "Fanline keeps no passwords. On the server, this prints a token:"),
    h("code", {}, "fanline token ana --admin"),
    h("label", { htmlFor: "token" }, "Token"),
    token,
    h("button", { className: "primary" }, "Sign in"),
  );
}

/**
 * An admin can be anyone, and is offered those whom the token's own user follows.
 * @param {import("./session.js").Session} who
 */
function personChoice({ owner, user }) {
  const choice = h("select", { ariaLabel: "Act as", onchange: () => actAs(choice.value) });
  /** @param {string[]} others */
  const offer = (others) => {
    const ids = [...new Set([owner, ...[user, ...others].sort()])];
    fill(choice, ...ids.map((id) => h("option", { value: id, selected: id === session()?.user }, id)));
  };
  const id = encodeURIComponent(owner);
  /** @type {Promise<import("./api.js").Schemas["UserList"]>} */
  const followed = send("GET", `v1/users/${id}/following?limit=100`, {
    headers: { "Fanline-User": id },
  }).then(jsonOf);
  followed.then(
    ({ items }) => offer(items.map(({ id }) => id)),
    () => {},
  );
  offer([]);
  return choice;
}

export function drawAccount() {
  const who = session();
  const acting =
    who && who.user !== who.owner
      ? [
          h("span", {}, "Acting as ", h("bdi", {}, who.user)),
          button(`Back to ${who.owner}`, () => actAs(who.owner)),
        ]
      : [];
  fill(find("#acting"), ...acting);
  // The choice keeps the focus while arrow keys move through it.
  if (document.querySelector("#account select:focus") && who?.token === shownToken) return;
  shownToken = who?.token;
  fill(
    find("#account"),
    who?.isAdmin && personChoice(who),
    who && button("Sign out", () => signOut(), "plain"),
  );
}
