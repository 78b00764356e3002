// Messages that outlive the study on screen. Each stays until its cause is gone or the reader dismisses it.

import { $, element } from "./dom.js";

const shown = new Map();

/** Show a message in place of any other under this key. `actions` maps a button's text to what it does. */
export function notify(key, text, { kind = "error", actions = {}, dismissible = true } = {}) {
  if (shown.get(key)?.firstChild.textContent === text) return;
  dismiss(key);
  const all = dismissible ? { ...actions, Dismiss: () => dismiss(key) } : actions;
  const buttons = Object.entries(all).map(([name, onclick]) => element("button", { onclick }, name));
  shown.set(key, element("p", { className: kind }, element("span", {}, text), ...buttons));
  $("notices").append(shown.get(key));
}

export function dismiss(key) {
  shown.get(key)?.remove();
  shown.delete(key);
}
