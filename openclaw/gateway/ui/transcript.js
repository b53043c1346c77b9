// One conversation as text.

import { h } from "./dom.js";
import { verdictOf } from "./verdict.js";
import { count, number, versionName } from "./words.js";

const FOLD_AT = 1500;

export function turns(generations, rated) {
  return generations.map((generation) => {
    const { id, policy_version, superseded, answers, reply, next_state, finish_reason } = generation;
    const notes = [superseded && "retried or rolled back", finish_reason === "length" && "cut at its length limit"];
    return h(
      "li.turn",
      { key: id },
      answers.map(said),
      h(
        "div.said.model",
        h("span.who", versionName(policy_version)),
        h(
          "div",
          replyText(reply),
          notes.map((note) => note && h("p.note.muted", `This reply was ${note}.`)),
          verdictOf(generation, rated),
        ),
      ),
      next_state && said(next_state),
    );
  });
}

export function replyText({ content, reasoning, tool_calls = [] }) {
  return [
    reasoning && h("details.reasoning", h("summary", "Reasoning"), h("p.text.muted", { dir: "auto" }, reasoning)),
    content && folded("p", content),
    tool_calls.map((call) => folded("pre", `${call.name}(${JSON.stringify(call.arguments)})`)),
  ];
}

function said({ role, text }) {
  const [who, tag] = role === "tool" ? ["Tool", "pre"] : ["You", "p"];
  return h(`div.said.${role}`, h("span.who", who), h("div", folded(tag, text)));
}

function folded(tag, text) {
  const part = (piece) => h(`${tag}.text`, { dir: "auto" }, piece);
  if (text.length < 2 * FOLD_AT) return part(text);
  const cut = text.slice(0, FOLD_AT).search(/\s\S*$/) + 1 || FOLD_AT;
  const more = h("summary", `${number(text.length - cut)} more characters`);
  return [part(text.slice(0, cut)), h("details.more", more, part(text.slice(cut)))];
}

export const describe = ({ turns, closed_at }) => `${count(turns, "turn")} · ${closed_at ? "ended" : "live"}`;
