// Find a conversation. The search, and the conversation that is open, are in the address.

import { address, addressOf } from "./address.js";
import { look } from "./api.js";
import { h } from "./dom.js";
import { FORGOTTEN, newest, page } from "./page.js";
import * as reader from "./reader.js";
import { toneOf } from "./shapes.js";
import { excerpt } from "./text.js";
import { ago, count, prose, UNTITLED } from "./words.js";

const TYPING_MS = 200;

let list = null; // {sessions, next, unindexed, query, cursor}
let paging = { query: "", cursors: [] }; // of the pages turned so far
let typed = null; // what the search box holds until the address has it
let typing;
let lastOpened = null;

const query = () => address().options.q ?? "";
const cursors = () => (paging.query === query() ? paging.cursors : []);

export const title = () => reader.title() ?? "Conversations";

const loadList = newest(
  async () => {
    const asked = { q: query().slice(0, 200), cursor: cursors().at(-1) ?? "" };
    return { ...(await look(`api/sessions?${new URLSearchParams(asked)}`)), query: asked.q, cursor: asked.cursor };
  },
  (loaded) => (list = loaded),
);

export const load = () => Promise.all([loadList(), reader.load()]);

addEventListener(FORGOTTEN, () => list && (list.sessions = []));

export function arrive() {
  if (address().item) reader.arrive();
  else [...document.querySelectorAll(".sessions li")].find(({ key }) => key === lastOpened)?.firstChild.focus();
  lastOpened = address().item;
}

export function view() {
  if (!list) return [];
  const isReading = Boolean(address().item);
  if (!list.sessions.length && !list.query && !list.cursor && typed === null && !isReading) {
    const how = "`openclaw-rl connect` prints the settings for your client. Or ";
    const chat = h("a", { href: "#chat" }, "chat with the model here");
    return h("div.nothing", h("h2", "No conversations yet"), h("p.muted", prose(how), chat, "."));
  }
  return h(isReading ? "div.browser.reading" : "div.browser", finder(), reader.view());
}

function finder() {
  const pager = (text, to) =>
    h("button.quiet", { key: text, onclick: () => to && turnTo(to), "aria-disabled": !to }, text);
  const isCurrent = list.query === query() && list.cursor === (cursors().at(-1) ?? "");
  const box = {
    type: "search",
    "aria-label": "Search",
    placeholder: "Search all that was said",
    maxlength: 200,
    dir: "auto",
  };
  return h(
    "section.finder",
    { "aria-label": "Conversations" },
    h("input", { ...box, value: typed ?? query(), oninput: search }),
    h(
      "p.none.muted",
      { role: "status" },
      !list.sessions.length && list.query && "No conversation holds those words. ",
      list.unindexed && `${count(list.unindexed, "turn")} not searched yet: the index is catching up.`,
    ),
    h("ul.sessions", list.sessions.map(entry)),
    (list.next || list.cursor) &&
      h(
        "div.pager",
        pager("Newer", cursors().length > 0 && cursors().slice(0, -1)),
        pager("Older", list.next && isCurrent && [...cursors(), list.next]),
      ),
  );
}

function search(event) {
  typed = event.target.value;
  clearTimeout(typing);
  typing = setTimeout(() => {
    const { view: name, item, options } = address();
    if (name === "conversations") history.replaceState(null, "", addressOf(name, item, { ...options, q: typed }));
    typed = null;
    turnTo([]);
  }, TYPING_MS);
}

function turnTo(pages) {
  paging = { query: query(), cursors: pages };
  page.refresh();
}

function entry({ session_id: id, title: name, match, turns, last_seen, rewards }) {
  const href = addressOf("conversations", id, { q: query(), turn: match?.turn_id });
  return h(
    "li",
    { key: id },
    h(
      "a.session",
      { href, "aria-current": id === address().item },
      h("span.title", { dir: "auto" }, name || UNTITLED),
      match && h("span.match.muted", { dir: "auto" }, excerpt(match)),
      h(
        "span.about.muted",
        h("span", count(turns, "turn"), " · ", ago(last_seen)),
        h(
          "span.dots",
          rewards.map((reward) => h(`i.${toneOf(reward)}`)),
        ),
      ),
    ),
  );
}
