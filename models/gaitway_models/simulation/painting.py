"""Paint a scene with OpenCV's polygons: as a mask, or shaded in colour before a backdrop, with a shadow."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any, get_args

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from gaitway_models.simulation.scene import Scene
from gaitway_models.simulation.stride import Floats
from gaitway_models.simulation.surface import Material

Image = NDArray[Any]
Palette = dict[Material, Floats]
_SHIFT = 4  # OpenCV takes coordinates in sixteenths of a pixel.
_SHADOW_SHRINK = 4


class Painter:
    """Pixels of frame t are `camera.project(point) * scale[t] + origin[t]`."""

    def __init__(self, scene: Scene, scale: Floats, origin: Floats) -> None:
        self._scene, self._scale, self._origin = scene, scale, origin
        self._rings = np.concatenate([tube.rings for tube in scene.tubes], axis=1)
        self._outline = self._pixels(self._rings)
        starts = accumulate((tube.rings.shape[1] for tube in scene.tubes), initial=0)
        self._stretches = [
            [(start + index, material) for index, material in enumerate(tube.materials)]
            for start, tube in zip(starts, scene.tubes, strict=False)
        ]

    def masks(self, size: int) -> Iterator[Image]:
        for outline in _fixed(self._outline):
            mask = np.zeros((size, size), np.uint8)
            self._fill_all(mask, outline)
            yield mask

    def pictures(self, backdrops: Iterator[Image], palette: Palette, shadow: float) -> Iterator[Image]:
        """Paint onto each backdrop in turn. `shadow` is how much of the light the walker's shadow takes."""
        scene, rng = self._scene, self._scene.rng
        centres = self._outline.mean(axis=2, keepdims=True)
        spokes = self._outline - centres
        light = np.array([rng.uniform(-0.22, 0.22), -0.05]) * np.abs(spokes).max(axis=2, keepdims=True)
        layers = _fixed(self._outline), _fixed(centres + 0.68 * spokes + light)
        tones = [
            {name: (colour * gain).tolist() for name, colour in palette.items()}
            for gain in (rng.uniform(0.62, 0.88), 1)
        ]
        depths = np.stack([scene.camera.seen(tube.anchor)[:, 2] - tube.lift for tube in scene.tubes], axis=1)
        shadows = _fixed(self._shadow_outline(rng) / _SHADOW_SHRINK) if shadow else None
        for frame, picture in zip(range(len(depths)), backdrops, strict=False):
            if shadows is not None:
                picture = self._darken(picture, shadows[frame], shadow)
            for tube in np.argsort(-depths[frame]).tolist():
                for layer, tone in zip(layers, tones, strict=True):
                    for ring, material in self._stretches[tube]:
                        _fill(picture, layer[frame, ring : ring + 2], tone[material])
            yield picture

    def _pixels(self, points: Floats) -> Floats:
        return self._scene.camera.project(points) * self._scale[:, None, None, None] + self._origin[:, None, None]

    def _shadow_outline(self, rng: Generator) -> Floats:
        if rng.random() < 0.5:  # On a wall behind the walker.
            return np.asarray(self._outline + (self._scale[:, None] * rng.normal([0, 0.1], [0.3, 0.08]))[:, None, None])
        sun = np.array([rng.normal(0, 0.7), -1, rng.normal(0, 0.7)]).clip(-1, 1)
        return self._pixels(self._rings + self._rings[..., 1:2] * sun)

    def _darken(self, picture: Image, outline: Image, strength: float) -> Image:
        height, width = picture.shape[:2]
        shade = np.zeros((height // _SHADOW_SHRINK, width // _SHADOW_SHRINK), np.uint8)
        self._fill_all(shade, outline)
        light = cv2.cvtColor(255 - cv2.convertScaleAbs(cv2.blur(shade, (3, 3)), alpha=strength), cv2.COLOR_GRAY2RGB)
        return cv2.multiply(picture, cv2.resize(light, (width, height)), scale=1 / 255)

    def _fill_all(self, mask: Image, outline: Image) -> None:
        for stretches in self._stretches:
            for ring, _ in stretches:
                _fill(mask, outline[ring : ring + 2], [255])


def _fixed(pixels: Floats) -> Image:
    return np.asarray(np.rint(pixels * 2**_SHIFT), np.int32)


def _fill(picture: Image, two_rings: Image, colour: list[float]) -> None:
    cv2.fillConvexPoly(picture, cv2.convexHull(two_rings.reshape(-1, 2)), colour, cv2.LINE_8, _SHIFT)


def draw_palette(rng: Generator, lightest: float) -> Palette:
    """Clothes are dark more often than light."""
    palette = {name: _tint(rng, 15 + (lightest - 15) * rng.random() ** 1.8, 0.18) for name in get_args(Material)}
    palette["skin"] = np.array([235, 185, 155]) * rng.uniform(0.45, 1)
    palette["hair"] = np.array([150, 115, 75]) * rng.uniform(0.3, 1) ** 2
    palette["shade"] = palette["skin"] * 0.45
    if rng.random() < 0.85:
        palette["sleeve"] = palette["top"] * rng.uniform(0.85, 1.05)
    return palette


def draw_backdrop(rng: Generator, width: int, height: int, brightness: float, clutter: float) -> Image:
    """A wall and a floor, uneven and grainy; `clutter` from 0 to 1 adds doors, frames and marks."""
    uneven = cv2.resize(rng.normal(1, 0.02 + 0.07 * clutter, (3, 5)).astype(np.float32), (width, height))
    backdrop = np.empty((height, width, 3), np.uint8)
    backdrop[:] = _tint(rng, brightness, 0.06)
    if rng.random() < 0.6:
        backdrop[int(height * rng.uniform(0.3, 0.85)) :] = _tint(
            rng, brightness * rng.uniform(1 - 0.6 * clutter, 1), 0.08
        )
    for _ in range(rng.poisson(7 * clutter**2)):
        corner = rng.random(2) * [width, height]
        other = corner + rng.normal(0, 0.3, 2) * [width, height] * rng.choice([0.03, 1], 2)
        colour = _tint(rng, brightness * rng.uniform(0.5, 1.3), 0.15).tolist()
        cv2.rectangle(backdrop, corner.astype(int).tolist(), other.astype(int).tolist(), colour, cv2.FILLED)
    grain = rng.standard_normal((height // 3, width // 5), np.float32) * rng.uniform(0, 0.07)
    gain = cv2.cvtColor(uneven + cv2.resize(grain, (width, height)), cv2.COLOR_GRAY2RGB)
    return cv2.multiply(backdrop, gain, dtype=cv2.CV_8U)


def _tint(rng: Generator, brightness: float, colourfulness: float) -> Floats:
    return (brightness * rng.lognormal(0, colourfulness, 3)).clip(0, 255)
