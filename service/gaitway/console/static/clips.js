// Taking clips from the user, and telling them what to do about one that was refused.

import { h, icon } from "./dom.js";
import { button } from "./ui.js";

const CLIP = /\.(mp4|m4v|mov|mkv|webm|avi|mts|m2ts|ts|mpe?g|wmv|3gp|flv|ogv|mxf|gif|npz)$/i;
const REFUSALS = {
  no_person: [
    "Nobody was found",
    "Light the walker evenly, against a plain background.",
    "Keep the whole body upright in the picture.",
  ],
  several_people: ["Several people are in view", "Film one person at a time, with nobody else walking behind them."],
  person_too_small: [
    "The walker is too small",
    "Move the camera closer, until the walker fills a third of the picture's height.",
    "Send the camera's original file, not a copy from a messaging app.",
  ],
  too_few_frames: [
    "The walk is too short",
    "Start recording before the walker enters, and stop after they leave.",
    "Step back, so that head and feet stay in the picture throughout.",
  ],
  not_walking: ["The person is not walking", "Ask for a straight line at their usual pace, and keep the camera still."],
  unreadable_clip: [
    "The file cannot be read",
    "Record as MP4 or MOV, and let the camera finish saving before you copy the file.",
  ],
  clip_too_large: ["The clip is too large", "Record each walk as its own clip: a few seconds at 1080p are enough."],
};
const CHOOSABLE = ["several_people", "no_person", "not_walking", "too_few_frames"];

export const isVideo = (file) => !/\.npz$/i.test(file.name);

export function refusal(error, onChoose) {
  const [title, ...tips] = REFUSALS[error.code] ?? ["This did not go through"];
  return h(
    "div.note.bad.refusal",
    { role: "alert" },
    h("strong", title),
    // The service's own words for several people are about the API's fields.
    h(
      "p",
      error.code === "several_people"
        ? "Point out the walker whom you mean, and this clip can still be used."
        : error.message,
    ),
    tips.length > 0 && [
      h("p", h("b", "To film it again")),
      h(
        "ul",
        tips.map((tip) => h("li", tip)),
      ),
    ],
    onChoose && CHOOSABLE.includes(error.code) && button("Choose the walker", onChoose, "primary"),
  );
}

async function filesUnder(entry) {
  if (entry.isFile)
    return [{ file: await new Promise((...ends) => entry.file(...ends)), path: entry.fullPath.slice(1) }];
  const [reader, found] = [entry.createReader(), []];
  for (let batch; (batch = await new Promise((...ends) => reader.readEntries(...ends))).length;) {
    for (const each of batch) found.push(...(await filesUnder(each)));
  }
  return found;
}

/** `onClips` gets `{file, path}` for each. Within a folder, files that are not clips are passed over. */
export function dropZone({ many, title, hint }, onClips) {
  function take(found) {
    const wanted = found.filter(
      ({ path }) => !path.includes("/") || (CLIP.test(path) && !/(^|\/)(\.|__MACOSX)/.test(path)),
    );
    onClips(wanted.sort((a, b) => a.path.localeCompare(b.path, undefined, { numeric: true })));
  }
  function chooser(label, attributes) {
    const picker = h("input", { type: "file", hidden: true, ...attributes });
    picker.addEventListener("change", () => {
      take([...picker.files].map((file) => ({ file, path: file.webkitRelativePath || file.name })));
      picker.value = "";
    });
    return [picker, button(label, () => picker.click())];
  }
  async function drop(event) {
    event.preventDefault();
    zone.classList.remove("over");
    const dropped = [...event.dataTransfer.items]
      .filter((item) => item.kind === "file")
      .map((item) => {
        const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
        return entry?.isDirectory ? filesUnder(entry) : [{ file, path: file.name }];
      });
    take((await Promise.all(dropped)).flat());
  }
  const zone = h(
    "div.drop",
    {
      ondragover: (event) => (event.preventDefault(), zone.classList.add("over")),
      ondragleave: () => zone.classList.remove("over"),
      ondrop: drop,
    },
    icon("enroll"),
    h("strong", title),
    h("p", hint),
    h(
      "div.actions",
      many
        ? [chooser("Choose clips", { multiple: true }), chooser("Choose a folder", { webkitdirectory: true })]
        : chooser("Choose a clip"),
    ),
  );
  return zone;
}

export function describeOptions({ target, start, end }) {
  const interval = (start != null || end != null) && `${start ?? 0} s to ${end == null ? "the end" : `${end} s`}`;
  return [target && "walker chosen", interval].filter(Boolean).join(", ");
}
