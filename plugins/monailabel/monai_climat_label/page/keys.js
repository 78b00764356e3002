// The keyboard. A key acts through the control that a click would use, so that both obey the same rules.

import { $, element } from "./dom.js";
import { gradeKeys } from "./label_form.js";

const click = (id) => () => $(id).hidden || $(id).click();
const chooseSide = (side) => () => $("sides").hidden || $("sides").querySelector(`[value=${side}]`).click();

const HELP = [
  ["0 to 9", "Choose a grade. With several, each key goes to the next"],
  ["Enter", "Submit the grade and go to the next unread study"],
  ["Ctrl+Enter", "The same, for a report or from inside any field"],
  ["N, P", "Next or previous study in the list"],
  ["U", "The unread study about which the model is least sure"],
  ["R, L", "The right or the left side"],
  ["E", "Edit the report"],
  ["Esc", "Leave a field"],
  ["/", "Search"],
  ["W", "Hide or show the worklist"],
  ["O", "Overlay on or off"],
  ["I", "Invert"],
  ["+, −, wheel", "Zoom. In a volume the wheel turns the slices, and Ctrl+wheel zooms"],
  ["Drag", "Pan"],
  ["Right-drag", "Window (across) and level (up and down). Shift-drag does the same"],
  ["F, double click", "Fit the image and reset the window"],
];

const ACTIONS = {
  n: click("next"),
  p: click("previous"),
  u: click("uncertain"),
  r: chooseSide("R"),
  l: chooseSide("L"),
  e: () => $("report").focus(),
  "/": () => $("search").focus(),
  w: click("show-worklist"),
  o: click("overlay"),
  i: click("invert"),
  "+": click("zoom-in"),
  "=": click("zoom-in"),
  "-": click("zoom-out"),
  f: click("reset-view"),
  "?": click("show-keys"),
};

/** Choose a grade in the row that has the focus, or else the first, and move on to the next row. */
function chooseGrade(digit) {
  const rows = [...$("targets").querySelectorAll(".choices")];
  const at = Math.max(
    0,
    rows.findIndex((row) => row.contains(document.activeElement)),
  );
  const inputs = [...(rows[at]?.querySelectorAll("input") ?? [])];
  const chosen = inputs[gradeKeys(inputs.map((input) => input.value)).indexOf(digit)];
  if (!chosen) return;
  chosen.click();
  if (rows.length > 1) rows[(at + 1) % rows.length].querySelector("input").focus();
}

function actionFor(event) {
  const isTyping = event.target.matches("textarea, select, input:not([type=radio], [type=range])");
  const hasModifier = event.ctrlKey || event.metaKey;
  if (event.key === "Escape" && isTyping) return () => $("panel").focus();
  if (event.key === "Enter") {
    if (event.repeat) return null;
    if (hasModifier) return click("submit-next");
    if (event.target === $("reader")) return () => $("panel").focus();
    if (event.target === $("search")) return () => $("rows").querySelector("button")?.click();
    // A report starts filled in, so a stray Enter would sign a draft that nobody has read.
    const isGrading = $("report-field").hidden && !isTyping && !event.target.matches("button, summary");
    return isGrading ? click("submit-next") : null;
  }
  if (isTyping || hasModifier || event.altKey) return null;
  return /^\d$/.test(event.key) ? () => chooseGrade(event.key) : ACTIONS[event.key.toLowerCase()];
}

export function followKeys() {
  $("key-list").append(...HELP.flatMap(([keys, meaning]) => [element("dt", {}, keys), element("dd", {}, meaning)]));
  addEventListener("keydown", (event) => {
    const action = event.key && !document.querySelector("dialog[open]") && actionFor(event);
    if (!action) return;
    event.preventDefault();
    action();
  });
  // A button or list that the mouse has used gives up the focus, or the next key would go to it.
  addEventListener("click", (event) => event.detail && event.target.closest("main button")?.blur());
  addEventListener("change", (event) => event.target.matches("#tools select") && event.target.blur());
}
