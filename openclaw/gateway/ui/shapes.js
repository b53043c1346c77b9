// Icons, marks and bars.

import { h } from "./dom.js";

const THUMB =
  "M7 10.5V20H4v-9.5zM7 10.5l4-7c1.7 0 2.7 1.3 2.3 3L12.7 9.5H18a2 2 0 0 1 2 2.4l-1.3 6.5a2 2 0 0 1-2 1.6H7";
const ICONS = {
  up: { d: THUMB },
  down: { d: THUMB, transform: "rotate(180 12 12)" },
  passed: { d: "M5 12.5l4.5 4.5L19 7" },
  failed: { d: "M6 6l12 12M18 6L6 18" },
  unchecked: { d: "M6 12h12" },
  lesson: { d: "M7 4h10v16l-5-4-5 4z" },
};

export const icon = (name) => h("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": true }, h("path", ICONS[name]));

/** A track, filled from the left with one [class, share] after another. */
export function bar(...parts) {
  let start = 0;
  const rects = parts.map(([kind, share]) => {
    start += share;
    return h(`rect.${kind}`, { x: `${100 * (start - share)}%`, width: `${100 * share}%`, height: "100%" });
  });
  return h("svg.bar", { "aria-hidden": true }, rects);
}

/** The gate's `passed`, `failed` or `unchecked`. Only a pass gets a tick. */
export const outcomeMark = (outcome) =>
  h(`span.outcome.${outcome}`, { role: "img", "aria-label": outcome }, icon(outcome));

export const toneOf = (reward) => (reward > 0 ? "up" : reward < 0 ? "down" : reward === 0 ? "flat" : "open");
