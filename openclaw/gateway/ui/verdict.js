// What a reply earned, what became of it, and the thumbs that overrule the judge.

import { call } from "./api.js";
import { h } from "./dom.js";
import { act, page } from "./page.js";
import { icon, toneOf } from "./shapes.js";
import { prose, shortName } from "./words.js";

const MAX_HINT = 8000;
const VERBS = { up: "Approved", down: "Disapproved", flat: "Found neutral" };
const GIVERS = { judge: "the judge", feedback: "you", parser: "the tool-call parser" };

/** `generation` is a turn of a transcript, and `rated` is told when its verdict has changed. */
export function verdictOf(generation, rated = () => {}) {
  const { id, verdict } = generation;
  const own = verdict?.source === "feedback" ? toneOf(verdict.reward) : null;
  const hints = verdict?.hints ?? [];
  const rate = (score, text = "", form = null) =>
    act(`rate ${id}`, async () => {
      await call("POST", "v1/feedback", { id, score, text: text.slice(0, MAX_HINT) });
      form?.reset();
      rated();
    });
  const thumb = (tone, onclick) =>
    h(
      `button.thumb.${tone}`,
      { key: tone, onclick, "aria-label": `Thumbs ${tone}`, "aria-pressed": own === tone },
      icon(tone),
    );
  const correct = (event) => {
    event.preventDefault();
    rate(-1, event.target.elements.hint.value, event.target);
  };
  return h(
    "div.verdict",
    h(
      "div.line",
      h("p", finding(generation), h("span.muted", fate(generation))),
      thumb("up", () => rate(1)),
      thumb("down", () => rate(-1, hints[0])), // feedback replaces the whole verdict, and the hint still holds
    ),
    hints.map((hint) => h("p.hint", h("span.muted", "Hint"), h("span.text", { dir: "auto" }, hint))),
    own === "down" &&
      h(
        "form.field",
        { onsubmit: correct },
        h("input", {
          name: "hint",
          "aria-label": "What would be better?",
          placeholder: "What would be better?",
          maxlength: MAX_HINT,
          autocomplete: "off",
          required: true,
        }),
        h("button", "Save hint"),
      ),
  );
}

function finding({ verdict, outcome }) {
  if (!verdict) return h("span.finding.open", outcome === "open" ? "Waiting for feedback" : "Waiting for the judge");
  if (verdict.source === "none") return h("span.finding.open", "Unjudged");
  const tone = toneOf(verdict.reward);
  return h(`span.finding.${tone}`, `${VERBS[tone]} by ${GIVERS[verdict.source]}`);
}

function fate({ outcome, reason, training }) {
  if (outcome === "trained") return training ? `Trained into ${shortName(training.version)}` : "Trained";
  if (outcome === "ready") return "Ready for the next update";
  if (outcome !== "excluded") return null;
  const known = page.status.funnel.flatMap((stage) => stage.lost).find((lost) => lost.reason === reason);
  return prose(`Not trained on: ${known?.text ?? reason}`);
}
