// The filters of a list of posts. They are in the address, so a reload and Back keep them.

import { h } from "./dom.js";
import { kindInput } from "./forms.js";

/** @param {URLSearchParams} query */
export function filterOf(query) {
  /** The parameters for the API. @type {Record<string, string>} */
  const parameters = Object.fromEntries(
    [...query].filter(([name]) => ["kind", "replies", "reposts"].includes(name)),
  );
  const { kind, replies, reposts } = parameters;
  return {
    parameters,
    isSet: Object.keys(parameters).length > 0,
    /** Whether it keeps a post that the user has just written. @param {import("./store.js").Post} post */
    keeps: (post) =>
      (!kind || kind.split(",").includes(post.kind ?? "")) && !(replies === "false" && post.reply_to),
    controls: controls(kind ?? "", { replies: replies !== "false", reposts: reposts !== "false" }),
  };
}

/**
 * @param {string} kind
 * @param {{replies: boolean, reposts: boolean}} shown
 */
function controls(kind, shown) {
  const replies = h("input", { type: "checkbox", id: "filter-replies", defaultChecked: shown.replies });
  const reposts = h("input", { type: "checkbox", id: "filter-reposts", defaultChecked: shown.reposts });
  const kinds = kindInput({
    id: "filter-kind",
    type: "search",
    defaultValue: kind,
    placeholder: "Any kind",
    ariaLabel: "Only this kind",
    pattern: "[A-Za-z0-9_.,\\- ]*",
    title: "One or more kinds, like run, swim",
  });
  /** @param {Event} event */
  function apply(event) {
    event.preventDefault();
    if (!form.reportValidity()) return;
    const query = new URLSearchParams();
    const wanted = kinds.value
      .toLowerCase()
      .split(/[\s,]+/)
      .filter(Boolean)
      .join();
    if (wanted) query.set("kind", wanted);
    if (!replies.checked) query.set("replies", "false");
    if (!reposts.checked) query.set("reposts", "false");
    const [path] = (location.hash || "#/").split("?");
    location.hash = query.size ? `${path}?${query}` : `${path}`;
    // The new address gets a view of its own. This one is kept for Back, and must show its own filter.
    form.reset();
  }
  replies.onchange = reposts.onchange = apply;
  // A kind applies on Enter, or when it is cleared. If leaving the field applied it, a click elsewhere would be lost.
  kinds.oninput = (event) => kind && !kinds.value && !(event instanceof InputEvent) && apply(event);
  const form = h(
    "form",
    { className: "filters", ariaLabel: "Filters", onsubmit: apply },
    h("label", {}, replies, "Replies"),
    h("label", {}, reposts, "Reposts"),
    kinds,
  );
  return form;
}
