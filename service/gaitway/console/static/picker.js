// Choosing the walker and the interval, in the browser's own copy of the video. Nothing is sent from here.

import { fill, h } from "./dom.js";
import { button, dialog, field, form, input, note, row } from "./ui.js";

const SAME_MOMENT = 0.25; // Seconds for which a box still fits a walker.
const DRAG_PIXELS = 8;

function parse(target) {
  const [seconds, ...box] = target.split(/[:,]/).map(Number);
  return box.length === 4 && [seconds, ...box].every(Number.isFinite) ? { seconds, box, target } : null;
}

/** `people` are those whom the service found. `onDone` gets the request's `target`, `start` and `end`. */
export function chooseWalker(file, { people = [], options = {} }, onDone) {
  const video = h("video", { src: URL.createObjectURL(file), playsinline: true, preload: "auto" });
  video.muted = true;
  const [boxes, choices, warning] = [h("div.boxes"), h("div.actions"), h("div")];
  const screen = h("div.screen", video, boxes);
  const target = input("target", { value: options.target, placeholder: "SECONDS:X1,Y1,X2,Y2", oninput: draw });
  const position = h("input", { type: "range", min: 0, step: 0.04, value: 0, "aria-label": "Position in the video" });
  const [clock, kept] = [h("output"), h("div.kept")];
  const play = button("Play", () => (video.paused ? video.play() : video.pause()));
  const [start, end] = ["start", "end"].map((name) =>
    input(name, { type: "number", min: 0, step: "any", value: options[name], oninput: draw }),
  );
  const now = () => Number(video.currentTime.toFixed(2));

  function choose(person) {
    target.value = person.target;
    video.pause();
    video.currentTime = person.seconds;
    draw();
  }

  function outline({ box: [x1, y1, x2, y2], target: its }, label) {
    const [across, down] = [(x) => `${(100 * x) / video.videoWidth}%`, (y) => `${(100 * y) / video.videoHeight}%`];
    const style = { left: across(x1), top: down(y1), width: across(x2 - x1), height: down(y2 - y1) };
    return h(its === target.value ? "div.box.chosen" : "div.box", { style }, h("span", label));
  }

  const inView = (person) => person && Math.abs(person.seconds - video.currentTime) < SAME_MOMENT;

  function draw() {
    const own = people.some((person) => person.target === target.value) ? null : parse(target.value);
    fill(
      boxes,
      people.map((person, place) => inView(person) && outline(person, place + 1)),
      inView(own) && outline(own, "Walker"),
    );
    people.forEach((person, place) => (choices.children[place].ariaPressed = person.target === target.value));
    const share = (seconds) => `${Math.min((100 * seconds) / video.duration, 100)}%`;
    kept.style.left = share(start.value || 0);
    kept.style.right = share(Math.max(video.duration - (end.value || video.duration), 0));
    position.value = video.currentTime;
    fill(clock, `${video.currentTime.toFixed(2)} s`);
    fill(play, video.paused ? "Play" : "Pause");
  }

  function pointOf(event) {
    const area = video.getBoundingClientRect();
    const within = (offset, length, pixels) => Math.round(Math.min(Math.max(offset / length, 0), 1) * pixels);
    return [
      within(event.clientX - area.left, area.width, video.videoWidth),
      within(event.clientY - area.top, area.height, video.videoHeight),
    ];
  }

  function setBox([xa, ya], [xb, yb]) {
    target.value = `${now()}:${[Math.min(xa, xb), Math.min(ya, yb), Math.max(xa, xb), Math.max(ya, yb)]}`;
    draw();
  }

  function click([x, y]) {
    const offCentre = ({ box }) => Math.abs((box[0] + box[2]) / 2 - x);
    const hit = people.filter(
      (it) => inView(it) && it.box[0] <= x && x <= it.box[2] && it.box[1] <= y && y <= it.box[3],
    );
    if (hit.length) return choose(hit.sort((a, b) => offCentre(a) - offCentre(b))[0]);
    // As tall as the people who were found, or else half of the picture, and shaped like a walker.
    const tall = people.length ? Math.max(...people.map(({ box }) => box[3] - box[1])) : video.videoHeight / 2;
    const corner = (sign) =>
      [x + (sign * tall) / 5, y + (sign * tall) / 2].map((value) => Math.max(Math.round(value), 0));
    setBox(corner(-1), corner(1));
  }

  screen.addEventListener("pointerdown", (down) => {
    const first = pointOf(down);
    const dragged = (event) => Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) > DRAG_PIXELS;
    video.pause();
    screen.setPointerCapture(down.pointerId);
    screen.onpointermove = (move) => dragged(move) && setBox(first, pointOf(move));
    screen.onpointerup = (up) => dragged(up) || click(first);
    screen.onlostpointercapture = () => (screen.onpointermove = screen.onpointerup = null);
  });
  position.addEventListener("input", () => (video.currentTime = position.value));
  for (const name of ["timeupdate", "seeked", "play", "pause"]) video.addEventListener(name, draw);

  const transport = h("div.transport", play, h("div.timeline", position, h("div.track", kept)), clock);
  function cannotShow() {
    screen.hidden = transport.hidden = true;
    fill(
      warning,
      note(
        "warning",
        "This browser cannot play the file. Open it in a video player, and choose by the times and places below.",
      ),
    );
  }
  video.addEventListener("error", cannotShow);
  video.addEventListener("loadedmetadata", async () => {
    if (!video.videoWidth) return cannotShow();
    if (video.duration === Infinity) {
      video.currentTime = 1e9; // A browser's own recording tells its length only once its end has been seen.
      await new Promise((found) => video.addEventListener("seeked", found, { once: true }));
    }
    position.max = video.duration;
    screen.style.setProperty("--shape", video.videoWidth / video.videoHeight);
    video.currentTime = (parse(target.value) ?? people[0])?.seconds ?? 0;
  });

  const label = ({ seconds, box }, place) =>
    `Person ${place + 1} (${seconds.toFixed(1)} s, ${box[0]} px from the left)`;
  fill(
    choices,
    people.map((person, place) => button(label(person, place), () => choose(person))),
  );
  const edge = (name, control) =>
    h(
      "div.edge",
      field(`${name} (seconds)`, control),
      button(`${name} here`, () => ((control.value = now()), draw())),
    );
  const fields = [
    h("p", "Click the walker, or drag a box around them. To trim, move to a moment and start or end there."),
    warning,
    screen,
    transport,
    choices,
    row(edge("Start", start), edge("End", end), field("Walker's box", target)),
  ];
  const element = dialog(
    "Choose the walker",
    form(fields, "Use this walk", (values) => {
      const [from, to] = [values.start, values.end].map((text) => (text === "" ? null : Number(text)));
      const chosen = parse(values.target);
      if (values.target && !chosen) throw new Error("The box is a time and two corners, such as 2.5:100,40,220,380.");
      if (to != null && to <= (from ?? 0)) throw new Error("The end must come after the start.");
      if (chosen && (chosen.seconds < (from ?? 0) || chosen.seconds > (to ?? Infinity))) {
        throw new Error(
          `The walker was chosen at ${chosen.seconds} s, outside the interval. Click them at a moment within it.`,
        );
      }
      element.close();
      onDone({ target: chosen?.target, start: from, end: to });
    }),
    "wide",
  );
  element.addEventListener("close", () => URL.revokeObjectURL(video.src));
  draw();
}
