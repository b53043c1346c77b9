// What the views share: the status, and the ways to redraw, to reload and to act.

import { ApiError } from "./api.js";
import { h, patch } from "./dom.js";
import { prose } from "./words.js";

const TOAST_MS = 6000;

/** main.js fills in the two functions. */
export const page = { status: null, render() {}, async refresh() {} };

const pending = new Set();
let toastTimer;

export const isPending = (name) => pending.has(name);

/** Do something for the person, once at a time. `work` may return a sentence to tell them. */
export async function act(name, work) {
  if (pending.has(name)) return;
  pending.add(name);
  page.render();
  try {
    const outcome = await work();
    if (outcome) toast(h("p", prose(outcome)), TOAST_MS);
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    toast(h("p.failed", prose(error.message)), 3 * TOAST_MS);
  } finally {
    await page.refresh();
    pending.delete(name);
    page.render();
  }
}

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

function toast(message, duration) {
  const place = document.getElementById("toast");
  patch(place, message);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => patch(place), duration);
}
