// The token lasts as long as the tab. Its claims only shape the page; the server checks them.

import { announce } from "./events.js";

/** @typedef {{token: string, owner: string, user: string, isAdmin: boolean}} Session */

/** @returns {Session | null} */
export const session = () => JSON.parse(sessionStorage.getItem("session") ?? "null");

/** @param {string} token */
export function signIn(token) {
  /** @type {{sub?: string, scope?: string}} */
  let claims;
  try {
    const payload = atob((token.split(".")[1] ?? "").replaceAll("-", "+").replaceAll("_", "/"));
    claims = JSON.parse(new TextDecoder().decode(Uint8Array.from(payload, (it) => it.charCodeAt(0))));
  } catch {
    throw new Error("That is not a token.");
  }
  const isAdmin = (claims.scope ?? "").split(" ").includes("fanline:admin");
  const owner = claims.sub ?? "admin";
  save({ token, owner, user: owner, isAdmin });
}

/**
 * Only an admin token can.
 * @param {string} user
 */
export function actAs(user) {
  const now = session();
  if (now) save({ ...now, user });
}

/** @param {string} reason It is shown until someone signs in. */
export const signOut = (reason = "") => save(null, reason);

export const reasonForSignIn = () => sessionStorage.getItem("reason");

/** @param {Session | null} next */
function save(next, reason = "") {
  sessionStorage.setItem("reason", reason);
  sessionStorage.setItem("session", JSON.stringify(next));
  announce("session");
}
