// The owner's list of people: add one, replace a key, and remove one.

import { call, hasKey, look } from "./api.js";
import { confirm, going } from "./confirm.js";
import { h } from "./dom.js";
import { discard, draft, recall, remember } from "./drafts.js";
import { focusOn, isPending, newest, page, refusalOf, submitting, tell } from "./page.js";
import { ago, count, prose, shortName } from "./words.js";

const ACCESS = {
  owner: "The owner",
  own: "Has a key",
  front_end: "A front end",
  spoken_for: "Comes through a front end",
  none: "Has no key",
};

let people = null; // false for anybody but the owner
let issued = null; // {name, key, front_end}. It is never stored, here or by the gateway

export const title = () => "People";

export const load = newest(
  () => look("api/people").catch((error) => (error.code === "owner_only" ? { people: false } : Promise.reject(error))),
  (loaded) => (people = loaded.people),
);

const pathOf = (name) => `api/people/${encodeURIComponent(name)}`;

export function view() {
  if (people === null) return [];
  if (!people)
    return h(
      "div.nothing",
      h("h2", "Only the owner manages people"),
      h("p.muted", "You see what is yours, and nobody else's."),
    );
  return h(
    "div.people",
    h(
      "header.heading",
      h("h2", "People"),
      h("p.muted", "Each has their own conversations, lessons and versions, and sees only those."),
    ),
    issued && newKey(issued),
    h("ul.everybody", people.map(row)),
    hasKey()
      ? adding()
      : h(
          "p.card",
          prose(
            "With several people every request needs a key, so you need one first. Set `gateway.api_key`, and restart.",
          ),
        ),
  );
}

function holdings({ problem, turns, lessons, versions }) {
  return problem
    ? "a store that cannot be read"
    : [count(turns, "turn"), count(lessons, "lesson"), count(versions, "version")].join(", ");
}

function row(person) {
  const { name, access, created_at, version, problem } = person;
  const button = (label, onclick) =>
    h("button", { key: label, onclick, "aria-label": `${label.replace("…", "")}: ${name}` }, label);
  return h(
    "li",
    { key: name },
    h(
      "div",
      h("b", { dir: "auto" }, name),
      h("p.muted", ACCESS[access], created_at > 0 && [" · added ", ago(created_at)]),
    ),
    problem ? h("p.down", prose(problem)) : h("p.muted", `${holdings(person)} · serving ${shortName(version)}`),
    h(
      "div.actions",
      !["owner", "spoken_for"].includes(access) && button("New key…", () => replaceKey(name)),
      access !== "owner" && button("Remove…", () => remove(name)),
    ),
  );
}

function adding() {
  const add = async () => {
    const name = recall("new person");
    show(await call("POST", "api/people", { name: name?.trim() ?? "", front_end: Boolean(recall("is front end")) }));
    discard("new person", name);
    remember("is front end", false);
  };
  const onchange = (event) => remember("is front end", event.target.checked);
  return h(
    "form.card",
    { key: issued?.key, onsubmit: submitting("add", add), "aria-labelledby": "add-title" },
    h("h3", { id: "add-title" }, "Add a person"),
    h(
      "div.field",
      h("input", {
        ...draft("new person"),
        "aria-label": "Name",
        placeholder: "Name",
        required: true,
        autocapitalize: "none",
      }),
      h("button.primary", { "aria-disabled": isPending("add") }, "Add"),
    ),
    h(
      "label.check",
      h("input", { type: "checkbox", checked: Boolean(recall("is front end")), onchange }),
      h("span", "This is a front end, such as Open WebUI, that names its own users"),
    ),
    refusalOf("add"),
  );
}

function show(key) {
  issued = key;
  focusOn(".issued input");
  document.querySelector(".issued input")?.select();
}

function newKey({ name, key, front_end }) {
  const copy = () =>
    navigator.clipboard.writeText(key).then(
      () => tell("Copied."),
      () => tell("The browser would not copy it. Select it instead."),
    );
  const done = () => {
    issued = null;
    page.render();
  };
  return h(
    "section.issued.card",
    h("h3", "This is the only key of ", h("bdi", name), ", and it is not shown again"),
    h(
      "div.field",
      h("input", { value: key, readonly: true, "aria-label": "The new key" }),
      navigator.clipboard && h("button", { key: "copy", onclick: copy }, "Copy"),
      h("button", { onclick: done }, "Done"),
    ),
    h(
      "p.muted",
      front_end
        ? "Whoever has it can speak for every user of this front end, and read their chats."
        : "It opens this dashboard, and goes wherever a client asks for an API key.",
    ),
  );
}

function replaceKey(name) {
  confirm({
    title: `Give ${name} a new key?`,
    warning: "Their present key stops working at once. All that is theirs stays.",
    verb: "Replace the key",
    erase: async () => show(await call("POST", `${pathOf(name)}/key`)),
  });
}

function remove(name) {
  confirm({
    title: `Remove ${name}?`,
    warning: "Their conversations, lessons and versions are erased, and the logs are emptied. This cannot be undone.",
    verb: "Remove for good",
    preview: () => call("GET", `${pathOf(name)}/remove-preview`),
    list: (shown) =>
      h(
        "ul",
        shown.people.map((person) => going(person.name, holdings(person))),
      ),
    erase: async ({ token }) => {
      await call("DELETE", `${pathOf(name)}?expect=${token}`);
      if (issued?.name === name) issued = null;
      return `Removed ${name}.`;
    },
  });
}
