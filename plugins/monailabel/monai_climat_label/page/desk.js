// The reading desk: which model and study are open, and the steps from one study to the next.

import { Answers } from "./answers.js";
import * as api from "./api.js";
import { $, busy, element, redraw } from "./dom.js";
import { drawForecast } from "./forecast_view.js";
import { buildForm, showForm } from "./label_form.js";
import { dismiss, notify } from "./notices.js";
import { OpenStudy } from "./open_study.js";
import { loadPicture } from "./pane.js";
import { drawReport, regionsOf } from "./report_view.js";
import { isUnsent, saveSetting, setting } from "./storage.js";
import { Viewer } from "./viewer.js";
import { SIDE_NAMES, count, horizonName, joined } from "./wording.js";
import { Worklist } from "./worklist.js";

const REMEMBERED_FILMS = 1000;

export class Desk {
  /** The model as the server last described it. */
  model = null;
  /** The study on screen. Work on any other goes on in the background and cannot draw. */
  open = null;
  viewer = new Viewer(() => this.show());
  worklist = new Worklist({ onChoose: (id) => busy(this.openStudy(id)), onFilter: () => this.#savePlace() });
  #answers = new Answers();
  #moves = 0;

  /** Switch to a model, and open a study: the given one, or else the first unread one, or else the first. */
  async useModel(model, id = this.open?.id, side = null) {
    this.model = model;
    this.worklist.model = model;
    $("model").value = model.name;
    $("new-case").hidden = model.kind !== "forecast";
    $("side-filter").hidden = !model.has_sides;
    if (!model.has_sides) $("side-filter").value = "";
    $("horizon").value = "";
    $("overlay-horizon").replaceChildren(...model.horizons.map((years) => new Option(horizonName(years), years)));
    buildForm(model, () => this.open);
    id ||= (await this.worklist.neighbour(null, 1, { unread: true })) ?? (await this.worklist.neighbour(null, 1));
    if (id) await this.openStudy(id, side);
    else await this.worklist.refresh();
    document.body.classList.toggle("empty", !this.open);
  }

  async openStudy(id, side = null) {
    this.#moves += 1;
    this.open?.keepEdits();
    const open = new OpenStudy(this.model, id, side, (changed) => changed === this.open && this.show());
    open.bothSides = this.#filmsOfBothKnees().includes(id);
    this.open = open;
    dismiss("move");
    document.body.classList.remove("empty", "listing");
    $("panel-body").scrollTop = 0;
    scrollTo(0, 0);
    $("panel").focus({ preventScroll: true });
    this.show();
    await Promise.all([open.load(), this.worklist.setCurrent(id)]);
    if (open === this.open) this.#fetchNextImage().catch(() => {}); // only a head start; opening it reports any failure
  }

  /** The model says so only while no side is chosen, and a reload must not make the reader miss the second knee. */
  #filmsOfBothKnees() {
    return setting(`both knees ${this.model.folder}`) ?? [];
  }

  async #fetchNextImage() {
    const id = this.model.image && (await this.worklist.neighbour(this.open.id, 1, { unread: true }));
    if (id) await loadPicture(id);
  }

  /** Bring the whole panel and the viewer up to date with the open study. */
  show() {
    const open = this.open;
    if (!open) return;
    if (open.side === "" && open.answer?.result?.sides?.some(Boolean)) {
      saveSetting(`both knees ${this.model.folder}`, [open.id, ...this.#filmsOfBothKnees()].slice(0, REMEMBERED_FILMS));
      open.bothSides = true;
      open.answer = null;
      open.setSide("R");
      return;
    }
    showForm(open);
    const result = this.#showAnswer(open);
    const regions = result?.sentences ? regionsOf(result) : [];
    const isAnswered = Boolean(result) && !$("answer").classList.contains("outdated");
    this.viewer.show(open, { map: result?.overlay, regions, isAnswered });
    this.#savePlace();
  }

  /** Ask for the answer that is due, and show the one at hand. Returns it, if it is about the side on screen. */
  #showAnswer(open) {
    const isForecast = this.model.kind === "forecast";
    const explain = this.viewer.showsOverlay && this.model.has_map;
    const question = Answers.question(open, this.model.version, {
      explain: explain || (isForecast && !this.model.image),
      horizon: Number($("overlay-horizon").value),
      extraHorizon: $("horizon").valueAsNumber / 12,
    });
    if (open.study) this.#answers.want(open, question);
    const { result, error, key } = open.answer ?? {};
    const isOutdated = Boolean(open.study) && key !== question.key;
    const isTried = Object.keys(open.edit().tried).length > 0;
    $("answer").hidden = !open.study;
    $("answer").classList.toggle("outdated", isOutdated);
    $("answer-title").textContent = isForecast ? "The model's answer" : "The model's draft";
    $("answer-state").textContent = isOutdated
      ? key
        ? "out of date, updating…"
        : "working…"
      : isTried
        ? "with tried values"
        : "";
    $("refusal").hidden = !error;
    $("refusal").textContent = error ? this.#refusalText(error) : "";
    $("horizon-field").hidden = this.model.horizons.length < 2;
    $("horizon").max = 12 * this.model.horizons.at(-1);
    $("overlay-horizon").hidden = !explain || this.model.horizons.length < 2;
    redraw($("result"), result ?? null, () => {
      if (!result) return [];
      const warnings = result.warnings.map((text) => element("p", { className: "warning" }, text));
      return [...warnings, ...(isForecast ? drawForecast(this.model, result) : drawReport(result))];
    });
    return isForecast && (result?.values.side ?? "") !== open.side && open.side ? null : result;
  }

  #refusalText(error) {
    const fields = error.problems.map((problem) => problem.field);
    if (fields.includes("side") && !this.open.side) return "Choose the side, and the model will answer.";
    if (!fields.includes("image") || !this.open.study.has_image) return `No answer. ${error.message}`;
    return `The model refuses this image. ${error.message} You can still label it, but it is not trained on.`;
  }

  #savePlace() {
    const place = { model: this.model.name, ...this.worklist.filters };
    if (this.open) Object.assign(place, { study: this.open.id, knee: this.open.side ?? "" });
    const address = `#${new URLSearchParams(Object.entries(place).filter(([, value]) => value))}`;
    if (address === location.hash) return;
    history.replaceState(null, "", address);
    saveSetting(`place ${this.model.folder}`, address);
  }

  /** Open the study that `find` gives, unless the reader has chosen another while it was looking. */
  async #moveTo(find, whenNone) {
    const move = ++this.#moves;
    try {
      const id = await find();
      if (move !== this.#moves) return;
      if (id) await this.openStudy(id);
      else notify("move", whenNone, { kind: "info" });
    } catch (error) {
      notify("move", `No other study could be opened. ${error.message}`);
    }
  }

  step(direction) {
    return this.#moveTo(() => this.worklist.neighbour(this.open?.id, direction), "The list has no other study.");
  }

  async openLeastCertain() {
    let sample = {};
    notify("move", "Looking for the study about which the model is least sure…", { kind: "info" });
    await this.#moveTo(async () => (sample = await api.leastCertain(this.model.name)).id, "Every study has a label.");
    if (sample.not_yet_scored) {
      const text = `Chosen among ${count(sample.scored, "study", "studies")}. Each time, the model looks at some more.`;
      notify("move", text, { kind: "info" });
    }
  }

  /** The reader's name. Without one, it is asked for and "" is returned. */
  readerName() {
    const name = $("reader").value.trim();
    if (name) return name;
    notify("reader", "Enter your name first. Each label is stored with its reader.", { kind: "info" });
    $("reader").focus();
    return "";
  }

  async submit({ thenNext = false, replace = false } = {}) {
    const open = this.open;
    const moves = this.#moves;
    const isAlreadyStored = open.facts().reading && !isUnsent(open.edit());
    if (!(thenNext && isAlreadyStored) && !(await this.#store(open, replace))) return;
    if (!thenNext || moves !== this.#moves || isUnsent(open.edit())) return;
    const otherSide = { L: "R", R: "L" }[open.side];
    if (open.bothSides && !open.facts(otherSide).reading) open.setSide(otherSide);
    else
      await this.#moveTo(
        () => this.worklist.neighbour(open.id, 1, { unread: true }),
        "Every study in the list is done.",
      );
  }

  /** Submit the label on screen, and say whether it was stored. A refusal stays in sight wherever the reader goes. */
  async #store(open, replace) {
    const obstacle = this.#obstacle(open);
    if (obstacle) notify("move", obstacle, { kind: "info" });
    const reader = obstacle ? "" : this.readerName();
    if (!reader) return false;
    dismiss("move");
    const { id, side, model } = open;
    const key = `refused ${JSON.stringify([model.name, id, side])}`;
    dismiss(key);
    const refusal = await open.submit(reader, { replace });
    if (refusal) {
      const reopen = () => busy(this.useModel(model.name === this.model.name ? this.model : model, id, side));
      notify(key, `${joined(id, SIDE_NAMES[side])} was not submitted. ${refusal}`, { actions: { Open: reopen } });
    }
    if (this.open !== open && this.open.id === id) await this.openStudy(id, this.open.side);
    else if (!refusal && this.open === open) busy(open.load());
    busy(this.worklist.refresh());
    return !refusal;
  }

  #obstacle(open) {
    if (this.viewer.today.isLoading) return "The image is still loading.";
    if (this.model.kind === "report") return open.labelValue("report").trim() ? "" : "Write the report first.";
    if (!this.model.targets.some((name) => open.labelValue(name))) return "Choose a grade first.";
    // Until the model has answered, the image may yet turn out to show both knees.
    const mayNeedSide = this.model.needs_side || (this.model.has_sides && !open.answer);
    return mayNeedSide && open.study.has_image && !open.side ? "Choose the side first." : "";
  }

  discard() {
    const { model, id, side } = this.open;
    dismiss(`refused ${JSON.stringify([model.name, id, side])}`);
    this.open.discardLabel();
  }

  async withdraw() {
    const reader = this.readerName();
    if (!reader) return;
    const open = this.open;
    await open.withdraw(reader).catch((error) => notify("withdraw", `${open.id} keeps its label. ${error.message}`));
    await this.worklist.refresh();
  }

  /** Take in what has changed on the server. With `wasAway`, also repeat whatever failed meanwhile. */
  async catchUp({ wasAway }) {
    if (wasAway) {
      this.viewer.retry();
      if (this.open?.answer?.error?.status === 0) this.open.answer = null;
    }
    await Promise.all([this.open?.load(), this.worklist.refresh()]);
  }
}
