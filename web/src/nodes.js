// What the nodes' metrics say. Behind a load balancer each scrape may come from another node, and each node
// counts for itself, so a rate is only ever taken between two scrapes of the same process.

import { send } from "./api.js";

export const SOURCES = ["precomputed", "merged"];

/** A node takes up to 3 s to answer while its store is down. */
const TIMEOUT_MS = 5000;
/** A node that has not answered for this long is left out, as it has probably been stopped. */
const FORGOTTEN_MS = 60_000;

async function scrape() {
  const began = performance.now();
  // It asks for no position, because a node that has lost its store may not have reached that.
  const options = { headers: { "Fanline-After": "0" }, signal: AbortSignal.timeout(TIMEOUT_MS) };
  const lines = (await (await send("GET", "metrics", options)).text()).split("\n");
  /** @param {string} name */
  const series = (name) => lines.filter((line) => line.match(/^\w+/)?.[0] === `fanline_${name}`);
  /** The sum of a metric's series that have the label, or NaN if the node has none. @param {string} name */
  function value(name, label = "") {
    const found = series(name).filter((line) => line.includes(label));
    return found.length ? found.reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0) : NaN;
  }
  /** @param {string} name */
  const bySource = (name) => SOURCES.map((source) => value(name, `source="${source}"`));
  return {
    name: series("node_start_time_seconds")[0]?.match(/name="(.*)"/)?.[1] ?? "",
    started: value("node_start_time_seconds"),
    began,
    at: performance.now(),
    pages: bySource("feed_seconds_count"),
    seconds: bySource("feed_seconds_sum"),
    hasStore: value("store_up") === 1,
    isPaused: value("fanout_paused") === 1,
    workers: value("fanout_workers"),
    unreachableBuckets: value("unreachable_buckets"),
    overloadStep: value("overload_step"),
    lag: ["small", "large"].map((lane) => value("fanout_oldest_pending_seconds", `lane="${lane}"`)),
  };
}

/** @typedef {Awaited<ReturnType<typeof scrape>> & {pagesPerSecond: number[], busyPerSecond: number[]}} Reading */

export class Nodes {
  /** Each process's last reading. @type {Map<string, Reading>} */
  #readings = new Map();

  async read() {
    const now = await scrape();
    const key = `${now.name} ${now.started}`;
    const before = this.#readings.get(key);
    /** The rates are NaN after a process's first scrape. @param {"pages" | "seconds"} part */
    const rate = (part) =>
      now[part].map(
        (total, index) => (1000 * (total - (before?.[part][index] ?? NaN))) / (now.at - (before?.at ?? NaN)),
      );
    const reading = { ...now, pagesPerSecond: rate("pages"), busyPerSecond: rate("seconds") };
    for (const [other, { at, name, started }] of this.#readings) {
      // Two nodes may also share a name. The older one then comes back with its next scrape, and stays.
      const hasRestarted = !before && name === now.name && started < now.started;
      if (hasRestarted || now.at - at > FORGOTTEN_MS) this.#readings.delete(other);
    }
    this.#readings.set(key, reading);
    return reading;
  }

  /** The readings that still stand for the present. The more nodes take turns, the longer each waits for its next. */
  current() {
    const since = performance.now() - TIMEOUT_MS * Math.max(this.#readings.size, 1.2);
    return [...this.#readings.values()]
      .filter(({ at }) => at > since)
      .sort((a, b) => a.name.localeCompare(b.name));
  }
}
