// The table of the costliest authors, and their modes.

import { jsonOf, send } from "./api.js";
import { explain, fill, guarded, h, sleep, toast } from "./dom.js";
import { sourceMeantBy } from "./finder.js";
import { channelLink, profileLink } from "./names.js";

/** @typedef {import("./api.js").Schemas["AuthorStatus"]} Author */

/** Arrow keys pass through modes on the way to the one that is meant, so a choice is saved after a pause. */
const SETTLE_MS = 400;

/**
 * @param {{id: string, channel: boolean}} author
 * @param {string} mode
 */
async function setMode({ id, channel }, mode) {
  const path = `v1/admin/${channel ? "channels" : "authors"}/${encodeURIComponent(id)}/mode`;
  /** @type {Author} */
  const saved = await jsonOf(await send("PUT", path, { body: { mode } }));
  toast(`The next post ${channel ? "to #" : "by "}${id} will be ${saved.effective}ed.`);
  return saved;
}

/** @param {string} ariaLabel */
const modeChoice = (ariaLabel) =>
  h("select", { ariaLabel }, ...["auto", "push", "pull"].map((mode) => h("option", {}, mode)));

/** @param {Author} author */
const nameOf = ({ id, channel }) => (channel ? `#${id}` : id);

/** @param {Author} author */
function authorRow(author) {
  const choice = modeChoice(`Mode of ${nameOf(author)}`);
  const followers = h("td");
  const writes = h("td");
  const route = h("td");
  /** A status that was asked for before this moment may not have the last change. It is infinite during a save. */
  let savedAt = 0;

  function draw() {
    fill(followers, author.follower_count.toLocaleString());
    fill(writes, author.daily_writes.toLocaleString());
    fill(route, h("span", { className: `tag ${author.effective}` }, `${author.effective}ed`));
    choice.value = author.mode;
  }

  choice.onchange = async () => {
    if (savedAt === Infinity) return;
    savedAt = Infinity;
    fill(route, "Saving…");
    try {
      for (let wanted = choice.value; wanted !== author.mode; wanted = choice.value) {
        await sleep(SETTLE_MS);
        if (choice.value === wanted) author = await setMode(author, wanted);
      }
    } catch (error) {
      toast(explain(error));
    }
    savedAt = performance.now();
    draw();
  };

  /** @type {(latest: Author, askedAt: number) => void} */
  function update(latest, askedAt) {
    if (askedAt < savedAt) return;
    author = latest;
    draw();
  }
  const link = h("a", { href: (author.channel ? channelLink : profileLink)(author.id) }, nameOf(author));
  return { update, element: h("tr", {}, h("td", {}, link), followers, writes, route, h("td", {}, choice)) };
}

function anyAuthor() {
  const id = h("input", { placeholder: "Author", ariaLabel: "Any author's id", required: true });
  const choice = Object.assign(modeChoice("Their mode"), { value: "pull" });
  const onsubmit = guarded(async () => setMode(await sourceMeantBy(id.value), choice.value));
  return h("form", { className: "row", onsubmit }, id, choice, h("button", {}, "Set mode"));
}

export function authorTable() {
  /** @type {Map<string, ReturnType<typeof authorRow>>} */
  let rows = new Map();
  const body = h("tbody");
  const note = h("p", { className: "quiet" }, "Loading…");

  /** @type {(authors: Author[], askedAt: number) => void} */
  function update(authors, askedAt) {
    const latest = authors.map((author) => {
      const key = JSON.stringify([author.id, author.channel]);
      const row = rows.get(key) ?? authorRow(author);
      row.update(author, askedAt);
      return /** @type {const} */ ([key, row]);
    });
    fill(note, !authors.length && "Nobody with followers has posted lately.");
    // Rows neither move nor go while the operator is using one.
    if (body.contains(document.activeElement)) return;
    rows = new Map(latest);
    fill(body, ...latest.map(([, row]) => row.element));
  }

  const heads = ["Author", "Followers", "Writes a day", "Posts are", "Mode"].map((name) => h("th", {}, name));
  const table = h("table", {}, h("thead", {}, h("tr", {}, ...heads)), body);
  const parts = [
    h("h2", {}, "Costliest authors"),
    note,
    h("div", { className: "scrolls" }, table),
    anyAuthor(),
  ];
  return { update, note, element: h("section", { className: "authors card" }, ...parts) };
}
