import { file, get, save } from "../api.js";
import { fill, h } from "../dom.js";
import * as format from "../format.js";
import { badge, button, card, empty, field, form, heading, input, note, paged, row, table } from "../ui.js";

const NAMES_SHOWN = 3;

function names(participants) {
  const shown = participants.slice(0, NAMES_SHOWN).map((name) => (name.startsWith("erased:") ? "(erased)" : name));
  const rest = participants.length - shown.length;
  return shown.join(", ") + (rest ? ` and ${format.number(rest)} more` : "");
}

const COLUMNS = {
  "No.": (entry) => entry.seq,
  When: (entry) => h("time", format.moment(entry.at)),
  Who: (entry) => entry.holder ?? "–",
  What: (entry) => h("code", { title: JSON.stringify(entry.detail) }, entry.action),
  Outcome: (entry) => badge(entry.outcome, entry.outcome === "ok" ? "good" : "bad"),
  Participants: (entry) => names(entry.participants),
};

export async function audit({ base }) {
  const [list, verdict] = [h("div"), h("div", { role: "status" })];
  const draw = (entries) => (entries.length ? table(COLUMNS, entries) : empty("No entries fit this filter"));
  const show = async (filter) => fill(list, await paged(`${base}/audit`, { ...filter, newest_first: true }, draw));
  async function verify({ head }) {
    const found = await get(`${base}/audit/verify`, { head: head.trim() });
    fill(
      verdict,
      found.ok
        ? note(
            "good",
            h("strong", `The chain of ${format.count(found.entries, "entry", "entries")} is intact.`),
            h("p", "Keep its head outside this service: ", h("code", found.head)),
          )
        : note(
            "bad",
            h("strong", `The chain is broken${found.broken_at == null ? "" : ` at entry ${found.broken_at}`}.`),
            h("p", found.problem),
          ),
    );
  }
  await show({});
  return [
    heading(
      "Audit trail",
      "Every use of personal data and every refusal, chained by hash.",
      button("Download CSV", async () => save(await file(`${base}/audit/export`), "audit.csv")),
    ),
    h(
      "div.card.inline",
      form(
        field("An earlier head", input("head", { placeholder: "Optional: with it, a cut tail shows too" })),
        "Verify the chain",
        verify,
      ),
      verdict,
    ),
    card(
      null,
      h(
        "div.inline",
        form(row(field("Participant", input("participant")), field("Action", input("action"))), "Filter", show, ""),
      ),
      list,
    ),
  ];
}
