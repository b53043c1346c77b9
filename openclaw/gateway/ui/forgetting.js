// Forget a conversation, and say what became of all that came from it.

import { call, sessionPath } from "./api.js";
import { confirm, going } from "./confirm.js";
import { h } from "./dom.js";
import { discardAll } from "./drafts.js";
import { FORGOTTEN, page } from "./page.js";
import { draftsOf } from "./verdict.js";
import { count, prose, shortName } from "./words.js";

const NAMED_VERSIONS = 8;

/** `done` gets the outcome. */
export function confirmForgetting(id, done) {
  confirm({
    title: "Forget this conversation?",
    warning:
      "The text is erased from the ledger, the search index, the shards and the logs. This cannot be undone. " +
      "Lessons that came only from it go too. Versions that were trained on it keep what they learned.",
    verb: "Forget it",
    preview: () => call("GET", sessionPath(id, "forget-preview")),
    list: inventory,
    erase: async ({ token, conversations, lessons }) => {
      done(await call("DELETE", `${sessionPath(id)}?expect=${token}`));
      for (const { session_id } of conversations) discardAll(draftsOf(session_id));
      for (const lesson of lessons) discardAll(`edit ${lesson.id}`);
      dispatchEvent(new Event(FORGOTTEN));
    },
  });
}

function inventory({ turns, conversations, lessons, damaged_files, versions }) {
  const why =
    conversations.length > 1 ? `, in ${conversations.length} conversations that repeat each other's words` : "";
  return [
    h("p", `${count(turns, "turn")} will go${why}:`),
    h(
      "ul",
      conversations.map(({ session_id, title, turns }) => going(title || session_id, count(turns, "turn"))),
      lessons.map(({ text }) => going(text, "a lesson that came from it")),
      damaged_files.map((path) => going(path, "a damaged file")),
    ),
    versions.length > 0 && learners(versions),
  ];
}

function learners(versions) {
  const names = versions
    .slice(0, NAMED_VERSIONS)
    .map((name, index) => [index > 0 && ", ", h("b", { title: name }, shortName(name))]);
  const rest = versions.length > names.length && ` and ${versions.length - names.length} more`;
  return h("p", names, rest, " learned from it.");
}

export function farewell({ turns, versions }) {
  const person = page.status?.person ?? "default";
  const whose = person === "default" ? "" : ` --person ${person}`;
  const remedy =
    "A lesson leaves the weights with the next version. For anything else, roll back to an earlier version, " +
    `or train a new one without it: \`openclaw-rl replay${whose}\`.`;
  return h(
    "div.nothing",
    { role: "status" },
    h("h2", `Forgot ${count(turns, "turn")}`),
    versions.length ? [learners(versions), h("p.muted", prose(remedy))] : h("p.muted", "No version learned from it."),
  );
}
