import { backOff } from "./retry.js";
import type { FeedItem } from "./types.js";

export type FeedEvent = { id: string } & (
  | { type: "post" | "update"; data: FeedItem }
  | { type: "delete"; data: { post_id: string } }
  | { type: "reset"; data: Record<string, never> }
);

/** Three heartbeats, by the server's default. */
const SILENCE_MS = 45_000;

type Connect = (lastId: string, signal: AbortSignal) => Promise<Response>;

/** Connects again, with the last id, for as long as that can help. */
export async function* resuming(
  connect: Connect,
  lastId: string,
  signal?: AbortSignal,
): AsyncGenerator<FeedEvent> {
  for (let failures = 0; !signal?.aborted; failures++) {
    const connection = new AbortController();
    const close = () => connection.abort();
    const patiently = <T>(wait: Promise<T>) => {
      const timer = setTimeout(close, SILENCE_MS);
      return wait.finally(() => clearTimeout(timer));
    };
    signal?.addEventListener("abort", close);
    let cause: unknown;
    try {
      const { body } = await patiently(connect(lastId, connection.signal));
      const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
      let rest = "";
      for (let chunk; reader && (chunk = (await patiently(reader.read())).value); failures = 0) {
        const blocks = (rest + chunk).split("\n\n");
        rest = blocks.pop() ?? "";
        for (const lines of blocks.map((block) => block.split("\n"))) {
          const [id = lastId, type, data] = ["id: ", "event: ", "data: "].map((field) =>
            lines.find((line) => line.startsWith(field))?.slice(field.length),
          );
          lastId = id;
          if (type && data) yield { id, type, data: JSON.parse(data) } as FeedEvent;
        }
      }
    } catch (error) {
      cause = error;
    } finally {
      signal?.removeEventListener("abort", close);
      close();
    }
    await backOff(cause, failures, signal);
  }
}
