// What the parts of the page tell each other.

/**
 * @typedef {object} Events
 * @property {null} session Another user is signed in, or none.
 * @property {string} draftChanged The draft with this name has been changed, sent or discarded.
 * @property {null} locking The user is locking their account.
 * @property {import("./store.js").Post} posted The user has made this post.
 * @property {null} deleted The user has deleted a post.
 * @property {null} feedChanged The user has changed a follow, a mute or a block, so the feed may have other posts.
 * @property {{id: string, isUnfollow: boolean}} authorHidden The user has unfollowed, muted or blocked this user.
 * @property {null} viewsOutdated The views that are kept for going back may show what they no longer should.
 */

const target = new EventTarget();

/**
 * @template {keyof Events} Name
 * @param {Name} name
 * @param {Events[Name]} [detail]
 */
export const announce = (name, detail) => target.dispatchEvent(new CustomEvent(name, { detail }));

/**
 * @template {keyof Events} Name
 * @param {Name} name
 * @param {(detail: Events[Name]) => unknown} listener
 * @param {AbortSignal} [signal] It ends the listening.
 */
export const on = (name, listener, signal) =>
  target.addEventListener(name, (event) => listener(/** @type {CustomEvent} */ (event).detail), { signal });
