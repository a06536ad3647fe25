// A list that loads its next page as the reader nears its end.

import { failure, fill, h, loading } from "./dom.js";
import { idOfCard, postCard } from "./post.js";
import { nextVersion } from "./store.js";

/** @typedef {import("./store.js").Post} Post */

/**
 * @template {{next_cursor: string | null}} Page
 * @param {AbortSignal} signal
 * @param {(cursor: string | null) => Promise<Page>} load
 * @param {(page: Page, asOf: number) => Node[]} draw
 * @param {Node} whenEmpty
 */
export function endlessList(signal, load, draw, whenEmpty) {
  const rows = h("div", { className: "posts" });
  const end = h("div", { className: "end" }, loading());
  /** @type {string | null} */
  let cursor = null;

  async function loadMore() {
    nearEnd.unobserve(end);
    fill(end, loading());
    try {
      const asOf = nextVersion();
      const page = await load(cursor);
      if (signal.aborted) return;
      rows.append(...draw(page, asOf));
      cursor = page.next_cursor;
      if (cursor) nearEnd.observe(end);
      else
        fill(end, h("div", { className: "empty" }, whenEmpty), h("p", { className: "last" }, "That is all."));
    } catch (error) {
      fill(end, failure(error, loadMore));
    }
  }

  const nearEnd = new IntersectionObserver((entries) => entries.at(-1)?.isIntersecting && loadMore(), {
    rootMargin: "600px",
  });
  signal.addEventListener("abort", () => nearEnd.disconnect());
  loadMore();
  return { rows, element: h("section", { className: "list card" }, rows, end) };
}

/**
 * A list of posts, in which each shows once.
 * @template {{items: Post[], next_cursor: string | null}} Page
 * @param {AbortSignal} signal
 * @param {(cursor: string | null) => Promise<Page>} load
 * @param {Node} whenEmpty
 * @param {(page: Page, number: number) => Node} [markOf] What stands above each page.
 */
export function postList(signal, load, whenEmpty, markOf) {
  let pages = 0;
  /** @param {string} id */
  const cardOf = (id) => rows.querySelector(`#post-${id}`);

  /** @type {(page: Page, asOf: number) => Node[]} */
  function draw(page, asOf) {
    const mark = markOf?.(page, ++pages);
    const cards = page.items
      .filter(({ post_id }) => !cardOf(post_id))
      .map((post) => postCard(signal, post, asOf));
    return mark && cards.length ? [mark, ...cards] : cards;
  }

  /**
   * Puts it above the first post that is older, which in a ranked feed is near the top. A post that is older
   * than all is left to the page that will bring it.
   * @param {Post} post
   * @param {number} asOf
   */
  function insert(post, asOf) {
    if (cardOf(post.post_id)) return;
    const cards = [...rows.querySelectorAll("article")];
    const older = cards.find((card) => BigInt(idOfCard(card)) < BigInt(post.post_id));
    if (older === cards[0]) rows.prepend(postCard(signal, post, asOf));
    else if (older) older.before(postCard(signal, post, asOf));
    else if (element.querySelector(".last")) rows.append(postCard(signal, post, asOf));
  }

  const { rows, element } = endlessList(signal, load, draw, whenEmpty);
  return { rows, element, cardOf, insert };
}
