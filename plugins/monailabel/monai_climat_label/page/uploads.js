// Uploading images. One that the model refuses is added only if the reader insists.

import * as api from "./api.js";
import { dismiss, notify } from "./notices.js";

/** Upload files one by one, and call `onAdded` with the id of the first that was accepted. */
export async function uploadFiles(files, model, onAdded, { keepRefused = false } = {}) {
  const added = [];
  for (const file of files) {
    const key = `upload ${file.name}`;
    notify(key, `Uploading ${file.name}…`, { kind: "info", dismissible: false });
    try {
      added.push((await api.upload(file, { model: model.name, keep_refused: keepRefused })).image);
      dismiss(key);
    } catch (error) {
      const isRefusedByModel = error.problems.some((problem) => problem.field === "image");
      const insist = () => uploadFiles([file], model, onAdded, { keepRefused: true });
      notify(key, `${file.name} was not added. ${error.message}`, {
        actions: isRefusedByModel ? { "Add it anyway": insist } : {},
      });
    }
  }
  if (added.length) await onAdded(added[0]);
}
