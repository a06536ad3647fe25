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
  const replies = h("input", { type: "checkbox", id: "filter-replies", checked: shown.replies });
  const reposts = h("input", { type: "checkbox", id: "filter-reposts", checked: shown.reposts });
  const kinds = kindInput({
    id: "filter-kind",
    type: "search",
    value: kind,
    placeholder: "Any kind",
    ariaLabel: "Only this kind",
    pattern: ".*",
  });
  /** @param {Event} event */
  function apply(event) {
    event.preventDefault();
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
  }
  return h(
    "form",
    { className: "filters", ariaLabel: "Filters", onchange: apply, onsubmit: apply },
    h("label", {}, replies, "Replies"),
    h("label", {}, reposts, "Reposts"),
    kinds,
  );
}
