// Calls the API as the signed-in user. Paths are relative, so a proxy may add a prefix.

import { on } from "./events.js";
import { session, signOut } from "./session.js";
import { inWords } from "./words.js";

/** @typedef {import("../../clients/typescript/src/schema.js").components["schemas"]} Schemas */

/** The largest log position that an answer has named. Reads ask for it, so no region shows an older state. */
let seenPosition = 0n;

/** It ends all requests when the user changes, so that no answer for one user reaches the views of the next. */
let requestsOfUser = new AbortController();

class UserChanged extends Error {
  constructor() {
    super("The user changed before the server answered, so the last change may not have been saved.");
  }
}

on("session", () => {
  requestsOfUser.abort(new UserChanged());
  requestsOfUser = new AbortController();
});

export class Refusal extends Error {
  /**
   * @param {Response} answer
   * @param {{code?: string, detail?: string}} problem
   */
  constructor({ status, headers }, problem) {
    super(inWords(status, problem));
    this.status = status;
    this.code = problem.code;
    this.retryAfterMs = 1000 * Number(headers.get("Retry-After")) || 0;
  }
}

/**
 * Browsers and proxies resolve `.` and `..` in a path, even if they are encoded, and the request then
 * reaches another route. So an id with such a segment travels in the query.
 * @param {string} address
 */
function withSafePath(address) {
  const [path = "", given] = address.split("?");
  const query = new URLSearchParams(given);
  const segments = path.split("/").map((segment) => {
    const id = decodeURIComponent(segment);
    if (!/(^|[/\\])\.\.?([/\\]|$)/.test(id)) return segment;
    query.set("stored_id", id);
    return "-";
  });
  return query.has("stored_id") ? `${segments.join("/")}?${query}` : address;
}

/** @param {unknown} cause */
const silence = (cause) =>
  Promise.reject(cause instanceof UserChanged ? cause : new Error("The server does not answer.", { cause }));

/** @typedef {{body?: object, headers?: Record<string, string>, signal?: AbortSignal}} Options */

/**
 * @param {string} method
 * @param {string} path
 * @param {Options} options
 */
export async function send(method, path, { body, headers, signal } = {}) {
  const who = session();
  const answer = await fetch(withSafePath(path), {
    method,
    signal: AbortSignal.any([requestsOfUser.signal, signal ?? AbortSignal.timeout(20_000)]),
    body: body && JSON.stringify(body),
    headers: {
      Authorization: `Bearer ${who?.token}`,
      ...(who?.isAdmin && { "Fanline-User": encodeURIComponent(who.user) }),
      "Fanline-After": String(seenPosition),
      ...headers,
    },
  }).catch(silence);
  const position = BigInt(answer.headers.get("Fanline-Position") ?? 0);
  if (position > seenPosition) seenPosition = position;
  if (answer.ok) return answer;
  const refusal = new Refusal(answer, await answer.json().catch(() => ({})));
  if (answer.status === 401 && who && session()?.token === who.token) signOut(refusal.message);
  throw refusal;
}

/**
 * @template Answer
 * @param {string} path
 * @param {Record<string, string | null>} query
 * @returns {Promise<Answer>}
 */
export async function get(path, query = {}) {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, value]] : []));
  return jsonOf(await send("GET", `${path}?${new URLSearchParams(given)}`));
}

/** @param {Response} answer */
export const jsonOf = (answer) => answer.json().catch(silence);
