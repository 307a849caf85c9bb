import { all, call, erase } from "../api.js";
import { fill, h } from "../dom.js";
import * as format from "../format.js";
import {
  badge,
  button,
  card,
  checkbox,
  empty,
  field,
  formDialog,
  heading,
  input,
  refresh,
  row,
  table,
  toast,
} from "../ui.js";
import { runExport } from "./exports.js";
import { showReceipt } from "./receipt.js";

export const SOON_DAYS = 30;
const SHOWN = 200;
const SCOPES = {
  train: ["Training", "May be used to train models"],
  retain_video: ["Video kept", "Videos may be kept after extraction"],
};

const pathOf = (base, pseudonym) => `${base}/participants/${encodeURIComponent(pseudonym)}`;

export function consentStatus({ status, consent, erase_on }) {
  const days = format.daysUntil(consent.expires_on);
  if (status === "expired") return badge(`Expired${erase_on ? `, erased from ${erase_on}` : ""}`, "bad");
  return days <= SOON_DAYS
    ? badge(days ? `Expires in ${format.count(days, "day")}` : "Expires today", "warning")
    : badge("Active", "good");
}

export async function participants({ study, base }) {
  const everybody = (await all(`${base}/participants`)).sort((a, b) =>
    a.pseudonym.localeCompare(b.pseudonym, undefined, { numeric: true }),
  );
  const columns = {
    Pseudonym: (it) => h("strong", it.pseudonym),
    Consent: (it) => it.consent.reference,
    Until: (it) => h("time", it.consent.expires_on),
    Status: consentStatus,
    Scopes: (it) => it.consent.scopes.map((scope) => badge(SCOPES[scope][0])),
    Walks: (it) => it.enrollments,
    Actions: (it) => [
      button("Consent", () => editConsent(base, it), "quiet", `Change the consent of ${it.pseudonym}`),
      button(
        "Export",
        () => runExport(base, { kind: "participant", participants: [it.pseudonym] }),
        "quiet",
        `Export everything about ${it.pseudonym}`,
      ),
      button("Withdraw", () => withdraw(base, it), "quiet.danger", `Withdraw ${it.pseudonym}`),
    ],
  };
  const list = h("div");
  const text = input("filter", {
    type: "search",
    placeholder: "Filter by pseudonym or consent",
    "aria-label": "Filter",
    oninput: show,
  });
  const soon = checkbox("soon", `Expiring within ${SOON_DAYS} days`, { onchange: show });
  function show() {
    const chosen = everybody.filter(
      (it) =>
        `${it.pseudonym}\n${it.consent.reference}`.toLowerCase().includes(text.value.trim().toLowerCase()) &&
        (!soon.control.checked || format.daysUntil(it.consent.expires_on) <= SOON_DAYS),
    );
    const rest =
      chosen.length > SHOWN &&
      h("p.more", `The first ${SHOWN} of ${format.number(chosen.length)}. Filter to find the others.`);
    fill(list, chosen.length ? table(columns, chosen.slice(0, SHOWN)) : empty("Nobody fits this filter"), rest);
  }
  show();
  return [
    heading(
      "Participants",
      "Known only by pseudonym, each with a recorded consent.",
      button("Add participants", () => add(study, base), "primary"),
    ),
    card(
      null,
      everybody.length
        ? [h("div.toolbar", text, soon), list]
        : empty("No participants yet", "Record a person's consent before you enrol their clips."),
    ),
  ];
}

function consentFields({ reference, expires_on, scopes = [] }) {
  return [
    row(
      field(
        "Consent reference",
        input("reference", { required: true, value: reference }),
        "The signed form's number. Several people may share one.",
      ),
      field(
        "Last day of consent",
        input("expires_on", { type: "date", required: true, min: format.dayFromNow(0), value: expires_on }),
      ),
    ),
    Object.entries(SCOPES).map(([scope, [, meaning]]) => checkbox(scope, meaning, { checked: scopes.includes(scope) })),
  ];
}

function consentOf(values) {
  return {
    reference: values.reference,
    expires_on: values.expires_on,
    scopes: Object.keys(SCOPES).filter((scope) => values[scope]),
  };
}

function add(study, base) {
  const names = h("textarea", {
    name: "names",
    required: true,
    rows: 3,
    spellcheck: "false",
    placeholder: "P001\nP002",
  });
  const anew = Object.assign(checkbox("anew", "These people withdrew earlier, and have now consented anew"), {
    hidden: true,
  });
  const fields = [
    field("Pseudonyms", names, "One on each line, as pasted from a spreadsheet. Never real names."),
    consentFields({ expires_on: study.ends_on }),
    anew,
  ];
  formDialog("Add participants", fields, "Add", async (values) => {
    const [wanted, refused] = [format.items(values.names), new Map()];
    for (const name of wanted) {
      // The header keeps a slip from replacing the consent of somebody who is there already.
      const request = {
        json: { consent: consentOf(values), after_erasure: Boolean(values.anew) },
        headers: { "If-None-Match": "*" },
      };
      await call("PUT", pathOf(base, name), request).catch((error) => refused.set(name, error));
    }
    if (refused.size < wanted.length) {
      toast(`Added ${format.count(wanted.length - refused.size, "participant")}.`);
      refresh();
    }
    if (!refused.size) return;
    names.value = [...refused.keys()].join("\n");
    anew.hidden = ![...refused.values()].some((error) => error.code === "participant_withdrawn");
    throw new Error(
      [...refused]
        .slice(0, 10)
        .map(([name, error]) => `${name}: ${error.message}`)
        .join("\n"),
    );
  });
}

export function editConsent(base, { pseudonym, consent }) {
  const fields = [
    consentFields(consent),
    consent.scopes.includes("retain_video") && h("small", "Unticking the last box erases the videos that were kept."),
  ];
  formDialog(`Consent of ${pseudonym}`, fields, "Save", async (values) => {
    await call("PUT", pathOf(base, pseudonym), { json: { consent: consentOf(values), after_erasure: false } });
    toast("The consent was saved.");
    refresh();
  });
}

function withdraw(base, { pseudonym, enrollments }) {
  const fields = [
    h(
      "p",
      `This erases the pseudonym, ${format.count(enrollments, "walk")}, any kept video and the results that include the person. It cannot be undone, not even from a backup.`,
    ),
    field(`Type ${pseudonym} to confirm`, input("name", { required: true })),
  ];
  formDialog(
    `Withdraw ${pseudonym}`,
    fields,
    "Withdraw and erase",
    async ({ name }) => {
      if (name.trim().normalize() !== pseudonym) throw new Error("That is not this participant's pseudonym.");
      showReceipt(await erase(base, pathOf(base, pseudonym)));
      dispatchEvent(new CustomEvent("withdrawn", { detail: { base, pseudonym } }));
      refresh();
    },
    "danger",
  );
}
