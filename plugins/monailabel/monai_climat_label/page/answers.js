// Keeps the model's answer in step with what is on screen. One question is out at a time, and the latest one wins.

import * as api from "./api.js";
import { busy, pause } from "./dom.js";

const TYPING_MILLISECONDS = 250;

export class Answers {
  #wanted = null;
  #asking = false;

  /** The `params` to ask about a study as it stands, and a `key` that changes whenever the answer could. */
  static question(open, version, { explain, horizon, extraHorizon }) {
    const params = {};
    if (open.model.kind === "forecast") {
      params.side = open.side || null;
      for (const { name, target } of open.model.fields) {
        const value = target ? open.labelValue(name) : open.clinicalValue(name);
        if (value || !target) params[name] = value || null;
      }
      if (extraHorizon) params.horizons = [...open.model.horizons.slice(1), extraHorizon];
      if (explain) Object.assign(params, { explain, horizon });
    }
    return { params, key: JSON.stringify([version, params]) };
  }

  /** Have `open.answer` answer this question soon. */
  want(open, question) {
    this.#wanted = { open, ...question };
    if (!this.#asking && this.#isOutdated()) busy(this.#ask());
  }

  #isOutdated() {
    return this.#wanted.open.answer?.key !== this.#wanted.key;
  }

  async #ask() {
    this.#asking = true;
    while (this.#isOutdated()) {
      const { open, params, key } = this.#wanted;
      if (open.answer) await pause(TYPING_MILLISECONDS);
      if (open !== this.#wanted.open || key !== this.#wanted.key) continue;
      try {
        open.answer = { key, result: await api.infer(open.model.name, open.id, params) };
      } catch (error) {
        open.answer = { key, error };
      }
      open.onChange(open);
    }
    this.#asking = false;
  }
}
