// Read the conversation that the address names, a page at a time.

import { address, addressOf } from "./address.js";
import { transcriptOf } from "./api.js";
import { h } from "./dom.js";
import { discardAll } from "./drafts.js";
import { confirmForgetting, farewell } from "./forgetting.js";
import { actionButton, FORGOTTEN, isPending, newest } from "./page.js";
import { turns } from "./transcript.js";
import { draftsOf } from "./verdict.js";
import { ago, count, number, UNTITLED } from "./words.js";

const PAGE = 20; // turns

let open = null; // {id, turn, pages by offset, session, gone}
let forgotten = null; // {id, outcome}

addEventListener(FORGOTTEN, () => (open = null));

function wanted() {
  const {
    item: id,
    options: { turn = "" },
  } = address();
  if (id !== forgotten?.id) forgotten = null;
  if (id !== open?.id || turn !== open.turn) open = id && { id, turn, pages: new Map() };
  return open;
}

export const title = () => wanted()?.session?.title || null;

/** The pages that are shown. At first that is the one with the turn in the address, or else the first. */
export const load = newest(
  async () => {
    const [shown, pages] = [wanted(), []];
    if (!shown) return [];
    const choices = shown.pages.size ? [...shown.pages.keys()].map((offset) => ({ offset })) : [{ turn: shown.turn }];
    for (const choice of choices) pages.push(await transcriptOf(shown.id, { ...choice, limit: PAGE }));
    return [shown, pages];
  },
  ([shown, pages]) => shown && keep(shown, pages),
);

function keep(shown, pages) {
  Object.assign(shown, { gone: pages.includes(null), session: pages.at(-1) });
  if (shown.gone) {
    shown.pages.clear();
    discardAll(draftsOf(shown.id));
  } else for (const each of pages) shown.pages.set(each.offset, each);
}

export function arrive() {
  const turn = [...document.querySelectorAll(".turn")].find(({ key }) => key === open?.turn);
  document.querySelector(".reader")?.focus({ preventScroll: true });
  if (turn?.previousSibling || turn?.querySelector("mark"))
    (turn.querySelector("mark") ?? turn).scrollIntoView({ block: "center" });
}

export function view() {
  const [shown, all] = [wanted(), addressOf("conversations", null, { q: address().options.q })];
  const onkeydown = ({ key, target, isComposing }) => {
    if (key !== "Escape" || isComposing) return;
    if (target.matches("input")) target.closest(".reader").focus({ preventScroll: true });
    else location.hash = all;
  };
  return h(
    "section.reader",
    { tabindex: -1, "aria-label": "Conversation", onkeydown },
    h("a.back", { href: all }, "← All conversations"),
    !shown ? h("p.prompt.muted", "Choose a conversation.") : shown.pages.size ? conversation(shown) : absence(shown),
  );
}

function absence({ gone }) {
  if (forgotten) return farewell(forgotten.outcome);
  return h("p.prompt.muted", gone ? "There is no such conversation. It may have been forgotten." : "Loading…");
}

function conversation(shown) {
  const { id, session, pages } = shown;
  const offsets = [...pages.keys()].sort((a, b) => a - b);
  const [start, end] = [offsets[0], offsets.at(-1) + PAGE];
  const more = (when, offset, left) => {
    const fetch = async () => keep(shown, [await transcriptOf(id, { offset, limit: PAGE })]);
    return (
      left > 0 &&
      actionButton("button.load", when, fetch, [`Show ${when} turns`, h("span.muted", ` · ${number(left)} more`)])
    );
  };
  const forget = () => confirmForgetting(id, (outcome) => (forgotten = { id, outcome }));
  return [
    h(
      "header",
      h(
        "div",
        h("h2", { dir: "auto" }, session.title || UNTITLED),
        h(
          "p.muted",
          count(session.turns, "turn"),
          ` · ${session.closed_at ? "ended" : "live"} · `,
          ago(session.last_seen),
          " · ",
          h("bdi.id", id),
        ),
      ),
      h("button", { onclick: forget, "aria-disabled": isPending("erase") }, "Forget…"),
    ),
    more("earlier", start - PAGE, start),
    h(
      "ol.turns",
      { key: id },
      turns(
        id,
        offsets.flatMap((offset) => pages.get(offset).generations),
        address().options.q ?? "",
      ),
    ),
    more("later", end, session.turns - end),
  ];
}
