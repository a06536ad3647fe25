// The home feed's stream, which also keeps the badge live. EventSource cannot act as another user, since it
// sends no headers.

import { send } from "./api.js";
import { refreshBadge, setBadge } from "./badge.js";
import { sleep } from "./dom.js";

/** The id of the last `reset`. A page that was read after it has all that the reset was about. */
let lastReset = 0n;

/**
 * Resumes until the signal ends it. An event is early if it happened before the stream first connected.
 * @param {string | null} newestId Without one, the stream begins now.
 * @param {AbortSignal} signal
 * @param {(name: string, item: import("./api.js").Schemas["FeedItem"], isEarly: boolean) => void} onEvent
 * @param {(isLive: boolean) => void} onState
 */
export async function listen(newestId, signal, onEvent = () => {}, onState = () => {}) {
  const query = new URLSearchParams({ notifications: "true" });
  if (newestId) query.set("since_id", BigInt(newestId) > lastReset ? newestId : String(lastReset));
  let isEarly = true;
  let lastId = "";
  while (!signal.aborted) {
    // A browser has six connections to a host, so a hidden tab gives its own up.
    const toggled = new AbortController();
    const open = AbortSignal.any([signal, toggled.signal]);
    document.addEventListener("visibilitychange", () => toggled.abort(), { signal: open });
    try {
      if (document.hidden) {
        await new Promise((resolve) => open.addEventListener("abort", resolve));
        continue;
      }
      const headers = { "Last-Event-ID": lastId };
      const { body } = await send("GET", `v1/feed/home/stream?${query}`, { headers, signal: open });
      onState(true);
      // The stream tells neither of earlier notifications nor of those that were read on another device.
      refreshBadge();
      const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
      let rest = "";
      for (let chunk; (chunk = (await reader?.read())?.value);) {
        const blocks = (rest + chunk).split("\n\n");
        rest = blocks.pop() ?? "";
        for (const lines of blocks.map((block) => block.split("\n"))) {
          const [id, name, data] = ["id: ", "event: ", "data: "].map((field) =>
            lines.find((line) => line.startsWith(field))?.slice(field.length),
          );
          lastId = id ?? lastId;
          if (name === "reset") {
            lastReset = BigInt(lastId);
            refreshBadge();
          }
          if (name === "notification" && data) setBadge(JSON.parse(data).unread_count);
          else if (name && data) onEvent(name, JSON.parse(data), isEarly);
          // The first heartbeat follows all that was missed.
          else isEarly = false;
        }
      }
    } catch {
      // Whatever ended it, the answer is to resume.
    } finally {
      toggled.abort();
    }
    onState(false);
    await sleep(1000 + 2000 * Math.random());
  }
}
