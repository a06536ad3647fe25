// What the nodes are doing, and controls to disturb them.

import { get, send } from "./api.js";
import { authorTable } from "./authors.js";
import { chart } from "./chart.js";
import { button, counted, explain, fill, h, sleep, toast } from "./dom.js";
import { Nodes, SOURCES } from "./nodes.js";

/** @typedef {import("./nodes.js").Reading} Reading */

/** With no answer for this long, the last figures no longer count as the present. */
const SILENT_MS = 6000;

/** @param {number} moment As `performance.now` gives it. */
const clockTime = (moment) => new Date(performance.timeOrigin + moment).toLocaleTimeString();

/**
 * @param {Reading} last
 * @param {boolean} keepsTimelines
 */
function faultsOf(last, keepsTimelines) {
  const buckets = counted(last.unreachableBuckets, "bucket");
  return [
    last.unreachableBuckets > 0 &&
      `Redis does not answer for ${buckets}. Their readers' feeds stay right, and are slower.`,
    last.workers === 0 &&
      keepsTimelines &&
      "No node delivers posts. Feeds stay right, and get slower until one with the role fanout or all runs.",
  ];
}

/** @param {Reading} node */
const faultsOfNode = ({ name, hasStore, overloadStep }) => [
  !hasStore && `${name} cannot reach the database. It refuses writes, and its reads are stale or refused.`,
  overloadStep > 0 && `${name} is overloaded, and at step ${overloadStep} of 4.`,
];

/**
 * @param {Reading} last
 * @param {import("./api.js").Schemas["Status"]["fanout"] | null} fanout
 */
function stateOfFanout(last, fanout) {
  if (last.isPaused) return "Fan-out is paused.";
  if (!last.hasStore) return "The state of fan-out is not known.";
  if (fanout?.mode === "pull") return "Every feed is merged when it is read, so there is no fan-out.";
  if (!last.workers || last.unreachableBuckets) return "Fan-out is held up.";
  const pulled = fanout ? `, with ${counted(fanout.pulled_authors, "pulled author")}` : "";
  return `Fan-out is running on ${counted(last.workers, "node")}${pulled}.`;
}

async function dropTimelines() {
  if (!confirm("Drop every timeline and cache? Feeds stay right, and are slower until they are rebuilt."))
    return;
  await send("DELETE", "v1/admin/timelines");
  toast("Dropped. Pages are merged until each timeline is rebuilt.");
}

/** @param {import("./navigation.js").View} view */
export function operations({ signal }) {
  const reads = chart("Feed reads", SOURCES, "/s");
  const latency = chart("Mean time a page", SOURCES, " ms");
  const lag = chart("Oldest undelivered post", ["small lane", "large lane"], " s");
  const nodes = new Nodes();
  const authors = authorTable();
  const opened = performance.now();
  const summary = h("p", { className: "quiet" }, "Loading…");
  const whose = h("p", { className: "quiet" });
  const faults = h("div", { className: "faults", role: "alert" });
  /** @type {Reading | null} */
  let last = null;
  /** @type {Parameters<typeof stateOfFanout>[1]} */
  let fanout = null;
  let scrapeError = "";
  /** A scrape that began before `at` may not have the operator's last change. */
  let pausing = { isPaused: false, at: 0 };

  const pause = button("Pause fan-out", async () => {
    const isPaused = !pausing.isPaused;
    await send("POST", `v1/admin/fanout/${isPaused ? "pause" : "resume"}`);
    pausing = { isPaused, at: performance.now() };
    drawState();
  });

  const isSilent = () => performance.now() - (last?.at ?? opened) > SILENT_MS;

  function drawState() {
    pause.textContent = pausing.isPaused ? "Resume fan-out" : "Pause fan-out";
    pause.className = pausing.isPaused ? "primary" : "";
    const current = isSilent() ? [] : nodes.current();
    const silence = `${scrapeError || "The server does not answer."} ${last ? `The last figures are from ${clockTime(last.at)}.` : ""}`;
    const found = isSilent()
      ? [silence]
      : [...current.flatMap(faultsOfNode), ...(last ? faultsOf(last, fanout?.mode !== "pull") : [])];
    const lines = found.filter(Boolean);
    // A screen reader says an alert again whenever it is drawn.
    if (faults.textContent !== lines.join("")) fill(faults, ...lines.map((line) => h("p", {}, line)));
    if (isSilent()) fill(summary, "The state of fan-out is not known.");
    else if (last) fill(summary, stateOfFanout({ ...last, isPaused: pausing.isPaused }, fanout));
    const names = current.map(({ name }) => name).join(", ");
    fill(
      whose,
      names &&
        `Reads and times are those of the ${current.length > 1 ? `${current.length} nodes that have` : "node that has"} answered: ${names}.`,
    );
  }

  /** The charts move by the clock, so that a server that has frozen leaves a gap. */
  function drawCharts() {
    const rated = isSilent()
      ? []
      : nodes.current().filter(({ pagesPerSecond }) => !pagesPerSecond.some(isNaN));
    /** @param {"pagesPerSecond" | "busyPerSecond"} part */
    const total = (part) =>
      SOURCES.map((_, index) =>
        rated.reduce((sum, node) => sum + (node[part][index] ?? 0), rated.length ? 0 : NaN),
      );
    const pages = total("pagesPerSecond");
    const busy = total("busyPerSecond");
    reads.add(pages);
    latency.add(pages.map((count, index) => (1000 * (busy[index] ?? NaN)) / (count || NaN)));
    lag.add(last && !isSilent() ? last.lag : [NaN, NaN]);
  }

  async function keepScraping() {
    for (; !signal.aborted; await sleep(1000)) {
      try {
        [last, scrapeError] = [await nodes.read(), ""];
        if (last.began > pausing.at) pausing.isPaused = last.isPaused;
      } catch (error) {
        scrapeError = explain(error);
      }
    }
  }

  async function keepReadingStatus() {
    let answeredAt = 0;
    // The pauses vary, or a balancer that takes two nodes in turn could send every scrape to the same one.
    for (; !signal.aborted; await sleep(1000 + 3000 * Math.random())) {
      const askedAt = performance.now();
      try {
        /** @type {import("./api.js").Schemas["Status"]} */
        const status = await get("v1/admin/status");
        [fanout, answeredAt] = [status.fanout, performance.now()];
        authors.update(fanout.costliest_authors, askedAt);
      } catch (error) {
        fill(
          authors.note,
          `${explain(error)} ${answeredAt ? `This table is from ${clockTime(answeredAt)}.` : ""}`,
        );
      }
    }
  }

  const timer = setInterval(() => [drawState, drawCharts].forEach((draw) => draw()), 1000);
  signal.addEventListener("abort", () => clearInterval(timer));
  keepScraping();
  keepReadingStatus();
  return [
    h(
      "div",
      { className: "heading" },
      h("div", {}, h("h1", {}, "Operations"), summary),
      h(
        "div",
        { className: "row" },
        pause,
        button("Drop all timelines", dropTimelines),
        h("a", { href: "docs", className: "link" }, "API reference"),
      ),
    ),
    faults,
    h("div", { className: "charts" }, reads.element, latency.element, lag.element),
    whose,
    authors.element,
  ];
}
