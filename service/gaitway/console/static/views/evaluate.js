import { follow, get } from "../api.js";
import { h } from "../dom.js";
import * as format from "../format.js";
import { card, checkbox, field, form, heading, input, later, note, row, stat, table } from "../ui.js";
import { finishedJobs, reportButton, reportPlots, runJob, selectionFields, selectionOf } from "./measuring.js";

const HEADLINES = {
  "Rank-1": "the right person comes first",
  "Rank-5": "among the first five walks",
  mAP: "mean average precision",
  EER: "equal error rate; lower is better",
};

export async function evaluate({ base, job: id, link }) {
  const status = h("div");
  const earlier = await finishedJobs(base, "evaluation");
  const shown = id ? await follow(base, await get(`${base}/jobs/${id}`)) : earlier[0];
  async function run(values) {
    const gallery = { visits: format.items(values.gallery_visits), tags: format.items(values.gallery_tags) };
    const request = {
      ...selectionOf(values),
      gallery: gallery.visits.length || gallery.tags.length ? gallery : null,
      different_people: Boolean(values.different_people),
    };
    const job = await runJob(base, "evaluations", request, status, "Evaluating");
    if (status.isConnected) location.hash = link("evaluate", job.id);
  }
  const selection = selectionFields(
    row(
      field("Gallery visits", input("gallery_visits"), "If given, all other walks are the probes."),
      field("Gallery tags", input("gallery_tags")),
    ),
    checkbox("different_people", "Participants named like the model's training subjects are other people"),
  );
  const columns = {
    When: (job) => h("a", { href: link("evaluate", job.id) }, format.moment(job.created_at)),
    Model: (job) => h("code", format.shortId(job.result.bundle)),
    People: (job) => job.result.people,
    "Rank-1": (job) => `${job.result.scores["Rank-1"].toFixed(1)}%`,
  };
  return [
    heading(
      "Evaluate",
      "Each walk is searched for among the others, leaving out its own visit.",
      shown && reportButton(shown.result.report, "evaluation.html"),
    ),
    h("div.card.inline", form(selection, "Run an evaluation", run), status),
    shown && scores(shown),
    earlier.length > 1 && card("Evaluations", table(columns, earlier)),
  ];
}

function scores({ result, created_at }) {
  const figures = { ...result.scores, ...result.extras };
  const interval = (name) => result.intervals[name].map((value) => value.toFixed(1)).join(" to ");
  const columns = { Measure: (name) => name, "%": (name) => figures[name].toFixed(2), "95% interval": interval };
  return [
    h(
      "p",
      `${format.count(result.people, "person", "people")}, ${format.count(result.sequences, "walk")}, model ${format.shortId(result.bundle)}, ${format.moment(created_at)}.`,
    ),
    result.notes.map((text) => note("warning", text)),
    h(
      "div.stats",
      Object.entries(HEADLINES).map(
        ([name, meaning]) =>
          name in figures && stat(`${figures[name].toFixed(1)}%`, name, `${interval(name)}; ${meaning}`),
      ),
    ),
    card("Plots", later(reportPlots(result.report))),
    card(
      "All measures",
      table(columns, Object.keys(figures)),
      h(
        "small",
        "Intervals come from resampling people, so they have no width where no error was seen. FNIR(10%) is the share of walks not identified at the threshold that lets in 10% of strangers.",
      ),
    ),
  ];
}
