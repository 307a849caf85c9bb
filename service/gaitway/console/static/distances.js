// The study's same-person and different-person distances, and where a search's distances fall among them.

import { h, svg } from "./dom.js";
import * as format from "./format.js";

const GROUPS = [
  ["same_visit", "Same person, same visit"],
  ["same_person", "Same person"],
  ["different_person", "Different people"],
];
const total = (counts) => counts.reduce((sum, count) => sum + count, 0);
const groupsOf = (profile) => GROUPS.filter(([key]) => total(profile[key]));

export function legend(entries) {
  return h(
    "ul.legend",
    entries.map(([key, label]) => h("li", h("i", { "data-colour": key }), label)),
  );
}

export function profileLegend(profile, threshold) {
  return legend([...groupsOf(profile), ...(threshold == null ? [] : [["threshold", "Threshold"]])]);
}

/** Each group is scaled to its own peak. `span` are further distances that the axis must hold. */
export function profileChart(profile, { threshold, mark, span = [], height = 150 } = {}) {
  const { edges } = profile;
  const extent = [edges[0], edges.at(-1), threshold, mark, ...span].filter((value) => value != null);
  const [low, high] = [Math.min(...extent), Math.max(...extent)];
  const x = (value) => 2 + (96 * (value - low)) / (high - low || 1);
  const [floor, reach] = [height - 18, height - 30];
  const bars = groupsOf(profile).map(([key]) => {
    const peak = Math.max(...profile[key]);
    const bar = (count, bin) => {
      const tall = count && Math.max((reach * count) / peak, 1.5);
      const width = 0.9 * (x(edges[bin + 1]) - x(edges[bin]));
      return svg("rect", { x: `${x(edges[bin])}%`, width: `${width}%`, y: floor - tall, height: tall, rx: 1.5 });
    };
    return svg("g", { "data-colour": key }, profile[key].map(bar));
  });
  const upright = (value, look) =>
    svg("line", { class: look, x1: `${x(value)}%`, x2: `${x(value)}%`, y1: 5, y2: floor });
  const label = (share, anchor) => {
    const value = low + share * (high - low);
    return svg("text", { x: `${x(value)}%`, y: height - 3, "text-anchor": anchor }, format.distance(value));
  };
  const summary = `Histogram of distances between ${format.count(profile.enrollments, "enrolment")}`;
  return svg(
    "svg",
    { class: "profile", height, role: "img", "aria-label": summary },
    bars,
    svg("line", { class: "axis", x1: "2%", x2: "98%", y1: floor, y2: floor }),
    threshold != null && upright(threshold, "threshold"),
    mark != null && [upright(mark, "mark"), svg("circle", { class: "mark", cx: `${x(mark)}%`, cy: 5, r: 4.5 })],
    [label(0, "start"), label(0.5, "middle"), label(1, "end")],
  );
}

/** In words. Within a bin, distances are taken to be spread evenly. */
export function placeAmong(profile, distance) {
  const { edges } = profile;
  const beyond = (counts) => {
    const part = (bin) => Math.min(Math.max((edges[bin + 1] - distance) / (edges[bin + 1] - edges[bin]), 0), 1);
    return `${Math.round((100 * total(counts.map((count, bin) => count * part(bin)))) / total(counts))}%`;
  };
  const [same, different] = [profile.same_person, profile.different_person];
  const shares = [
    total(same) && `${beyond(same)} of same-person pairs`,
    total(different) && `${beyond(different)} of different-person pairs`,
  ].filter(Boolean);
  return shares.length ? `Nearer than ${shares.join(" and ")}.` : "";
}
