// The frame: which view shows, the key, the alerts, and the refresh.

import { address } from "./address.js";
import { ApiError, call, hasKey, look, setKey, SILENT } from "./api.js";
import * as chat from "./chat.js";
import * as conversations from "./conversations.js";
import { h, patch } from "./dom.js";
import { discardAll, recall, remember } from "./drafts.js";
import * as lessons from "./lessons.js";
import { actionButton, newest, page } from "./page.js";
import * as people from "./people.js";
import * as status from "./status.js";
import * as versions from "./versions.js";
import { capital, prose, versionLink } from "./words.js";

const REFRESH_MS = 2000;
const HUNG_MS = 5000;
const REST = 10; // a view is loaded again only after this many times as long as it took
const LONGEST_REST_MS = 20_000;
const OWNER = "default";

/** Each has `title()`, `load()` and `view()`, and may have `arrive()` for when its address has been opened. */
const VIEWS = { lessons, chat, conversations, versions, status, people };

const byId = (id) => document.getElementById(id);
const shown = () => (Object.hasOwn(VIEWS, address().view) ? address().view : "lessons");

let locked = false;
let refusal = "";
let trouble = null;
let restUntil = 0;

const loadStatus = newest(
  () => look("api/status"),
  (loaded) => {
    const [person, before] = [loaded.person ?? OWNER, recall("person")];
    if (before && before !== person) return startOver();
    if (!before) remember("person", person);
    page.status = loaded;
  },
);

async function loadView() {
  const started = performance.now();
  await VIEWS[shown()].load();
  restUntil = performance.now() + Math.min(REST * (performance.now() - started), LONGEST_REST_MS);
}

page.refresh = async (withView = true) => {
  const hung = setTimeout(() => {
    trouble = SILENT;
    page.render();
  }, HUNG_MS);
  try {
    await Promise.all([loadStatus(), withView && loadView()]);
    [locked, trouble] = [false, null];
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    locked = error.status === 401 || (error.status === 403 && hasKey()); // a front end's key names nobody
    refusal = error.status === 401 ? "That is not a valid key." : "That key is a front end's, not a person's.";
    [trouble, restUntil] = [locked ? null : error.message, 0];
  } finally {
    clearTimeout(hung);
  }
  page.render();
};

page.render = () => {
  const now = locked ? null : page.status;
  const places = placesAround(document.activeElement);
  patch(document.querySelector("nav"), now && links(now));
  patch(byId("serving"), now && serving(now));
  patch(byId("view"), now && h("div", { key: shown() }, VIEWS[shown()].view()));
  patch(
    byId("trouble"),
    trouble && h("p", h("b", prose(trouble)), now && " What you see may be out of date.", " Trying again…"),
  );
  patch(
    byId("alerts"),
    Object.entries(now?.alerts ?? {}).map(([key, text]) => h("p.alert", { key }, prose(text))),
  );
  document.title = now ? `${VIEWS[shown()].title()} · OpenClaw-RL` : "OpenClaw-RL";
  askForKey();
  if (document.activeElement === document.body)
    places.find((place) => place.isConnected)?.focus({ preventScroll: true });
};

/** Where the focus goes, nearest first, if the control that has it is drawn no more. */
function placesAround(element) {
  const place = element?.parentElement?.closest("[tabindex='-1']");
  return place ? [place, ...placesAround(place)] : [];
}

function links({ person = OWNER, lessons: { suggested } }) {
  const waiting = suggested > 0 && h("span.badge", { title: "Suggestions that wait for you" }, suggested);
  return Object.keys(VIEWS)
    .filter((name) => name !== "people" || person === OWNER)
    .map((name) =>
      h(
        "a",
        { key: name, href: `#${name}`, "aria-current": name === shown() ? "page" : null },
        capital(name),
        name === "lessons" && waiting,
      ),
    );
}

function serving({ person, version, paused, trainer }) {
  const toggle = async () => {
    await call("POST", paused ? "api/resume" : "api/pause");
    return paused ? "Learning has resumed." : "Learning is paused. Chat goes on, and lessons are still noted.";
  };
  const isTraining = !trouble && ["training", "publishing"].includes(trainer.phase);
  return [
    person && h("strong.person", { title: `Only what belongs to ${person} is shown`, dir: "auto" }, person),
    isTraining && h("span.training.muted", h("i.pulse"), "Training"),
    h("span.now", h("span.muted", "Serving "), versionLink(version)),
    actionButton(paused ? "button.primary" : "button", "pause", toggle, [
      paused ? "Resume" : "Pause",
      h("span.wide", " learning"),
    ]),
    hasKey() && h("button", { key: "sign-out", onclick: signOut }, "Sign out"),
  ];
}

function signOut() {
  sessionStorage.clear();
  startOver();
}

/** The views hold what one person was shown and has typed, and the next must see none of it. */
function startOver() {
  page.status = null;
  chat.abandon();
  discardAll();
  history.replaceState(null, "", `#${shown()}`);
  location.reload();
}

function askForKey() {
  const appears = locked && byId("unlock").hidden;
  byId("unlock").hidden = !locked;
  byId("wrong-key").hidden = !hasKey();
  patch(byId("wrong-key"), refusal);
  if (appears) byId("key").focus();
}

async function arrive() {
  const at = location.hash;
  await page.refresh();
  if (!locked && page.status && at === location.hash) VIEWS[shown()].arrive?.();
}

byId("unlock").onsubmit = (event) => {
  event.preventDefault();
  setKey(byId("key").value.trim());
  byId("key").value = "";
  arrive();
};

// A double click, or Enter held down, is one action: the second would land on whatever the first put there.
for (const type of ["click", "keydown"]) {
  const once = (event) => {
    const isRepeat = type === "click" ? event.detail > 1 : event.repeat && event.key === "Enter";
    if (!isRepeat || !event.target.closest("button")) return;
    event.preventDefault();
    event.stopPropagation();
  };
  addEventListener(type, once, { capture: true });
}

addEventListener("hashchange", () => {
  page.render();
  byId("view").focus({ preventScroll: true });
  scrollTo(0, 0);
  arrive();
});
document.addEventListener("visibilitychange", () => document.hidden || locked || page.refresh());

await arrive();
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
  if (!document.hidden && !locked) await page.refresh(performance.now() >= restUntil).catch(reportError);
}
