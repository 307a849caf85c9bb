import { all, get } from "../api.js";
import { profileChart, profileLegend } from "../distances.js";
import { h, icon } from "../dom.js";
import * as format from "../format.js";
import { button, card, empty, facts, heading, later, note, stat, table } from "../ui.js";
import { consentStatus, editConsent, SOON_DAYS } from "./participants.js";
import { recentSearches } from "./search.js";

const EXPIRING_SHOWN = 8;

export async function overview(context) {
  const { study, base, can, link } = context;
  const calibration = study.calibration?.bundle === study.model ? study.calibration : null;
  const extractors = Object.keys(study.extractors);
  return [
    heading(
      study.name,
      study.purpose,
      h("a.button", { href: link("enroll") }, "Enrol clips"),
      h("a.button.primary", { href: link("search") }, "Search"),
    ),
    study.next_model &&
      note("", "The gallery is being encoded with another model. Searches use the present one until that is done."),
    h(
      "div.stats",
      stat(format.number(study.participants), "Participants"),
      stat(format.number(study.enrollments), "Enrolled walks"),
      stat(
        calibration ? "Calibrated" : "Uncalibrated",
        "Decisions",
        calibration ? `for ${format.percent(calibration.false_match_rate)} false matches` : "searches only rank people",
      ),
      stat(study.ends_on, "Last day", !study.ended && `in ${format.count(format.daysUntil(study.ends_on), "day")}`),
    ),
    !calibration && nextSteps(context),
    h(
      "div.columns",
      card("Recent searches", later(recentSearches(context))),
      !study.ended && card("How far apart walks are", later(distances(base))),
      can("steward") && card("Consents that expire soon", later(expiring(context))),
      card(
        "About",
        facts({
          "Ethics approval": study.approval,
          Model: h("code", study.model),
          Extractor: extractors.join(", ") || "none yet",
          Created: format.moment(study.created_at),
        }),
      ),
    ),
  ];
}

function nextSteps({ study, link, can }) {
  const step = (done, view, title, detail) =>
    h(
      done ? "li.done" : "li",
      h(
        "a",
        { href: link(view) },
        icon(done ? "match" : view),
        h("span", h("strong", title, done && h("span.unseen", " (done)")), h("small", detail)),
      ),
    );
  return card(
    "Getting started",
    h(
      "ol.steps",
      can("steward") &&
        step(study.participants > 0, "participants", "Add participants", "Record each person's consent."),
      step(study.enrollments > 0, "enroll", "Enrol their walks", "Two visits each, if you can."),
      step(false, "search", "Search", "See who walks most alike, and why."),
      step(false, "calibrate", "Calibrate", "Turn rankings into decisions."),
    ),
  );
}

async function distances(base) {
  const profile = await get(`${base}/distances`);
  if (!profile.edges.length)
    return empty("Too few walks", "With two or more, this shows how well the model tells your participants apart.");
  const threshold = profile.current?.threshold;
  return [profileChart(profile, { threshold }), profileLegend(profile, threshold)];
}

async function expiring({ base, link }) {
  const people = await all(`${base}/participants`, { expires_before: format.dayFromNow(SOON_DAYS + 1) });
  if (!people.length) return empty(`None within ${SOON_DAYS} days`);
  const columns = {
    Pseudonym: (it) => h("strong", it.pseudonym),
    Status: consentStatus,
    Actions: (it) => button("Renew", () => editConsent(base, it), "quiet", `Renew the consent of ${it.pseudonym}`),
  };
  people.sort((a, b) => a.consent.expires_on.localeCompare(b.consent.expires_on));
  const rest = people.length - EXPIRING_SHOWN;
  return [
    table(columns, people.slice(0, EXPIRING_SHOWN)),
    rest > 0 && h("p.more", h("a", { href: link("participants") }, `${format.number(rest)} more`)),
  ];
}
