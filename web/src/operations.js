// What the node is doing, and controls to disturb it.

import { get, send } from "./api.js";
import { chart } from "./chart.js";
import { button, counted, explain, fill, guarded, h, sleep, toast } from "./dom.js";
import { profileLink } from "./post.js";

/** @typedef {import("./api.js").Schemas} Schemas */

const SOURCES = ["precomputed", "merged"];

/** Each source's pages and their seconds so far. */
async function scrape() {
  const lines = (await (await send("GET", "metrics")).text()).split("\n");
  /** @param {string} part */
  const totals = (part) =>
    SOURCES.map((source) =>
      lines
        .filter(
          (line) => line.startsWith(`fanline_feed_seconds_${part}{`) && line.includes(`source="${source}"`),
        )
        .reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0),
    );
  return { at: performance.now() / 1000, pages: totals("count"), seconds: totals("sum") };
}

/**
 * @param {string} id
 * @param {string} mode
 */
async function setMode(id, mode) {
  const answer = await send("PUT", `v1/admin/authors/${encodeURIComponent(id)}/mode`, { body: { mode } });
  toast(`The next post by ${id} will be ${(await answer.json()).effective}ed.`);
}

/**
 * @param {string} ariaLabel
 * @param {string} mode
 */
const modeChoice = (ariaLabel, mode) =>
  h(
    "select",
    { ariaLabel },
    ...["auto", "push", "pull"].map((it) => h("option", { selected: it === mode }, it)),
  );

/** @param {Schemas["AuthorStatus"]} author */
function authorRow({ id, follower_count, daily_writes, effective, mode }) {
  const choice = modeChoice(`Mode of ${id}`, mode);
  choice.onchange = guarded(() => setMode(id, choice.value));
  const cells = [
    h("a", { href: profileLink(id) }, id),
    follower_count.toLocaleString(),
    daily_writes.toLocaleString(),
    h("span", { className: `tag ${effective}` }, `${effective}ed`),
    choice,
  ];
  return h("tr", {}, ...cells.map((cell) => h("td", {}, cell)));
}

function anyAuthor() {
  const id = h("input", { placeholder: "Author", ariaLabel: "Any author's id", required: true });
  const choice = modeChoice("Their mode", "pull");
  const onsubmit = guarded(() => setMode(id.value, choice.value));
  return h("form", { className: "row", onsubmit }, id, choice, h("button", {}, "Set mode"));
}

/** @param {AbortSignal} signal */
export function operations(signal) {
  const reads = chart("Feed reads", SOURCES, "/s");
  const latency = chart("Mean time a page", SOURCES, " ms");
  const lag = chart("Oldest undelivered post", ["small lane", "large lane"], " s");
  const [summary, rows] = [h("p", { className: "quiet" }, "Loading…"), h("tbody")];
  let [isPaused, shownAuthors] = [false, ""];
  const pause = button("Pause fan-out", async () => {
    await send("POST", `v1/admin/fanout/${isPaused ? "resume" : "pause"}`);
    await refreshStatus();
  });
  const drop = button("Drop all timelines", async () => {
    if (!confirm("Drop every timeline and cache? Feeds stay right, and are slower until they are rebuilt."))
      return;
    await send("DELETE", "v1/admin/timelines");
    toast("Dropped. Pages are merged until each timeline is rebuilt.");
  });

  async function refreshStatus() {
    /** @type {Schemas["Status"]} */
    const { fanout } = await get("v1/admin/status");
    isPaused = fanout.paused;
    pause.textContent = isPaused ? "Resume fan-out" : "Pause fan-out";
    pause.className = isPaused ? "primary" : "";
    const state = isPaused ? "Fan-out is paused" : `Fan-out is running on ${counted(fanout.workers, "node")}`;
    summary.textContent = `${state}, with ${counted(fanout.pulled_authors, "pulled author")}. Whatever you do here, the feed stays right.`;
    // Rows are drawn anew only if that takes no control from under the operator.
    const authors = fanout.costliest_authors;
    const modes = JSON.stringify(authors.map(({ id, effective, mode }) => [id, effective, mode]).sort());
    if (modes !== shownAuthors || !rows.contains(document.activeElement)) {
      const focused = rows.contains(document.activeElement) && document.activeElement?.ariaLabel;
      const none = h(
        "tr",
        {},
        h("td", { colSpan: 5, className: "quiet" }, "Nobody with followers has posted lately."),
      );
      fill(rows, ...authors.map(authorRow), !authors.length && none);
      [...rows.querySelectorAll("select")].find((choice) => choice.ariaLabel === focused)?.focus();
      shownAuthors = modes;
    }
    return fanout.lanes;
  }

  async function keepWatching() {
    /** @type {Awaited<ReturnType<typeof scrape>> | undefined} */
    let last;
    for (; !signal.aborted; await sleep(1000)) {
      try {
        const [now, { small, large }] = await Promise.all([scrape(), refreshStatus()]);
        /** @type {(part: "pages" | "seconds", index: number) => number} */
        const more = (part, index) => Math.max((now[part][index] ?? NaN) - (last?.[part][index] ?? NaN), 0);
        reads.add(SOURCES.map((_, index) => more("pages", index) / (now.at - (last?.at ?? NaN))));
        latency.add(
          SOURCES.map((_, index) => (1000 * more("seconds", index)) / (more("pages", index) || NaN)),
        );
        lag.add([small, large].map((lane) => lane.oldest_pending_ms / 1000));
        last = now;
      } catch (error) {
        summary.textContent = `${explain(error)} Trying again…`;
        [reads, latency, lag].forEach(({ add }) => add([NaN, NaN]));
      }
    }
  }

  keepWatching();
  const heads = ["Author", "Followers", "Writes a day", "Posts are", "Mode"].map((name) => h("th", {}, name));
  return [
    h(
      "div",
      { className: "heading" },
      h("div", {}, h("h1", {}, "Operations"), summary),
      h("div", { className: "row" }, pause, drop),
    ),
    h("div", { className: "charts" }, reads.element, latency.element, lag.element),
    h(
      "section",
      { className: "authors card" },
      h("h2", {}, "Costliest authors"),
      h("div", { className: "scrolls" }, h("table", {}, h("thead", {}, h("tr", {}, ...heads)), rows)),
      anyAuthor(),
    ),
  ];
}
