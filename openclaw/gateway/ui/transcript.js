// One conversation as text.

import { STOPPED } from "./api.js";
import { h } from "./dom.js";
import { lessonsHeard, notesGiven } from "./loop.js";
import { codeText, text } from "./text.js";
import { verdictOf } from "./verdict.js";
import { prose, versionLink } from "./words.js";

/** `query` is a search, whose words are marked. */
export function turns(sessionId, generations, query) {
  return generations.map((generation, index) => {
    const { id, policy_version, superseded, answers, reply, next_state, finish_reason } = generation;
    const remarks = [superseded && "retried or rolled back", finish_reason === "length" && "cut at its length limit"];
    const [before, isLast] = [generations[index - 1], index === generations.length - 1];
    return h(
      "li.turn",
      { key: id },
      answers.map((each) => said(each, query)),
      beside(before && !before.next_state && lessonsHeard(before, "next_state"), lessonsHeard(generation, "request")),
      h(
        "div.said.model",
        h("span.who", versionLink(policy_version)),
        h(
          "div",
          replyText(reply, query),
          remarks.map((remark) => remark && h("p.remark.muted", `This reply was ${remark}.`)),
          notesGiven(generation),
          verdictOf(sessionId, generation, { query }),
        ),
      ),
      next_state && said(next_state, query),
      (next_state || isLast) && beside(lessonsHeard(generation, "next_state")),
    );
  });
}

/** A reply as it streams, or as it ended. */
export function liveReply(reply) {
  return [
    replyText(reply),
    !reply.done && !reply.error && h("span.writing.pulse", { role: "img", "aria-label": "Writing" }),
    reply.error && h(reply.error === STOPPED ? "p.remark.muted" : "p.remark.down", prose(reply.error)),
  ];
}

function replyText({ content, reasoning, tool_calls = [] }, query = "") {
  const field = ({ name, text: value }) => [h("dt", name), h("dd", codeText(value, query))];
  return [
    reasoning && h("details.reasoning", h("summary", "Reasoning"), h("div.muted", text(reasoning))),
    content && text(content, query),
    tool_calls.map(({ name, fields }) =>
      h("div.call", h("p", h("span.muted", "Calls "), h("code", name)), h("dl", fields.map(field))),
    ),
  ];
}

function said({ role, text: words }, query) {
  if (role === "tool") return h("div.said.tool", h("span.who", "Tool"), h("div", codeText(words, query)));
  if (role === "user") return h("div.said.user", h("span.who", "You"), h("div", text(words, query)));
  const remark = h("p.remark.muted", "This reply was stopped, or came from elsewhere.");
  return h("div.said.unkept", h("span.who", "Reply"), h("div", text(words, query), remark));
}

function beside(...notices) {
  const all = notices.flat().filter(Boolean);
  return all.length > 0 && h("div.said.notices", h("span"), h("div", all));
}
