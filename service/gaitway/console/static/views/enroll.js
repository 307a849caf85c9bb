// Dropped clips wait in a list, where the user checks whose they are. Their uploads go on while other views are open.

import { all, follow, get, submit } from "../api.js";
import { describeOptions, dropZone, isVideo, refusal } from "../clips.js";
import { fill, h } from "../dom.js";
import * as format from "../format.js";
import { chooseWalker } from "../picker.js";
import { badge, button, card, field, heading, input, jobProgress, note, progress, row, toast } from "../ui.js";

const batches = new Map();

function atATime(limit) {
  const lanes = Array.from({ length: limit }, () => Promise.resolve());
  return (task) => {
    const done = lanes.shift().then(task);
    lanes.push(done.catch(() => {}));
    return done;
  };
}

// A browser opens six connections to a host, and the rest of the console needs some.
const [uploading, watching] = [atATime(2), atATime(2)];

addEventListener("beforeunload", (event) => {
  if ([...batches.values()].some((batch) => batch.clips.some((clip) => clip.state === "sending")))
    event.preventDefault();
});
addEventListener("withdrawn", ({ detail }) =>
  batches.get(detail.base)?.remove((clip) => clip.participant.value === detail.pseudonym),
);

/** A folder named as a participant, whose next folder is the visit; or a file whose name begins with a pseudonym. */
export function guess(path, pseudonyms) {
  const folders = path.normalize().split("/");
  const stem = folders.pop().replace(/\.\w+$/, "");
  const place = folders.findIndex((folder) => pseudonyms.includes(folder));
  if (place >= 0) return { participant: folders[place], visit: folders[place + 1] };
  const begins = (name) => stem.startsWith(name) && !/^[\p{L}\p{N}]/u.test(stem.slice(name.length));
  return { participant: pseudonyms.filter(begins).sort((a, b) => b.length - a.length)[0] };
}

class Clip {
  options = {};
  people = [];

  constructor(batch, { file, path }) {
    const guessed = guess(path, batch.pseudonyms);
    Object.assign(this, { batch, file, path, status: h("div.status"), advice: h("div.advice") });
    this.participant = input("participant", {
      list: "pseudonyms",
      value: guessed.participant,
      "aria-label": `Participant of ${path}`,
    });
    this.visit = input("visit", { value: guessed.visit, "aria-label": `Visit of ${path}` });
    this.detail = h("small", format.size(file.size));
    this.element = h(
      "li.clip",
      h("div.name", h("strong", path), this.detail),
      this.participant,
      this.visit,
      this.status,
      this.advice,
    );
    this.show("ready");
  }

  get editable() {
    return this.state === "ready" || this.state === "refused";
  }

  show(state, status, advice) {
    this.state = this.element.dataset.state = state;
    this.participant.readOnly = this.visit.readOnly = !this.editable;
    fill(this.advice, advice);
    fill(
      this.status,
      status,
      this.editable && [
        state === "refused" && button("Try again", () => void this.send(), "quiet", `Send ${this.path} again`),
        isVideo(this.file) && button("Trim", () => this.choose(), "quiet", `Choose the walker or trim ${this.path}`),
        button("Remove", () => this.batch.remove((clip) => clip === this), "quiet", `Remove ${this.path}`),
      ],
    );
    this.batch.summarise();
  }

  choose() {
    chooseWalker(this.file, this, (options) => {
      this.options = options;
      fill(this.detail, [format.size(this.file.size), describeOptions(options)].filter(Boolean).join(" · "));
      if (this.state === "refused") this.send();
    });
  }

  async send() {
    const { base, shared } = this.batch;
    for (const name of ["participant", "visit"])
      this[name].value = this[name].value.trim() || shared[name].value.trim();
    if (!this.participant.value) return this.show("ready", null, note("warning", "Say whose walk this is."));
    const fields = {
      clip: this.file,
      participant: this.participant.value,
      visit: this.visit.value,
      tags: shared.tags.value,
      ...this.options,
    };
    this.show("sending", progress("Waiting to upload"));
    try {
      const job = await uploading(() =>
        submit(`${base}/enrollments`, fields, (share) => fill(this.status, progress("Uploading", share))),
      );
      this.show("sent", jobProgress(job, "Extracting"));
      const { result } = await watching(() =>
        follow(base, job, (it) => fill(this.status, jobProgress(it, "Extracting"))),
      );
      const warnings = [...new Set([...result.warnings, ...(result.quality.warnings ?? [])])];
      fill(this.detail, format.quality(result.quality));
      this.show(
        "enrolled",
        badge(result.duplicate ? "Enrolled earlier" : "Enrolled", "good"),
        warnings.map((text) => note("warning", text)),
      );
    } catch (error) {
      this.people = error.context?.people ?? this.people;
      this.show("refused", badge("Refused", "bad"), refusal(error, isVideo(this.file) && (() => this.choose())));
    }
  }
}

class Batch {
  clips = [];
  pseudonyms = [];
  list = h("ul.clips");
  summary = h("p", { role: "status" });
  bar = h("progress", { "aria-label": "All clips" });
  shared = { participant: input("participant", { list: "pseudonyms" }), visit: input("visit"), tags: input("tags") };
  start = button(
    "Enrol",
    () => this.clips.filter((clip) => clip.state === "ready").forEach((clip) => clip.send()),
    "primary",
  );
  clear = button("Clear enrolled", () => this.remove((clip) => clip.state === "enrolled"));

  constructor(base) {
    const { participant, visit, tags } = this.shared;
    this.base = base;
    participant.oninput = visit.oninput = () => this.showShared();
    this.element = card(
      null,
      row(
        field("Participant", participant, "For clips that have none below."),
        field("Visit", visit, "The recording occasion, such as week-1."),
        field("Tags", tags, "For all clips, with commas between."),
      ),
      h("div.toolbar", this.summary, this.bar, h("div.actions", this.clear, this.start)),
      this.list,
    );
    this.summarise();
  }

  add(found) {
    if (!found.length) toast("There were no clips among those files.", "bad");
    const added = found.map((each) => new Clip(this, each));
    this.clips.push(...added);
    this.list.prepend(...added.map((clip) => clip.element));
    this.showShared();
    this.summarise();
  }

  /** So that a name left over from earlier clips is seen before it is used. */
  showShared() {
    for (const clip of this.clips) {
      for (const name of ["participant", "visit"])
        clip[name].placeholder = this.shared[name].value || format.capital(name);
    }
  }

  remove(unwanted) {
    this.clips.filter(unwanted).forEach((clip) => clip.element.remove());
    this.clips = this.clips.filter((clip) => !unwanted(clip));
    this.summarise();
  }

  summarise() {
    const count = (...states) => this.clips.filter((clip) => states.includes(clip.state)).length;
    const counts = {
      ready: count("ready"),
      "in progress": count("sending", "sent"),
      enrolled: count("enrolled"),
      refused: count("refused"),
    };
    fill(
      this.summary,
      Object.entries(counts)
        .filter(([, number]) => number)
        .map(([name, number]) => `${number} ${name}`)
        .join(" · "),
    );
    fill(this.start, `Enrol ${format.count(counts.ready, "clip")}`);
    Object.assign(this.bar, {
      max: this.clips.length - counts.ready || 1,
      value: counts.enrolled + counts.refused,
      hidden: !counts["in progress"],
    });
    this.start.hidden = !counts.ready;
    this.clear.hidden = !counts.enrolled;
    this.element.hidden = !this.clips.length;
  }
}

export async function enroll({ study, base, can, link }) {
  if (!batches.has(base)) batches.set(base, new Batch(base));
  const batch = batches.get(base);
  // Only a steward may list the participants; a researcher knows those who have a walk.
  const known = can("steward")
    ? await all(`${base}/participants`)
    : (await get(`${base}/enrollments`, { limit: 1000 })).items;
  batch.pseudonyms = [...new Set(known.map((it) => it.pseudonym ?? it.participant))];
  const hint =
    "Videos or sequence files. Names such as P001_walk2.mp4 and folders such as P001/week-1/ fill in the list.";
  return [
    heading(
      "Enrol",
      "Film the whole body from a still camera, for at least four steps. File names stay on this computer.",
    ),
    !study.participants &&
      note(
        "warning",
        "Nobody has consented yet. ",
        can("steward")
          ? h("a", { href: link("participants") }, "Add participants first.")
          : "Ask the study's steward to add participants.",
      ),
    dropZone({ many: true, title: "Drop clips or a folder here", hint }, (found) => batch.add(found)),
    h(
      "datalist",
      { id: "pseudonyms" },
      batch.pseudonyms.map((value) => h("option", { value })),
    ),
    batch.element,
  ];
}
