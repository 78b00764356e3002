// The standing line about the model that answers, and the state of its fine-tuning. Both come from the server.

import { $, element, redraw } from "./dom.js";
import { leftOutList } from "./downloads.js";
import { count, moment } from "./wording.js";

export function showModelLine({ name, version, fine_tuned, adopted_at, made_up }) {
  const since = adopted_at ? ` on ${moment(adopted_at)}` : "";
  const origin = fine_tuned ? `fine-tuned on the readers' labels${since}` : "as it was trained";
  redraw($("model-line"), [name, version], () => [
    `Answering: ${name} (${version}), ${origin}. `,
    element("b", {}, made_up ? "Trained on made-up data: it says nothing about real people." : ""),
  ]);
}

export function showTuning({ people, needed, running, progress, message, left_out, finished_at }) {
  const missing = needed - people;
  const has = `${count(people, "person has", "people have")} a label.`;
  $("tuning-needs").textContent =
    missing > 0 ? `${has} Label ${missing} more to reach the ${needed} that it needs.` : has;
  $("train").disabled = running || missing > 0;
  $("stop-training").hidden = !running;
  $("tuning-progress").hidden = !running;
  if (typeof progress === "number") $("tuning-progress").value = progress;
  else $("tuning-progress").removeAttribute("value");
  $("show-tuning").textContent = running ? "Fine-tuning…" : "Fine-tuning";
  $("show-tuning").classList.toggle("running", running);
  const when = finished_at && !running ? `${moment(finished_at)}: ` : "";
  redraw($("tuning-state"), [when, message, left_out], () => [
    element("p", {}, message ? when + message : ""),
    ...leftOutList(running ? [] : left_out),
  ]);
}
