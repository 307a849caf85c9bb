import { file, save } from "../api.js";
import { h } from "../dom.js";
import * as format from "../format.js";
import { button, card, field, form, heading, refresh, row, select, table, toast } from "../ui.js";
import { finishedJobs, runJob, selectionFields, selectionOf } from "./measuring.js";

const KINDS = [
  ["sequences", "Sequences, as a dataset (.zip)"],
  ["descriptors", "Descriptors (.npz)"],
  ["distances", "Distance matrix (.csv)"],
];
const PURPOSES = [
  ["training", "Training: only people who consent to it"],
  ["analysis", "Analysis within this study"],
];

const download = async (result) => save(await file(result.file), result.filename);

export async function runExport(base, request, status) {
  const { result } = await runJob(base, "exports", request, status, "Exporting");
  await download(result);
  const left = result.without_train_scope
    ? ` Left out, for lack of consent to training: ${result.without_train_scope}.`
    : "";
  toast(
    `Exported ${format.count(result.enrollments, "walk")} of ${format.count(result.participants, "person", "people")}.${left}`,
  );
}

export async function exports({ base }) {
  const [status, jobs] = [h("div"), await finishedJobs(base, "export")];
  const fields = [
    row(field("What", select("kind", KINDS)), field("What for", select("purpose", PURPOSES))),
    selectionFields(),
    status,
  ];
  async function run(values) {
    await runExport(base, { ...selectionOf(values), kind: values.kind, purpose: values.purpose }, status);
    refresh();
  }
  const columns = {
    When: (job) => format.moment(job.created_at),
    File: ({ result }) => `${result.filename} (${format.size(result.bytes)})`,
    People: ({ result }) => result.participants,
    "Kept until": (job) => format.moment(job.expires_at),
    Actions: ({ result }) => button("Download", () => download(result), "quiet", `Download ${result.filename}`),
  };
  return [
    heading(
      "Exports",
      "Erasure cannot reach a copy on your computer, so a withdrawal's receipt will name you as its holder.",
    ),
    card(null, form(fields, "Export", run)),
    jobs.length > 0 && card("Earlier exports", table(columns, jobs)),
  ];
}
