// All the feedback on a reply, what became of it, and the controls that add the person's own.

import { call } from "./api.js";
import { h } from "./dom.js";
import { discard, draft, recall } from "./drafts.js";
import { lessonsHeard } from "./loop.js";
import { actionButton, isPending, page, refusalOf, submitting } from "./page.js";
import { icon, toneOf } from "./shapes.js";
import { text } from "./text.js";
import { prose, versionLink } from "./words.js";

const VERBS = { up: "Approved", down: "Disapproved", flat: "Found neutral" };
const JUDGES = { judge: "the judge", parser: "the tool-call parser" };

/** The start of the names under which a conversation's unsent corrections are kept. */
export const draftsOf = (sessionId) => `hint ${JSON.stringify(sessionId)}`;

/** `generation` is a turn of a transcript. If `brief`, it leaves out what a turn is still waiting for. */
export function verdictOf(sessionId, generation, { query = "", brief = false }) {
  const { id, feedback } = generation;
  const [own, name] = [toneOf(thumbOf(feedback)), `${draftsOf(sessionId)} ${id}`];
  // Feedback adds up, so only what the person has just done is sent.
  const give = async (what) => void (await call("POST", "v1/feedback", { id, ...what }));
  const thumb = (tone, score) =>
    actionButton(`button.thumb.${tone}`, `rate ${id}`, () => give({ score: own === tone ? 0 : score }), icon(tone), {
      key: tone,
      "aria-label": `Thumbs ${tone}`,
      "aria-pressed": own === tone,
    });
  const correct = async () => {
    const words = recall(name);
    if (words?.trim()) await give({ text: words });
    discard(name, words);
  };
  const quote = (label, words) => h("div.hint", h("span.muted", label), h("div", text(words, query)));
  const question = "What would be better?";
  return h(
    "div.verdict",
    h(
      "div.line",
      h("p", findings(generation, brief), !brief && fates(generation).map((fate) => fate && h("span.muted", fate))),
      thumb("up", 1),
      thumb("down", -1),
    ),
    feedback.map(({ text: words, hints }) => [
      words && quote("Your words", words),
      !brief && hints.map((hint) => quote("Hint", hint)),
    ]),
    lessonsHeard(generation, "feedback", "with_approval"),
    (own === "down" || recall(name)) &&
      h(
        "form.field",
        { onsubmit: submitting(name, correct) },
        h("input", { ...draft(name), "aria-label": question, placeholder: question, required: true }),
        h("button", { "aria-disabled": isPending(name) }, "Save"),
      ),
    refusalOf(name),
  );
}

/** The person's latest score. It is 0 if they have given none, or have undone it. */
const thumbOf = (feedback) =>
  feedback.findLast((each) => each.source === "feedback" && each.score !== null)?.score ?? 0;

/** The judge's verdict on what came next, and beside it the person's thumb. */
function findings({ feedback, verdict, outcome }, brief) {
  const finding = (score, giver) => h(`span.finding.${toneOf(score)}`, `${VERBS[toneOf(score)]} by ${giver}`);
  const judged = feedback.find(({ source, about }) => source in JUDGES && about === null);
  const thumb = thumbOf(feedback);
  if (judged || thumb)
    return [judged && finding(judged.score, JUDGES[judged.source]), thumb !== 0 && finding(thumb, "you")];
  const waiting = outcome === "open" ? "Waiting for feedback" : "Waiting for the judge";
  return !brief && h("span.finding.open", verdict ? "Unjudged" : waiting);
}

function fates({ outcome, reason, training }) {
  const known = page.status.funnel.flatMap((stage) => stage.lost).find((lost) => lost.reason === reason);
  const leftOut = training ? "New feedback not trained on" : "Not trained on";
  return [
    training ? ["Trained into ", versionLink(training.version)] : outcome === "trained" && "Trained",
    outcome === "ready" && "Ready for the next update",
    outcome === "excluded" && prose(`${leftOut}: ${known?.text ?? reason}`),
  ];
}
