// What the person has typed. It outlasts a reload and a change of view, and goes with the tab.

const KEPT = "openclaw-rl kept";

const kept = JSON.parse(sessionStorage.getItem(KEPT)) ?? {};

export const recall = (name) => kept[name];

/** An empty value lets go of the name. */
export function remember(name, value) {
  if (value) kept[name] = value;
  else delete kept[name];
  try {
    sessionStorage.setItem(KEPT, JSON.stringify(kept));
  } catch {
    sessionStorage.removeItem(KEPT); // it is full, and an older copy must not come back
  }
}

export function discardAll(start = "") {
  for (const name of Object.keys(kept)) if (name.startsWith(start)) remember(name, null);
}

/** The names in use that start so, without that start. */
export const namesAfter = (start) =>
  Object.keys(kept).flatMap((name) => (name.startsWith(start) ? [name.slice(start.length)] : []));

/** The attributes of a field that keeps its text under `name`. */
export const draft = (name) => ({
  value: recall(name) ?? "",
  dir: "auto",
  autocomplete: "off",
  oninput: (event) => remember(name, event.target.value),
});

/** For once the text has been used. Whatever was typed meanwhile stays. */
export function discard(name, used) {
  if (recall(name) === used) remember(name, null);
}

/** For a textarea: Enter sends, and Shift+Enter starts a new line. */
export function sendOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  event.target.form.requestSubmit();
}
