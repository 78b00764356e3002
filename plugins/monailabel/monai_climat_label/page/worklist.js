// The list of studies. Only the rows in sight are fetched and drawn, so its length does not matter.

import * as api from "./api.js";
import { $, busy, element, redraw } from "./dom.js";
import { notify } from "./notices.js";
import { NO_STUDY } from "./open_study.js";
import { edits, isUnsent, onEditsChanged } from "./storage.js";
import { SIDE_NAMES, count, joined, visitName } from "./wording.js";

const ROW_PIXELS = 48;
const FETCHED_ROWS = 100;

export class Worklist {
  model = null;
  currentId = null;
  #page = { found: 0, offset: 0, rows: [], done: 0, left: 0 };
  #wanted = null;
  #fetching = false;

  constructor({ onChoose, onFilter }) {
    this.onChoose = onChoose;
    for (const id of ["search", "status-filter", "side-filter"]) {
      $(id).oninput = () => {
        $("scroller").scrollTop = 0;
        busy(this.refresh());
        onFilter();
      };
    }
    $("scroller").onscroll = () => this.#hasRowsInSight() || this.#fetching || this.refresh();
    onEditsChanged(() => this.model && this.#draw());
  }

  get filters() {
    return { search: $("search").value, status: $("status-filter").value, side: $("side-filter").value };
  }

  set filters({ search, status, side }) {
    $("search").value = search ?? "";
    $("status-filter").value = status;
    $("status-filter").value ||= "all";
    $("side-filter").value = side in SIDE_NAMES ? side : "";
  }

  /** Fetch the rows in sight again, or with `reveal` those around the open study. The latest wish wins. */
  async refresh({ reveal = false } = {}) {
    this.#wanted = { reveal: reveal || Boolean(this.#wanted?.reveal) };
    this.#fetching ||= this.#fetchWanted().finally(() => (this.#fetching = false));
    await this.#fetching;
  }

  async #fetchWanted() {
    while (this.#wanted) {
      const { reveal } = this.#wanted;
      this.#wanted = null;
      const offset = Math.max(0, Math.floor($("scroller").scrollTop / ROW_PIXELS) - FETCHED_ROWS / 4);
      const query = { model: this.model.name, ...this.filters, offset, limit: FETCHED_ROWS };
      if (query.status === "unsent") query.status = "all";
      if (reveal && this.currentId) query.around = this.currentId;
      try {
        this.#page = await api.worklist(query);
      } catch (error) {
        // If the server is away, the standing notice says so. The list keeps its last rows.
        if (error.status) notify("worklist", `The list could not be updated. ${error.message}`);
        return;
      }
      this.#draw();
      if (reveal && this.#page.position !== null) this.#scrollTo(this.#page.position);
      if (!this.#hasRowsInSight()) this.#wanted ??= { reveal: false };
    }
  }

  #hasRowsInSight() {
    const { offset, rows, found } = this.#page;
    const { scrollTop, clientHeight } = $("scroller");
    const first = Math.floor(scrollTop / ROW_PIXELS);
    const last = Math.min(found, first + FETCHED_ROWS / 2, (scrollTop + clientHeight) / ROW_PIXELS);
    return this.filters.status === "unsent" || (offset <= first && last <= offset + rows.length);
  }

  #scrollTo(position) {
    const scroller = $("scroller");
    const top = position * ROW_PIXELS;
    const isInSight = top >= scroller.scrollTop && top + ROW_PIXELS <= scroller.scrollTop + scroller.clientHeight;
    if (!isInSight && this.filters.status !== "unsent") scroller.scrollTop = top - scroller.clientHeight / 3;
  }

  #unsentIds() {
    const ids = edits(this.model.name)
      .filter(isUnsent)
      .map((edit) => edit.id);
    return [...new Set(ids)].filter((id) => id !== NO_STUDY).sort();
  }

  #draw() {
    const unsent = this.#unsentIds();
    const { done, left } = this.#page;
    let { found, offset, rows } = this.#page;
    if (this.filters.status === "unsent") {
      rows = unsent.filter((id) => id.toLowerCase().includes(this.filters.search.toLowerCase())).map((id) => ({ id }));
      found = rows.length;
      offset = 0;
    }
    const [progress, listed] = $("counts").children;
    progress.textContent = joined(count(done, "done", "done"), count(left, "left", "left"));
    listed.textContent = joined(
      `${count(found, "study", "studies")} listed`,
      unsent.length && `${unsent.length} unsent`,
    );
    $("done-bar").value = done / (done + left || 1);
    $("rows").style.height = `${found * ROW_PIXELS}px`;
    $("rows").style.paddingTop = `${offset * ROW_PIXELS}px`;
    const draw = () => rows.map((row) => this.#row(row, unsent.includes(row.id)));
    redraw($("rows"), [rows, unsent, this.currentId], draw);
  }

  #row(row, hasEdit) {
    const about = joined(row.person, SIDE_NAMES[row.side], visitName(row), row.has_image === false && "no image");
    const label = row.label === null || row.label === undefined ? "" : `✓ ${row.label}`;
    const state = element("span", { className: hasEdit ? "unsent" : "done" }, hasEdit ? "unsent" : label);
    const properties = { title: row.id, ariaCurrent: row.id === this.currentId, onclick: () => this.onChoose(row.id) };
    const names = about ? [about, row.id] : [row.id, ""];
    return element("button", properties, element("b", {}, names[0]), element("small", {}, names[1]), state);
  }

  /** Mark the open study, and bring it into sight. */
  setCurrent(id) {
    this.currentId = id;
    this.#draw();
    return this.refresh({ reveal: true });
  }

  /** The id of the study before or after `id` in the list, or null. With `unread`, those that are done are skipped. */
  async neighbour(id, step, { unread = false } = {}) {
    const filters = this.filters;
    if (filters.status === "unsent") {
      const others = this.#unsentIds().filter((other) => other !== id);
      return (
        (step > 0 ? others.find((other) => other > id) : others.findLast((other) => other < id)) ?? others[0] ?? null
      );
    }
    if (unread && filters.status === "all") filters.status = "left";
    return (await api.neighbour({ model: this.model.name, ...filters, id: id ?? "", step })).id;
  }
}
