// A person's or a model's words, exactly as written. Each paragraph has its own direction, and code runs left to right.

import { h } from "./dom.js";
import { number } from "./words.js";

const FOLD_AT = 1500;
const FENCED = /^( {0,3}```[^`\n]*\n[^]*?(?:^ {0,3}```+[ \t]*(?:\n|(?![^]))|(?![^])))/m;
const INLINE = /(`[^`\n]+`)/;
const TERM = /["“”]([^"“”]+)["“”]|(\S+)/g;
const IGNORED = /[\0\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u0640\u064b-\u065f\u0670\ufe0f]/g;

/** One character as the gateway's search compares it. */
const fold = (character) =>
  character.normalize("NFKD").toUpperCase().toLowerCase().replace(IGNORED, "").replace("’", "'");
const alternate = (parts, even, odd) => parts.map((part, index) => part && (index % 2 ? odd(part) : even(part)));

/** `query` is a search, whose words are marked. */
export const text = (words, query = "") => folded(words.split(FENCED), query);
export const codeText = (words, query = "") => folded(["", words], query);

/** An excerpt of the gateway's search, which counts its marks in code points. */
export function excerpt({ text: words, marks }) {
  const [characters, cuts] = [[...words], [0, ...marks.flat()]];
  const parts = cuts.map((cut, index) => characters.slice(cut, cuts[index + 1]).join(""));
  return highlighted(parts);
}

const highlighted = (parts) => parts.map((part, index) => (index % 2 ? h("mark", part) : part));

function inline(words, query) {
  return alternate(
    words.split(INLINE),
    (part) => marked(part, query),
    (code) => h("code", { dir: "ltr" }, marked(code, query)),
  );
}

/** A pattern for each word of a search, and for each phrase in quotes. */
function patternsOf(query) {
  const terms = [...query.matchAll(TERM)].map(([, phrase, word]) => [...(phrase ?? word)].map(fold).join("").trim());
  const escaped = terms.filter(Boolean).map((term) => term.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  return escaped.map((term) => new RegExp(term.replace(/\s+/g, "\\s+"), "g"));
}

function marked(words, query) {
  if (!query) return words;
  const [characters, known] = [[...words], new Map()];
  const folds = characters.map((each) => known.get(each) ?? known.set(each, fold(each)).get(each));
  const plain = folds.join("");
  const found = new Uint8Array(plain.length);
  for (const pattern of patternsOf(query))
    for (const match of plain.matchAll(pattern)) found.fill(1, match.index, match.index + match[0].length);
  let [parts, at] = [[""], 0];
  for (const [index, character] of characters.entries()) {
    const [end, wasFound] = [at + folds[index].length, parts.length % 2 === 0];
    if (end > at && found.subarray(at, end).includes(1) !== wasFound) parts.push("");
    parts[parts.length - 1] += character;
    at = end;
  }
  return highlighted(parts);
}

/** `parts` are prose and code by turns. The rest of a long text is folded, unless a search found something there. */
function folded(parts, query) {
  const draw = (pieces) =>
    h(
      "div.text",
      alternate(
        pieces,
        (prose) => h("p", inline(prose, query)),
        (code) => h("pre", marked(code, query)),
      ),
    );
  if (parts.join("").length < 2 * FOLD_AT) return draw(parts);
  let room = FOLD_AT;
  const shown = parts.map((part) => {
    const start = startOf(part, room);
    room = start === part ? room - part.length : 0;
    return start;
  });
  const hidden = parts.map((part, index) => part.slice(shown[index].length));
  const [more, rest] = [h("summary", `${number(hidden.join("").length)} more characters`), draw(hidden)];
  return [draw(shown), h("details.more", { open: Boolean(rest.querySelector("mark")) }, more, rest)];
}

/** As much as fits, cut between words if it can be, and never inside a character. */
function startOf(words, room) {
  if (words.length <= room) return words;
  const start = words.slice(0, room);
  return start.slice(0, start.search(/\s\S*$/) + 1) || [...start].slice(0, -1).join("");
}
