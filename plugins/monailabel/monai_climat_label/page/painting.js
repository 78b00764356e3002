// Turning an image's values, and a model's map, into the pixels of a canvas.

const LEVELS = 65536;
const OUTLINE_LEVEL = 128; // the outline runs where a map is half way to its peak
const OVERLAY_PIXELS = 900;

/** How to walk through one slice of an array [slices, rows, columns]. Plane 0 is axial, 1 coronal and 2 sagittal. */
export function sliceOf(shape, plane, position) {
  const strides = [shape[1] * shape[2], shape[2], 1];
  const [down, across] = [0, 1, 2].filter((axis) => axis !== plane);
  const index = Math.min(shape[plane] - 1, Math.floor(position * shape[plane]));
  return {
    axes: [down, across],
    rows: shape[down],
    columns: shape[across],
    start: index * strides[plane],
    rowStride: strides[down],
    columnStride: strides[across],
  };
}

function greyLevels({ level, width, inverted }) {
  const table = new Uint8ClampedArray(LEVELS);
  for (let value = 0; value < LEVELS; value++) {
    const grey = 255 * ((value / (LEVELS - 1) - level) / width + 0.5);
    table[value] = inverted ? 255 - grey : grey;
  }
  return table;
}

/** Paint a slice under a window. A `step` above 1 skips pixels, for speed while the window is being dragged. */
export function paintPicture(canvas, { values, channels }, slice, window, step) {
  const table = greyLevels(window);
  canvas.width = Math.ceil(slice.columns / step);
  canvas.height = Math.ceil(slice.rows / step);
  const image = new ImageData(canvas.width, canvas.height);
  const pixels = image.data;
  const nextChannel = channels === 3 ? 1 : 0;
  let to = 0;
  for (let row = 0; row < slice.rows; row += step) {
    for (let column = 0; column < slice.columns; column += step) {
      const from = channels * (slice.start + row * slice.rowStride + column * slice.columnStride);
      pixels[to++] = table[values[from]];
      pixels[to++] = table[values[from + nextChannel]];
      pixels[to++] = table[values[from + 2 * nextChannel]];
      pixels[to++] = 255;
    }
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
}

/** Paint a map as a cyan tint with a yellow and black outline, which shows on bone, air and a red fundus alike. */
export function paintMap(canvas, map, slice) {
  const small = new OffscreenCanvas(slice.columns, slice.rows);
  const values = Uint16Array.from(atob(map.values), (character) => 257 * character.charCodeAt(0));
  paintPicture(small, { values, channels: 1 }, slice, { level: 0.5, width: 1 }, 1);

  const scale = OVERLAY_PIXELS / Math.max(slice.rows, slice.columns);
  const width = Math.ceil(scale * slice.columns);
  const height = Math.ceil(scale * slice.rows);
  Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d", { willReadFrequently: true });
  context.drawImage(small, 0, 0, width, height);
  const smooth = context.getImageData(0, 0, width, height).data;
  const isInside = (row, column) => smooth[4 * (row * width + column)] >= OUTLINE_LEVEL;

  const image = new ImageData(width, height);
  const reach = 2;
  for (let row = reach; row < height - reach; row++) {
    for (let column = reach; column < width - reach; column++) {
      const at = 4 * (row * width + column);
      const inside = isInside(row, column);
      const onEdge =
        inside !== isInside(row - reach, column) ||
        inside !== isInside(row + reach, column) ||
        inside !== isInside(row, column - reach) ||
        inside !== isInside(row, column + reach);
      if (onEdge) image.data.set(inside ? [255, 230, 0, 255] : [0, 0, 0, 255], at);
      else image.data.set([0, 200, 255, 0.3 * smooth[at]], at);
    }
  }
  context.putImageData(image, 0, 0);
}
