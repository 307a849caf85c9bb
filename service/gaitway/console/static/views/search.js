import { follow, get, submit } from "../api.js";
import { describeOptions, dropZone, isVideo, refusal } from "../clips.js";
import { fill, h } from "../dom.js";
import * as format from "../format.js";
import { chooseWalker } from "../picker.js";
import {
  button,
  card,
  empty,
  field,
  form,
  heading,
  input,
  jobProgress,
  later,
  progress,
  row,
  select,
  table,
} from "../ui.js";
import { decisionBadge, result } from "./result.js";

const RECENT = 6;

export async function search(context) {
  if (context.job) return result(context);
  return [
    heading("Search", "Find the enrolled people who walk most like the person in a clip. The clip is not kept."),
    card(null, searchForm(context, context.can("steward") ? await consentReferences(context.base) : [])),
    card("Recent searches", later(recentSearches(context))),
  ];
}

async function consentReferences(base) {
  const { items } = await get(`${base}/participants`, { limit: 1000 });
  return [...new Set(items.filter((it) => it.status === "active").map((it) => it.consent.reference))];
}

function searchForm({ base, link }, references) {
  const [chosen, status] = [h("div"), h("div")];
  let clip = null;

  function showClip() {
    const detail = [format.size(clip.file.size), describeOptions(clip.options)].filter(Boolean).join(" · ");
    fill(
      chosen,
      h(
        "div.toolbar.chosen",
        h("div.name", h("strong", clip.file.name), h("small", detail)),
        isVideo(clip.file) && button("Choose the walker or trim", () => choose()),
      ),
    );
  }
  function choose(then) {
    chooseWalker(clip.file, clip, (options) => {
      clip.options = options;
      showClip();
      then?.();
    });
  }
  function take([first]) {
    if (!first) return;
    clip = { file: first.file, options: {}, people: [] };
    fill(status);
    showClip();
  }
  async function send(values) {
    if (!clip) throw new Error("Choose a clip first.");
    const route = values.participant.trim() ? "verifications" : "searches";
    const fields = { ...values, participant: values.participant.trim(), clip: clip.file, ...clip.options };
    try {
      const job = await submit(`${base}/${route}`, fields, (share) => fill(status, progress("Uploading", share)));
      await follow(base, job, (it) => fill(status, jobProgress(it, "Extracting and comparing")));
      if (element.isConnected) location.hash = link("search", job.id);
    } catch (error) {
      clip.people = error.context?.people ?? clip.people;
      fill(status, refusal(error, isVideo(clip.file) && (() => choose(() => element.requestSubmit()))));
    }
  }

  const fields = [
    dropZone({ title: "Drop a clip here", hint: "A video or a sequence file of one walk." }, take),
    chosen,
    h(
      "datalist",
      { id: "references" },
      references.map((value) => h("option", { value })),
    ),
    row(
      field(
        "Consent reference",
        input("consent", { required: true, list: "references" }),
        "The consent under which this clip was filmed.",
      ),
      field(
        "Candidates",
        select(
          "top_k",
          [5, 10, 25].map((count) => [count, `The nearest ${count}`]),
          5,
        ),
      ),
      field("Only walks tagged", input("tags"), "Optional."),
      field("Only this participant", input("participant"), "Optional: verifies instead of searching."),
    ),
    status,
  ];
  const element = form(fields, "Search", send);
  return element;
}

export async function recentSearches({ base, link }) {
  const pages = await Promise.all(
    ["search", "verification"].map((kind) => get(`${base}/jobs`, { kind, status: "succeeded", limit: RECENT })),
  );
  const jobs = pages
    .flatMap((page) => page.items)
    .filter((job) => job.result)
    .sort((a, b) => b.id.localeCompare(a.id));
  const columns = {
    When: (job) => h("a", { href: link("search", job.id) }, format.moment(job.created_at)),
    Decision: (job) => decisionBadge(job.result.decision),
    // Only a match names somebody here, where no distances stand beside the name.
    Participant: ({ result }) =>
      result.decision === "match" ? (result.participant ?? result.candidates[0]?.participant) : "–",
  };
  return jobs.length ? table(columns, jobs.slice(0, RECENT)) : empty("None", "A search's result is kept for 24 hours.");
}
