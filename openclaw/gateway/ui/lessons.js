// The front page: what it has been taught, what waits for a yes or a no, and how to teach it more.

import { address } from "./address.js";
import { call, look } from "./api.js";
import { h } from "./dom.js";
import { discard, discardAll, namesAfter, recall, remember } from "./drafts.js";
import { justDropped, lessonCard, lessonFields } from "./lesson.js";
import { focusOn, FORGOTTEN, isPending, newest, page, refusalOf, submitting } from "./page.js";
import { capital, count, number, prose } from "./words.js";

const SUGGESTIONS_AT_FIRST = 5;
const GROUPS = {
  suggested: ["Suggested", "Waiting for your yes or no."],
  noted: ["Noted", "In force, as a note in each prompt that it fits."],
  learned: ["Learned", "Trained into the model itself."],
  dropped: ["Dropped", "No longer in force."],
};
const EXAMPLES = [
  { text: "Never use bullet points.", when: "" },
  { text: "Answer in French.", when: "I ask about travel" },
  { text: "Our staging server is called heron-2.", when: "" },
];
const TO_SAY = "From now on, never use bullet points.";

let lessons = null;
const unfolded = new Set();

export const title = () => "Lessons";

export const load = newest(
  () => look("api/lessons"),
  (loaded) => {
    lessons = loaded.lessons.toReversed();
    // An open editor holds the words of its lesson, which may have been forgotten from elsewhere.
    for (const [edited] of namesAfter("edit ").map((name) => name.split(" ")))
      if (!lessons.some(({ id }) => id === edited)) discardAll(`edit ${edited}`);
  },
);

addEventListener(FORGOTTEN, () => (lessons = null));

export function arrive() {
  justDropped.clear();
  page.render();
  const named = document.querySelector(".lesson[aria-current=true]");
  named?.focus({ preventScroll: true });
  named?.scrollIntoView({ block: "center" });
}

export function view() {
  if (!lessons) return [];
  const hasAny = lessons.some((lesson) => groupOf(lesson) !== "dropped");
  return h(
    "div.lessons",
    h(
      "header.heading",
      h("h2", "Lessons"),
      h("p.muted", hasAny ? capital(page.status.lessons_summary) : "Nothing has been taught yet"),
    ),
    h("aside", teaching(), hasAny && h("section.doing", h("h3.label", "Now"), h("p", prose(page.status.summary)))),
    h("div.list", !hasAny && howToTeach(), Object.keys(GROUPS).map(group)),
  );
}

/** One that has just been dropped stays where it was, so that a slip is one click from mended. */
const groupOf = ({ id, state }) => (state === "dropped" && justDropped.get(id)) || state;

/** Headings and cards are siblings, so that a card keeps its focus when it moves to another group. */
function group(state) {
  const all = lessons.filter((lesson) => groupOf(lesson) === state);
  if (!all.length) return null;
  const atFirst = { suggested: SUGGESTIONS_AT_FIRST, dropped: 0 }[state] ?? Infinity;
  const listed = all.filter(({ id }, index) => unfolded.has(state) || index < atFirst || id === address().item);
  const [name, meaning] = GROUPS[state];
  const toggle = () => {
    if (!unfolded.delete(state)) unfolded.add(state);
    page.render();
  };
  const more = state === "dropped" ? `Show ${count(all.length, "dropped lesson")}` : `Show all ${number(all.length)}`;
  return [
    listed.length > 0 && h("header.group", { key: state }, h("h3", name), h("p.muted", meaning)),
    listed.map((lesson) => lessonCard(lesson, lesson.id === address().item)),
    all.length > atFirst &&
      h(
        "button.quiet.fold",
        { key: `fold ${state}`, onclick: toggle, "aria-expanded": unfolded.has(state) },
        unfolded.has(state) ? "Show fewer" : more,
      ),
  ];
}

function teaching() {
  const teach = async () => {
    const [text, when] = [recall("teach text"), recall("teach when")];
    const lesson = await call("POST", "api/lessons", { text: text ?? "", when: when?.trim() || null });
    discard("teach text", text);
    discard("teach when", when);
    const isKnown = lessons?.some(({ id, state }) => id === lesson.id && state === lesson.state);
    return isKnown ? "It has that lesson already." : "Noted. It applies from the next message.";
  };
  return h(
    "form.teach.card",
    { onsubmit: submitting("teach", teach), "aria-labelledby": "teach-title" },
    h("h3", { id: "teach-title" }, "Teach it something"),
    lessonFields("teach"),
    refusalOf("teach"),
    h("button.primary", { "aria-disabled": isPending("teach") }, "Teach"),
  );
}

function howToTeach() {
  const example = ({ text, when }) => {
    const onclick = () => {
      remember("teach text", text);
      remember("teach when", when);
      focusOn(".teach button");
    };
    return h("button.example", { onclick }, text, when && h("span.muted", ` When ${when}.`));
  };
  const sayIt = () => void (recall("message") || remember("message", TO_SAY));
  const step = (name, ...rest) => h("li", h("div", h("h4", name), ...rest));
  const trains = page.status.trainer.learns_lessons !== false;
  return h(
    "section.welcome",
    h("h3", "Tell it once, and it remembers"),
    h(
      "ol",
      step(
        "Say what you want from now on",
        h("p.muted", "Write it here, or say it in any chat. Try one of these:"),
        h("div.examples", EXAMPLES.map(example)),
        h(
          "p.muted",
          "Or ",
          h("a", { href: "#chat", onclick: sayIt }, "say it in Chat"),
          prose(", or use `openclaw-rl teach`."),
        ),
      ),
      step(
        "It is noted at once",
        h("p.muted", "From your next message, the lesson goes into each prompt that it fits."),
      ),
      trains &&
        step(
          "Then it is learned",
          h(
            "p.muted",
            "It is trained into the weights, and checked. You then see a reply before and after, here.",
          ),
        ),
    ),
  );
}
