// A person, and their posts.

import { get, send } from "./api.js";
import { button, counted, h, notice } from "./dom.js";
import { endlessList } from "./list.js";
import { avatar } from "./post.js";
import { actAs, session } from "./session.js";

/**
 * @param {AbortSignal} signal
 * @param {string} id
 * @param {() => void} reload
 */
export async function profile(signal, id, reload) {
  const path = `v1/users/${encodeURIComponent(id)}`;
  /** @type {import("./api.js").Schemas["User"]} */
  const user = await get(path);
  /** @type {(cursor: string | null) => Promise<import("./api.js").Schemas["PostList"]>} */
  const posts = (cursor) => get(`${path}/posts`, { cursor });
  /** @type {(list: string, isIn: boolean, label: string, className?: string) => Node} */
  const toggle = (list, isIn, label, className) =>
    button(
      label,
      () => send(isIn ? "DELETE" : "PUT", `v1/me/${list}/${encodeURIComponent(id)}`).then(reload),
      className,
    );

  const { following, requested, blocking, muting, locked } = user;
  const [isSelf, isTied] = [id === session()?.user, following || requested];
  const follow = requested ? "Withdraw request" : following ? "Unfollow" : "Follow";
  const become = () => {
    history.pushState(null, "", "#/");
    actAs(id);
  };
  const actions = h(
    "div",
    { className: "row" },
    !blocking && toggle("following", isTied, follow, isTied ? "" : "primary"),
    toggle("mutes", muting, muting ? "Unmute" : "Mute"),
    toggle("blocks", blocking, blocking ? "Unblock" : "Block"),
    session()?.isAdmin && button("Act as them", become),
  );
  const counts = [
    counted(user.post_count, "post"),
    counted(user.follower_count, "follower"),
    `follows ${user.following_count.toLocaleString()}`,
  ];
  const isClosed = locked && !following && !isSelf;
  const why = blocking
    ? "You have blocked them"
    : isClosed
      ? "Only followers see these posts"
      : "No posts yet";
  return [
    h(
      "section",
      { className: "profile card" },
      avatar(user),
      h(
        "div",
        {},
        h("h1", {}, h("bdi", {}, user.name || id)),
        h(
          "div",
          { className: "byline" },
          h("bdi", {}, `@${id}`),
          locked && h("span", { className: "tag" }, "locked"),
          user.followed_by && h("span", { className: "tag" }, "follows you"),
        ),
        h("p", { className: "quiet" }, counts.join(" · ")),
        !isSelf && actions,
      ),
    ),
    endlessList(signal, posts, notice(why)).element,
  ];
}
