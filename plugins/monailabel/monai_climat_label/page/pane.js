// One image on screen, with its caption, its side, and the model's map and regions over it.

import * as api from "./api.js";
import { element, redraw } from "./dom.js";
import { paintMap, paintPicture, sliceOf } from "./painting.js";
import { linkToSentence } from "./report_view.js";

const KEPT_PICTURES = 4;
const DRAG_PIXELS = 1_000_000;
const VOLUME_MARKS = [
  ["R", "L"],
  ["R", "L"],
  ["A", "P"],
];
const pictures = new Map();

/** Fetch an image, or take it from the last few that were fetched. */
export function loadPicture(id) {
  const picture = pictures.get(id) ?? api.picture(id);
  pictures.delete(id);
  pictures.set(id, picture);
  if (pictures.size > KEPT_PICTURES) pictures.delete(pictures.keys().next().value);
  picture.catch(() => pictures.delete(id));
  return picture;
}

export class Pane {
  id = null;
  picture = null;
  isLoading = false;
  failure = null;
  #painted = "";
  #paintedMap = "";

  constructor(figure) {
    this.figure = figure;
    this.image = element("canvas", { className: "image", role: "img", ariaLabel: "The study's image" });
    this.map = element("canvas", { className: "map" });
    this.regions = element("div", { className: "regions" });
    this.stage = element("div", { className: "stage", hidden: true }, this.image, this.map, this.regions);
    this.marks = ["left", "right"].map((corner) => element("b", { className: `mark ${corner}` }));
    this.message = element("p", { className: "message" });
    this.caption = element("figcaption");
    figure.append(this.stage, ...this.marks, this.message, this.caption);
  }

  /** Take the old image away at once, and show this one when it comes. With no `id`, show `message`. */
  async load(id, message = "") {
    Object.assign(this, { id, picture: null, failure: null, isLoading: id !== null });
    this.#painted = "";
    this.stage.hidden = true;
    this.message.textContent = id === null ? message : "Loading the image…";
    if (id === null) return;
    const outcome = await loadPicture(id).then(
      (picture) => ({ picture }),
      (failure) => ({ failure }),
    );
    if (this.id !== id) return;
    Object.assign(this, outcome, { isLoading: false });
    this.message.textContent = this.failure ? `The image cannot be shown. ${this.failure.message}` : "";
  }

  get isVolume() {
    return this.picture?.shape[0] > 1;
  }

  #slice(view, shape = this.picture.shape) {
    return sliceOf(shape, this.isVolume ? view.plane : 0, view.position);
  }

  /** The image's size on screen, in its true proportions, when all of it just fits. */
  fittedSize(view) {
    const [height, width] = this.#slice(view).axes.map((axis) => this.picture.shape[axis] * this.picture.spacing[axis]);
    const scale = Math.min(this.figure.clientWidth / width, this.figure.clientHeight / height);
    return { width: scale * width, height: scale * height };
  }

  /** The zoom at which one pixel of the image is one of the screen. */
  actualZoom(view) {
    return this.#slice(view).columns / this.fittedSize(view).width / devicePixelRatio;
  }

  draw(view, { caption = "", marks = ["", ""], map = null, regions = [] }) {
    this.caption.textContent = caption;
    const shownMarks = this.isVolume ? VOLUME_MARKS[view.plane] : marks;
    this.marks.forEach((mark, corner) => (mark.textContent = this.picture ? shownMarks[corner] : ""));
    if (!this.picture) return;
    this.stage.hidden = false;
    this.#place(view);
    this.#paint(view);
    this.map.hidden = !map;
    const mapState = JSON.stringify([view.plane, view.position, map]);
    if (map && mapState !== this.#paintedMap) paintMap(this.map, map, this.#slice(view, map.shape));
    this.#paintedMap = mapState;
    redraw(this.regions, regions, () => regions.map(drawRegion));
  }

  #place(view) {
    const fitted = this.fittedSize(view);
    const width = fitted.width * view.zoom;
    const height = fitted.height * view.zoom;
    Object.assign(this.stage.style, {
      width: `${width}px`,
      height: `${height}px`,
      left: `${this.figure.clientWidth / 2 - view.x * width}px`,
      top: `${this.figure.clientHeight / 2 - view.y * height}px`,
    });
  }

  #paint(view) {
    const slice = this.#slice(view);
    const step = view.isDragging ? Math.ceil(Math.sqrt((slice.rows * slice.columns) / DRAG_PIXELS)) : 1;
    const state = JSON.stringify([slice, view.level, view.width, view.inverted, step]);
    if (state !== this.#painted) paintPicture(this.image, this.picture, slice, view, step);
    this.#painted = state;
  }
}

function drawRegion({ box, name, sentence }) {
  const [left, top, width, height] = box.map((fraction) => `${100 * fraction}%`);
  const region = element("div", { className: "region" }, element("span", {}, name));
  Object.assign(region.style, { left, top, width, height });
  return linkToSentence(region, sentence);
}
