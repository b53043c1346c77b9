// The loop, where it happens: the lesson that a message became, and the notes that a reply got.

import { addressOf } from "./address.js";
import { call } from "./api.js";
import { h } from "./dom.js";
import { actionButton } from "./page.js";
import { icon } from "./shapes.js";
import { count } from "./words.js";

/** What a turn's words did to the lessons. `places` are those in it that count: request, next_state or feedback. */
export function lessonsHeard(generation, ...places) {
  return generation?.lessons.filter(({ said }) => places.includes(said)).map(notice);
}

export function notesGiven({ notes }) {
  if (!notes.length) return null;
  return h(
    "div.notes",
    h("span.muted", `Given ${count(notes.length, "note")}:`),
    h(
      "ul",
      notes.map((note) => h("li", link(note))),
    ),
  );
}

const link = ({ id, text }) => h("a", { href: addressOf("lessons", id), dir: "auto" }, text);

function notice(lesson) {
  const [news, ...buttons] = newsOf(lesson);
  return h(
    "div.heard",
    { key: `${lesson.id} ${lesson.effect}`, tabindex: -1, "data-state": lesson.state },
    icon("lesson"),
    h(
      "p",
      h("b", news, news.endsWith("?") ? " " : ": "),
      link(lesson),
      lesson.when && h("span.muted", " · ", h("bdi", lesson.when)),
    ),
    h("div.actions", buttons),
  );
}

function newsOf({ id, state, effect, replaced_by }) {
  const button = (label, method, route) =>
    actionButton("button", `${label} ${id}`, async () => void (await call(method, `api/lessons/${id}${route}`)), label);
  if (replaced_by) return ["Replaced since"];
  if (effect === "retracted")
    return state === "dropped" ? ["Dropped a lesson", button("Undo", "POST", "/accept")] : ["Kept after all"];
  if (state === "dropped") return ["Dropped", button("Put in force", "POST", "/accept")];
  if (state === "suggested")
    return ["Make this a lesson?", button("Accept", "POST", "/accept"), button("Drop", "DELETE", "")];
  if (effect === "repeated") return ["Said again, and in force", button("Drop", "DELETE", "")];
  return [state === "learned" ? "Learned" : "Noted as a lesson", button("Undo", "POST", "/undo")];
}
