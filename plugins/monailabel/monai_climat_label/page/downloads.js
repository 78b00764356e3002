// Downloading the corrections, and saying which labels the file leaves out.

import * as api from "./api.js";
import { $, element } from "./dom.js";
import { SIDE_NAMES, count, joined } from "./wording.js";

const MOST_LISTED = 50;

/** A sentence and a list that name the studies left out, each with its `id`, `side` and `reason`. */
export function leftOutList(leftOut) {
  if (!leftOut?.length) return [];
  const items = leftOut.slice(0, MOST_LISTED).map(({ id, side, reason }) => {
    return element("li", {}, element("b", {}, joined(id, SIDE_NAMES[side])), `: ${reason}`);
  });
  const first = leftOut.length > MOST_LISTED ? `, of which these are the first ${MOST_LISTED}` : "";
  return [element("p", {}, `Left out: ${count(leftOut.length, "item")}${first}.`), element("ul", {}, ...items)];
}

export async function download(name, model) {
  const state = $("download-state");
  state.replaceChildren("Preparing the file…");
  try {
    const address = URL.createObjectURL(await api.corrections(name, model.name));
    const leftOut = name === "history.csv" ? [] : await api.corrections(`${name}.left_out.json`, model.name);
    element("a", { href: address, download: `${model.name}-${name}` }).click();
    setTimeout(() => URL.revokeObjectURL(address), 60_000);
    state.replaceChildren(element("p", {}, `Downloaded ${model.name}-${name}.`), ...leftOutList(leftOut));
  } catch (error) {
    state.replaceChildren(element("p", { className: "error" }, error.message));
  }
}
