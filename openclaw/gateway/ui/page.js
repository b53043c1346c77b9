// What the views share: the status, and the ways to redraw, to reload and to act.

import { ApiError } from "./api.js";
import { h, patch } from "./dom.js";
import { prose } from "./words.js";

const TOAST_MS = 6000;

/** main.js fills in the two functions. */
export const page = { status: null, render() {}, async refresh() {} };

const pending = new Set();
const refusals = new Map();
let toastTimer;
let frame;

export const isPending = (name) => pending.has(name);

/** Do something for the person, once at a time. `work` may return a sentence to tell them. */
export async function act(name, work, refused = (message) => toast(h("p.failed", prose(message)), 3 * TOAST_MS)) {
  if (pending.has(name)) return;
  pending.add(name);
  page.render();
  try {
    const outcome = await work();
    if (outcome) tell(outcome);
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    refused(error.message);
  } finally {
    await page.refresh();
    pending.delete(name);
    page.render();
  }
}

export function actionButton(selector, name, work, label, attributes = {}) {
  return h(
    selector,
    { key: name, onclick: () => act(name, work), "aria-disabled": isPending(name), ...attributes },
    label,
  );
}

/** A form's handler. If the gateway refuses, `refusalOf` says why beside what was typed. */
export const submitting = (name, work) => (event) => {
  event.preventDefault();
  refusals.delete(name);
  act(name, work, (message) => refusals.set(name, message));
};

export const refusalOf = (name) => refusals.has(name) && h("p.refusal", { role: "alert" }, prose(refusals.get(name)));
export const dismissRefusal = (name) => refusals.delete(name);

/** Wraps a loader so that, of calls that overlap, a slow older one never overwrites a newer one. */
export function newest(load, keep) {
  let [started, kept] = [0, 0];
  return async () => {
    const mine = ++started;
    const result = await load();
    if (mine < kept) return;
    kept = mine;
    keep(result);
  };
}

/** For a reply that streams: draw at most once a frame. */
export function renderSoon(draw = page.render) {
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(() => draw());
}

export function focusOn(selector) {
  page.render();
  document.querySelector(selector)?.focus();
}

/** Tells the views to let go of the text that they hold, some of which has just been erased. */
export const FORGOTTEN = "forgotten";

export const tell = (sentence) => toast(h("p", prose(sentence)), TOAST_MS);

function toast(message, duration) {
  const place = document.getElementById("toast");
  patch(place, message);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => patch(place), duration);
}
