// One version: what it learned and from where, what the gate found, and the way to have it serve.

import { addressOf } from "./address.js";
import { call } from "./api.js";
import { comparison } from "./compare.js";
import { h } from "./dom.js";
import { lessonWords, statePill } from "./lesson.js";
import { actionButton, isPending, page } from "./page.js";
import { outcomeMark } from "./shapes.js";
import { text } from "./text.js";
import { ago, conversationLink, count, number, prose, versionLink } from "./words.js";

export const placePill = (place) =>
  place !== "Earlier" && h(`span.pill.${{ Serving: "learned", Rejected: "rejected" }[place] ?? "dropped"}`, place);

export const gateLine = ({ gate }) => h("span.gate", outcomeMark(gate.outcome), h("span", gate.summary));

export function approvalOf({ approved, disapproved }) {
  const rated = approved + disapproved;
  return (
    rated > 0 &&
    h("span.muted", `${number(approved)} of ${number(rated)} rated ${rated === 1 ? "reply" : "replies"} approved`)
  );
}

export function serveButton({ name, label, action, standing, kept }) {
  if (!action) return !kept && standing !== "rejected" && h("span.muted.removed", "Files removed");
  const serve = async () => {
    const suggested = page.status.lessons.suggested;
    if (action === "rollback") await call("POST", "api/rollback", { version: name });
    else await call("POST", `api/versions/${encodeURIComponent(name)}/promote`);
    await page.refresh();
    const lost = page.status.lessons.suggested - suggested;
    return `Now serving ${label}.${lost > 0 ? ` ${count(lost, "lesson")} went back to being suggested.` : ""}`;
  };
  const [words, spoken] =
    action === "rollback" ? ["Roll back", `Roll back to ${label}`] : ["Promote", `Promote ${label}`];
  const isChecked = standing === "candidate" && isPending(`serve ${name}`);
  return actionButton("button.serve", `serve ${name}`, serve, isChecked ? "Checking…" : words, {
    "aria-label": spoken,
  });
}

/** `choices` are the versions that can be asked a question. */
export function versionPage(version, choices) {
  const { name, label, parent, parent_label, place, summary, created_at, method, origin, standing, approval } = version;
  const section = (title, ...content) => h("section", { key: title }, h("h3.section", title), ...content);
  const lessons = (title, listed) => listed.length > 0 && section(title, h("ul.held", listed.map(heldLesson)));
  const usable = (wanted) => choices.find((choice) => choice.name === wanted);
  const canBeAsked = version.kept && standing !== "rejected" && !version.other_model;
  return [
    h(
      "header.heading.opened",
      h("div", h("h2", { title: name }, label), placePill(place)),
      serveButton(version),
      h("p", summary, ", on top of ", versionLink(parent, parent_label), "."),
      h(
        "p.small.muted",
        h("span", ago(created_at), ` · ${method}${origin === "replay" ? ", in a replay" : ""} · ${name}`),
        approvalOf(approval),
      ),
    ),
    lessons(standing === "rejected" ? "What it tried to learn" : "What it learned", version.learned),
    lessons("What it left out", version.unlearned),
    version.conversations.length > 0 && section("From these conversations", sources(version)),
    section(
      "What the gate found",
      h("p.verdict-line", gateLine(version)),
      h("ul.findings", version.findings.map(finding)),
    ),
    canBeAsked &&
      section(
        "Ask it beside another",
        comparison(name, [usable(parent) ?? { name: "base" }, { name, label }], choices),
      ),
    lessons("It also holds", version.kept_lessons),
  ];
}

function heldLesson(lesson) {
  const link =
    lesson.state &&
    h(
      "a",
      { href: addressOf("lessons", lesson.id), "aria-label": `Open the lesson, now ${lesson.state}` },
      statePill(lesson.state),
    );
  return h("li.card.head", { key: lesson.id }, lessonWords(lesson), link);
}

function sources({ conversations, more_conversations: more }) {
  return h(
    "ul.sources",
    conversations.map((each) => h("li", conversationLink(each))),
    more > 0 && h("li.muted", `and ${number(more)} more`),
  );
}

function finding({ outcome, title, detail, lesson, replies }, index) {
  const says = h(
    "div",
    h("b", title),
    lesson && h("p.title", { dir: "auto" }, lesson),
    detail && h("p.muted", prose(detail)),
  );
  if (!replies.length) return h("li", { key: index }, h("div.says", outcomeMark(outcome), says));
  const reply = ({ request, reply: words, faulty }) =>
    h(
      faulty ? "li.faulty" : "li",
      h("div.muted", text(request)),
      h("div", words.trim() ? text(words) : h("p.muted", "No reply"), faulty && h("p.down", "Counted against it")),
    );
  const opener = h("span.opener.muted", replies.length === 1 ? "1 reply" : `${replies.length} replies`);
  return h(
    "li",
    { key: index },
    h(
      "details",
      { open: outcome === "failed" },
      h("summary.says", outcomeMark(outcome), says, opener),
      h("ul.replies", replies.map(reply)),
    ),
  );
}
