// The mouse and fingers on an image: drag to pan, wheel or pinch to zoom, right-drag or Shift-drag for the window.

const WHEEL_ZOOM = 0.0015; // for each pixel of scrolling
const WINDOW_PIXELS = 400; // of dragging, for the whole range of values

export function followGestures(pane, viewer) {
  const figure = pane.figure;
  const pointers = new Map();

  const fromCentre = ({ clientX, clientY }) => {
    const box = figure.getBoundingClientRect();
    return { x: clientX - box.left - box.width / 2, y: clientY - box.top - box.height / 2 };
  };

  figure.oncontextmenu = (event) => event.preventDefault();
  figure.ondblclick = () => viewer.reset();

  figure.onpointerdown = (event) => {
    if (!pane.picture) return;
    figure.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, fromCentre(event));
  };

  figure.onpointermove = (event) => {
    const before = pointers.get(event.pointerId);
    if (!before || !pane.picture) return;
    const now = fromCentre(event);
    const other = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
    pointers.set(event.pointerId, now);
    if (other) {
      const distance = (point) => Math.hypot(point.x - other.x, point.y - other.y) || 1;
      viewer.zoomBy(distance(now) / distance(before), pane, other);
    } else if (event.buttons === 2 || event.shiftKey) {
      viewer.dragWindow((now.x - before.x) / WINDOW_PIXELS, (now.y - before.y) / WINDOW_PIXELS);
    } else {
      viewer.panBy(pane, now.x - before.x, now.y - before.y);
    }
  };

  const release = (event) => {
    pointers.delete(event.pointerId);
    viewer.change({ isDragging: false });
  };
  figure.onpointerup = release;
  figure.onpointercancel = release;

  const onWheel = (event) => {
    if (!pane.picture) return;
    event.preventDefault();
    if (pane.isVolume && !event.ctrlKey) viewer.stepSlice(Math.sign(event.deltaY));
    else viewer.zoomBy(Math.exp(-WHEEL_ZOOM * event.deltaY), pane, fromCentre(event));
  };
  figure.addEventListener("wheel", onWheel, { passive: false });
}
