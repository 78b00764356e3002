// The state of one study while it is open, and what a reader can do to it. Nothing here touches the page.

import * as api from "./api.js";
import { findEdit, edits, isStored, isUnsent, saveEdit } from "./storage.js";

export const NO_STUDY = "-";
const BLANK_SIDE = { recorded: {}, values: {}, reading: null };
const NEW_CASE = { has_image: false, listed: true, usual_side: "", revision: 0, sides: {}, history: [], priors: [] };

const text = (cell) => String(cell ?? "");

export class OpenStudy {
  /** The server's record of the study, or null until it has loaded. */
  study = null;
  loadError = "";
  side = null;
  /** Whether the model found both knees on the image. */
  bothSides = false;
  /** The model's last `result` or `error`, with the `key` of the question that it answers. */
  answer = null;
  /** Whether a submission is on its way. */
  sending = false;
  /** What became of the last attempt to save clinical values. */
  valuesOutcome = null;
  #edits = new Map();

  constructor(model, id, side, onChange) {
    this.model = model;
    this.id = id;
    this.onChange = onChange;
    this.side = side ?? edits(model.name).find((edit) => edit.id === id && isUnsent(edit))?.side ?? null;
  }

  async load() {
    try {
      const study = this.id === NO_STUDY ? NEW_CASE : await api.study(this.model.name, this.id);
      if (study.revision >= (this.study?.revision ?? 0)) this.study = study;
      this.side ??= study.usual_side || Object.keys(study.sides).find((side) => study.sides[side].reading) || "";
      this.loadError = "";
      this.#forgetSubmittedEdit();
    } catch (error) {
      if (!this.study) this.loadError = error.message;
    }
    this.onChange(this);
  }

  /** An edit may have reached the server although its answer never came back. */
  #forgetSubmittedEdit() {
    const cells = Object.entries(this.edit().label);
    const isSubmitted = this.facts().reading && cells.every(([name, value]) => value.trim() === this.untouched(name));
    if (cells.length && isSubmitted && !this.sending) this.discardLabel();
  }

  /** One side's `recorded` grades, clinical `values` and standing `reading`. */
  facts(side = this.side) {
    return this.study?.sides[side] ?? BLANK_SIDE;
  }

  edit(side = this.side ?? "") {
    if (!this.#edits.has(side)) {
      const blank = { model: this.model.name, id: this.id, side, label: {}, tried: {} };
      this.#edits.set(side, findEdit(this.model.name, this.id, side) ?? blank);
    }
    return this.#edits.get(side);
  }

  #change(side, changes) {
    const edit = this.edit(side);
    // A first change is made to the study as it is on screen now.
    const seen = { revision: this.study?.revision };
    if (isUnsent(edit)) seen.revision = edit.revision;
    if (!Object.keys(edit.tried).length) seen.triedRevision = this.study?.revision;
    this.#edits.set(side, saveEdit({ ...edit, ...seen, ...changes }));
    this.onChange(this);
  }

  /** Store again any edit that another tab has taken over or removed. */
  keepEdits() {
    for (const [side, edit] of this.#edits) {
      if (isUnsent(edit) && !isStored(edit)) this.#edits.set(side, saveEdit(edit));
    }
  }

  /** What a label's field holds before the reader touches it. A report starts from the model's draft. */
  untouched(name) {
    if (name === "subject") return text(this.study?.person);
    const submitted = this.facts().reading?.values[name];
    return text(submitted ?? (name === "report" ? this.answer?.result?.starting_text : ""));
  }

  labelValue(name) {
    return this.edit().label[name] ?? this.untouched(name);
  }

  clinicalValue(name) {
    return this.edit().tried[name] ?? text(this.facts().values[name]);
  }

  setLabel(name, value) {
    const label = { ...this.edit().label, [name]: value };
    if (value === this.untouched(name)) delete label[name];
    const conflict = isUnsent({ label }) && this.edit().conflict;
    this.#change(this.side, { label, conflict, error: conflict ? this.edit().error : "" });
  }

  tryValue(name, value) {
    const tried = { ...this.edit().tried, [name]: value };
    if (value === text(this.facts().values[name])) delete tried[name];
    this.valuesOutcome = null;
    this.#change(this.side, { tried });
  }

  discardLabel() {
    this.#change(this.side, { label: {}, error: "", conflict: false });
  }

  discardTried() {
    this.valuesOutcome = null;
    this.#change(this.side, { tried: {} });
  }

  /** Choose a side. What was entered while the side was unknown goes with it. */
  setSide(side) {
    const { label, tried } = this.edit();
    const wasUnknown = this.side === "";
    this.side = side;
    if (wasUnknown && !isUnsent(this.edit())) {
      this.#change(side, { label, tried: { ...this.edit().tried, ...tried } });
      this.#change("", { label: {}, tried: {}, error: "" });
    }
    this.onChange(this);
  }

  /** Submit the label on screen. Returns the refusal's message, or "" once it is stored. */
  async submit(reader, { replace = false } = {}) {
    const side = this.side;
    const names = [...this.model.targets, ...("subject" in this.edit().label ? ["subject"] : [])];
    const sent = Object.fromEntries(names.map((name) => [name, this.labelValue(name)]));
    // An accepted draft becomes an edit too, so that it is kept if the submission fails.
    this.#change(side, { label: sent, error: "", ...(replace ? { revision: this.study.revision } : {}) });
    const cells = Object.fromEntries(names.map((name) => [name, sent[name].trim() || null]));
    this.sending = true;
    this.onChange(this);
    try {
      const params = { ...cells, side: side || null, reader, revision: this.edit(side).revision };
      const { revision } = await api.saveLabel(this.id, params);
      this.#showSubmitted(side, cells, reader, revision);
      this.#edits.delete(side); // the reader may have reopened the study meanwhile, and edited it further
      const later = Object.entries(this.edit(side).label).filter(([name, value]) => value !== sent[name]);
      this.#change(side, { label: Object.fromEntries(later), revision, error: "", conflict: false });
      return "";
    } catch (error) {
      this.#edits.delete(side);
      if (error.status === 409) await this.load();
      this.#change(side, { error: error.message, conflict: error.status === 409 });
      return error.message;
    } finally {
      this.sending = false;
      this.onChange(this);
    }
  }

  #showSubmitted(side, values, reader, revision) {
    const reading = { values, reader, time: Date.now() / 1000 };
    const sides = { ...this.study.sides, [side]: { ...this.facts(side), reading } };
    this.study = { ...this.study, sides, revision, person: values.subject ?? this.study.person };
  }

  async saveValues(reader) {
    const side = this.side;
    const { tried, triedRevision } = this.edit();
    const cells = Object.fromEntries(Object.entries(tried).map(([name, value]) => [name, value || null]));
    try {
      await api.saveValues(this.id, { ...cells, side: side || null, reader, revision: triedRevision });
      await this.load();
      const later = Object.entries(this.edit(side).tried).filter(([name, value]) => value !== tried[name]);
      this.valuesOutcome = { text: "Saved." };
      this.#change(side, { tried: Object.fromEntries(later), triedRevision: this.study.revision });
    } catch (error) {
      const again = error.status === 409 ? " Save again to replace it." : "";
      if (again) await this.load();
      this.valuesOutcome = { text: `Not saved. ${error.message}${again}`, isError: true };
      this.#change(side, again ? { triedRevision: this.study.revision } : {});
    }
  }

  async withdraw(reader) {
    const { id, side, model, study } = this;
    try {
      await api.withdraw({ id, side, model: model.name, reader, revision: study.revision });
    } finally {
      await this.load();
    }
  }
}
