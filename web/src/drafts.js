// Each form's draft. It is kept for its user until it is sent, and outlasts a reload.

import { Refusal } from "./api.js";
import { explain, fill, guarded, h, toast } from "./dom.js";
import { announce, on } from "./events.js";
import { session } from "./session.js";

/** @typedef {Record<string, string>} Values */
/** @typedef {{values: Values, key: string}} Draft Its idempotency key makes it one post, however often it is sent. */

/** @type {Map<string, Draft>} */
const drafts = new Map(JSON.parse(sessionStorage.getItem("drafts") ?? "[]"));

/** @param {string} place */
const nameOf = (place) => JSON.stringify([session()?.owner, session()?.user, place]);
const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/**
 * @param {string} name
 * @param {Draft | null} draft
 */
function save(name, draft) {
  if (draft) drafts.set(name, draft);
  else drafts.delete(name);
  try {
    sessionStorage.setItem("drafts", JSON.stringify([...drafts]));
  } catch {
    toast("The browser has no room for your drafts, so a reload would lose them.");
  }
  announce("draftChanged", name);
}

/** @param {string} place */
export const hasDraft = (place) => drafts.has(nameOf(place));

/** @param {string} place */
export const discardDraft = (place) => save(nameOf(place), null);

/**
 * Returns what was typed while `sent` was on its way, or null if nothing was.
 * @param {Values} typed
 * @param {Values} sent
 * @param {boolean} isEdit An edit replaces the text, so the part that was sent is still needed.
 */
function unsent(typed, sent, isEdit) {
  if (isEdit) return JSON.stringify(typed) === JSON.stringify(sent) ? null : typed;
  const [text = "", before = ""] = [typed.text, sent.text];
  const rest = text.startsWith(before) ? text.slice(before.length).trimStart() : text;
  return rest ? { ...typed, text: rest } : null;
}

/**
 * Ties a form to its draft, and sends it. `onDone` is called once nothing is left of the draft.
 * @param {HTMLFormElement} form Its fields have names, and the main one is `text`.
 * @param {AbortSignal} signal
 * @param {{place: string, isEdit?: boolean, send: (values: Values, key: string) => Promise<void>, onDone?: () => void}} options
 */
export function withDraft(form, signal, { place, isEdit = false, send, onDone }) {
  const name = nameOf(place);
  const error = h("p", { className: "error", role: "alert" });
  const valuesOf = () => /** @type {Values} */ (Object.fromEntries(new FormData(form)));

  function keep() {
    const values = valuesOf();
    const draft = { values, key: (values.text && drafts.get(name)?.key) || newKey() };
    save(name, draft);
    return draft;
  }

  /** @param {Values} values */
  function show(values) {
    for (const [field, value] of Object.entries(values)) {
      const input = /** @type {HTMLInputElement | null} */ (form.elements.namedItem(field));
      if (input && input.value !== value) input.value = value;
    }
    form.dispatchEvent(new Event("change"));
  }

  async function submit() {
    const { values, key } = keep();
    fill(error);
    form.ariaBusy = "true";
    try {
      await send(values, key);
    } catch (fault) {
      const isKeyUsed = fault instanceof Refusal && [410, 422].includes(fault.status);
      const draft = drafts.get(name);
      if (isKeyUsed && draft) save(name, { ...draft, key: newKey() });
      return form.isConnected ? fill(error, explain(fault)) : toast(explain(fault));
    } finally {
      form.ariaBusy = "false";
    }
    // The draft is read again, because the user may have typed on, also in a later view's form.
    const rest = unsent(drafts.get(name)?.values ?? values, values, isEdit);
    save(name, rest && { values: rest, key: newKey() });
  }

  // A draft can have several forms at once: in views that are kept, or under a post and its repost.
  on(
    "draftChanged",
    (changed) => {
      if (changed !== name) return;
      show(drafts.get(name)?.values ?? (isEdit ? {} : { text: "" }));
      if (!drafts.has(name)) onDone?.();
    },
    signal,
  );
  form.append(error);
  form.oninput = keep;
  form.onsubmit = guarded(submit);
  show(drafts.get(name)?.values ?? {});
  return form;
}
