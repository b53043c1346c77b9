// One message, two replies: the base model's as a side turn, and the current version's as a main turn.

import { call, sessionPath, streamChat, transcriptOf } from "./api.js";
import { h } from "./dom.js";
import { act, newest, page } from "./page.js";
import { replyText } from "./transcript.js";
import { verdictOf } from "./verdict.js";
import { versionName } from "./words.js";

const MAX_TOKENS = 2048;
const RATED_ROUNDS = 200; // the latest, which one page of the transcript holds

const random = () => crypto.getRandomValues(new Uint32Array(1))[0];
const newChat = () => ({ id: `dashboard-${random().toString(16)}${random().toString(16)}`, rounds: [] });

let chat = newChat();

export const load = newest(
  async () => {
    const captured = chat.rounds.filter(({ current }) => current.done).length;
    const latest = { offset: Math.max(captured - RATED_ROUNDS, 0), limit: RATED_ROUNDS };
    return [chat, captured ? await transcriptOf(chat.id, latest) : null];
  },
  ([asked, transcript]) => {
    // Its next message would store the text again.
    const wasForgotten = asked === chat && chat.transcript && !transcript;
    if (wasForgotten) chat = newChat();
    else asked.transcript = transcript;
  },
);

export function view() {
  const about = [
    "Both get your message. Only the current version's side is captured: your next message, or a thumb, is its ",
    "feedback. Say what you want from now on, and it becomes a lesson: first a note in the prompt, then trained.",
  ];
  return h(
    "section.compare",
    { "aria-label": "Chat" },
    h(
      "div.pair.heads",
      h("h2", h("span.label", "Base model"), h("span.muted", "Never learns")),
      h("h2", h("span.label", "Current version"), versionName(page.status.version)),
    ),
    chat.rounds.length
      ? h("ol.rounds", { key: chat.id, role: "log", "aria-busy": Boolean(chat.stopper) }, chat.rounds.map(round))
      : h("div.nothing", h("h3", "See what it has learned, and teach it more"), h("p.muted", about.join(""))),
    composer(),
  );
}

function round({ text, base, current }) {
  const generation = chat.transcript?.generations.find(({ id }) => id === current.id);
  return h(
    "li.round",
    h("p.asked.text", { dir: "auto" }, text),
    h("div.pair", side("base", base), side("current", current, generation && verdictOf(generation))),
  );
}

function side(name, reply, verdict) {
  return h(
    `div.side.${name}`,
    h("span.who", versionName(reply.version ?? name)),
    replyText(reply),
    !reply.done && !reply.error && h("span.writing", { "aria-hidden": true }),
    reply.error && h("p.note.down", reply.error),
    verdict,
  );
}

function composer() {
  const onsubmit = (event) => {
    event.preventDefault();
    const box = event.target.elements.message;
    if (chat.stopper || !box.value.trim()) return;
    send(chat, box.value.trim());
    box.value = "";
  };
  const onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    event.target.form.requestSubmit();
  };
  const stop = (event) => {
    event.preventDefault();
    chat.stopper.abort();
  };
  return h(
    "form.composer",
    { onsubmit },
    h("textarea", { name: "message", rows: 1, "aria-label": "Message", placeholder: "Message both", onkeydown }),
    h("button.primary", { onclick: chat.stopper ? stop : null }, chat.stopper ? "Stop" : "Send"),
    h("button.restart", { type: "button", onclick: restart, "aria-disabled": !chat.rounds.length }, "New chat"),
  );
}

async function send(mine, text) {
  const earlier = [...mine.rounds];
  const added = { text, base: { content: "" }, current: { content: "" } };
  const seed = random() >>> 1; // the same for both, so that a difference comes from lessons and not from luck
  const ask = (name, fields) => {
    const history = earlier.filter((each) => each[name].done).flatMap((each) => exchange(each.text, each[name]));
    const messages = [...history, { role: "user", content: text }];
    return fill(added[name], { ...fields, messages, seed, max_tokens: MAX_TOKENS }, mine.stopper.signal);
  };
  mine.rounds.push(added);
  mine.stopper = new AbortController();
  page.render();
  scrollTo(0, document.body.scrollHeight);
  await Promise.all([
    ask("base", { model: "openclaw-rl@base" }),
    ask("current", { model: "openclaw-rl", session_id: mine.id, turn_type: "main" }),
  ]);
  mine.stopper = null;
  page.render();
}

const exchange = (text, reply) => [
  { role: "user", content: text },
  { role: "assistant", content: reply.content },
];

async function fill(reply, body, signal) {
  try {
    for await (const { id, version, delta } of streamChat(body, signal)) {
      Object.assign(reply, { id, version, content: reply.content + (delta.content ?? "") });
      if (delta.reasoning_content) reply.reasoning = (reply.reasoning ?? "") + delta.reasoning_content;
      follow();
    }
    reply.done = true;
  } catch (error) {
    reply.error = signal.aborted ? "Stopped." : error.message;
  }
  page.refresh().then(follow);
}

let frame;

/** Draw at most once a frame, and keep the end in view for someone who is already there. */
function follow() {
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(() => {
    const atEnd = location.hash === "#chat" && innerHeight + scrollY >= document.body.scrollHeight - 80;
    page.render();
    if (atEnd) scrollTo(0, document.body.scrollHeight);
  });
}

function restart() {
  const { id, transcript, stopper } = chat;
  stopper?.abort();
  chat = newChat();
  page.render();
  if (transcript) act("close", async () => void (await call("POST", sessionPath(id, "close"))));
}
