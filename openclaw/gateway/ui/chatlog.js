// The chat's messages and replies. The tab keeps them, until their conversation is forgotten.

import { BROKEN, call, sessionPath, streamInto, transcriptOf } from "./api.js";
import { discardAll, recall, remember } from "./drafts.js";
import { act, FORGOTTEN, newest, page, tell } from "./page.js";
import { draftsOf } from "./verdict.js";

const SHOWN_TURNS = 40; // the latest, whose notes, lessons and feedback are shown

const randomId = () =>
  Array.from(crypto.getRandomValues(new Uint32Array(3)), (n) => n.toString(16).padStart(8, "0")).join("");
const fresh = () => ({ id: randomId(), rounds: [], stored: 0, createdAt: null });

/** A round is {text, reply}. `stored` is how many turns the gateway was last seen to hold of it. */
export let chat = recall("chat") ?? fresh();
export let generations = new Map();
export let stopper = null;

for (const { reply } of chat.rounds) if (!reply.done) reply.error ??= BROKEN;

const save = () => remember("chat", chat.rounds.length > 0 && chat);

addEventListener("pagehide", save);
addEventListener(FORGOTTEN, () => sync().catch(() => {}));

/** A chat whose turns have been forgotten is emptied, or its next message would store them all again. */
export const sync = newest(
  async () => {
    const [asked, stored] = [chat, chat.stored];
    if (!asked.rounds.some(({ reply }) => reply.id)) return {};
    const offset = Math.max(stored + 1 - SHOWN_TURNS, 0);
    return { asked, stored, transcript: await transcriptOf(asked.id, { offset, limit: 2 * SHOWN_TURNS }) };
  },
  ({ asked, stored, transcript }) => {
    if (asked !== chat) return;
    if (stored && !(transcript?.turns >= stored && transcript.created_at === chat.createdAt)) {
      discardAll(draftsOf(chat.id));
      abandon();
      tell("The conversation in Chat was forgotten, so Chat has been emptied.");
    } else if (transcript) {
      generations = new Map(transcript.generations.map((each) => [each.id, each]));
      if (transcript.turns === chat.stored) return;
      Object.assign(chat, { stored: transcript.turns, createdAt: transcript.created_at });
      save();
    }
  },
);

export function abandon() {
  stopper?.abort();
  [chat, generations, stopper] = [fresh(), new Map(), null];
  save();
}

export function restart() {
  const { id, stored } = chat;
  abandon();
  if (stored) act("close", async () => void (await call("POST", sessionPath(id, "close"))));
}

/** Takes the last round off the screen, and returns its message. */
export function takeBack() {
  const { text } = chat.rounds.pop();
  save();
  return text;
}

/** The model is sent all that the screen shows, also a question whose reply was stopped. */
export async function send(text, changed) {
  const [mine, reply, { signal }] = [chat, { content: "" }, (stopper = new AbortController())];
  mine.rounds.push({ text, reply });
  save();
  changed();
  const stopped = new Promise((resolve) => signal.addEventListener("abort", () => resolve(null)));
  const failure = await Promise.race([
    sync().then(
      () => null,
      (error) => error,
    ),
    stopped,
  ]);
  if (mine !== chat) {
    if (mine.stored && page.status) remember("message", [text, recall("message")].filter(Boolean).join("\n"));
    return page.render();
  }
  const messages = mine.rounds.flatMap((round) => [
    { role: "user", content: round.text },
    ...(round.reply.content ? [{ role: "assistant", content: round.reply.content }] : []),
  ]);
  if (failure) reply.error = failure.message;
  else
    await streamInto(
      reply,
      { model: "openclaw-rl", session_id: mine.id, turn_type: "main", messages },
      signal,
      changed,
    );
  if (mine === chat) stopper = null;
  save();
  changed();
  await sync().catch(() => {}); // the page's own refresh says that the gateway is away
  changed();
}
