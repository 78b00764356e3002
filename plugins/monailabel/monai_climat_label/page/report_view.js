// The model's draft, sentence by sentence. A sentence and its region on the image light each other up.

import { element } from "./dom.js";
import { capitalised, chance } from "./wording.js";

const NOT_ASSESSED = "not assessed";

const findingName = (name) => capitalised(name.replaceAll("_", " "));

/** The draft's sentences, each with the findings that it speaks of. */
function sentencesOf(result) {
  return [...Map.groupBy(result.sentences, (row) => row.sentence)].map(([text, rows]) => ({ text, rows }));
}

/** The regions to draw: for each, its `box`, its `name`, and the number of its `sentence`. */
export function regionsOf(result) {
  return sentencesOf(result).flatMap(({ rows }, sentence) =>
    rows.filter((row) => row.box).map((row) => ({ box: row.box, name: findingName(row.finding), sentence })),
  );
}

/** Make an element light up everything that belongs to a sentence, while it is pointed at or has the focus. */
export function linkToSentence(node, sentence) {
  const light = (isLit) => {
    for (const other of document.querySelectorAll("[data-sentence]")) {
      other.classList.toggle("lit", isLit && other.dataset.sentence === String(sentence));
    }
  };
  node.dataset.sentence = sentence;
  node.onpointerenter = () => light(true);
  node.onpointerleave = (event) => event.pointerType === "touch" || light(false);
  node.onfocus = () => light(true);
  node.onblur = () => light(false);
  return node;
}

function sentenceItem({ text, rows }, number) {
  const stated = rows.filter((row) => row.finding && row.probability !== null);
  const detail = stated.map((row) => `${findingName(row.finding)} ${chance(row.probability)}`).join(", ");
  const state = ["present", "possible"].find((name) => rows.some((row) => row.state === name)) ?? "";
  const item = element("li", { className: state }, element("span", {}, text), element("small", {}, detail));
  if (!rows.some((row) => row.box)) return item;
  item.tabIndex = 0;
  return linkToSentence(item, number);
}

function bars(result, names) {
  const rows = names.flatMap((name) => {
    const probability = result.findings[name];
    const state = result.states[name] === NOT_ASSESSED ? "" : (result.states[name] ?? "");
    return [
      element("span", {}, findingName(name), element("small", {}, ` ${state}`)),
      probability === null ? element("small", {}, "not learned") : element("meter", { value: probability }),
      element("span", {}, probability === null ? "" : chance(probability)),
    ];
  });
  return element("div", { className: "bars" }, ...rows);
}

export function drawReport(result) {
  const names = Object.keys(result.findings).sort((one, other) => result.findings[other] - result.findings[one]);
  const unassessed = names.filter((name) => result.states[name] === NOT_ASSESSED).map(findingName);
  const warning = unassessed.length ? `Not assessed, so not ruled out: ${unassessed.join(", ").toLowerCase()}.` : "";
  return [
    element("ol", { id: "sentences" }, ...sentencesOf(result).map(sentenceItem)),
    element("p", { className: "note" }, warning || null),
    element("details", {}, element("summary", {}, "Each finding's probability"), bars(result, names)),
  ];
}
