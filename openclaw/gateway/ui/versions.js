// The versions, what the gate said of each, and the way back to an older one.

import { call } from "./api.js";
import { h } from "./dom.js";
import { act, isPending, page } from "./page.js";
import { bar, icon } from "./shapes.js";
import { ago, capital, count, number, percent, prose, versionName } from "./words.js";

const AT_FIRST = 5;
const COLUMNS = ["Version", "Made", "Trained on", "Approval", "Gate"];

let showAll = false;

export function versionList({ versions, current, previous, total, base }) {
  const listed = versions.filter(({ name }, index) => showAll || index < AT_FIRST || [current, previous].includes(name));
  const rows = [...listed, { name: "base", standing: "accepted", kept: true, ...base }];
  const serving = rows.findIndex(({ name }) => name === current);
  const toggle = () => {
    showAll = !showAll;
    page.render();
  };
  const all = total > versions.length ? `Show the latest ${versions.length} of ${number(total)}` : `Show all ${total}`;
  return h(
    "section.versions",
    h(
      "header",
      h("h2.label", { id: "versions-title" }, "Versions"),
      versions.length > AT_FIRST && h("button.quiet", { onclick: toggle }, showAll ? "Show fewer" : all),
    ),
    h(
      "table",
      { "aria-labelledby": "versions-title" },
      h("thead", h("tr", COLUMNS.map((name) => h("th", { scope: "col" }, name)), h("td"))),
      h("tbody", rows.map((version, index) => row(version, index - serving))),
    ),
  );
}

/** `age` is 0 for the version that serves, and above 0 for an older one. */
function row(version, age) {
  const { name, created_at, turns, lessons, dropped_lessons, method, origin, standing, taken_back, approval } = version;
  const isBase = name === "base";
  const how = origin === "replay" ? `${method}, replay` : method;
  const dropped = dropped_lessons?.length ? `, ${number(dropped_lessons.length)} dropped` : "";
  const taught = lessons?.length ? count(lessons.length, "lesson") + dropped : !isBase && count(turns, "turn");
  return h(
    "tr",
    { key: name, "aria-current": age === 0 },
    h("th", { scope: "row" }, versionName(name), taken_back && h("span.taken-back.muted", "Taken back")),
    h("td.made.muted", !isBase && ago(created_at)),
    h("td.lesson", isBase ? h("span.muted", "No adapter") : [taught, h("span.muted", ` · ${how}`)]),
    h("td.approval", standing === "accepted" ? share(approval) : h("span.muted", "Never served")),
    h("td.gate", !isBase && gate(version)),
    h("td.action", action(version, age)),
  );
}

function share({ approved, disapproved, rate }) {
  if (rate === null) return h("span.muted", "No verdicts");
  const of = `${number(approved)} of ${number(approved + disapproved)}`;
  return h("span.share", bar(["up", rate]), h("span.figure", percent(rate)), h("span.muted", of));
}

function gate({ standing, checks, objection }) {
  if (standing === "candidate") return h("span.muted", "Not checked yet");
  if (!checks.length) return h("span.muted", capital(standing));
  const mark = (passed) => h(passed ? "span.up" : "span.down", icon(passed ? "passed" : "failed"));
  const finding = ({ name, passed, detail }) =>
    h("li", mark(passed), h("span", h("b", `${capital(name.replaceAll("_", " "))}: `), prose(detail)));
  const outcome = objection ? `Rejected: ${objection}` : `Passed ${count(checks.length, "check")}`;
  return h("details", h("summary", mark(!objection), h("span", prose(outcome))), h("ul.checks", checks.map(finding)));
}

/** The button of the version that serves stays a button, so that the focus has somewhere to stay. */
function action({ name, standing, kept, taken_back, other_model }, age) {
  if (standing === "rejected") return null;
  if (age === 0) return h("button.serving", { key: "serve", "aria-disabled": true }, "Serving");
  if (other_model) return h("span.muted", { title: other_model }, "Earlier model");
  if (!kept) return h("span.muted", "Files removed");
  const goesBack = age > 0 && standing === "accepted" && !taken_back;
  const [text, label] = goesBack ? ["Roll back", `Roll back to ${name}`] : ["Promote", `Promote ${name}`];
  const serve = () =>
    act(`serve ${name}`, async () => {
      if (goesBack) await call("POST", "api/rollback", { version: name });
      else await call("POST", `api/versions/${encodeURIComponent(name)}/promote`);
      return `Now serving ${name}.`;
    });
  const waiting = isPending(`serve ${name}`);
  return h(
    "button",
    { key: "serve", onclick: serve, "aria-label": label, "aria-disabled": waiting },
    waiting && standing === "candidate" ? "Checking…" : text,
  );
}
