// A preview, drawn as a moving silhouette beside a moving stick figure.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { button } from "./ui.js";

const SIDE = 64;
const LANDMARKS = 33;
const [WIDTH, HEIGHT, MARGIN] = [384, 276, 20];
// Chains of BlazePose landmarks. The walker's own left and right keep their colours from every side.
const LIMBS = [
  ["#ffb454", [12, 14, 16, 20], [24, 26, 28, 30, 32, 28]],
  ["#c9d2ee", [11, 12, 24, 23, 11]],
  ["#5fd4e6", [11, 13, 15, 19], [23, 25, 27, 29, 31, 27]],
];

const drawers = new WeakMap();
const mask = new OffscreenCanvas(SIDE, SIDE).getContext("2d");
let playing = !matchMedia("(prefers-reduced-motion: reduce)").matches;
let [seconds, before] = [0, 0];

// One clock for all, so that a probe is at the same step beside every candidate.
function tick(now) {
  if (playing) seconds += (now - before) / 1000;
  before = now;
  for (const canvas of document.querySelectorAll(".walk canvas")) drawers.get(canvas)?.(seconds);
  requestAnimationFrame(tick);
}
requestAnimationFrame(tick);

export function playButton() {
  const label = () => (playing ? "Pause walks" : "Play walks");
  const element = button(label(), () => {
    playing = !playing;
    fill(element, label());
  });
  return element;
}

const bytes = (text) => text && Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));

export async function loadWalk(path) {
  const { frames, fps, silhouettes, keypoints } = await get(path);
  return { frames, fps, silhouettes: bytes(silhouettes), keypoints: bytes(keypoints) };
}

/** `loading` is the promise of `loadWalk`, which several figures may share. */
export function walkFigure(loading, caption) {
  const stage = h("div.stage");
  loading.then(
    (walk) =>
      fill(
        stage,
        walk.silhouettes || walk.keypoints ? animated(walk, caption) : h("span", "Nothing to draw: pose values only"),
      ),
    (error) => fill(stage, h("span", { title: error.message }, "No preview")),
  );
  return h("figure.walk", stage, h("figcaption", caption));
}

function animated(walk, caption) {
  const canvas = h("canvas", { width: WIDTH, height: HEIGHT, role: "img", "aria-label": `Walk: ${caption}` });
  const context = canvas.getContext("2d");
  const panels = [walk.silhouettes && drawSilhouette, walk.keypoints && drawFigure].filter(Boolean);
  let shown = -1;
  drawers.set(canvas, (time) => {
    const frame = Math.floor(time * walk.fps) % walk.frames;
    if (frame === shown) return;
    shown = frame;
    context.clearRect(0, 0, WIDTH, HEIGHT);
    panels.forEach((draw, place) =>
      draw(context, walk, frame, WIDTH * (panels.length > 1 ? [0.28, 0.74][place] : 0.5)),
    );
  });
  return canvas;
}

function drawSilhouette(context, { silhouettes }, frame, centre) {
  const image = new ImageData(SIDE, SIDE);
  const [pixels, first] = [new Uint32Array(image.data.buffer), (frame * SIDE * SIDE) / 8];
  for (let pixel = 0; pixel < pixels.length; pixel++) {
    if (silhouettes[first + (pixel >> 3)] & (0x80 >> (pixel & 7))) pixels[pixel] = 0xfffaf0ec;
  }
  mask.putImageData(image, 0, 0);
  const side = HEIGHT - 2 * MARGIN;
  context.imageSmoothingQuality = "high";
  context.drawImage(mask.canvas, centre - side / 2, MARGIN, side, side);
}

function drawFigure(context, { keypoints }, frame, centre) {
  const points = Array.from({ length: LANDMARKS }, (_, index) => keypoints.subarray((frame * LANDMARKS + index) * 3));
  const heights = points.map(([, y]) => y);
  const [top, bottom, hips] = [Math.min(...heights), Math.max(...heights), (points[23][0] + points[24][0]) / 2];
  const head = 15; // The highest landmarks are the eyes, so the crown needs room above them.
  const scale = (HEIGHT - 2 * MARGIN - head - 4) / Math.max(bottom - top, 1);
  const at = (index) => [centre + (points[index][0] - hips) * scale, MARGIN + head + (points[index][1] - top) * scale];
  Object.assign(context, { lineWidth: 5, lineCap: "round", lineJoin: "round" });
  for (const [colour, ...chains] of LIMBS) {
    context.strokeStyle = colour;
    context.beginPath();
    for (const chain of chains) chain.forEach((index, place) => context[place ? "lineTo" : "moveTo"](...at(index)));
    context.stroke();
  }
  const between = (one, other) => at(one).map((value, axis) => (value + at(other)[axis]) / 2);
  const [[x, y], shoulders] = [between(7, 8), between(11, 12)];
  context.strokeStyle = LIMBS[1][0];
  context.beginPath();
  const neck = Math.atan2(shoulders[1] - y, shoulders[0] - x);
  context.arc(x, y, head - 2, neck, neck + 2 * Math.PI);
  context.lineTo(...shoulders);
  context.stroke();
}
