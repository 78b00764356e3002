// The reader's side of the panel: the side, the grades or the report, the clinical values, and the history.

import { $, element, redraw, setValue } from "./dom.js";
import { NO_STUDY } from "./open_study.js";
import { isUnsent } from "./storage.js";
import { SIDE_NAMES, cellsText, joined, moment, rounded, visitName } from "./wording.js";

/** The digit that chooses each grade: the grade itself if it is one, and otherwise the next that is free. */
export function gradeKeys(choices) {
  const free = [..."1234567890"].filter((digit) => !choices.includes(digit));
  return choices.map((choice) => (/^\d$/.test(choice) ? choice : free.shift()));
}

function choice(group, value, onchange, ...content) {
  const input = element("input", { type: "radio", name: group, value, onchange });
  return element("label", {}, input, element("span", {}, ...content, element("small")));
}

function gradeRow(field, current) {
  const keys = gradeKeys(field.choices);
  const choices = field.choices.map((grade, index) => {
    const key = keys[index] && keys[index] !== grade ? element("kbd", {}, keys[index]) : null;
    return choice(field.name, grade, () => current().setLabel(field.name, grade), element("b", {}, grade, key));
  });
  const row = element("div", { className: "choices", role: "radiogroup", ariaLabel: field.label }, ...choices);
  return element("div", { className: "target" }, element("h3", {}, field.label), row);
}

function variableField(field, current) {
  const options = field.yes_or_no
    ? [
        ["No", "0"],
        ["Yes", "1"],
      ]
    : field.choices.map((name) => [name, name]);
  const input = options.length
    ? element("select", {}, new Option("Not known", ""), ...options.map((option) => new Option(...option)))
    : element("input", { type: "number", step: "any", placeholder: "Not known" });
  input.name = field.name;
  input.oninput = () => current().tryValue(field.name, input.value);
  const range = options.length ? "" : `Trained on ${rounded(field.low)} to ${rounded(field.high)}`;
  return element("label", {}, field.label, input, element("small", {}, range));
}

/** Make the controls for a model. `current()` gives the study that is open. */
export function buildForm(model, current) {
  const sides = ["R", "L"].map((side) =>
    choice("side", side, () => current().setSide(side), element("b", {}, SIDE_NAMES[side])),
  );
  $("sides").replaceChildren(...sides);
  $("targets").replaceChildren(
    ...model.fields.filter((field) => field.target).map((field) => gradeRow(field, current)),
  );
  const variables = model.fields.filter((field) => !field.target);
  $("variables").replaceChildren(...variables.map((field) => variableField(field, current)));
  $("report").oninput = () => current().setLabel("report", $("report").value);
  $("person").oninput = () => current().setLabel("subject", $("person").value);
}

export function showForm(open) {
  const { model, study } = open;
  const isNewCase = open.id === NO_STUDY;
  $("title").textContent = isNewCase ? "A new case" : open.id;
  const person = study?.person ? `Person ${study.person}` : "";
  $("subtitle").textContent = study ? joined(person, visitName(study)) : open.loadError ? "" : "Opening…";
  $("load-error").hidden = !open.loadError;
  $("load-error").firstChild.textContent = `This study could not be opened. ${open.loadError}`;

  $("label").disabled = !study;
  showSides(open);
  showGrades(open);
  $("report-field").hidden = model.kind !== "report";
  setValue($("report"), open.labelValue("report"));
  $("table-report").hidden = !open.facts().recorded.report;
  $("table-report").lastChild.textContent = open.facts().recorded.report ?? "";
  $("person-field").hidden = !study || study.listed;
  setValue($("person"), open.labelValue("subject"));

  showValues(open);
  showHistory(open);
  showState(open);
}

function showSides(open) {
  $("sides").hidden = !open.model.has_sides || open.id === NO_STUDY;
  for (const input of $("sides").querySelectorAll("input")) {
    const reading = open.facts(input.value).reading;
    const grade = reading ? `✓ ${reading.values[open.model.targets[0]] ?? ""}` : "";
    input.checked = input.value === open.side;
    input.parentNode.querySelector("small").textContent = isUnsent(open.edit(input.value)) ? "unsent" : grade;
  }
  const own = open.study?.side;
  const other = { L: "R", R: "L" }[open.side];
  const notes = [];
  if (open.bothSides) notes.push("This film shows both knees. The right one is on the left of the image.");
  else if (own && own === other) notes.push(`This study is recorded as the ${SIDE_NAMES[own].toLowerCase()} side.`);
  if (!open.bothSides && other && open.facts(other).reading) {
    notes.push(`The ${SIDE_NAMES[other].toLowerCase()} side has a label too. If it should not, withdraw it there.`);
  }
  $("side-note").textContent = $("sides").hidden ? "" : notes.join(" ");
}

function showGrades(open) {
  for (const input of $("targets").querySelectorAll("input")) {
    input.checked = input.value === open.labelValue(input.name);
    const isRecorded = sameCell(input.value, open.facts().recorded[input.name]);
    input.parentNode.querySelector("small").textContent = isRecorded ? "table" : "";
  }
}

/** Whether two cells say the same, as "1" and "1.0" or "F" and "f" do. */
function sameCell(one, other) {
  if (one === "" || other === "" || other === null || other === undefined) return false;
  return Number(one) === Number(other) || one.toLowerCase() === String(other).toLowerCase();
}

function showValues(open) {
  const inputs = $("variables").querySelectorAll("input, select");
  const { tried } = open.edit();
  const refused = (open.answer?.error?.problems ?? []).map((problem) => problem.field);
  $("values").hidden = !inputs.length;
  $("values").disabled = !open.study;
  for (const input of inputs) {
    const value = open.clinicalValue(input.name);
    if (input.options) showChoice(input, value);
    else setValue(input, value);
    input.classList.toggle("tried", input.name in tried);
    input.ariaInvalid = refused.includes(input.name);
  }
  const isTried = Object.keys(tried).length > 0;
  $("save-values").hidden = open.id === NO_STUDY;
  $("save-values").disabled = !isTried || [...inputs].some((input) => input.validity.badInput);
  $("reset-values").disabled = !isTried;
  $("values-state").textContent = open.valuesOutcome?.text ?? "";
  $("values-state").className = open.valuesOutcome?.isError ? "error" : "note";
}

/** Select a value. One that the model does not know is shown as it is recorded. */
function showChoice(select, value) {
  select.querySelector(".unknown")?.remove();
  const known = [...select.options].find((option) => option.value === value || sameCell(option.value, value));
  if (!known) select.append(element("option", { className: "unknown", value }, value));
  select.value = known?.value ?? value;
}

function showHistory(open) {
  const history = open.study?.history ?? [];
  const reading = open.facts().reading;
  $("history-section").hidden = !history.length;
  $("withdraw").hidden = !reading;
  redraw($("history"), [open.model.name, history], () =>
    history.toReversed().map((entry) => {
      const what = {
        label: cellsText(open.model, entry.values),
        values: `Saved ${cellsText(open.model, entry.values)}`,
        withdrawal: "Withdrew the label",
        mask: "Sent a segmentation from a viewer",
      }[entry.kind];
      const who = joined(entry.reader || "No name given", moment(entry.time), entry.withdrawn && "withdrawn");
      const line = element("span", {}, joined(open.model.has_sides && SIDE_NAMES[entry.side], what));
      return element("li", { className: entry.withdrawn ? "withdrawn" : "" }, line, element("small", {}, who));
    }),
  );
}

/** The state is worked out afresh each time, so that "Submitted" can never stand over a later edit. */
function showState(open) {
  const edit = open.edit();
  const reading = open.facts().reading;
  const unsent = isUnsent(edit);
  let state = ["", open.study ? "Not read yet." : ""];
  if (open.id === NO_STUDY) state = ["", "A new case is not stored."];
  else if (open.sending) state = ["", "Sending…"];
  else if (unsent && edit.error) state = ["error", `Not submitted. ${edit.error} Your edit is kept.`];
  else if (unsent) state = ["unsent", "Not submitted yet. Your edit is kept in this browser."];
  else if (reading) state = ["done", `Submitted by ${reading.reader || "an unnamed reader"}, ${moment(reading.time)}.`];
  [$("label-state").className, $("label-state").firstChild.textContent] = state;
  $("replace").hidden = !(unsent && edit.conflict && open.study) || open.sending;
  $("discard").hidden = !unsent || !open.study || open.sending;
  const cannotSubmit = !open.study || open.id === NO_STUDY || open.sending;
  $("submit").disabled = cannotSubmit;
  $("submit-next").disabled = cannotSubmit;
}
