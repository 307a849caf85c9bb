import { call, post } from "../api.js";
import { h } from "../dom.js";
import * as format from "../format.js";
import {
  badge,
  button,
  card,
  dialog,
  empty,
  field,
  formDialog,
  heading,
  input,
  note,
  paged,
  refresh,
  row,
  select,
  table,
  toast,
} from "../ui.js";

const ROLES = [
  ["researcher", "Researcher"],
  ["steward", "Steward"],
];

export async function keys({ study, base, me }) {
  const expired = (key) => key.expires_on && format.daysUntil(key.expires_on) < 0;
  const columns = {
    Holder: (key) => [h("strong", key.holder), " ", key.id === me.id && badge("You")],
    Role: (key) => format.capital(key.role),
    Until: (key) => h("time", key.expires_on),
    Status: (key) =>
      key.revoked ? badge("Revoked", "bad") : expired(key) ? badge("Expired") : badge("Active", "good"),
    Actions: (key) =>
      !key.revoked &&
      !expired(key) &&
      button("Revoke", () => revoke(base, key), "quiet.danger", `Revoke the key of ${key.holder}`),
  };
  const list = await paged(`${base}/keys`, {}, (found) =>
    found.length
      ? table(columns, found)
      : empty("No keys yet", "Give each colleague their own, so that the audit trail says who did what."),
  );
  return [
    heading(
      "Keys",
      "A key opens this study alone.",
      button("New key", () => create(study, base), "primary"),
    ),
    card(null, list),
  ];
}

function create(study, base) {
  const fields = [
    field("Holder", input("holder", { required: true }), "Who will use it. The audit trail shows this."),
    row(
      field(
        "Role",
        select("role", ROLES),
        "Researchers enrol, search and evaluate. Stewards also keep consents, exports, keys and the audit trail.",
      ),
      field(
        "Last day",
        input("expires_on", {
          type: "date",
          required: true,
          min: format.dayFromNow(0),
          value: [study.ends_on, format.dayFromNow(365)].sort()[0],
        }),
      ),
    ),
  ];
  formDialog("New key", fields, "Create key", async (values) => {
    const { holder, key } = await post(`${base}/keys`, values);
    const secret = input("key", { readonly: true, value: key, onfocus: () => secret.select() });
    const copy = async () => (await navigator.clipboard.writeText(key), toast("Copied."));
    dialog(`Key for ${holder}`, [
      note("warning", "It is shown only this once."),
      field("Key", secret),
      navigator.clipboard && h("div", button("Copy", copy, "primary")),
    ]);
    refresh();
  });
}

function revoke(base, { id, holder }) {
  formDialog(
    "Revoke the key",
    h("p", `${holder} loses access at once, and their waiting jobs fail.`),
    "Revoke",
    async () => {
      await call("DELETE", `${base}/keys/${id}`);
      refresh();
    },
    "danger",
  );
}
