// Find a conversation, read it, and forget it.

import { call, transcriptOf } from "./api.js";
import { h } from "./dom.js";
import { confirmForgetting, farewell } from "./forgetting.js";
import { act, isPending, newest, page } from "./page.js";
import { toneOf } from "./shapes.js";
import { describe, turns } from "./transcript.js";
import { ago, count, number, prose } from "./words.js";

const TYPING_MS = 200;
const SEARCHES_IN_A_ROW = 10;
const PAGE = 20; // turns
const REST = 10; // times as long as the open pages took to load

let query = "";
let cursors = []; // of the pages turned so far
let list = null;
let open = null; // {id, turn, pages by offset, session, gone, seen, restUntil}
let forgotten = null;
let typing;

const loadList = newest(fetchList, (loaded) => (list = loaded));

const loadOpen = newest(
  async () => [open, counts(), Date.now(), await fetchPages(open)],
  ([wanted, seen, started, pages]) => {
    keep(wanted, pages);
    Object.assign(wanted, { seen, restUntil: Date.now() + REST * (Date.now() - started) });
  },
);

/** Those that are shown. At first that is the one with the turn that a search found, or else the first. */
async function fetchPages({ id, turn, pages }) {
  const choices = pages.size ? [...pages.keys()].map((offset) => ({ offset })) : [{ turn }];
  const fetched = [];
  for (const choice of choices) fetched.push(await transcriptOf(id, { ...choice, limit: PAGE }));
  return fetched;
}

function keep(conversation, pages) {
  conversation.gone = pages.includes(null);
  if (conversation.gone) return conversation.pages.clear();
  for (const each of pages) conversation.pages.set(each.offset, each);
  conversation.session = pages.at(-1);
}

const counts = () => JSON.stringify(page.status?.turns);

/** The open pages are fetched again only when some turn has moved, and seldom if they are slow. */
const isStale = ({ seen, restUntil }) => !seen || (seen !== counts() && Date.now() > restUntil);

export async function load() {
  const searched = query && list?.asked === asked(); // a search reads shards, so it is not repeated
  await Promise.all([searched || loadList(), open && isStale(open) && loadOpen()]);
}

const asked = () => JSON.stringify([query, cursors.at(-1)]);

/** The gateway searches a bounded stretch at a time, which may hold nothing. */
async function fetchList() {
  const [mine, q] = [asked(), query];
  let found = { next: cursors.at(-1) ?? "" };
  for (let tries = 0; tries < SEARCHES_IN_A_ROW; tries++) {
    found = await call("GET", `api/sessions?${new URLSearchParams({ q, cursor: found.next })}`);
    if (found.sessions.length || !found.next || mine !== asked()) break;
  }
  return { ...found, asked: mine };
}

export function view() {
  if (!list) return [];
  if (!list.sessions.length && !query && !cursors.length && !forgotten) {
    const how = "`openclaw-rl connect` prints the settings for your client. Or ";
    const chat = h("a", { href: "#chat" }, "chat with the model here");
    return h("div.nothing", h("h2", "No conversations yet"), h("p.muted", prose(how), chat, "."));
  }
  return h(open || forgotten ? "div.browser.reading" : "div.browser", finder(), reader());
}

function finder() {
  const search = (event) => {
    clearTimeout(typing);
    typing = setTimeout(() => turnTo([], event.target.value.trim()), TYPING_MS);
  };
  const pager = (text, to) => h("button.quiet", { key: text, onclick: () => to && turnTo(to), "aria-disabled": !to }, text);
  const none = list.next ? "Nothing found so far. Older conversations may hold it." : "No conversation found.";
  return h(
    "section.finder",
    { "aria-label": "Conversations" },
    h("input", { type: "search", "aria-label": "Search", placeholder: "Search", maxlength: 200, oninput: search }),
    h("ul.sessions", list.sessions.map(entry)),
    !list.sessions.length && h("p.none.muted", { role: "status" }, none),
    (list.next || cursors.length > 0) &&
      h(
        "div.pager",
        pager("Newer", cursors.length > 0 && cursors.slice(0, -1)),
        pager("Older", list.next && list.asked === asked() && [...cursors, list.next]),
      ),
  );
}

function turnTo(pages, text = query) {
  [cursors, query] = [pages, text];
  page.refresh();
}

function entry({ session_id: id, title, match, turns, last_seen, rewards }) {
  const dots = rewards.map((reward) => h(`i.${toneOf(reward)}`));
  return h(
    "li",
    { key: id },
    h(
      "button.session",
      { onclick: () => read(id, match?.turn_id), "aria-current": id === open?.id },
      h("span.title", { dir: "auto" }, title || id),
      match && h("span.match.muted", { dir: "auto" }, match.text),
      h("span.facts.muted", h("span", count(turns, "turn"), " · ", ago(last_seen)), h("span.dots", dots)),
    ),
  );
}

async function read(id, turnId) {
  [open, forgotten] = [{ id, turn: turnId ?? "", pages: new Map() }, null];
  await page.refresh();
  const turn = [...document.querySelectorAll(".turn")].find(({ key }) => key === turnId);
  document.querySelector(".reader").focus({ preventScroll: true });
  (turn ?? document.body).scrollIntoView({ block: turn ? "nearest" : "start" });
}

function reader() {
  const back = () => {
    const entry = document.querySelector(".session[aria-current=true]");
    [open, forgotten] = [null, null];
    page.render();
    (entry ?? document.querySelector(".finder input"))?.focus();
  };
  const onkeydown = (event) => void (event.key === "Escape" && back());
  return h(
    "section.reader",
    { tabindex: -1, "aria-label": "Conversation", onkeydown },
    h("button.back.quiet", { onclick: back }, "← All conversations"),
    forgotten ? farewell(forgotten) : open ? conversation(open) : h("p.prompt.muted", "Choose a conversation."),
  );
}

function conversation(shown) {
  const { id, session, pages, gone } = shown;
  if (!pages.size) return h("p.prompt.muted", gone ? "This conversation is gone." : "Loading…");
  const offsets = [...pages.keys()].sort((a, b) => a - b);
  const [start, end] = [offsets[0], offsets.at(-1) + PAGE];
  const more = (when, offset, left) => {
    const fetch = async () => keep(shown, [await transcriptOf(id, { offset, limit: PAGE })]);
    const attributes = { key: when, onclick: () => act("more", fetch), "aria-disabled": isPending("more") };
    return left > 0 && h("button.load", attributes, `Show ${when} turns`, h("span.muted", ` · ${number(left)} more`));
  };
  const rated = () => {
    if (open) open.seen = null;
    list.asked = null;
  };
  return [
    h(
      "header",
      h("div", h("h2.text", { dir: "auto" }, id), h("p.muted", describe(session), " · ", ago(session.last_seen))),
      h("button", { onclick: () => confirmForgetting(id, afterForgetting), "aria-disabled": isPending("forget") }, "Forget…"),
    ),
    more("earlier", start - PAGE, start),
    h("ol.turns", { key: id }, turns(offsets.flatMap((offset) => pages.get(offset).generations), rated)),
    more("later", end, session.turns - end),
  ];
}

function afterForgetting(outcome, sessionIds) {
  [open, forgotten] = [null, outcome];
  list = { ...list, asked: null, sessions: list.sessions.filter(({ session_id }) => !sessionIds.includes(session_id)) };
  document.querySelector(".reader").focus();
}
