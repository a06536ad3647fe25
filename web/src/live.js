// The home feed's stream. EventSource cannot act as another user, since it sends no headers.

import { send } from "./api.js";
import { sleep } from "./dom.js";

/**
 * Resumes until the signal ends it.
 * @param {string} since
 * @param {AbortSignal} signal
 * @param {(name: string, item: import("./api.js").Schemas["FeedItem"]) => void} onEvent
 * @param {(isLive: boolean) => void} onState
 */
export async function listen(since, signal, onEvent, onState) {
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
      const { body } = await send("GET", `v1/feed/home/stream?since_id=${since}`, { headers, signal: open });
      onState(true);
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
          if (name && data) onEvent(name, JSON.parse(data));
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
