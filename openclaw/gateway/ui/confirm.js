// Ask before something that cannot be undone: show all that will go, and take no more than was shown.

import { h, patch } from "./dom.js";
import { act } from "./page.js";

const byId = (name) => document.getElementById(`dialog-${name}`);

/**
 * `preview()` fetches what would go, `list(shown)` draws that, and `erase(shown)` does it.
 * If the gateway finds the preview outdated, it asks again.
 */
export function confirm(question, hasChanged = false) {
  const { title, warning, verb, preview = async () => null, list = () => null, erase } = question;
  const dialog = document.querySelector("dialog");
  const yes = dialog.querySelector(".danger");
  let shown;
  const goOn = async () => {
    try {
      return await erase(shown);
    } catch (error) {
      if (error.code !== "preview_outdated") throw error;
      confirm(question, true);
    }
  };
  const onclose = () => {
    if (dialog.open) return;
    patch(byId("list")); // it holds conversation text too
    if (dialog.returnValue) act("erase", goOn);
  };
  // The dialog may be closed, and even opened anew, before the answer comes.
  const isAsking = () => dialog.open && dialog.onclose === onclose;
  const show = async () => {
    try {
      shown = await preview();
    } catch (error) {
      if (isAsking()) dialog.close();
      throw error;
    }
    if (!isAsking()) return;
    patch(byId("list"), hasChanged && h("p.down", "Nothing was erased, because this list has changed."), list(shown));
    yes.disabled = false;
  };
  patch(byId("title"), title);
  patch(byId("warning"), warning);
  patch(byId("list"), h("p.muted", "Finding all that would go…"));
  patch(yes, verb);
  yes.disabled = true;
  Object.assign(dialog, { returnValue: "", onclose });
  dialog.showModal();
  act(Symbol("preview"), show);
}

export const going = (name, what) => h("li", h("span.name", { dir: "auto" }, name), h("span.muted", what));
