// The frame: which view shows, the key, the alerts, and the refresh.

import { ApiError, call, dropKey, hasKey, setKey } from "./api.js";
import * as chat from "./chat.js";
import * as conversations from "./conversations.js";
import { h, patch } from "./dom.js";
import * as overview from "./overview.js";
import { act, isPending, newest, page } from "./page.js";
import { prose, versionName } from "./words.js";

const REFRESH_MS = 2000;
const VIEWS = { overview, conversations, chat };

const byId = (id) => document.getElementById(id);
const shown = () => Object.keys(VIEWS).find((name) => location.hash === `#${name}`) ?? "overview";

let locked = false;
let refusal = "";
let trouble = null;

const loadStatus = newest(
  () => call("GET", "api/status"),
  (status) => (page.status = status),
);

page.refresh = async () => {
  try {
    await Promise.all([loadStatus(), VIEWS[shown()].load()]);
    [locked, trouble] = [false, null];
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    locked = error.status === 401 || (error.status === 403 && hasKey()); // a front end's key names nobody
    refusal = error.status === 401 ? "That is not a valid key." : "That key is a front end's, not a person's.";
    trouble = locked ? null : `${error.message} Trying again…`;
  }
  page.render();
};

page.render = () => {
  const status = locked ? null : page.status;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${shown()}` ? "page" : null;
  }
  for (const place of document.querySelectorAll("[data-view]")) {
    place.hidden = !status || place.dataset.view !== shown();
    if (!place.hidden) patch(place, VIEWS[shown()].view());
  }
  patch(byId("serving"), status && serving(status));
  const alerts = [["trouble", trouble], ...Object.entries(status?.alerts ?? {})];
  patch(byId("alerts"), alerts.map(([key, text]) => text && h("p.alert", { key }, prose(text))));
  askForKey();
};

function serving({ person, model, version, paused }) {
  const toggle = () =>
    act("pause", async () => {
      await call("POST", paused ? "api/resume" : "api/pause");
      return paused ? "Learning has resumed." : "Learning is paused. Chat and capture go on.";
    });
  return [
    person && h("strong.person", { title: `Only what belongs to ${person} is shown` }, person),
    model && h("span.model.muted", { title: model }, model.split("/").findLast(Boolean)),
    versionName(version),
    h(
      paused ? "button.primary" : "button",
      { key: "pause", onclick: toggle, "aria-disabled": isPending("pause") },
      paused ? "Resume learning" : "Pause learning",
    ),
    person && h("button", { key: "sign-out", onclick: signOut }, "Sign out"),
  ];
}

function signOut() {
  dropKey();
  location.reload();
}

function askForKey() {
  const appears = locked && byId("unlock").hidden;
  byId("unlock").hidden = !locked;
  byId("wrong-key").hidden = !hasKey();
  byId("wrong-key").textContent = refusal;
  if (appears) byId("key").focus();
}

byId("unlock").onsubmit = (event) => {
  event.preventDefault();
  setKey(byId("key").value.trim());
  byId("key").value = "";
  if (page.status) location.reload(); // the views still hold what the last key was shown
  else page.refresh();
};

addEventListener("hashchange", () => {
  page.render();
  page.refresh();
});

await page.refresh();
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
  if (!document.hidden && !locked) await page.refresh().catch(reportError);
}
