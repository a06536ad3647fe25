// Builds elements. Strings only ever become text, and the page's policy allows nothing else.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, properties = {}, ...children) {
  return fill(Object.assign(document.createElement(tag), properties), ...children);
}

/**
 * @template {Element} Parent
 * @param {Parent} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.flatMap((child) => child || []));
  return parent;
}

/** @param {string} selector */
export const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

/** @param {unknown} error */
export const explain = (error) => (error instanceof Error ? error.message : String(error));

let toastTimer = 0;

/** @param {string} text */
export function toast(text) {
  fill(find("#toast"), text);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(find("#toast")), 5000);
}

/**
 * A handler that runs once at a time, and shows its failure.
 * @param {() => unknown} action
 * @returns {(event: Event) => Promise<void>}
 */
export function guarded(action) {
  let isBusy = false;
  return async (event) => {
    event.preventDefault();
    if (isBusy) return;
    isBusy = true;
    try {
      await action();
    } catch (error) {
      toast(explain(error));
    } finally {
      isBusy = false;
    }
  };
}

/**
 * The second click of a double click is ignored, or it would undo what the first did.
 * @param {string} label
 * @param {() => unknown} action
 */
export function button(label, action, className = "") {
  const element = h("button", { type: "button", className }, label);
  const act = guarded(async () => {
    element.ariaBusy = "true";
    try {
      await action();
    } finally {
      element.ariaBusy = "false";
    }
  });
  element.onclick = (click) => click.detail > 1 || act(click);
  return element;
}

/**
 * Links of which one is the current view.
 * @param {[label: string, href: string, isCurrent: boolean][]} links
 */
export const tabs = (links) =>
  h(
    "div",
    { className: "switch" },
    ...links.map(([label, href, isCurrent]) => h("a", { href, ariaCurrent: String(isCurrent) }, label)),
  );

/** @param {string} text */
export const tag = (text) => h("bdi", { className: "tag" }, text);

/**
 * What stands where there is nothing to show.
 * @param {string} title
 * @param {Child[]} more
 */
export const notice = (title, ...more) =>
  h("div", { className: "notice", role: "status" }, h("strong", {}, title), ...more);

/**
 * @param {unknown} error
 * @param {() => unknown} retry
 */
export const failure = (error, retry) =>
  notice("That did not load", h("p", {}, explain(error)), button("Try again", retry));

export const loading = () => h("div", { className: "loading", role: "status", ariaLabel: "Loading" });

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} ms */
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
