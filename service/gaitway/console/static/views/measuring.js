// What evaluations, calibrations and exports share: a selection of walks, a job to watch, and a report's plots.

import { file, follow, get, post, save } from "../api.js";
import { fill, h } from "../dom.js";
import * as format from "../format.js";
import { button, field, input, jobProgress, row } from "../ui.js";

const LEVELS = { participants: "Of these participants", visits: "From these visits", tags: "With all these tags" };
const ESCAPES = { "&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&#x27;": "'" };

export function selectionFields(...further) {
  const fields = Object.entries(LEVELS).map(([name, label]) => field(label, input(name, { placeholder: "All" })));
  return h(
    "details",
    h("summary", "Choose which walks"),
    row(fields),
    h("small", "Put commas between several."),
    further,
  );
}

export const selectionOf = (values) =>
  Object.fromEntries(Object.keys(LEVELS).map((name) => [name, format.items(values[name])]));

export async function runJob(base, route, request, status, doing) {
  const watch = (job) => status && fill(status, jobProgress(job, doing));
  return follow(base, await post(`${base}/${route}`, request), watch).finally(() => status && fill(status));
}

export async function finishedJobs(base, kind) {
  return (await get(`${base}/jobs`, { kind, status: "succeeded", limit: 10 })).items.filter((job) => job.result);
}

export const reportButton = (path, name) => button("Download the report", async () => save(await file(path), name));

/** The report's own figures, so that both show the same. As images they can run nothing. */
export async function reportPlots(path) {
  const figures = (await (await file(path)).text()).matchAll(
    /<figure>(<svg.*?<\/svg>)\s*<figcaption>(.*?)<\/figcaption>/gs,
  );
  return h(
    "div.plots",
    [...figures].map(([, picture, escaped]) => {
      const caption = escaped.replace(/&[#\w]+;/g, (escape) => ESCAPES[escape]);
      const src = URL.createObjectURL(new Blob([picture], { type: "image/svg+xml" }));
      return h(
        "figure",
        h("img", { src, alt: caption, onload: () => URL.revokeObjectURL(src) }),
        h("figcaption", { "aria-hidden": "true" }, caption),
      );
    }),
  );
}
