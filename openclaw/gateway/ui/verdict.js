// All the feedback on a reply, what became of it, and the controls that add the person's own.

import { call } from "./api.js";
import { h } from "./dom.js";
import { act, isPending, page } from "./page.js";
import { icon, toneOf } from "./shapes.js";
import { prose, shortName } from "./words.js";

const MAX_WORDS = 8000;
const VERBS = { up: "Approved", down: "Disapproved", flat: "Found neutral" };
const JUDGES = { judge: "the judge", parser: "the tool-call parser" };

/** `generation` is a turn of a transcript, and `rated` is told when it has got more feedback. */
export function verdictOf(generation, rated = () => {}) {
  const { id, feedback } = generation;
  const own = toneOf(thumbOf(feedback));
  // Feedback adds up, so only what the person has just done is sent.
  const give = (what, form = null) =>
    act(`rate ${id}`, async () => {
      await call("POST", "v1/feedback", { id, ...what });
      form?.reset();
      rated();
    });
  const thumb = (tone, score) =>
    h(
      `button.thumb.${tone}`,
      {
        key: tone,
        onclick: () => give({ score: own === tone ? 0 : score }),
        "aria-label": `Thumbs ${tone}`,
        "aria-pressed": own === tone,
        "aria-disabled": isPending(`rate ${id}`),
      },
      icon(tone),
    );
  const correct = (event) => {
    event.preventDefault();
    const text = event.target.elements.hint.value.trim();
    if (text) give({ text }, event.target);
  };
  return h(
    "div.verdict",
    h(
      "div.line",
      h("p", findings(generation), fates(generation).map((fate) => fate && h("span.muted", fate))),
      thumb("up", 1),
      thumb("down", -1),
    ),
    feedback.map(({ text, hints }) => [text && quote("Your words", text), hints.map((hint) => quote("Hint", hint))]),
    own === "down" &&
      h(
        "form.field",
        { onsubmit: correct },
        h("input", {
          name: "hint",
          "aria-label": "What would be better?",
          placeholder: "What would be better?",
          maxlength: MAX_WORDS,
          autocomplete: "off",
          required: true,
        }),
        h("button", { "aria-disabled": isPending(`rate ${id}`) }, "Save hint"),
      ),
  );
}

/** The person's latest score. It is 0 if they have given none, or have undone it. */
const thumbOf = (feedback) => feedback.findLast((each) => each.source === "feedback" && each.score !== null)?.score ?? 0;

const quote = (label, text) => h("p.hint", h("span.muted", label), h("span.text", { dir: "auto" }, text));

/** The judge's verdict on what came next, and beside it the person's thumb. */
function findings({ feedback, verdict, outcome }) {
  const finding = (score, giver) => h(`span.finding.${toneOf(score)}`, `${VERBS[toneOf(score)]} by ${giver}`);
  const judged = feedback.find(({ source, about }) => source in JUDGES && about === null);
  const thumb = thumbOf(feedback);
  if (judged || thumb) return [judged && finding(judged.score, JUDGES[judged.source]), thumb !== 0 && finding(thumb, "you")];
  const waiting = outcome === "open" ? "Waiting for feedback" : "Waiting for the judge";
  return h("span.finding.open", verdict ? "Unjudged" : waiting);
}

function fates({ outcome, reason, training }) {
  const known = page.status.funnel.flatMap((stage) => stage.lost).find((lost) => lost.reason === reason);
  const leftOut = training ? "New feedback not trained on" : "Not trained on";
  return [
    training ? `Trained into ${shortName(training.version)}` : outcome === "trained" && "Trained",
    outcome === "ready" && "Ready for the next update",
    outcome === "excluded" && prose(`${leftOut}: ${known?.text ?? reason}`),
  ];
}
