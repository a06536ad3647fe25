// Finds the user or channel that a typed id means.

import { Refusal, get } from "./api.js";
import { explain, fill, guarded, h } from "./dom.js";
import { channelLink, profileLink } from "./names.js";
import { session } from "./session.js";

/**
 * The API answers for an id that it has never seen with a user or an open channel that has nothing.
 * @param {object} found
 */
export const isKnown = (found) =>
  Object.entries(found).some(([field, value]) => field !== "id" && value && value !== "open");

class UnknownId extends Error {
  /**
   * @param {string} message
   * @param {string} link Where the id would be shown.
   */
  constructor(message, link) {
    super(message);
    this.link = link;
  }
}

/**
 * People add an `@`, a `#` or a blank, and phones a capital letter. An id may also really have those, so the
 * likeliest reading that is in use is taken.
 * @param {string} list The path under which the ids are looked up.
 * @param {string[]} readings
 */
async function firstKnown(list, readings) {
  for (const reading of new Set(readings.filter(Boolean))) {
    try {
      if (isKnown(await get(`${list}/${encodeURIComponent(reading)}`))) return reading;
    } catch (error) {
      if (!(error instanceof Refusal && error.status === 404)) throw error;
    }
  }
  return null;
}

/** @param {string} typed */
async function userMeantBy(typed) {
  const id = typed.trim().replace(/^@\s*/, "");
  // An admin must also find those who block them.
  const list = session()?.isAdmin ? "v1/admin/users" : "v1/users";
  const found = await firstKnown(list, [id, typed.trim(), typed, id.toLowerCase()]);
  if (!found) throw new UnknownId(`Nobody has the id “${id}”.`, id && profileLink(id));
  return found;
}

/**
 * A `#` in front makes it a channel.
 * @param {string} typed
 */
export async function sourceMeantBy(typed) {
  const channel = typed.trim().match(/^#\s*(.+)/)?.[1];
  return { id: await (channel ? channelMeantBy(channel) : userMeantBy(typed)), channel: Boolean(channel) };
}

/** @param {string} id It has no `#`. */
async function channelMeantBy(id) {
  const found = await firstKnown("v1/channels", [id, id.toLowerCase()]);
  if (!found) throw new UnknownId(`Nobody uses a channel “${id}” that you can see.`, channelLink(id));
  return found;
}

export function finder() {
  const label = "Find a person or a #channel";
  const input = h("input", {
    placeholder: "@id, #channel",
    ariaLabel: label,
    required: true,
    autocapitalize: "none",
  });
  const result = h("p", { className: "quiet", role: "status" });
  async function search() {
    try {
      const { id, channel } = await sourceMeantBy(input.value);
      // The user may have gone elsewhere meanwhile.
      if (form.isConnected) location.hash = (channel ? channelLink : profileLink)(id);
    } catch (error) {
      // A user or channel exists from the first write that names it, so one can follow an id before it is used.
      const link = error instanceof UnknownId && error.link;
      fill(result, `${explain(error)} `, link && h("a", { href: link }, "Open it anyway"));
    }
  }
  const form = h("form", { role: "search", onsubmit: guarded(search), oninput: () => fill(result) }, input);
  return { form, result };
}
