// A person's or a model's words, exactly as written. Each paragraph has its own direction, and code runs left to right.

import { h } from "./dom.js";
import { number } from "./words.js";

const FOLD_AT = 1500;
const FENCED = /^( {0,3}```[^`\n]*\n[^]*?(?:^ {0,3}```+[ \t]*(?:\n|(?![^]))|(?![^])))/m;
const INLINE = /(`[^`\n]+`)/;
const UNSPACED = "\\p{sc=Han}\\p{sc=Hiragana}\\p{sc=Katakana}\\p{sc=Thai}\\p{sc=Lao}";
const WORD = new RegExp(`([${UNSPACED}]|(?:(?![${UNSPACED}])[\\p{L}\\p{N}\\p{M}])+)`, "u");
const SHORTEST_PREFIX = 3;

const plain = (word) => word.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
const alternate = (parts, even, odd) => parts.map((part, index) => part && (index % 2 ? odd(part) : even(part)));

/** `query` is a search, whose words are marked. */
export const text = (words, query = "") => folded(words.split(FENCED), query);
export const codeText = (words, query = "") => folded(["", words], query);

/** An excerpt of the gateway's search, which counts its marks in code points. */
export function excerpt({ text: words, marks }) {
  const [characters, cuts] = [[...words], [0, ...marks.flat()]];
  const parts = cuts.map((cut, index) => characters.slice(cut, cuts[index + 1]).join(""));
  return alternate(
    parts,
    (part) => part,
    (part) => h("mark", part),
  );
}

function inline(words, query) {
  return alternate(
    words.split(INLINE),
    (part) => marked(part, query),
    (code) => h("code", { dir: "ltr" }, marked(code, query)),
  );
}

function matcher(query) {
  const terms = query
    .split(WORD)
    .filter((_, index) => index % 2)
    .map(plain);
  return (word) =>
    terms.some((term) => (term.length < SHORTEST_PREFIX ? plain(word) === term : plain(word).startsWith(term)));
}

function marked(words, query) {
  if (!query) return words;
  const [matches, pieces] = [matcher(query), [""]];
  for (const [index, part] of words.split(WORD).entries()) {
    if (index % 2 && matches(part)) pieces.push(h("mark", part), "");
    else pieces[pieces.length - 1] += part;
  }
  return pieces;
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
