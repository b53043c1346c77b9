// Numbers, times and names as people read them.

import { addressOf } from "./address.js";
import { h } from "./dom.js";

export const number = (n) => n.toLocaleString("en");
export const percent = (rate) => `${Math.round(100 * rate)}%`;
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const capital = (text) => text[0].toUpperCase() + text.slice(1);

/** One of the gateway's own sentences, in which backticks mark a command or a setting. */
export const prose = (text) => text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));

/** "v3" of "v3-0f1e2d3c4b". */
export const shortName = (version) => version.split("-")[0];

export const versionLink = (name, label = shortName(name)) =>
  name === "base"
    ? h("span.version", "base")
    : h("a.version", { href: addressOf("versions", name), title: name }, label);

export const UNTITLED = "A conversation with no title";

export const conversationLink = ({ session_id, turn_id, title }) =>
  h("a.title", { href: addressOf("conversations", session_id, { turn: turn_id }), dir: "auto" }, title || UNTITLED);

export function moment(at) {
  const date = new Date(1000 * at);
  const today = date.toDateString() === new Date().toDateString();
  const day = today ? {} : { month: "short", day: "numeric" };
  return date.toLocaleString(undefined, { ...day, hour: "numeric", minute: "2-digit" });
}

export function ago(at) {
  const minutes = Math.floor((Date.now() / 1000 - at) / 60);
  let text = `${count(Math.floor(minutes / 1440), "day")} ago`;
  if (minutes < 1440) text = `${Math.floor(minutes / 60)} h ago`;
  if (minutes < 60) text = `${minutes} min ago`;
  if (minutes < 1) text = "just now";
  const date = new Date(1000 * at);
  return h("time", { datetime: date.toISOString(), title: date.toLocaleString() }, text);
}
