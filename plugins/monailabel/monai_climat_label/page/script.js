// Starts the page: connects the controls to the desk, and keeps in touch with the server.

import * as api from "./api.js";
import { Desk } from "./desk.js";
import { $, busy, pause } from "./dom.js";
import { download } from "./downloads.js";
import { followKeys } from "./keys.js";
import { showModelLine, showTuning } from "./model_status.js";
import { dismiss, notify } from "./notices.js";
import { NO_STUDY } from "./open_study.js";
import { saveSetting, setting, useFolder } from "./storage.js";
import { uploadFiles } from "./uploads.js";

const POLL_MILLISECONDS = 2000;
const desk = new Desk();
let status = null;
let isAway = false;

const modelNamed = (name) => status.models.find((model) => model.name === name);

function showModel() {
  showModelLine(desk.model);
  showTuning(desk.model.tuning);
}

/** Go back to the place in the address, or else to where this browser last was. */
async function start() {
  useFolder(status.folder);
  $("model").replaceChildren(...status.models.map(({ name }) => new Option(name, name)));
  $("model").hidden = status.models.length < 2;
  const place = new URLSearchParams((location.hash || setting(`place ${status.folder}`) || "#").slice(1));
  desk.worklist.filters = Object.fromEntries(place);
  const opening = desk.useModel(
    modelNamed(place.get("model")) ?? status.models[0],
    place.get("study"),
    place.get("knee"),
  );
  showModel();
  await opening;
}

async function checkServer() {
  const before = status;
  const wasAway = isAway;
  try {
    status = await api.status();
  } catch (error) {
    isAway = true;
    const text = `${error.message} Your edits are kept in this browser, and the page carries on when it is back.`;
    notify("away", text, { dismissible: false });
    return;
  }
  isAway = false;
  dismiss("away");
  if (status.problem) notify("folder", `The studies are shown as they last were. ${status.problem}`);
  else dismiss("folder");
  if (!before) return start();
  // Edits must never be sent to another folder's study of the same name.
  if (status.folder !== before.folder || !modelNamed(desk.model.name)) return location.assign("/");
  desk.model = modelNamed(desk.model.name);
  showModel();
  desk.show();
  if (wasAway || status.changes !== before.changes) await desk.catchUp({ wasAway });
}

async function train(request) {
  try {
    await request;
    dismiss("tuning");
  } catch (error) {
    $("tuning").close();
    notify("tuning", error.message);
  }
  await checkServer();
}

const ACTIONS = {
  previous: () => desk.step(-1),
  next: () => desk.step(1),
  uncertain: () => desk.openLeastCertain(),
  "new-case": () => desk.openStudy(NO_STUDY),
  retry: () => desk.open.load(),
  submit: () => desk.submit(),
  "submit-next": () => desk.submit({ thenNext: true }),
  replace: () => desk.submit({ replace: true }),
  discard: () => desk.discard(),
  withdraw: () => desk.withdraw(),
  "save-values": () => desk.readerName() && desk.open.saveValues(desk.readerName()),
  "reset-values": () => desk.open.discardTried(),
  "choose-upload": () => $("upload").click(),
  "show-downloads": () => $("downloads").showModal(),
  "show-tuning": () => $("tuning").showModal(),
  "show-keys": () => $("keys").showModal(),
  train: () => train(api.train(desk.model.name)),
  "stop-training": () => train(api.stopTraining()),
  "show-tools": () => ($("show-tools").ariaPressed = $("show-tools").ariaPressed === "false"),
  "show-worklist": () => {
    document.body.classList.toggle(matchMedia("(max-width: 1100px)").matches ? "listing" : "wide");
    return desk.worklist.refresh({ reveal: true });
  },
};
for (const [id, action] of Object.entries(ACTIONS)) $(id).onclick = () => desk.model && busy(action());

for (const button of $("downloads").querySelectorAll("[data-file]")) {
  button.onclick = () => busy(download(button.dataset.file, desk.model));
}
$("model").onchange = () => {
  busy(desk.useModel(modelNamed($("model").value)));
  showModel();
};
$("upload").onchange = () => {
  const files = [...$("upload").files];
  $("upload").value = "";
  busy(uploadFiles(files, desk.model, (id) => busy(desk.openStudy(id))));
};
$("horizon").oninput = () => desk.show();
$("overlay-horizon").onchange = () => desk.show();
$("reader").value = setting("reader") ?? "";
$("reader").oninput = () => {
  saveSetting("reader", $("reader").value);
  dismiss("reader");
};
addEventListener("pagehide", () => desk.open?.keepEdits());
addEventListener("hashchange", () => status && busy(start()));
followKeys();

await busy(checkServer()).catch(reportError);
while (true) {
  await pause(POLL_MILLISECONDS);
  await checkServer().catch(reportError);
}
