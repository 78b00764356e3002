// What the page keeps in the browser: the reader's name and place, and every edit that is not yet submitted.

import { notify } from "./notices.js";

const EDIT = "monai-climat edit ";
const SETTING = "monai-climat setting ";
const unstored = new Map(); // what the browser refused to keep
const listeners = [];
let folder = "";

function read(key) {
  if (unstored.has(key)) return unstored.get(key);
  try {
    return JSON.parse(localStorage.getItem(key));
  } catch {
    return null;
  }
}

function write(key, value) {
  unstored.delete(key);
  try {
    if (value === null) localStorage.removeItem(key);
    else localStorage.setItem(key, JSON.stringify(value));
  } catch {
    if (value === null) return;
    unstored.set(key, value);
    if (key.startsWith(EDIT)) notify("storage", "This browser cannot store edits. Submit yours before you reload.");
  }
}

function keys() {
  try {
    return [...new Set([...Object.keys(localStorage), ...unstored.keys()])];
  } catch {
    return [...unstored.keys()];
  }
}

export const setting = (name) => read(SETTING + name);
export const saveSetting = (name, value) => write(SETTING + name, value);

/** Another studies folder may be served at this address tomorrow, with the same ids for other people. */
export function useFolder(key) {
  folder = key;
}

// Each tab writes its own copy of an edit, so that two tabs never overwrite one another.
const tab = `${Date.now()}-${Math.random()}`;

/**
 * The stored edits of a model, the latest first.
 * Each has `id`, `side`, the `label` and `tried` cells that were changed, and the `revision` that the reader had seen.
 */
export function edits(model) {
  return keys()
    .filter((key) => key.startsWith(EDIT))
    .map((key) => ({ ...read(key), key }))
    .filter((edit) => edit.folder === folder && edit.model === model)
    .sort((one, other) => other.time - one.time);
}

export function isUnsent(edit) {
  return Object.keys(edit.label).length > 0;
}

/** The edit to show for one side of a study: this tab's own, or else the latest that another left behind. */
export function findEdit(model, id, side) {
  const found = edits(model).filter((edit) => edit.id === id && edit.side === side);
  return found.find((edit) => edit.tab === tab) ?? found[0] ?? null;
}

/** Store an edit as this tab's, and return it. The copy that it continues is removed unless that has changed since. */
export function saveEdit(edit) {
  if (edit.key && read(edit.key)?.time === edit.time) write(edit.key, null);
  const key = EDIT + JSON.stringify([folder, edit.model, edit.id, edit.side, tab]);
  const saved = { ...edit, folder, tab, key, time: Date.now() };
  write(key, isUnsent(edit) || Object.keys(edit.tried).length ? saved : null);
  for (const listener of listeners) listener();
  return saved;
}

export function isStored(edit) {
  return read(edit.key) !== null;
}

export function onEditsChanged(listener) {
  listeners.push(listener);
  addEventListener("storage", listener);
}

addEventListener("beforeunload", (event) => {
  if ([...unstored.keys()].some((key) => key.startsWith(EDIT))) event.preventDefault();
});
