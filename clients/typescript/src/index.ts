export { Fanline, type Options } from "./client.js";
export { FanlineError } from "./retry.js";
export type { components, paths } from "./schema.js";
export type { FeedEvent, StreamOptions } from "./stream.js";
export { mintToken, type Claims } from "./token.js";
export type { Channel, FeedItem, NewPost, Post, User } from "./types.js";
