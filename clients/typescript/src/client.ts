import { FanlineError, backOff } from "./retry.js";
import { type FeedEvent, type NotificationEvent, type StreamOptions, resuming } from "./stream.js";
import type { Arguments, Item, ListRoute, Output, Route } from "./types.js";

export interface Options {
  /** Like `http://127.0.0.1:7410`. */
  url: string;
  /** A function is asked before each request, so it can renew the token. */
  token: string | (() => string | Promise<string>);
  /** Whom an admin token acts as. Leave it out for the token's own user; `undefined` is an error. */
  user?: string;
  /** How often a failed request is sent again; 4 by default. */
  retries?: number;
  /** For each try; 10,000 by default. */
  timeoutMs?: number;
  /** Another client's `position`. This one's reads then reflect all that the other has done and seen. */
  after?: string | undefined;
}

const RETRIES = 4;
/** Browsers and proxies resolve such a segment even if it is encoded, which leads to another route. */
const DOT_SEGMENT = /(^|^ext:|[/\\])\.\.?([/\\]|$)/;

type Parameters = Record<string, unknown>;

export class Fanline {
  readonly #options: Options;
  /** The clients that `as` makes share it. */
  #seen: { position: bigint };

  constructor(options: Options) {
    // Without the header, requests would act as the admin token's own user.
    if ("user" in options && (options.user ?? "") === "") {
      throw new TypeError(`user must be a user's id, not ${JSON.stringify(options.user)}`);
    }
    this.#options = { ...options, url: new URL(options.url).href.replace(/\/$/, "") };
    this.#seen = { position: BigInt(options.after ?? 0) };
  }

  /** The largest log position that an answer has named. Reads ask for it, so no region shows an older state. */
  get position(): string {
    return String(this.#seen.position);
  }

  /** A client whose admin token acts as this user. */
  as(user: string): Fanline {
    const other = new Fanline({ ...this.#options, user });
    other.#seen = this.#seen;
    return other;
  }

  /** Calls any route. A retry does nothing twice, since a new post is given an idempotency key. */
  async call<R extends Route>(route: R, ...[input]: Arguments<R>): Promise<Output<R>> {
    const { text } = await this.#call(route, (input ?? {}) as Parameters);
    return (text ? JSON.parse(text) : undefined) as Output<R>;
  }

  /** Follows a user. It gives `requested` if the account is locked, and its owner has yet to accept. */
  async follow(id: string): Promise<"following" | "requested"> {
    const { status } = await this.#call("PUT /v1/me/following/{id}", { id });
    return status === 202 ? "requested" : "following";
  }

  async #call(route: Route, { body, idempotencyKey, ...parameters }: Parameters) {
    const { retries = RETRIES, timeoutMs = 10_000 } = this.#options;
    const [method, template = ""] = route.split(" ");
    const [url, json] = [this.#url(template, parameters), JSON.stringify(body)];
    const headers = new Headers(body ? { "Content-Type": "application/json" } : {});
    if (route === "POST /v1/posts") {
      // Only a secure page has randomUUID, and a header's value is bytes.
      const key = String(idempotencyKey ?? crypto.getRandomValues(new Uint32Array(4)).join("-"));
      headers.set("Idempotency-Key", String.fromCharCode(...new TextEncoder().encode(key)));
    }
    const waitMs = Number(parameters.wait ?? 0) * 1000;
    for (let failures = 0; ; failures++) {
      try {
        const signal = AbortSignal.timeout(timeoutMs + waitMs);
        const answer = await this.#send(url, { method, headers, body: json, signal });
        return { status: answer.status, text: await answer.text() };
      } catch (error) {
        if (failures >= retries) throw error;
        await backOff(error, failures);
      }
    }
  }

  /** Every item of a list, fetching each page when it is reached. */
  async *items<R extends ListRoute>(route: R, ...[input]: Arguments<R>): AsyncGenerator<Item<R>> {
    for (let parameters = (input ?? {}) as Parameters; ;) {
      const page = await this.call(route, ...([parameters] as Arguments<R>));
      const { items, next_cursor: cursor } = page as { items: Item<R>[]; next_cursor: string | null };
      yield* items;
      if (!cursor) return;
      parameters = { ...parameters, cursor };
    }
  }

  /** The home feed's events, and with `notifications: true` also the user's notifications as they come. */
  stream(from: StreamOptions & { notifications: boolean }): AsyncGenerator<FeedEvent | NotificationEvent>;
  /**
   * The home feed's events, from a page's `newest_id`, an earlier event's `id`, or the first iteration.
   * Once connected, it resumes after any fault but a refusal, such as that of an expired token.
   */
  stream(from?: StreamOptions & { notifications?: false }): AsyncGenerator<FeedEvent>;
  stream(
    from: StreamOptions & { notifications?: boolean } = {},
  ): AsyncGenerator<FeedEvent | NotificationEvent> {
    const { sinceId, kind, replies, reposts, notifications } = from;
    const url = this.#url("/v1/feed/home/stream", {
      since_id: sinceId,
      kind,
      replies,
      reposts,
      notifications,
    });
    const connect = (lastId: string, signal: AbortSignal) =>
      this.#send(url, { headers: lastId ? { "Last-Event-ID": lastId } : {}, signal });
    return resuming(connect, this.#options.retries ?? RETRIES, from);
  }

  #url(template: string, parameters: Parameters): string {
    const path = template.replace(/\{(\w+)\}/g, (_, name: string) => {
      const value = String(parameters[name] ?? "");
      if (!value || DOT_SEGMENT.test(value)) {
        throw new RangeError(
          `${name} cannot be empty or have . or .. as a segment: ${JSON.stringify(value)}`,
        );
      }
      return encodeURIComponent(value);
    });
    const query = Object.entries(parameters).filter(
      ([name, value]) => value != null && !template.includes(`{${name}}`),
    );
    // A list repeats its parameter, because an id may have a comma in it.
    const pairs = query.flatMap(([name, value]) => [value].flat().map((one) => [name, String(one)]));
    return `${this.#options.url}${path}?${new URLSearchParams(pairs)}`;
  }

  async #send(url: string, request: RequestInit): Promise<Response> {
    const [{ token, user }, headers] = [this.#options, new Headers(request.headers)];
    headers.set("Authorization", `Bearer ${typeof token === "string" ? token : await token()}`);
    if (user !== undefined) headers.set("Fanline-User", encodeURIComponent(user));
    if (this.#seen.position > 0n) headers.set("Fanline-After", this.position);
    const answer = await fetch(url, { ...request, headers });
    const position = BigInt(answer.headers.get("Fanline-Position") ?? 0);
    if (position > this.#seen.position) this.#seen.position = position;
    if (!answer.ok) throw await FanlineError.of(answer);
    return answer;
  }
}
