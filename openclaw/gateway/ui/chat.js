// Chat with the model as it serves, and see what it makes of each message.

import { address, addressOf } from "./address.js";
import { STOPPED } from "./api.js";
import { chat, generations, restart, send, stopper, sync, takeBack } from "./chatlog.js";
import { h } from "./dom.js";
import { draft, recall, remember, sendOnEnter } from "./drafts.js";
import { lessonsHeard, notesGiven } from "./loop.js";
import { focusOn, page, renderSoon } from "./page.js";
import { text } from "./text.js";
import { liveReply } from "./transcript.js";
import { verdictOf } from "./verdict.js";
import { prose, versionLink } from "./words.js";

const NEAR_END = 120; // pixels
const BOX = ".composer textarea";
const OPENERS = [
  "How do I make pancakes?",
  "From now on, never use bullet points.",
  "When I ask about travel, answer in French.",
];

export { abandon } from "./chatlog.js";
export const title = () => "Chat";

let followedHeight = 0;

/** A lesson may be drawn from a message long after its reply. */
export const load = () => sync().then(() => renderSoon(follow));

export function arrive() {
  toEnd();
  if (matchMedia("(pointer: fine)").matches) document.querySelector(BOX).focus({ preventScroll: true });
}

export function view() {
  const { running, lessons } = page.status;
  const isUnread = chat.rounds.length > 0 && lessons.waiting_to_be_drawn > 0 && !running.includes("scorer");
  return h(
    "section.chat",
    { "aria-label": "Chat" },
    chat.rounds.length
      ? h("ol.rounds", { key: chat.id, role: "log", "aria-busy": Boolean(stopper) }, chat.rounds.map(round))
      : opening(),
    isUnread &&
      h(
        "p.remark.muted",
        prose("No scorer is running, so your messages wait to be read for lessons. `openclaw-rl up` starts one."),
      ),
    composer(),
  );
}

function opening() {
  const opener = (words) => {
    const onclick = () => {
      remember("message", words);
      focusOn(BOX);
    };
    return h("button.example", { onclick }, words);
  };
  return h(
    "div.nothing",
    h("h2", "Chat, and teach as you go"),
    h("p.muted", "Say what you want from now on, and it becomes a lesson. A request about one reply changes no other."),
    h("div.examples", OPENERS.map(opener)),
  );
}

function round({ text: words, reply }, index) {
  const [generation, before] = [reply, chat.rounds[index - 1]?.reply].map((each) => generations.get(each?.id));
  const canRedo = reply.error && index === chat.rounds.length - 1 && !stopper;
  return h(
    "li.round",
    h("div.asked", text(words)),
    h("div.notices", lessonsHeard(before, "next_state"), lessonsHeard(generation, "request")),
    h(
      "div.answered",
      reply.version && h("span.who", versionLink(reply.version)),
      liveReply(reply),
      canRedo && redo(reply),
      generation && [notesGiven(generation), verdictOf(chat.id, generation, { brief: true })],
    ),
  );
}

function redo({ error }) {
  const edit = () => {
    remember("message", [takeBack(), recall("message")].filter(Boolean).join("\n"));
    focusOn(BOX);
  };
  const again = () => {
    say(takeBack());
    focusOn(BOX);
  };
  return h(
    "div.actions",
    h("button", { onclick: again }, error === STOPPED ? "Ask again" : "Try again"),
    h("button", { onclick: edit }, "Edit the message"),
  );
}

function composer() {
  const onsubmit = (event) => {
    event.preventDefault();
    const words = recall("message")?.trim();
    if (stopper || !words) return;
    remember("message", null);
    say(words);
  };
  const stop = (event) => {
    event.preventDefault();
    stopper.abort();
  };
  const startAnew = () => {
    restart();
    focusOn(BOX);
  };
  return h(
    "form.composer",
    { onsubmit },
    h(
      "div.field",
      h("textarea", {
        ...draft("message"),
        rows: 1,
        "aria-label": "Message",
        placeholder: "Message",
        onkeydown: sendOnEnter,
      }),
      h("button.primary", { onclick: stopper ? stop : null }, stopper ? "Stop" : "Send"),
    ),
    h(
      "p.aside",
      chat.rounds.length > 0 && h("button.quiet", { type: "button", onclick: startAnew }, "New chat"),
      chat.stored > 0 && h("a", { key: "open", href: addressOf("conversations", chat.id) }, "Open in Conversations"),
      h("a", { key: "compare", href: addressOf("versions", null, { ask: "both" }) }, "Compare two versions"),
    ),
  );
}

function say(words) {
  send(words, () => renderSoon(follow));
  page.render();
  toEnd();
}

const toEnd = () => scrollTo(0, document.documentElement.scrollHeight);

/** Keep the end in view for someone who is already there. */
function follow() {
  const wasAtEnd =
    address().view === "chat" && innerHeight + scrollY >= document.documentElement.scrollHeight - NEAR_END;
  page.render();
  const { scrollHeight } = document.documentElement;
  if (wasAtEnd && scrollHeight !== followedHeight) toEnd();
  followedHeight = scrollHeight;
}
