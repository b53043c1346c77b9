// One question to two versions, side by side. Both are side turns, so nothing is stored or learned.

import { streamInto } from "./api.js";
import { h } from "./dom.js";
import { draft, recall, sendOnEnter } from "./drafts.js";
import { FORGOTTEN, page, renderSoon } from "./page.js";
import { liveReply } from "./transcript.js";

/** The model as a client gets it. Any other choice is those weights alone. */
export const AS_SERVED = { name: "", label: "Now, with its notes" };

const comparisons = new Map();

addEventListener(FORGOTTEN, () => comparisons.clear());

/** `sides` are the two {name, label} at first. With `choices`, the person may pick others. */
export function comparison(key, sides, choices = null) {
  if (!comparisons.has(key)) comparisons.set(key, { chosen: [], replies: null, stopper: null });
  const state = comparisons.get(key);
  const shown = sides.map((side, index) => state.chosen[index] ?? side);
  const onsubmit = (event) => {
    event.preventDefault();
    const question = recall(`ask ${key}`)?.trim();
    if (question && !state.stopper) ask(state, shown, question);
  };
  const stop = (event) => {
    event.preventDefault();
    state.stopper.abort();
  };
  const box = {
    ...draft(`ask ${key}`),
    rows: 1,
    required: true,
    "aria-label": "Question",
    placeholder: "Ask both a question",
    onkeydown: sendOnEnter,
  };
  return h(
    "div.comparison",
    { key },
    h(
      "form.field",
      { onsubmit },
      h("textarea", box),
      h("button.primary", { onclick: state.stopper ? stop : null }, state.stopper ? "Stop" : "Ask"),
    ),
    h(
      "div.pair",
      { "aria-live": "polite", "aria-busy": Boolean(state.stopper) },
      shown.map((side, index) =>
        h(
          "div.side",
          choices ? chooser(state, index, side, choices) : h("h4.label", labelOf(side)),
          state.replies ? liveReply(state.replies[index]) : h("p.muted", "Its reply will be here."),
        ),
      ),
    ),
  );
}

const labelOf = ({ name, label }) => (name === "base" ? "The base model" : label);

function chooser(state, index, side, choices) {
  const onchange = (event) => {
    state.stopper?.abort();
    state.chosen[index] = choices.find(({ name }) => name === event.target.value);
    state.replies = null;
    page.render();
  };
  const all = choices.some(({ name }) => name === side.name) ? choices : [side, ...choices];
  return h(
    "select",
    { value: side.name, onchange, "aria-label": index ? "Second version" : "First version" },
    all.map((choice) => h("option", { key: choice.name, value: choice.name }, labelOf(choice))),
  );
}

async function ask(state, sides, question) {
  const seed = crypto.getRandomValues(new Uint32Array(1))[0] >>> 1; // the same for both, so that no difference is luck
  const body = { messages: [{ role: "user", content: question }], seed, turn_type: "side" };
  Object.assign(state, { chosen: sides, replies: sides.map(() => ({ content: "" })), stopper: new AbortController() });
  page.render();
  await Promise.all(
    sides.map(({ name }, index) =>
      streamInto(
        state.replies[index],
        { ...body, model: name ? `openclaw-rl@${name}` : "openclaw-rl" },
        state.stopper.signal,
        renderSoon,
      ),
    ),
  );
  state.stopper = null;
  page.render();
}
