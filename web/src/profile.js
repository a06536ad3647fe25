// A person, and their posts.

import { get, send } from "./api.js";
import { button, counted, fill, h, notice, tag } from "./dom.js";
import { hasDraft } from "./drafts.js";
import { announce, on } from "./events.js";
import { filterOf } from "./filters.js";
import { isKnown } from "./finder.js";
import { PLACE_OF_PROFILE, profileEditor } from "./forms.js";
import { postList } from "./list.js";
import { avatar } from "./names.js";
import { setRelation, writeButton } from "./relations.js";
import { actAs, session } from "./session.js";
import { nextVersion } from "./store.js";

/** @typedef {import("./api.js").Schemas["User"]} User */
/** @typedef {import("./navigation.js").View} View */

/**
 * @param {View} view
 * @param {User} user
 */
function relationButtons(view, { id, following, requested, blocking, muting }) {
  /** @type {(list: import("./relations.js").List, isIn: boolean, label: string) => Node} */
  const toggle = (list, isIn, label) =>
    writeButton(view, { id: list, label, isPrimary: label === "Follow" }, () => setRelation(list, id, !isIn));
  const follow = requested ? "Withdraw request" : following ? "Unfollow" : "Follow";
  function become() {
    history.pushState(null, "", "#/");
    actAs(id);
  }
  return [
    !blocking && toggle("following", following || requested, follow),
    toggle("mutes", muting, muting ? "Unmute" : "Mute"),
    toggle("blocks", blocking, blocking ? "Unblock" : "Block"),
    session()?.isAdmin && button("Act as them", become),
  ];
}

/**
 * @param {View} view
 * @param {User} user
 * @param {Element} slot Where the form opens.
 */
function ownButtons(view, { name, locked }, slot) {
  function edit() {
    fill(slot, profileEditor(view.signal, name, view.reload));
    slot.querySelector("input")?.focus();
  }
  if (hasDraft(PLACE_OF_PROFILE) && !slot.firstChild) edit();
  async function toggleLock() {
    if (locked && !confirm("Unlock your account? Everyone who has asked to follow you will be accepted."))
      return;
    // It is announced first, because the account may get locked although the answer is lost.
    if (!locked) announce("locking");
    await send("PATCH", "v1/me", { body: { locked: !locked } });
  }
  const lock = writeButton(
    view,
    { id: "lock", label: locked ? "Unlock account" : "Lock account" },
    toggleLock,
  );
  return [button("Edit profile", edit), lock];
}

/** @param {User} user */
function whyEmpty(user) {
  if (user.blocking) return "You have blocked them";
  if (user.id === session()?.user) return "No posts yet";
  if (user.locked && !user.following) return "Only followers see these posts";
  return isKnown(user) ? "No posts yet" : "Nobody has used this id yet";
}

/**
 * @param {View} view
 * @param {string} id
 */
export async function profile(view, id) {
  const { signal } = view;
  const path = `v1/users/${encodeURIComponent(id)}`;
  const filter = filterOf(view.query);
  const head = h("div");
  const slot = h("div");
  const isSelf = id === session()?.user;

  async function drawHead() {
    /** @type {User} */
    const user = await get(path);
    const counts = [
      counted(user.post_count, "post"),
      counted(user.follower_count, "follower"),
      `follows\u00a0${user.following_count.toLocaleString()}`,
    ];
    fill(
      head,
      h("h1", {}, h("bdi", {}, user.name || id)),
      h(
        "div",
        { className: "byline" },
        h("bdi", {}, `@${id}`),
        user.locked && tag("locked"),
        user.followed_by && tag("follows you"),
      ),
      h("p", { className: "quiet" }, counts.join(" · ")),
      h(
        "div",
        { className: "row" },
        ...(isSelf ? ownButtons(view, user, slot) : relationButtons(view, user)),
      ),
    );
    return user;
  }
  const user = await drawHead();
  const redrawHead = () => drawHead().catch(() => {});

  /** @type {(cursor: string | null) => Promise<import("./api.js").Schemas["PostList"]>} */
  const posts = (cursor) => get(`${path}/posts`, { cursor, ...filter.parameters });
  const list = postList(signal, posts, notice(filter.isSet ? "No post passes your filter" : whyEmpty(user)));
  view.onReturn(redrawHead);
  if (isSelf) {
    on("posted", (post) => filter.keeps(post) && list.insert(post, nextVersion()), signal);
    on("posted", redrawHead, signal);
    on("deleted", redrawHead, signal);
  }
  return [
    h("section", { className: "profile card" }, avatar(user), h("div", {}, head, slot)),
    filter.controls,
    list.element,
  ];
}
