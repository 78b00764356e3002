// The requests that the page makes. Answers, labels, uploads and training go through MONAI Label's own endpoints.

const USUAL_SECONDS = 30;
const MODEL_SECONDS = 180;
const TRANSFER_SECONDS = 3600;

/** A failed request. `status` is 0 if the server did not answer, and `problems` lists what is wrong by field. */
export class Failure extends Error {
  constructor(message, status = 0, problems = []) {
    super(message);
    this.status = status;
    this.problems = problems;
  }
}

async function request(method, path, { query = {}, body, seconds = USUAL_SECONDS, read = (reply) => reply.json() }) {
  const isJson = body !== undefined && !(body instanceof FormData);
  let refusal;
  try {
    const reply = await fetch(`${location.origin}${path}?${new URLSearchParams(query)}`, {
      method,
      body: isJson ? JSON.stringify(body) : body,
      headers: isJson ? { "content-type": "application/json" } : {},
      signal: AbortSignal.timeout(1000 * seconds),
    });
    if (reply.ok) return await read(reply);
    refusal = { status: reply.status, ...(await reply.json()) };
  } catch (error) {
    const slow = error.name === "TimeoutError";
    throw new Failure(slow ? "The server is taking too long to answer." : "The server cannot be reached.");
  }
  const { status, detail, problems = [] } = refusal;
  const message = problems.map((problem) => problem.message).join(" ") || detail;
  throw new Failure(
    typeof message === "string" ? message : "The server did not understand the page.",
    status,
    problems,
  );
}

function form(parts) {
  const data = new FormData();
  for (const [name, part] of Object.entries(parts)) data.append(name, part);
  return data;
}

export const status = () => request("GET", "/page/status", {});
export const worklist = (query) => request("GET", "/page/worklist", { query });
export const neighbour = (query) => request("GET", "/page/neighbour", { query });
export const study = (model, id) => request("GET", "/page/study", { query: { model, id } });
export const withdraw = (body) => request("POST", "/page/withdrawal", { body });
export const train = (model) => request("POST", `/train/${encodeURIComponent(model)}`, { body: {} });
export const stopTraining = () => request("DELETE", "/train/", {});

/** An image's 16-bit values, with its `shape` and `spacing` as [slices, rows, columns], and its `channels`. */
export function picture(id) {
  const read = async (reply) => ({
    ...JSON.parse(reply.headers.get("x-picture")),
    values: new Uint16Array(await reply.arrayBuffer()),
  });
  return request("GET", "/page/picture", { query: { id }, seconds: MODEL_SECONDS, read });
}

export function infer(model, image, params) {
  const body = form({ params: JSON.stringify(params) });
  const query = { image, output: "json" };
  return request("POST", `/infer/${encodeURIComponent(model)}`, { query, body, seconds: MODEL_SECONDS });
}

export function leastCertain(model) {
  return request("POST", "/activelearning/uncertainty", { body: { model }, seconds: MODEL_SECONDS });
}

export function saveLabel(image, label) {
  const file = new File([JSON.stringify(label)], "label.json");
  return request("PUT", "/datastore/label", { query: { image }, body: form({ label: file }) });
}

export function saveValues(image, values) {
  return request("PUT", "/datastore/image/info", { query: { image }, body: form({ info: JSON.stringify(values) }) });
}

export function upload(file, params) {
  const body = form({ file, params: JSON.stringify(params) });
  return request("PUT", "/datastore/image", { query: { image: file.name }, body, seconds: TRANSFER_SECONDS });
}

export function corrections(name, model) {
  const read = (reply) => (name.endsWith(".json") ? reply.json() : reply.blob());
  return request("GET", `/corrections/${name}`, { query: { model }, seconds: TRANSFER_SECONDS, read });
}
