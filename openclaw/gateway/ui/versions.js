// The versions: the line that leads to the one that serves, and those that are off it.

import { address, addressOf } from "./address.js";
import { look, lookFor } from "./api.js";
import { AS_SERVED, comparison } from "./compare.js";
import { h } from "./dom.js";
import { focusOn, FORGOTTEN, newest, page } from "./page.js";
import { approvalOf, gateLine, placePill, serveButton, versionPage } from "./version.js";
import { ago, count, number } from "./words.js";

const [AT_FIRST, MOST] = [20, 1000];
const LESSONS_NAMED = 3;

let listed = null;
let opened = null; // {name, version}, whose version is null if there is no such
let limit = AT_FIRST;

export const title = () => (address().item && opened?.version?.label) || "Versions";

export const load = newest(
  () => {
    const name = address().item;
    return Promise.all([
      look(`api/versions?limit=${limit}`),
      name,
      name && lookFor(`api/versions/${encodeURIComponent(name)}`),
    ]);
  },
  ([all, name, version]) => ([listed, opened] = [all, { name, version }]),
);

addEventListener(FORGOTTEN, () => ([listed, opened] = [null, null]));

export function arrive() {
  if (address().options.ask) focusOn(".comparison textarea");
}

export function view() {
  const name = address().item;
  if (!listed || (name && opened.name !== name)) return [];
  if (!name) return overview();
  const back = h("a.back", { href: "#versions" }, "← All versions");
  if (opened.version) return h("div.versions", { key: name }, back, versionPage(opened.version, choices()));
  return h("div.nothing", h("h2", "There is no such version"), back);
}

/** All that can be asked a question. */
function choices() {
  const usable = listed.versions.filter(
    ({ kept, standing, other_model }) => kept && standing !== "rejected" && !other_model,
  );
  return [AS_SERVED, ...usable.map(({ name, label }) => ({ name, label })), { name: "base" }];
}

function overview() {
  const { versions, line, current, total } = listed;
  const byName = new Map(versions.map((version) => [version.name, version]));
  const others = versions.filter(({ name }) => !line.includes(name));
  const more = () => {
    limit = Math.min(5 * limit, MOST);
    page.refresh();
  };
  const serving = byName.get(current);
  return h(
    "div.versions",
    h(
      "header.heading",
      h("h2", "Versions"),
      h("p.muted", total ? "Each is the one before it, trained a step further." : "None has been trained yet"),
    ),
    h("h3.section", "The serving line"),
    h(
      "ol.line",
      { "aria-label": "The serving line" },
      line.map((name) => (name === "base" ? baseRow() : row(byName.get(name)))),
    ),
    !total &&
      h(
        "p.muted.hint",
        h("a", { href: "#lessons" }, "Teach it something"),
        ", and the version that learns it will be here.",
      ),
    others.length > 0 && [
      h("h3.section", { key: "off" }, "Off the line"),
      h("ol.off", { "aria-label": "Off the line" }, others.map(row)),
    ],
    total > versions.length &&
      limit < MOST &&
      h("button.quiet.fold", { onclick: more }, `Show older versions · ${number(total - versions.length)} more`),
    h("h3.section", { key: "ask" }, "Ask two versions"),
    comparison(
      "versions",
      [{ name: "base" }, serving ? { name: current, label: serving.label } : AS_SERVED],
      choices(),
    ),
  );
}

function row(version) {
  const { name, label, parent_label, place, summary, learned, created_at, dropped_lessons, kept, standing, approval } =
    version;
  const words = ({ id, text }) =>
    h("li.title", { key: id, dir: "auto" }, text ?? h("span.muted", "A lesson that has been forgotten"));
  return h(
    "li.row",
    { key: name, tabindex: -1, "aria-current": place === "Serving" },
    h("div.name", h("a.version", { href: addressOf("versions", name), title: name }, label), placePill(place)),
    h(
      "div.story",
      h(
        "p",
        h("a", { href: addressOf("versions", name), tabindex: -1 }, summary),
        h("span.muted", " · ", ago(created_at), ` · from ${parent_label}`),
      ),
      h("ul.learned", learned.slice(0, LESSONS_NAMED).map(words)),
      kept && dropped_lessons.length > 0 && h("p.warning", `Holds ${count(dropped_lessons.length, "dropped lesson")}`),
      h("p.small", gateLine(version), standing === "accepted" && approvalOf(approval)),
    ),
    serveButton(version),
  );
}

function baseRow() {
  const isServing = listed.current === "base";
  return h(
    "li.row",
    { key: "base", tabindex: -1, "aria-current": isServing },
    h("div.name", h("span.version", "base"), placePill(isServing ? "Serving" : "Earlier")),
    h(
      "div.story",
      h("p", "The model as it came"),
      h("p.small", page.status.model && h("span.muted.model", page.status.model), approvalOf(listed.base.approval)),
    ),
    serveButton({ name: "base", label: "base", kept: true, action: !isServing && "rollback" }),
  );
}
