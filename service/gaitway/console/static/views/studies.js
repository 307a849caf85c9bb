import { all, post } from "../api.js";
import { h } from "../dom.js";
import * as format from "../format.js";
import { badge, button, card, checkbox, empty, field, formDialog, heading, input, row, select } from "../ui.js";

export async function studies({ can }) {
  const found = await all("/v1/studies");
  const tile = (study) =>
    h(
      "a.card.tile",
      { href: `#/${study.name}/overview` },
      h("h2", study.name, " ", study.ended && badge("Ended", "warning")),
      h("p", study.purpose),
      h(
        "small",
        `${format.count(study.participants, "participant")} · ${format.count(study.enrollments, "walk")} · until ${study.ends_on}`,
      ),
    );
  return [
    heading(
      "Studies",
      "Each has its own participants, gallery and keys. Nothing crosses between them.",
      can("admin") && button("New study", create, "primary"),
    ),
    found.length
      ? h("div.tiles", found.map(tile))
      : card(null, empty("No study yet", "Create one, add its participants, and drop in their clips.")),
  ];
}

/** What both a new study and a changed one ask for. */
export async function studyFields(study = {}) {
  const models = await all("/v1/models");
  const label = (model) =>
    `${model.name ?? model.network} (${format.shortId(model.id)})${model.takes_video ? "" : ", sequence files only"}`;
  const chosen = study.next_model ?? study.model ?? models.find((model) => model.default)?.id;
  return [
    field("Purpose", h("textarea", { name: "purpose", required: true, rows: 2 }, study.purpose)),
    row(
      field("Ethics approval", input("approval", { required: true, value: study.approval })),
      field(
        "Last day",
        input("ends_on", { type: "date", required: true, min: format.dayFromNow(0), value: study.ends_on }),
      ),
    ),
    field(
      "Model",
      select(
        "model",
        models.map((model) => [model.id, label(model)]),
        chosen,
      ),
      study.name && "Another model encodes the stored walks again, and needs a new calibration.",
    ),
  ];
}

async function create() {
  const fields = [
    field(
      "Name",
      input("name", { required: true, pattern: "[A-Za-z0-9][A-Za-z0-9._\\-]{0,63}" }),
      "Letters, digits, dots and hyphens, such as knee-pilot.",
    ),
    await studyFields(),
    checkbox("accept_terms", "This is research, and everybody in it has consented.", { required: true }),
  ];
  formDialog("New study", fields, "Create study", async (values) => {
    const study = await post("/v1/studies", { ...values, accept_terms: Boolean(values.accept_terms) });
    location.hash = `#/${study.name}/overview`;
  });
}
