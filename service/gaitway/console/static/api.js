// The REST API. Paths are relative to the page, so the console also works under a proxy's prefix.

const KEY = "gaitway.key";
const BUSY_TRIES = 20;

export class ApiError extends Error {
  constructor({ code, detail, context = {}, status = 0 }) {
    super(detail);
    Object.assign(this, { code, context, status });
  }
}

// For this tab only: a lab's computers are shared.
export const session = {
  key: () => sessionStorage.getItem(KEY),
  start: (key) => sessionStorage.setItem(KEY, key),
  end: () => sessionStorage.removeItem(KEY),
};

function address(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return `.${path}${given.length ? `?${new URLSearchParams(given)}` : ""}`;
}

// XMLHttpRequest, since fetch cannot report an upload's progress.
function sendOnce(method, path, { query, json, form, headers, onUpload }) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open(method, address(path, query));
    request.responseType = "blob";
    request.setRequestHeader("Authorization", `Bearer ${session.key()}`);
    if (json) request.setRequestHeader("Content-Type", "application/json");
    for (const header of Object.entries(headers ?? {})) request.setRequestHeader(...header);
    if (onUpload) request.upload.onprogress = (event) => onUpload(event.loaded / event.total);
    request.onload = () => resolve(request);
    request.onerror = () =>
      reject(
        new ApiError({ code: "unreachable", detail: "The service did not answer. Check that it runs, and try again." }),
      );
    request.send(json ? JSON.stringify(json) : form);
  });
}

async function send(method, path, options = {}) {
  for (let tries = 1; ; tries++) {
    const request = await sendOnce(method, path, options);
    if (request.status < 300) return request;
    if (request.status === 429 && tries < BUSY_TRIES) {
      await new Promise((resume) => setTimeout(resume, 1000 * (Number(request.getResponseHeader("Retry-After")) || 1)));
      continue;
    }
    if (request.status === 401) dispatchEvent(new Event("unauthorized"));
    const isProblem = request.response.type.includes("json"); // A proxy's refusal is not.
    const problem = isProblem ? JSON.parse(await request.response.text()) : {};
    throw new ApiError({
      detail: `The request failed with status ${request.status}.`,
      status: request.status,
      ...problem,
    });
  }
}

export async function call(method, path, options) {
  return JSON.parse(await (await send(method, path, options)).response.text());
}

export const get = (path, query) => call("GET", path, { query });
export const post = (path, json) => call("POST", path, { json });
export const file = async (path) => (await send("GET", path)).response;

export async function all(path, query = {}) {
  const found = [];
  for (let after = ""; after != null;) {
    const page = await get(path, { ...query, limit: 1000, after });
    found.push(...page.items);
    after = page.next;
  }
  return found;
}

/** Send a job's form. The file's own name, which may be a person's, stays on this computer. */
export function submit(path, { clip, ...fields }, onUpload) {
  const form = new FormData();
  for (const [name, value] of Object.entries(fields)) if (value != null && value !== "") form.append(name, value);
  if (clip) form.append("clip", clip, "clip");
  return call("POST", path, { form, onUpload });
}

/** The job once it has succeeded; a failed job throws its error. */
export async function follow(base, job, onProgress = () => {}) {
  while (job.status === "queued" || job.status === "running") {
    onProgress(job);
    job = await get(`${base}/jobs/${job.id}`, { wait: 1 });
  }
  if (job.error) throw new ApiError(job.error);
  return job;
}

/** The receipt. A long erasure is answered with a job. */
export async function erase(base, path) {
  const answer = await call("DELETE", path);
  return answer.status ? (await follow(base, answer)).result : answer;
}

export function save(blob, name) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
