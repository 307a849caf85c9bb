"""A simulated walk as a video file."""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
from numpy.random import default_rng

from gaitway_models.simulation.painting import Image, Painter, Palette, draw_backdrop, draw_palette
from gaitway_models.simulation.scene import Camera, Scene

_MARGIN = 0.05


def write_video(
    path: Path | str,
    person: int,
    walk: int,
    *,
    view: float = 90.0,
    elevation: float = 6.0,
    seconds: float = 4.0,
    size: tuple[int, int] = (640, 360),
    fps: float = 25,
    outfit: int = 0,
) -> None:
    """Write an H.264 clip. `view` is in degrees: 0 from the front, 90 from the side, 180 from behind."""
    import av  # Making a dataset needs no codec.

    scene = Scene.stage(person, walk, outfit, np.arange(round(seconds * fps)) / fps, Camera(view, elevation, 9.0))
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", Fraction(fps).limit_denominator(1001), {"preset": "veryfast"})
        stream.width, stream.height = size
        for picture in _film(scene, draw_palette(default_rng([person, 3, outfit]), lightest=140), size):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode())


def _film(scene: Scene, palette: Palette, size: tuple[int, int]) -> Iterator[Image]:
    width, height = size
    # The camera stands still for a short walk, and travels with a long one so that the walker stays in view.
    travel = scene.skeleton.pelvis[:, 2]
    followed = (travel * max(0, 1 - 2.4 / np.abs(travel).max(initial=1e-6)))[:, None] * [0, 0, 1]
    tubes = [
        replace(tube, rings=tube.rings - followed[:, None, None], anchor=tube.anchor - followed) for tube in scene.tubes
    ]
    points = scene.camera.project(np.concatenate([tube.rings for tube in tubes], axis=1)).reshape(-1, 2)
    low, high = points.min(axis=0), points.max(axis=0)
    scale = float(np.min((1 - 2 * _MARGIN) * np.array(size) / (high - low)))
    origin = np.array(size) / 2 - scale * (low + high) / 2
    backdrop = draw_backdrop(scene.rng, width, height, scene.rng.uniform(185, 220), clutter=0.15)
    painter = Painter(replace(scene, tubes=tubes), np.full(len(travel), scale), np.tile(origin, (len(travel), 1)))
    for picture in painter.pictures((backdrop.copy() for _ in travel), palette, shadow=0):
        yield cv2.GaussianBlur(picture, (3, 3), 0.7)
