// The home feed's stream, which also keeps the badge live. EventSource cannot act as another user, since it
// sends no headers.

import { Refusal, send } from "./api.js";
import { refreshBadge, setBadge } from "./badge.js";
import { sleep } from "./dom.js";
import { HEARTBEAT_MS } from "./settings.js";

/**
 * An event is early if it happened before the stream first connected.
 * @typedef {(name: string, item: import("./api.js").Schemas["FeedItem"], isEarly: boolean) => void} OnEvent
 */

/** A network can drop a connection without telling either side. Two missed heartbeats show that it has. */
const SILENCE_MS = 2 * HEARTBEAT_MS + 2000;
const MAX_PAUSE_MS = 30_000;

/** The id of the last `reset`. A page that was read after it has all that the reset was about. */
let lastReset = 0n;

/**
 * Yields the `id`, `event` and `data` of each event or heartbeat.
 * @param {Response} answer
 */
async function* eventsOf({ body }) {
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; (chunk = (await reader?.read())?.value);) {
    const blocks = (rest + chunk).split("\n\n");
    rest = blocks.pop() ?? "";
    for (const lines of blocks.map((block) => block.split("\n"))) {
      yield ["id: ", "event: ", "data: "].map((field) =>
        lines.find((line) => line.startsWith(field))?.slice(field.length),
      );
    }
  }
}

/**
 * Resumes until the signal ends it. Without a `newestId`, the stream begins now.
 * @param {AbortSignal} signal
 * @param {{newestId?: string, filter?: Record<string, string>, onEvent?: OnEvent, onState?: (isLive: boolean) => void}} options
 */
export async function listen(signal, { newestId, filter, onEvent, onState } = {}) {
  const query = new URLSearchParams({ ...filter, notifications: "true" });
  if (newestId) query.set("since_id", BigInt(newestId) > lastReset ? newestId : String(lastReset));
  let isEarly = true;
  let lastId = "";
  let refusals = 0;
  while (!signal.aborted) {
    const connection = new AbortController();
    const open = AbortSignal.any([signal, connection.signal]);
    const close = () => connection.abort();
    // A browser has six connections to a host, so a hidden tab gives its own up.
    document.addEventListener("visibilitychange", close, { signal: open });
    addEventListener("offline", close, { signal: open });
    if (document.hidden) {
      await new Promise((resolve) => open.addEventListener("abort", resolve));
      continue;
    }
    let pauseMs = 1000;
    let silence = setTimeout(close, SILENCE_MS);
    try {
      const headers = { "Last-Event-ID": lastId };
      const answer = await send("GET", `v1/feed/home/stream?${query}`, { headers, signal: open });
      refusals = 0;
      onState?.(true);
      // The stream tells neither of earlier notifications nor of those that were read on another device.
      refreshBadge();
      for await (const [id, name, data] of eventsOf(answer)) {
        clearTimeout(silence);
        silence = setTimeout(close, SILENCE_MS);
        lastId = id ?? lastId;
        if (name === "reset") {
          lastReset = BigInt(lastId);
          refreshBadge();
        }
        if (name === "notification" && data) setBadge(JSON.parse(data).unread_count);
        else if (name && data) onEvent?.(name, JSON.parse(data), isEarly);
        // The first heartbeat follows all that was missed.
        else isEarly = false;
      }
    } catch (error) {
      // Whatever ended it, the answer is to resume. A server that keeps refusing is asked less and less often.
      if (error instanceof Refusal && error.status < 500)
        pauseMs = Math.min(1000 * 2 ** refusals++, MAX_PAUSE_MS);
      if (error instanceof Refusal) pauseMs = Math.max(pauseMs, error.retryAfterMs);
    } finally {
      clearTimeout(silence);
      close();
    }
    onState?.(false);
    await sleep(pauseMs + 2000 * Math.random());
  }
}
