import { backOff } from "./retry.js";
import type { FeedItem, Lists, Notification } from "./types.js";

export type FeedEvent = { id: string } & (
  | { type: "post" | "update"; data: FeedItem }
  | { type: "delete"; data: { post_id: string } }
  | { type: "reset"; data: Record<string, never> }
);

/** Only a stream with `notifications: true` has these. `unread_count` is the badge. */
export interface NotificationEvent {
  id: string;
  type: "notification";
  data: Notification & { unread_count: number };
}

export interface StreamOptions {
  sinceId?: string;
  lastEventId?: string;
  /** Like `["run", "swim"]`. Give the stream the same three filters as the page that it follows. */
  kind?: string | Lists["kind"];
  replies?: boolean;
  reposts?: boolean;
  signal?: AbortSignal;
  /** Is told of each fault, such as one that it resumes after. */
  onError?: (error: unknown) => void;
}

/** Three heartbeats, by the server's default. */
const SILENCE_MS = 45_000;

type Connect = (lastId: string, signal: AbortSignal) => Promise<Response>;

/** Connects again, with the last id, for as long as that can help. */
export async function* resuming(
  connect: Connect,
  firstRetries: number,
  { lastEventId: lastId = "", signal, onError }: StreamOptions,
): AsyncGenerator<FeedEvent | NotificationEvent> {
  let retries = firstRetries;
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
      retries = Infinity;
      const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
      let rest = "";
      for (let chunk; reader && (chunk = (await patiently(reader.read())).value); failures = 0) {
        const blocks = (rest + chunk).split("\n\n");
        rest = blocks.pop() ?? "";
        for (const lines of blocks.map((block) => block.split("\n"))) {
          const [id = lastId, type, data] = ["id: ", "event: ", "data: "].map((field) =>
            lines.find((line) => line.startsWith(field))?.slice(field.length),
          );
          if (signal?.aborted) return;
          lastId = id;
          if (type && data) yield { id, type, data: JSON.parse(data) } as FeedEvent | NotificationEvent;
        }
      }
    } catch (error) {
      if (signal?.aborted) return;
      onError?.(error);
      if (failures >= retries) throw error;
      cause = error;
    } finally {
      signal?.removeEventListener("abort", close);
      close();
    }
    await backOff(cause, failures, signal);
  }
}
