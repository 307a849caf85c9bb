import { save } from "../api.js";
import { h } from "../dom.js";
import * as format from "../format.js";
import { button, dialog, facts, note } from "../ui.js";

export function showReceipt(receipt) {
  const erased = [
    format.count(receipt.participants, "participant"),
    format.count(receipt.enrollments, "walk"),
    format.count(receipt.videos, "video"),
    format.count(receipt.job_results, "result"),
  ];
  const outside = (title, lines) =>
    lines.length > 0 &&
    note(
      "warning",
      h("strong", title),
      h(
        "ul",
        lines.map((line) => h("li", line)),
      ),
    );
  const download = () => save(new Blob([JSON.stringify(receipt, null, 2)]), `receipt-${receipt.id}.json`);
  return dialog("Erasure receipt", [
    note("good", `Erased from every store: ${erased.join(", ")}.`),
    outside(
      "Ask the holders of these exports to erase their copies",
      receipt.exports.map((it) => `${it.kind}, taken by ${it.holder} on ${format.moment(it.created_at)}`),
    ),
    outside("These models were trained on the data, which erasure cannot undo", receipt.bundles),
    facts({
      Study: receipt.study,
      Erased: format.moment(receipt.erased_at),
      Receipt: h("code", receipt.id),
      "Audit head": h("code", receipt.audit_head),
    }),
    h("div.actions", button("Download the receipt", download, "primary")),
  ]);
}
