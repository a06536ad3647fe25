// Finds the user whom a typed id means.

import { get } from "./api.js";
import { explain, fill, guarded, h } from "./dom.js";
import { channelLink, profileLink } from "./names.js";

/** @typedef {import("./api.js").Schemas["User"]} User */

/**
 * The API answers for an id that it has never seen with a user who has nothing.
 * @param {User} user
 */
export const isKnown = (user) => Object.entries(user).some(([field, value]) => field !== "id" && value);

/** @param {string} typed */
const tidied = (typed) => typed.trim().replace(/^@\s*/, "");

export class NobodyHasTheId extends Error {
  /** @param {string} typed */
  constructor(typed) {
    super(`Nobody has the id “${tidied(typed)}”.`);
  }
}

/**
 * People add an `@` or a blank, and phones a capital letter. An id may also really have those, so the
 * likeliest reading that someone has is taken.
 * @param {string} typed
 */
export async function userMeantBy(typed) {
  const id = tidied(typed);
  for (const reading of new Set([id, typed.trim(), typed, id.toLowerCase()].filter(Boolean))) {
    /** @type {import("./api.js").Schemas["UserList"]} */
    const { items } = await get("v1/users", { ids: reading });
    if (items.some(isKnown)) return reading;
  }
  throw new NobodyHasTheId(typed);
}

export function finder() {
  const label = "Find a person or a #channel";
  const input = h("input", {
    placeholder: "Find @id or #channel",
    ariaLabel: label,
    required: true,
    autocapitalize: "none",
  });
  const result = h("p", { className: "quiet", role: "status" });
  async function search() {
    const [typed, channel] = [input.value, input.value.trim().match(/^#\s*(.+)/)?.[1]];
    try {
      location.hash = channel ? channelLink(channel) : profileLink(await userMeantBy(typed));
    } catch (error) {
      // A user exists from the first write that names them, so one can follow an id before it is used.
      const isFree = error instanceof NobodyHasTheId && tidied(typed);
      fill(
        result,
        `${explain(error)} `,
        isFree && h("a", { href: profileLink(tidied(typed)) }, "Open it anyway"),
      );
    }
  }
  const form = h("form", { role: "search", onsubmit: guarded(search), oninput: () => fill(result) }, input);
  return { form, result };
}
