// The forms that write or edit a post, or a profile.

import { jsonOf, send } from "./api.js";
import { button, h, toast } from "./dom.js";
import { discardDraft, hasDraft, withDraft } from "./drafts.js";
import { announce, on } from "./events.js";
import { MAX_NAME, MAX_TEXT } from "./settings.js";
import { nextVersion, postOf, refreshParents, remember } from "./store.js";

/** @typedef {import("./store.js").Post} Post */
/** @typedef {Post["visibility"]} Visibility */

/** @type {Record<Visibility, string>} */
export const AUDIENCES = {
  public: "Everyone",
  followers: "Followers",
  private: "Only me",
  thread: "Whoever sees the thread",
  members: "Members",
};

/** An `@id` that is not part of an email address or a link. A full stop after it belongs to the sentence. */
const MENTION = /(?<![\p{L}\p{M}\p{N}_/])@([\p{L}\p{M}\p{N}_-]+(?:\.[\p{L}\p{M}\p{N}_-]+)*)/gu;
const MAX_MENTIONS = 20;
const MAX_ID_BYTES = 128;

/**
 * Fanline does not read a post's text, so the page finds the ids in it. It leaves out what is past the
 * server's limits, because the server would refuse the whole post.
 * @param {string} text
 */
function mentionsIn(text) {
  const ids = new Set([...text.matchAll(MENTION)].map(([, id = ""]) => id));
  return [...ids].filter((id) => new TextEncoder().encode(id).length <= MAX_ID_BYTES).slice(0, MAX_MENTIONS);
}

/**
 * A text with its counter, above further fields and the buttons.
 * @param {HTMLTextAreaElement | HTMLInputElement} text
 * @param {{max: number, action: string, fields?: Node[], onCancel?: (() => void) | undefined}} options
 */
function textForm(text, { max, action, fields = [], onCancel }) {
  const counter = h("span", { className: "counter" });
  const submit = h("button", { className: "primary", title: "Ctrl+Enter" }, action);
  const cancel = onCancel && button("Cancel", onCancel, "plain");
  const form = h("form", { className: "composer" }, text, h("div", {}, ...fields, counter, cancel, submit));
  function count() {
    const length = [...text.value].length;
    counter.textContent = length ? `${length.toLocaleString()} / ${max.toLocaleString()}` : "";
    counter.classList.toggle("error", length > max);
    const isBlank = text.required && !text.value.trim();
    const tooLong = length > max && `That is too long by ${(length - max).toLocaleString()}.`;
    text.setCustomValidity(tooLong || (isBlank ? "Write something first." : ""));
  }
  form.addEventListener("input", count);
  form.addEventListener("change", count);
  form.onkeydown = ({ key, ctrlKey, metaKey }) => {
    if (key === "Enter" && (ctrlKey || metaKey)) form.requestSubmit();
  };
  return form;
}

/**
 * @param {string} label
 * @param {Partial<HTMLTextAreaElement>} more
 */
const textArea = (label, more) =>
  h("textarea", { name: "text", placeholder: label, ariaLabel: label, rows: 2, dir: "auto", ...more });

/** @param {Visibility[]} choices The first is chosen. */
const audienceChoice = (choices) =>
  h(
    "select",
    { name: "visibility", ariaLabel: "Who sees it" },
    ...[...new Set(choices)].map((value) => h("option", { value }, AUDIENCES[value])),
  );

/** @param {Partial<HTMLInputElement>} more */
export const kindInput = (more) =>
  h("input", {
    name: "kind",
    className: "kind",
    autocapitalize: "none",
    pattern: "[A-Za-z0-9_.\\-]{1,32}",
    title: "One word for what a post is, like run or photo",
    ...more,
  });

/**
 * Writes a post. Each view that should show it hears of it as `posted`.
 * @param {AbortSignal} signal
 * @param {object} options
 * @param {string} options.label
 * @param {{reply_to?: string, quote_of?: string, channels?: string[]}} [options.to] What the post belongs to.
 * @param {Visibility[]} [options.audiences]
 * @param {() => void} [options.onClose] With it, the form is closed once it is sent or cancelled.
 */
export function composer(
  signal,
  { label, to = {}, audiences = ["public", "followers", "private"], onClose },
) {
  const place = placeOfPost(to);
  const audience = audienceChoice(audiences);
  const kind = to.reply_to || to.quote_of ? [] : [kindInput({ placeholder: "Kind", ariaLabel: "Its kind" })];
  const form = textForm(textArea(label, { required: true }), {
    max: MAX_TEXT,
    action: to.reply_to ? "Reply" : "Post",
    fields: [audience, ...kind],
    onCancel: onClose && (() => discardDraft(place)),
  });
  /** @type {(values: import("./drafts.js").Values, key: string) => Promise<void>} */
  async function publish({ text = "", visibility, kind }, key) {
    const body = {
      ...to,
      text,
      visibility,
      kind: kind?.toLowerCase() || undefined,
      mentions: mentionsIn(text),
    };
    /** @type {Post} */
    const post = await jsonOf(await send("POST", "v1/posts", { body, headers: { "Idempotency-Key": key } }));
    if (!signal.aborted) remember(post, nextVersion());
    announce("posted", post);
    refreshParents(post);
    // A quote can be written in a view that does not list it.
    if (to.quote_of) toast("Your quote is posted.");
  }
  // A reply for the whole thread would show a locked account's words to people who do not follow it.
  function narrowAudience() {
    if (audience.value !== "thread") return;
    audience.value = "followers";
    if (hasDraft(place)) form.dispatchEvent(new Event("input"));
  }
  on("locking", narrowAudience, signal);
  return withDraft(form, signal, { place, send: publish, onDone: onClose });
}

/** @param {object} to */
export const placeOfPost = (to) => `post ${JSON.stringify(to)}`;

/** @param {string} id */
export const placeOfEdit = (id) => `edit ${id}`;

export const PLACE_OF_PROFILE = "profile";

/**
 * @param {AbortSignal} signal
 * @param {Post} post
 * @param {() => void} onClose
 */
export function postEditor(signal, post, onClose) {
  const { post_id: id, visibility, reply_to } = post;
  /** @type {Visibility[]} */
  const others = visibility === "members" ? [] : ["public", "followers", "private"];
  const hasOtherContent = Boolean(post.media.length || post.data || post.app_data || post.external_id);
  const form = textForm(textArea("The post's text", { value: post.text ?? "", required: !hasOtherContent }), {
    max: MAX_TEXT,
    action: "Save",
    fields: [audienceChoice(reply_to ? [visibility, "thread", ...others] : [visibility, ...others])],
    onCancel: () => discardDraft(placeOfEdit(id)),
  });
  /** @param {import("./drafts.js").Values} values */
  async function save({ text, visibility }) {
    // An unchanged visibility is left out, so that it cannot undo a change that was made elsewhere.
    const body = { text: text || null, visibility: visibility === post.visibility ? undefined : visibility };
    post = await jsonOf(await send("PATCH", `v1/posts/${id}`, { body }));
    if (postOf(id)) remember(post, nextVersion());
    refreshParents(post);
  }
  return withDraft(form, signal, { place: placeOfEdit(id), isEdit: true, send: save, onDone: onClose });
}

/**
 * @param {AbortSignal} signal
 * @param {string | null} name
 * @param {() => void} onClose
 */
export function profileEditor(signal, name, onClose) {
  const text = h("input", {
    name: "text",
    value: name ?? "",
    placeholder: "Your name",
    ariaLabel: "Your name",
  });
  const form = textForm(text, {
    max: MAX_NAME,
    action: "Save",
    onCancel: () => discardDraft(PLACE_OF_PROFILE),
  });
  /** @param {import("./drafts.js").Values} values */
  async function save({ text }) {
    await send("PATCH", "v1/me", { body: { name: text?.trim() || null } });
    announce("viewsOutdated");
  }
  return withDraft(form, signal, { place: PLACE_OF_PROFILE, isEdit: true, send: save, onDone: onClose });
}
