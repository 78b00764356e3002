// Small helpers for the page. Users' text only ever becomes text nodes and field values, never markup.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child !== null && child !== undefined));
  return made;
}

const drawn = new WeakMap();

/** Fill `parent` with `draw()` only if `data` has changed, so that focus and a click in progress survive. */
export function redraw(parent, data, draw) {
  const signature = JSON.stringify(data);
  if (drawn.get(parent) === signature) return;
  drawn.set(parent, signature);
  parent.replaceChildren(...draw());
}

/** Set a field's value without moving the caret of someone who is typing that value. */
export function setValue(field, value) {
  if (field.value !== value) field.value = value;
}

export function clamp(value, low, high) {
  return Math.min(high, Math.max(low, value));
}

let pending = 0;

/** Mark the page as busy until the work that a reader asked for is done. */
export async function busy(work) {
  const main = document.querySelector("main");
  pending += 1;
  main.setAttribute("aria-busy", true);
  try {
    return await work;
  } finally {
    // The next step of the same action starts before this runs, so the mark does not flicker.
    setTimeout(() => {
      pending -= 1;
      main.setAttribute("aria-busy", pending > 0);
    });
  }
}

export function pause(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}
