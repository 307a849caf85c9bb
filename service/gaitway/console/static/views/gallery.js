import { erase, follow, submit } from "../api.js";
import { fill, h } from "../dom.js";
import * as format from "../format.js";
import { badge, button, card, empty, field, form, formDialog, heading, input, paged, refresh, row } from "../ui.js";
import { loadWalk, playButton, walkFigure } from "../walk.js";
import { showReceipt } from "./receipt.js";

const PAGE = 12;

export async function gallery({ base, can, link }) {
  async function searchWith(enrollment) {
    location.hash = link(
      "search",
      (await follow(base, await submit(`${base}/searches`, { enrollment: enrollment.id }))).id,
    );
  }
  function remove({ id, participant }) {
    formDialog(
      "Erase this walk",
      h("p", `One walk of ${participant} is erased for good. Their other walks stay.`),
      "Erase",
      async () => {
        showReceipt(await erase(base, `${base}/enrollments/${id}`));
        refresh();
      },
      "danger",
    );
  }
  const tile = (it) =>
    h(
      "article.card.tile",
      walkFigure(
        loadWalk(`${base}/enrollments/${it.id}/preview`),
        [it.participant, it.visit].filter(Boolean).join(" · "),
      ),
      h("small", format.quality({ ...it.quality, height_px: null })),
      h(
        "div",
        it.tags.map((tag) => badge(tag)),
        it.video_retained && badge("Video kept"),
        !it.searchable && badge("Film again", "warning"),
      ),
      h(
        "div.actions",
        it.searchable &&
          button("Find similar", () => searchWith(it), "quiet", `Find walks similar to this one of ${it.participant}`),
        can("steward") && button("Erase", () => remove(it), "quiet.danger", `Erase this walk of ${it.participant}`),
      ),
    );
  const [list, tiles] = [h("div"), new Map()];
  const tileOnce = (it) => tiles.get(it.id) ?? tiles.set(it.id, tile(it)).get(it.id);
  const draw = (found) =>
    found.length
      ? h("div.tiles.small", found.map(tileOnce))
      : card(null, empty("No walks", h("a", { href: link("enroll") }, "Enrol some clips"), ", or change the filter."));
  const show = async (filter) => fill(list, await paged(`${base}/enrollments`, { ...filter, limit: PAGE }, draw));
  await show({});
  const filter = form(
    row(field("Participant", input("participant")), field("Visit", input("visit")), field("Tag", input("tag"))),
    "Filter",
    show,
    "",
  );
  return [
    heading("Gallery", "The enrolled walks, as they are stored: silhouettes and pose.", playButton()),
    h("div.card.inline", filter),
    list,
  ];
}
