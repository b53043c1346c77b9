// The status: two questions, their answers, and the evidence under each.

import { look } from "./api.js";
import { chart } from "./chart.js";
import { h } from "./dom.js";
import { newest, page } from "./page.js";
import { bar } from "./shapes.js";
import { capital, count, number, prose } from "./words.js";

export const title = () => "Status";

let versions = null;

export const load = newest(
  () => look("api/versions?limit=1"),
  (loaded) => (versions = loaded),
);

export function view() {
  if (!versions) return [];
  const { summary, trend, trainer, funnel, model, running, lessons_summary, dropped } = page.status;
  const fact = (name, value) => value && h("div", { key: name }, h("dt", name), h("dd", value));
  return h(
    "div.questions",
    h("section.better", h("h2.label", "Is it getting better?"), h("p.answer", emphasised(trend)), chart(versions)),
    h(
      "section.next",
      h("h2.label", "When does it train next?"),
      h("p.answer", withAdvice(summary)),
      h("ol.funnel", { "aria-label": "Turns, from served to trained" }, funnel.map(stage)),
    ),
    h(
      "dl.facts",
      fact("Model", model),
      fact("Lessons", capital(lessons_summary)),
      fact("Running", running.join(", ")),
      fact("Last step", trainer.last_step && prose(trainer.last_step)),
      fact("Refused", dropped.refused && `${count(dropped.refused, "request")}, as invalid or not allowed`),
    ),
  );
}

/** The words before the colon are the answer, and the rest is its reason. */
function emphasised({ summary, direction }) {
  const end = summary.indexOf(":") + 1;
  const tone = { better: "up", worse: "down" }[direction] ?? "plain";
  return [h(`strong.${tone}`, summary.slice(0, end)), summary.slice(end)];
}

/** A second sentence says what to do. */
function withAdvice(summary) {
  const [answer, ...advice] = summary.split(/(?<=\. )/);
  return [prose(answer), advice.length > 0 && h("small.muted", prose(advice.join("")))];
}

function stage({ stage: name, count, waiting, lost }, _, [served]) {
  const share = (n) => n / (served.count || 1);
  const onTheWay = waiting.reduce((sum, reason) => sum + reason.count, 0);
  const reason = (kind, sign) => (each) =>
    h(`li.${kind}`, { key: each.reason }, h("span.figure", sign + number(each.count)), h("span", prose(each.text)));
  return h(
    `li.stage.${name}`,
    { key: name },
    h("ul.reasons", lost.map(reason("lost", "−")), waiting.map(reason("waiting", ""))),
    h(
      "div.reached",
      h("b.figure", number(count)),
      h("span", capital(name)),
      bar(["through", share(count)], ["waiting", share(onTheWay)]),
    ),
  );
}
