// What each route takes and gives, by the generated schema.

import type { components, paths } from "./schema.js";

type Schemas = components["schemas"];
export type Channel = Schemas["Channel"];
export type Event = Schemas["Event"];
export type FeedItem = Schemas["FeedItem"];
export type NewPost = Schemas["NewPost"];
export type Notification = Schemas["Notification"];
export type NotificationType = Schemas["NotificationType"];
export type Post = Schemas["Post"];
export type Problem = Schemas["Problem"];
export type User = Schemas["User"];

type Method = "get" | "post" | "put" | "patch" | "delete";
type Operations = {
  [Path in keyof paths]: {
    [M in Method]: paths[Path][M] extends { responses: unknown }
      ? [`${Uppercase<M>} ${Path}`, paths[Path][M]]
      : never;
  }[Method];
}[keyof paths];
type Routes = { [Operation in Operations as Operation[0]]: Operation[1] };

/** Like `GET /v1/users/{id}`. Those that answer with text are left out. */
export type Route = Exclude<keyof Routes, "GET /metrics" | "GET /v1/feed/home/stream">;

type Json<Of> = Of extends { content: { "application/json": infer Body } } ? Body : undefined;
type Part<Of, Name> = Name extends keyof Of
  ? [Of[Name]] extends [undefined]
    ? unknown
    : NonNullable<Of[Name]>
  : unknown;

/** So that a `next_cursor` can be passed as it is. */
type OrNull<Of> = { [Name in keyof Of]: undefined extends Of[Name] ? Of[Name] | null : Of[Name] };

/** These take a list as well as a text with commas. */
export interface Lists {
  ids: readonly string[];
  kind: readonly string[];
  type: readonly NotificationType[];
}
type OrList<Of> = { [Name in keyof Of]: Name extends keyof Lists ? Of[Name] | Lists[Name] : Of[Name] };

/** Parameters of the path and of the query, side by side, and the body. */
export type Input<R extends Route> = Part<Routes[R]["parameters"], "path"> &
  OrList<OrNull<Part<Routes[R]["parameters"], "query">>> &
  (Routes[R] extends { requestBody: infer Body } ? { body: Json<Body> } : unknown) & {
    idempotencyKey?: string;
  };

export type Arguments<R extends Route> =
  Record<never, never> extends Input<R> ? [input?: Input<R>] : [input: Input<R>];

export type Output<R extends Route> = Json<
  Routes[R]["responses"][keyof Routes[R]["responses"] & (200 | 201 | 202 | 204)]
>;

export type ListRoute = { [R in Route]: Output<R> extends { next_cursor: unknown } ? R : never }[Route];
export type Item<R extends ListRoute> = Output<R> extends { items: (infer One)[] } ? One : never;
