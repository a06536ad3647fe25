// A channel, and its posts.

import { get } from "./api.js";
import { counted, fill, h, notice, tag } from "./dom.js";
import { on } from "./events.js";
import { filterOf } from "./filters.js";
import { composer } from "./forms.js";
import { postList } from "./list.js";
import { avatar } from "./names.js";
import { setRelation, writeButton } from "./relations.js";
import { nextVersion } from "./store.js";

/** @typedef {import("./api.js").Schemas} Schemas */

/**
 * @param {import("./navigation.js").View} view
 * @param {string} id
 */
export async function channel(view, id) {
  const { signal } = view;
  const path = `v1/channels/${encodeURIComponent(id)}`;
  const filter = filterOf(view.query);
  const head = h("div");

  async function drawHead() {
    /** @type {Schemas["Channel"]} */
    const found = await get(path);
    const { name, access, following, member } = found;
    const counts = [counted(found.post_count, "post"), counted(found.follower_count, "follower")];
    if (access !== "open") counts.push(counted(found.member_count, "member"));
    const look = { id: "follow", label: following ? "Unfollow" : "Follow", isPrimary: !following };
    fill(
      head,
      h("h1", {}, h("bdi", {}, name || `#${id}`)),
      h(
        "div",
        { className: "byline" },
        name && h("bdi", {}, `#${id}`),
        tag(`${access} channel`),
        member && tag("member"),
      ),
      h("p", { className: "quiet" }, counts.join(" · ")),
      h(
        "div",
        { className: "row" },
        writeButton(view, look, () => setRelation("channels", id, !following)),
      ),
    );
    return found;
  }
  const { access, member } = await drawHead();
  const redrawHead = () => drawHead().catch(() => {});

  /** @type {(cursor: string | null) => Promise<Schemas["ChannelFeed"]>} */
  const posts = (cursor) => get(`${path}/posts`, { cursor, ...filter.parameters });
  const list = postList(signal, posts, notice(filter.isSet ? "No post passes your filter" : "No posts yet"));
  view.onReturn(redrawHead);
  on(
    "posted",
    (post) => post.channels.includes(id) && filter.keeps(post) && list.insert(post, nextVersion()),
    signal,
  );
  on("posted", redrawHead, signal);
  on("deleted", redrawHead, signal);

  /** @type {Schemas["Visibility"][]} */
  const audiences = access === "private" ? ["members"] : ["public", "followers"];
  const form =
    access === "open" || member
      ? h(
          "div",
          { className: "card" },
          composer(signal, { label: "Post to this channel", to: { channels: [id] }, audiences }),
        )
      : h("p", { className: "quiet" }, "Only its members can post here.");
  return [
    h("section", { className: "profile card" }, avatar({ id, name: "#" }), head),
    form,
    filter.controls,
    list.element,
  ];
}
