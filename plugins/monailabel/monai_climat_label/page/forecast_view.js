// A forecast: a sentence, each grade's probability at each time, and the variables that weighed most.

import { element } from "./dom.js";
import { chance, count, horizonName } from "./wording.js";

const MOST_VARIABLES = 6;

/** One target's rows by horizon. Of two for a horizon, the one that knew today's grade is used. */
function rowsOf(result, target) {
  const rows = new Map();
  for (const row of result.predictions) {
    if (row.target === target && (row.grade_known || !rows.has(row.horizon))) rows.set(row.horizon, row);
  }
  return [...rows.values()].sort((one, other) => one.horizon - other.horizon);
}

function shaded(probability) {
  if (probability === null || probability === undefined) return element("td");
  const cell = element("td", { className: "shaded" }, chance(probability));
  cell.style.setProperty("--share", probability);
  return cell;
}

function table(field, rows) {
  const line = (name, cells) => element("tr", {}, element("th", { scope: "row" }, name), ...cells);
  const heads = rows.map((row) => element("th", { scope: "col" }, horizonName(row.horizon)));
  const grades = field.classes.map((name) =>
    line(
      name,
      rows.map((row) => shaded(row[`p_${name}`])),
    ),
  );
  const hasProgression = rows.some((row) => row.progression !== null && row.current !== field.classes.at(-1));
  const worse = hasProgression
    ? line(
        "Worse than today",
        rows.map((row) => shaded(row.progression)),
      )
    : null;
  const parts = [
    element("thead", {}, line(field.label, heads)),
    element("tbody", {}, ...grades),
    element("tfoot", {}, worse),
  ];
  return element("div", { className: "scroll" }, element("table", {}, ...parts));
}

function lead(field, rows) {
  const likeliest = (row) => element("b", {}, `${row.predicted} (${chance(row[`p_${row.predicted}`])})`);
  const [first, last] = [rows[0], rows.at(-1)];
  const parts = [];
  if (first.horizon === 0) parts.push(`${field.label} today is most likely `, likeliest(first), ". ");
  if (last.horizon > 0) {
    const given = last.grade_known ? `Starting from ${last.current ?? "the last recorded grade"}, in` : "In";
    parts.push(`${given} ${horizonName(last.horizon)} it is most likely `, likeliest(last), ".");
  }
  return element("p", {}, ...parts);
}

function influences(result) {
  const strongest = (result.influence ?? [])
    .toSorted((one, other) => other.points - one.points)
    .slice(0, MOST_VARIABLES);
  if (!strongest.length) return [];
  const rows = strongest.flatMap(({ label, points }) => [
    element("span", {}, label),
    element("meter", { value: points, max: Math.max(10, strongest[0].points) }),
    element("span", {}, points.toFixed(1)),
  ]);
  const note =
    "The points of probability that move in the network alone when a variable is set to its average. This is what " +
    "it uses, not what causes disease.";
  return [element("div", { className: "bars" }, ...rows), element("p", { className: "note" }, note)];
}

export function drawForecast(model, result) {
  const targets = model.fields
    .filter((field) => field.target)
    .map((field) => [{ ...field, classes: result.classes[field.name] }, rowsOf(result, field.name)])
    .filter(([, rows]) => rows.length);
  if (!targets.length) return [element("p", {}, "Nothing is forecast from this visit.")];
  const notes = ["Today's grade is estimated without seeing yours or the table's."];
  if (result.earlier_visits && model.horizons.length > 1) {
    notes.push(`The person has ${count(result.earlier_visits, "earlier visit")}.`);
  }
  return [
    lead(...targets[0]),
    ...targets.map(([field, rows]) => table(field, rows)),
    element("p", { className: "note" }, notes.join(" ")),
    ...influences(result),
  ];
}
