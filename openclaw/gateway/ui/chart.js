// Approval over time. The axis advances by verdicts, not by the clock, so a quiet night takes no room.

import { h } from "./dom.js";
import { page } from "./page.js";
import { moment, number, percent, shortName } from "./words.js";

const HEIGHT = 300;
const [LEFT, RIGHT, TOP, BOTTOM] = [40, 8, 26, 58];
const FLOOR = HEIGHT - BOTTOM;
const TALLY = { middle: FLOOR + 19, reach: 8 };
const LABEL_ROOM = 50;
const FEWEST_VERDICTS = 4; // a rate over fewer is noise

let width = 640;
const watcher = new ResizeObserver(([{ contentRect }]) => {
  if (!contentRect.width || contentRect.width === width) return;
  width = contentRect.width;
  requestAnimationFrame(page.render);
});

const y = (rate) => FLOOR - rate * (FLOOR - TOP);

export function chart({ timeline, current, base }) {
  queueMicrotask(() => document.querySelectorAll(".chart").forEach((figure) => watcher.observe(figure)));
  const step = (width - LEFT - RIGHT) / (timeline.length || 1);
  let verdicts = 0;
  const points = timeline.map((point, index) => {
    verdicts += point.approved + point.disapproved;
    return { ...point, verdicts, x: LEFT + (index + 0.5) * step };
  });
  const label = points.length
    ? `Approval over ${number(verdicts)} verdicts, lately ${percent(points.at(-1).rate)}`
    : "Approval: no verdicts yet";
  const drawing = points.length
    ? [
        marks(points, current, step),
        baseline(base.approval.rate),
        curve(points.filter((point) => point.verdicts >= Math.min(FEWEST_VERDICTS, verdicts))),
        tally(points, step),
        times(points),
      ]
    : h("text.blank", { x: (width + LEFT) / 2, y: y(0.5) - 14 }, "Approval appears with the first verdict");
  return h(
    "figure.chart",
    h("svg", { viewBox: `0 0 ${width} ${HEIGHT}`, height: HEIGHT, role: "img", "aria-label": label }, grid(), drawing),
    h(
      "figcaption.legend",
      { hidden: !points.length },
      h("span.rate", "Running approval"),
      h("span.base", "Base model"),
      h("span.approved", "Approved"),
      h("span.disapproved", "Disapproved"),
    ),
  );
}

function grid() {
  const level = (rate) => [
    h("line", { x1: LEFT, x2: width - RIGHT, y1: y(rate), y2: y(rate) }),
    h("text", { x: LEFT - 8, y: y(rate) + 4 }, percent(rate)),
  ];
  return h("g.grid", [0, 0.5, 1].map(level));
}

/** A line where the replies begin to come from another version. Where they crowd, the later one is drawn. */
function marks(points, current, step) {
  const stretches = [...points, { x: points.at(-1).x + step, version: current }];
  const changes = stretches.filter(({ version }, index) => version !== stretches[index - 1]?.version);
  let taken = Infinity;
  const mark = ({ x: middle, version }) => {
    const x = middle - step / 2;
    if (taken - x < LABEL_ROOM) return null;
    taken = x;
    return h(
      "g",
      h("title", version),
      h("line", { x1: x, x2: x, y1: TOP - 6, y2: FLOOR }),
      h("text", { x: Math.min(Math.max(x, LEFT + 12), width - 16), y: TOP - 12 }, shortName(version)),
    );
  };
  return h("g.marks", changes.reverse().map(mark));
}

function baseline(rate) {
  return rate !== null && h("line.baseline", { x1: LEFT, x2: width - RIGHT, y1: y(rate), y2: y(rate) });
}

function curve(points) {
  const [first, last] = [points[0], points.at(-1)];
  const line = `M${points.map((point) => `${point.x},${y(point.rate)}`).join("L")}`;
  return h(
    "g.curve",
    h("path.area", { d: `${line}V${FLOOR}H${first.x}Z` }),
    h("path.line", { d: line }),
    h("circle", { cx: last.x, cy: y(last.rate), r: 4 }),
  );
}

/** The verdicts themselves: approvals above the line, and disapprovals below. */
function tally(points, step) {
  const unit = TALLY.reach / Math.max(...points.flatMap((point) => [point.approved, point.disapproved]));
  const size = Math.min(Math.max(step - 2, 1), 6);
  const column = ({ x, at, approved, disapproved, rate }) =>
    h(
      "g",
      h("title", `${moment(at)}: ${approved} approved, ${disapproved} disapproved; running ${percent(rate)}`),
      h("rect.hover", { x: x - step / 2, width: step, y: TOP, height: TALLY.middle + TALLY.reach - TOP }),
      h("rect.up", { x: x - size / 2, width: size, y: TALLY.middle - approved * unit, height: approved * unit }),
      h("rect.down", { x: x - size / 2, width: size, y: TALLY.middle + 1, height: disapproved * unit }),
    );
  return h("g.tally", points.map(column));
}

function times(points) {
  return h(
    "g.times",
    h("text", { x: LEFT, y: HEIGHT - 10 }, moment(points[0].at)),
    h("text.end", { x: width - RIGHT, y: HEIGHT - 10 }, moment(points.at(-1).at)),
  );
}
