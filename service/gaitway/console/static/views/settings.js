import { call, erase, follow } from "../api.js";
import { fill, h } from "../dom.js";
import { button, card, field, form, formDialog, heading, input, jobProgress, refresh, toast } from "../ui.js";
import { showReceipt } from "./receipt.js";
import { studyFields } from "./studies.js";

export async function settings({ study, base }) {
  const status = h("div");
  async function change(values) {
    const { job } = await call("PATCH", base, {
      json: Object.fromEntries(Object.entries(values).filter(([name, value]) => value !== study[name])),
    });
    if (job) {
      const watch = (it) => fill(status, jobProgress(it, "Encoding the gallery"));
      await follow(base, { id: job, status: "queued" }, watch).finally(() => fill(status));
    }
    toast("The study was saved.");
    refresh();
  }
  function remove() {
    const fields = [
      h("p", "Every participant, walk, video and result of this study is erased at once. This cannot be undone."),
      field(`Type ${study.name} to confirm`, input("name", { required: true })),
    ];
    formDialog(
      "Delete the study",
      fields,
      "Erase everything",
      async ({ name }) => {
        if (name !== study.name) throw new Error("That is not the study's name.");
        showReceipt(await erase(base, base)).addEventListener("close", () => (location.hash = "#/"));
      },
      "danger",
    );
  }
  return [
    heading("Settings"),
    card("Study", form([await studyFields(study), status], "Save", change)),
    card(
      "Delete",
      h("p", "Erases all of the study's personal data. Its audit trail stays."),
      h("div", button("Delete the study", remove, "danger")),
    ),
  ];
}
