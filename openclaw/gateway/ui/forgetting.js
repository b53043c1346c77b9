// Forget a conversation: show all that will go, ask, and erase no more than was shown.

import { call, sessionPath } from "./api.js";
import { h, patch } from "./dom.js";
import { act, page } from "./page.js";
import { count, prose, versionName } from "./words.js";

const NAMED_VERSIONS = 8;

/** `done` gets the outcome, and the ids of the sessions that lost turns. */
export function confirmForgetting(id, done, hasChanged = false) {
  const [dialog, place] = ["forget", "forget-list"].map((name) => document.getElementById(name));
  const yes = dialog.querySelector(".danger");
  let shown;
  const forget = async () => {
    try {
      const outcome = await call("DELETE", `${sessionPath(id)}?expect=${shown.token}`);
      done(outcome, shown.conversations.map(({ session_id }) => session_id));
    } catch (error) {
      if (error.status !== 409) throw error;
      confirmForgetting(id, done, true);
    }
  };
  const onclose = () => {
    if (dialog.open) return;
    patch(place); // the titles are conversation text too
    if (dialog.returnValue) act("forget", forget);
  };
  // The dialog may be closed, and even opened anew, before the answer comes.
  const isAsking = () => dialog.open && dialog.onclose === onclose;
  const preview = async () => {
    try {
      shown = await call("GET", sessionPath(id, "forget-preview"));
    } catch (error) {
      if (isAsking()) dialog.close();
      throw error;
    }
    if (!isAsking()) return;
    patch(place, hasChanged && h("p.down", "Nothing was erased, because this list has changed."), inventory(shown));
    yes.disabled = false;
  };
  patch(place, h("p.muted", "Finding all that holds its words…"));
  yes.disabled = true;
  Object.assign(dialog, { returnValue: "", onclose });
  dialog.showModal();
  act(Symbol("preview"), preview);
}

function inventory({ turns, conversations, lessons, damaged_files, versions }) {
  const item = (name, what) => h("li", h("span.text", { dir: "auto" }, name), h("span.muted", what));
  const why = conversations.length > 1 ? `, in ${conversations.length} conversations that repeat each other's words` : "";
  return [
    h("p", `${count(turns, "turn")} will go${why}:`),
    h(
      "ul",
      conversations.map(({ session_id, title, turns }) => item(title || session_id, count(turns, "turn"))),
      lessons.map(({ text }) => item(text, "a lesson that came from it")),
      damaged_files.map((path) => item(path, "a damaged file")),
    ),
    versions.length > 0 && learners(versions),
  ];
}

function learners(versions) {
  const names = versions.slice(0, NAMED_VERSIONS).map((name, index) => [index > 0 && ", ", versionName(name)]);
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
