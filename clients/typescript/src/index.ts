export { Fanline, type Options } from "./client.js";
export { FanlineError } from "./retry.js";
export type { components, paths } from "./schema.js";
export type { FeedEvent, NotificationEvent, StreamOptions } from "./stream.js";
export { mintToken, type Claims } from "./token.js";
export type {
  Channel,
  Event,
  FeedItem,
  NewPost,
  Notification,
  NotificationType,
  Post,
  User,
} from "./types.js";
