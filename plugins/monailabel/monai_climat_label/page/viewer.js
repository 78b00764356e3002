// Today's image and an earlier one beside it. Both follow one zoom, pan and window.

import { $, busy, clamp, redraw } from "./dom.js";
import { followGestures } from "./gestures.js";
import { Pane } from "./pane.js";
import { saveSetting, setting } from "./storage.js";
import { SIDE_NAMES, capitalised, cellsText, joined, visitName } from "./wording.js";

/** `x` and `y` are the point of the image at the pane's centre, and `position` is the slice, all as fractions. */
const FIRST_VIEW = { zoom: 1, x: 0.5, y: 0.5, level: 0.5, width: 1, inverted: false, plane: 0, position: 0.5 };
const MOST_ZOOM = 40;
export const ZOOM_STEP = 1.4;

export class Viewer {
  view = { ...FIRST_VIEW };
  today = new Pane($("today"));
  prior = new Pane($("prior"));
  showsOverlay = setting("overlay") ?? false;
  #open = null;
  #marking = {};
  #hasChosenPrior = false;

  /** `onChange` is called when an image has arrived or the overlay is switched. */
  constructor(onChange) {
    this.onChange = onChange;
    for (const pane of [this.today, this.prior]) {
      followGestures(pane, this);
      new ResizeObserver(() => this.#draw()).observe(pane.figure);
    }
    $("zoom-in").onclick = () => this.zoomBy(ZOOM_STEP);
    $("zoom-out").onclick = () => this.zoomBy(1 / ZOOM_STEP);
    $("actual-size").onclick = () => this.today.picture && this.change({ zoom: this.today.actualZoom(this.view) });
    $("reset-view").onclick = () => this.reset();
    $("invert").onclick = () => this.change({ inverted: !this.view.inverted });
    $("overlay").onclick = () => this.#switchOverlay();
    for (const name of ["level", "width"]) {
      $(name).oninput = () => this.change({ [name]: $(name).valueAsNumber, isDragging: true });
      $(name).onchange = () => this.change({ isDragging: false });
    }
    $("plane").onchange = () => this.change({ plane: Number($("plane").value), position: 0.5 });
    $("slice").oninput = () => this.#showSlice($("slice").valueAsNumber);
    $("priors").onchange = () => {
      saveSetting("compare", $("priors").value !== "");
      this.#load(this.prior, $("priors").value || null);
    };
  }

  /** Show a study, with the model's `map` and `regions` if it has answered. */
  show(open, marking) {
    const priors = open.study?.priors ?? [];
    if (open !== this.#open) {
      this.#open = open;
      this.view = { ...FIRST_VIEW };
      this.prior.load(null);
      this.today.load(null);
      this.#hasChosenPrior = false;
    }
    this.#marking = marking;
    if (!open.study?.has_image) {
      this.today.load(null, open.study ? "This visit has no image." : "");
    } else if (this.today.id !== open.id) {
      this.#load(this.today, open.id);
    }
    if (priors.length && !this.#hasChosenPrior) {
      this.#hasChosenPrior = true;
      if (setting("compare") !== false) this.#load(this.prior, priors[0].id);
    }
    const hasNothingToShow = !open.model.image && !open.study?.has_image && !priors.length;
    if (open.study) document.body.classList.toggle("table-only", hasNothingToShow);
    const options = () => priors.map((prior) => new Option(`Beside: ${visitName(prior) || prior.id}`, prior.id));
    redraw($("priors"), priors, () => [new Option("This image alone", ""), ...options()]);
    $("priors").hidden = !priors.length;
    $("priors").value = this.prior.id ?? "";
    $("overlay").hidden = !open.model.has_map;
    this.#draw();
  }

  /** Fetch again the images that did not come because the server was away. */
  retry() {
    for (const pane of [this.today, this.prior]) {
      if (pane.failure?.status === 0) this.#load(pane, pane.id);
    }
  }

  #load(pane, id) {
    busy(pane.load(id).then(this.onChange));
  }

  #switchOverlay() {
    this.showsOverlay = !this.showsOverlay;
    saveSetting("overlay", this.showsOverlay);
    this.onChange();
  }

  change(changes) {
    Object.assign(this.view, changes);
    this.#draw();
  }

  reset() {
    this.change({ ...FIRST_VIEW, plane: this.view.plane, position: this.view.position });
  }

  /** Zoom about a point, given in screen pixels from the pane's centre. */
  zoomBy(factor, pane = this.today, point = { x: 0, y: 0 }) {
    if (!pane.picture) return;
    const zoom = clamp(this.view.zoom * factor, 0.25, MOST_ZOOM);
    const growth = zoom / this.view.zoom - 1;
    this.view.zoom = zoom;
    this.panBy(pane, -point.x * growth, -point.y * growth);
  }

  panBy(pane, right, down) {
    const { width, height } = pane.fittedSize(this.view);
    const { x, y, zoom } = this.view;
    this.change({ x: clamp(x - right / (width * zoom), 0, 1), y: clamp(y - down / (height * zoom), 0, 1) });
  }

  dragWindow(wider, higher) {
    const { width, level } = this.view;
    this.change({ width: clamp(width + wider, 0.02, 2), level: clamp(level + higher, 0, 1), isDragging: true });
  }

  stepSlice(step) {
    if (this.today.isVolume) this.#showSlice($("slice").valueAsNumber + step);
  }

  #showSlice(index) {
    const slices = this.today.picture.shape[this.view.plane];
    this.change({ position: (clamp(index, 0, slices - 1) + 0.5) / slices });
  }

  #draw() {
    const open = this.#open;
    if (!open) return;
    const view = this.view;
    const prior = open.study?.priors.find(({ id }) => id === this.prior.id);
    $("prior").hidden = !prior;
    $("panes").classList.toggle("with-overlay", this.showsOverlay);
    $("panes").classList.toggle("zoomed", view.zoom > 1);
    const marks = open.bothSides ? ["R", "L"] : [open.side ?? "", ""];
    const side =
      open.bothSides && open.side ? `reading the ${SIDE_NAMES[open.side].toLowerCase()} knee` : SIDE_NAMES[open.side];
    const { map, regions } = this.#marking;
    const about = open.study && joined(prior && "This study", side, visitName(open.study));
    const caption = joined(about, this.showsOverlay && this.today.picture && this.#overlayNote());
    this.today.draw(view, { caption: capitalised(caption), marks, map: this.showsOverlay ? map : null, regions });
    if (prior) {
      const heading = prior.is_earlier ? "Earlier" : "Same person, date not known";
      const grades = open.model.kind === "forecast" && cellsText(open.model, prior.grades);
      this.prior.draw(view, {
        caption: joined(heading, visitName(prior) || prior.id, grades),
        marks: [prior.side, ""],
      });
    }
    this.#showControls();
  }

  #overlayNote() {
    const { map, regions, isAnswered } = this.#marking;
    if (map && !map.is_even) return "outlined: where the model looked most";
    return isAnswered && !regions.length ? "the model marks no region" : "";
  }

  #showControls() {
    const { level, width, inverted, plane, position } = this.view;
    $("level").value = level;
    $("width").value = width;
    $("invert").ariaPressed = inverted;
    $("overlay").ariaPressed = this.showsOverlay;
    $("plane").hidden = !this.today.isVolume;
    $("slice-field").hidden = !this.today.isVolume;
    if (!this.today.isVolume) return;
    const slices = this.today.picture.shape[plane];
    $("plane").value = plane;
    $("slice").max = slices - 1;
    $("slice").value = Math.floor(position * slices);
  }
}
