// Why a search came out as it did. Only a calibrated match singles anybody out.

import { follow, get } from "../api.js";
import { legend, placeAmong, profileChart, profileLegend } from "../distances.js";
import { fill, h, icon } from "../dom.js";
import * as format from "../format.js";
import { badge, card, empty, heading, later, note } from "../ui.js";
import { loadWalk, playButton, walkFigure } from "../walk.js";

const DECISIONS = { match: ["Match", "good"], no_match: ["No match", ""], uncalibrated: ["Ranking only", "warning"] };

export const decisionBadge = (decision) => badge(...DECISIONS[decision]);

export async function result({ base, job: id, link }) {
  const job = await follow(base, await get(`${base}/jobs/${id}`));
  const { decision, confidence, quality, warnings, bundle, extractor, preview } = job.result;
  const candidates = job.result.candidates ?? [job.result];
  const probe = loadWalk(preview ?? `${base}/jobs/${id}/preview`);
  // Distances of another model are on another scale.
  const profile = get(`${base}/distances`).then((it) => (it.bundle === bundle && it.edges.length ? it : null));
  const scene = { base, probe, profile, threshold: confidence.threshold, span: candidates.map((it) => it.distance) };
  const parts = Object.keys(candidates[0]?.parts ?? {}).map((name) => [name, format.capital(name)]);
  const matched = decision === "match" ? candidates[0] : null;
  const summary = [format.moment(job.created_at), format.quality(quality)].filter(Boolean).join(" · ");
  return [
    heading(
      job.kind === "search" ? "Search result" : "Verification",
      summary,
      playButton(),
      h("a.button.primary", { href: link("search") }, "New search"),
    ),
    verdict(job, matched, link),
    [...new Set([...warnings, ...(quality.warnings ?? [])])].map((text) => note("warning", text)),
    candidates.length
      ? h(
          "section.card.candidates",
          h(
            "header",
            h("h2", "Nearest walks"),
            legend(parts),
            later(profile.then((it) => it && profileLegend(it, scene.threshold))),
          ),
          h(
            "ol",
            candidates.map((candidate, place) => candidateRow(scene, candidate, place, candidate === matched)),
          ),
        )
      : card(null, empty("No candidates", "No enrolled walk fits this search.")),
    h(
      "small",
      `Model ${format.shortId(bundle)}${extractor ? `, extractor ${extractor}` : ""}.`,
      job.expires_at && ` This result is deleted on ${format.moment(job.expires_at)}.`,
    ),
  ];
}

function verdict({ kind, result: { decision, confidence, participant } }, matched, link) {
  const titles = {
    match: `Match: ${matched?.participant}`,
    no_match: kind === "search" ? "No match in the gallery" : `No match with ${participant}`,
    uncalibrated: "Ranking only: this is not an identification",
  };
  return h(
    "section.verdict",
    { "data-decision": decision },
    icon(decision),
    h(
      "div",
      h("h2", titles[decision]),
      h(
        "p",
        decision === "uncalibrated" && "Somebody always comes first, even for a stranger. ",
        confidence.explanation,
      ),
    ),
    decision === "uncalibrated" && h("a.button", { href: link("calibrate") }, "Calibrate"),
  );
}

function candidateRow({ base, probe, profile, threshold, span }, candidate, place, matched) {
  const { participant, enrollment, distance, parts } = candidate;
  const walk = walkFigure(loadWalk(`${base}/enrollments/${enrollment}/preview`), participant);
  get(`${base}/enrollments/${enrollment}`).then(
    ({ visit }) => visit && fill(walk.querySelector("figcaption"), `${participant} · ${visit}`),
    () => {}, // The caption does without the visit.
  );
  const longest = Math.max(...span) || 1;
  const segment = ([name, share]) => h("i", { "data-colour": name, style: { width: `${(100 * share) / longest}%` } });
  return h(
    matched ? "li.candidate.matched" : "li.candidate",
    h("div.pair", walkFigure(probe, "Probe"), walk),
    h(
      "div.split",
      h("h3", h("span.rank", place + 1), participant, matched && badge("Match", "good")),
      h("p.distance", h("strong", format.distance(distance)), " distance"),
      h("div.parts", { "aria-hidden": "true" }, Object.entries(parts).map(segment)),
      h(
        "small",
        Object.entries(parts)
          .map(([name, share]) => `${name} ${format.distance(share)}`)
          .join(" + "),
      ),
    ),
    later(
      profile.then(
        (it) =>
          it && [
            profileChart(it, { threshold, mark: distance, span, height: 96 }),
            h("small", placeAmong(it, distance)),
          ],
      ),
    ),
  );
}
