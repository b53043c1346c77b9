// One lesson: its words, where it applies and came from, how well it took, and what can be done with it.

import { call } from "./api.js";
import { AS_SERVED, comparison } from "./compare.js";
import { h } from "./dom.js";
import { discardAll, draft, recall, remember, sendOnEnter } from "./drafts.js";
import { actionButton, dismissRefusal, focusOn, isPending, refusalOf, submitting } from "./page.js";
import { bar } from "./shapes.js";
import { text } from "./text.js";
import { ago, capital, conversationLink, prose, versionLink } from "./words.js";

const KINDS = { fact: "A fact", retry: "A tool's retry" };

/** The state that each had before it was dropped on this visit. */
export const justDropped = new Map();

const editing = new Set();
const trying = new Set();

export const statePill = (state) => h(`span.pill.${state}`, capital(state));

/** What to do, and where. One that was forgotten has no words. */
export function lessonWords({ text: words, when }) {
  if (words === null) return h("p.muted", "A lesson that has been forgotten");
  const scope = when && [/^(when|whenever|if)\b/i.test(when) ? "" : "When ", h("bdi", when)];
  return h("div.words", text(words), h("p.scope", scope || "Always"));
}

/** The two fields of a lesson, whose drafts are kept under `name`. */
export function lessonFields(name) {
  return [
    h(
      "label",
      h("span", "What should it do, or know?"),
      h("textarea", {
        ...draft(`${name} text`),
        rows: 2,
        required: true,
        placeholder: "Give amounts in grams.",
        onkeydown: sendOnEnter,
      }),
    ),
    h(
      "label",
      h("span", "When? ", h("span.muted", "Leave empty for always")),
      h("input", { ...draft(`${name} when`), placeholder: "I ask about cooking" }),
    ),
  ];
}

export function lessonCard(lesson, isNamed) {
  const { id, state } = lesson;
  const attributes = { key: id, id: `lesson-${id}`, tabindex: -1, "aria-current": isNamed, "data-state": state };
  const isEdited = editing.has(id) || recall(`edit ${id} text`);
  return h(
    "article.lesson.card",
    attributes,
    isEdited ? editor(lesson) : h("div.head", lessonWords(lesson), statePill(state)),
    !isEdited && [
      progress(lesson),
      beforeAndAfter(lesson),
      trying.has(id) && comparison(`lesson ${id}`, [{ name: "base" }, AS_SERVED]),
      h("footer", origin(lesson), h("div.actions", actions(lesson))),
    ],
  );
}

function progress({ state, why, findings }) {
  const isMeasured = findings?.asked > 0 && state !== "dropped" && state !== "suggested";
  const meter = isMeasured && bar([state === "learned" ? "up" : "short", findings.obeyed / findings.asked]);
  return h("p.why", meter, h("span", prose(why)));
}

function beforeAndAfter({ state, findings }) {
  if (state !== "learned" || !findings?.request) return null;
  const side = (name, reply) => h(`div.${name}`, h("h4.label", capital(name)), text(reply));
  return h(
    "figure.proof",
    h("figcaption", h("span.muted", "Asked"), text(findings.request)),
    h(
      "div.pair",
      { title: "The start of each reply, to a request that was held back from training" },
      side("before", findings.before),
      side("after", findings.after),
    ),
  );
}

function origin({ kind, origin: how, conversations, source, created_at, learned_in }) {
  const quote = ({ words, title }) => h("li", h("q", { dir: "auto" }, words), title && [" in ", h("bdi", title)]);
  const facts = [
    KINDS[kind],
    how,
    ago(created_at),
    learned_in && h("span", "In the weights since ", versionLink(learned_in)),
  ];
  return h(
    "div.origin.muted",
    h(
      "p",
      facts.filter(Boolean).map((fact, index) => [index > 0 && " · ", fact]),
    ),
    h(
      "ul",
      conversations.map((each) => h("li", conversationLink(each))),
      source.imported?.evidence.slice(0, 2).map(quote),
    ),
  );
}

function actions(lesson) {
  const { id, state, kind } = lesson;
  const accept = async () => {
    await call("POST", `api/lessons/${id}/accept`);
    return "It is in force from the next message.";
  };
  const drop = async () => {
    await call("DELETE", `api/lessons/${id}`);
    justDropped.set(id, state);
  };
  if (state === "dropped") return actionButton("button", `accept ${id}`, accept, "Put in force");
  const edit = () => {
    editing.add(id);
    remember(`edit ${id} text`, lesson.text);
    remember(`edit ${id} when`, lesson.when);
    focusOn(`#lesson-${id} textarea`);
  };
  const tryIt = () => {
    if (!trying.delete(id)) trying.add(id);
    focusOn(`#lesson-${id} .comparison textarea`);
  };
  const hasWords = kind !== "retry";
  return [
    state === "suggested"
      ? actionButton("button.primary", `accept ${id}`, accept, "Accept")
      : hasWords && h("button", { key: "try", onclick: tryIt, "aria-expanded": trying.has(id) }, "Try it"),
    hasWords && h("button.edit", { onclick: edit }, "Edit"),
    actionButton("button", `drop ${id}`, drop, "Drop"),
  ];
}

function editor({ id, state }) {
  const name = `edit ${id}`;
  const close = () => {
    editing.delete(id);
    discardAll(name);
    dismissRefusal(name);
  };
  const save = async () => {
    await call("PUT", `api/lessons/${id}`, {
      text: recall(`${name} text`) ?? "",
      when: recall(`${name} when`)?.trim() || null,
    });
    close();
    return "Saved. It applies from the next message.";
  };
  const cancel = () => {
    close();
    focusOn(`#lesson-${id} .edit`);
  };
  return h(
    "form.editor",
    { onsubmit: submitting(name, save), "aria-label": "Edit the lesson" },
    lessonFields(name),
    state === "learned" && h("p.muted", "New words are a note at first, and are then trained in place of the old."),
    refusalOf(name),
    h(
      "div.actions",
      h("button.primary", { "aria-disabled": isPending(name) }, state === "suggested" ? "Save and accept" : "Save"),
      h("button", { type: "button", onclick: cancel }, "Cancel"),
    ),
  );
}
