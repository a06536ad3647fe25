// A list of posts that loads its next page as the reader nears its end.

import { failure, fill, h, loading, whenLeft } from "./dom.js";
import { postCard } from "./post.js";

/**
 * @template {{items: import("./post.js").Post[], next_cursor: string | null}} Page
 * @param {AbortSignal} signal
 * @param {(cursor: string | null) => Promise<Page>} load
 * @param {Node} whenEmpty
 * @param {(page: Page, number: number) => Node} [markOf] What stands above each page.
 */
export function endlessList(signal, load, whenEmpty, markOf) {
  const [posts, end] = [h("div", { className: "posts" }), h("div", { className: "end" }, loading())];
  /** @type {string | null} */
  let cursor = null;
  let pages = 0;

  async function loadMore() {
    nearEnd.unobserve(end);
    fill(end, loading());
    try {
      const page = await load(cursor);
      if (signal.aborted) return;
      const mark = markOf?.(page, ++pages);
      // The first page may hold a post that was written here while it loaded.
      for (const { post_id } of page.items) posts.querySelector(`#post-${post_id}`)?.remove();
      posts.append(...(mark && page.items.length ? [mark] : []), ...page.items.map((post) => postCard(post)));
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
  whenLeft(signal, () => nearEnd.disconnect());
  loadMore();
  return { posts, element: h("section", { className: "list card", ariaLabel: "Posts" }, posts, end) };
}
