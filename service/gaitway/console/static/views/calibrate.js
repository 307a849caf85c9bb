import { get } from "../api.js";
import { profileChart, profileLegend } from "../distances.js";
import { fill, h } from "../dom.js";
import * as format from "../format.js";
import { card, field, form, heading, input, note, refresh, stat, table, toast } from "../ui.js";
import { finishedJobs, reportButton, runJob, selectionFields, selectionOf } from "./measuring.js";

export async function calibrate({ base, can }) {
  const [profile, jobs] = await Promise.all([get(`${base}/distances`), finishedJobs(base, "calibration")]);
  const { calibration, current } = profile;
  const report = calibration && jobs.find((job) => job.result.report)?.result.report;
  const advice = can("steward") ? "" : " A steward can calibrate it.";
  const why = calibration ? "The gallery has outgrown its calibration" : "This study has no threshold for its model";
  return [
    heading(
      "Calibrate",
      "A threshold turns a ranking into match or no match. Its error rates are measured on held-out people and visits.",
      report && reportButton(report, "calibration.html"),
    ),
    current ? rates(current, calibration) : note("warning", `${why}, so searches only rank people.${advice}`),
    can("steward") && card("Set the threshold", calibrationForm(base, calibration)),
    h(
      "div.columns",
      profile.edges.length > 0 &&
        card(
          "The study's distances",
          profileChart(profile, { threshold: current?.threshold, height: 220 }),
          profileLegend(profile, current?.threshold),
        ),
      calibration && card("As the gallery grows", bySize(calibration, current)),
    ),
  ];
}

function rates(point, { people, false_match_rate: asked }) {
  const figures = h(
    "div.stats",
    stat(
      format.distance(point.threshold),
      "Threshold",
      `for ${format.count(point.people, "person", "people")}${point.extrapolated ? ", estimated" : ""}`,
    ),
    stat(format.percent(point.false_match_rate), "False matches", "strangers who get a match"),
    stat(format.percent(point.miss_rate), "Misses", "enrolled people, at another visit"),
    stat(format.percent(point.wrong_person_rate), "Wrong person", "enrolled people taken for another"),
  );
  return [
    figures,
    h(
      "p",
      `Set for at most ${format.percent(asked)} false matches, and measured on ${format.count(people, "person", "people")}. With few people, the true rates can be well above those seen.`,
    ),
  ];
}

function calibrationForm(base, calibration) {
  const status = h("div");
  const value = Number((100 * (calibration?.false_match_rate ?? 0.05)).toFixed(2));
  const rate = input("rate", { type: "number", required: true, min: 0.1, max: 50, step: "any", value });
  const fields = [
    field(
      "False matches per search (%)",
      rate,
      "The share of strangers who may get a match. 10% needs 10 people, 5% needs 20 and 1% needs 100.",
    ),
    selectionFields(),
    status,
  ];
  return form(fields, "Calibrate", async (values) => {
    const request = { ...selectionOf(values), false_match_rate: Number((values.rate / 100).toFixed(6)) };
    const { result } = await runJob(base, "calibrations", request, status, "Calibrating");
    if (result.missing.length) {
      return fill(
        status,
        h(
          "div.note.warning",
          { role: "alert" },
          h("strong", "No threshold can be set yet"),
          h(
            "ul",
            result.missing.map((text) => h("li", text)),
          ),
        ),
      );
    }
    toast(["The study is calibrated.", ...result.notes].join(" "));
    refresh();
  });
}

function bySize({ points }, current) {
  const step = Math.ceil(points.length / 5);
  const isNow = (point) => point.people === current?.people;
  const columns = {
    People: (point) => [
      format.number(point.people),
      h("small", isNow(point) ? " now" : point.extrapolated ? " estimated" : ""),
    ],
    Threshold: (point) => format.distance(point.threshold),
    "False matches": (point) => format.percent(point.false_match_rate),
    Misses: (point) => format.percent(point.miss_rate),
  };
  return table(
    columns,
    points.filter((point, place) => place % step === 0 || isNow(point) || point === points.at(-1)),
  );
}
