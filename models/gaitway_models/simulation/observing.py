"""From a scene to a sequence: exactly as drawn, or as the portable extractor's network sees a poor video of it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from gaitway_models.alignment import align_soft
from gaitway_models.extraction.landmarks import INPUT_SIZE, decode_landmarks
from gaitway_models.simulation.painting import Image, Painter, draw_backdrop, draw_palette
from gaitway_models.simulation.scene import Scene
from gaitway_models.simulation.stride import Floats

_EXACT_SIZE = 128
_EDGE_BLUR = (0.8, 1.6)
_PIXELS_PER_METRE = 100
_CROP_PER_HEIGHT = 1.35  # What BlazePose chooses for itself when it follows a walker.
_HEIGHTS_IN_VIDEO = (42, 260)
_MIN_PRESENCE = 0.5


class Observation(NamedTuple):
    silhouettes: NDArray[np.uint8]
    keypoints: NDArray[np.float32]
    world: NDArray[Any]  # T x 33 x 3, in the rig's frame.


class RawOutputs(NamedTuple):
    """The landmark network's outputs for a batch of crops, with the masks as probabilities."""

    points: NDArray[np.float32]
    presence: NDArray[np.float32]
    masks: NDArray[np.float32]
    world: NDArray[np.float32]


LandmarkNetwork = Callable[[NDArray[np.uint8]], RawOutputs]


def observe_exactly(scene: Scene) -> Observation:
    centre, side = _crops(scene)
    masks = _painter(scene, centre, side, _EXACT_SIZE).masks(_EXACT_SIZE)
    blur = scene.rng.uniform(*_EDGE_BLUR)
    silhouettes = np.array([align_soft(_softened(mask, blur)) for mask in masks])
    landmarks = scene.skeleton.landmarks(scene.person)
    landmarks += scene.rng.normal(0, 0.004, landmarks.shape)
    pixels = scene.camera.project(landmarks) * _PIXELS_PER_METRE
    keypoints = np.concatenate([pixels, np.ones_like(pixels[..., :1])], axis=-1, dtype=np.float32)
    return Observation(silhouettes, keypoints, scene.camera.seen(landmarks) * [1, -1, -1])


def observe_by_extractor(scenes: list[Scene], network: LandmarkNetwork) -> Iterator[Observation | None]:
    """For scenes of one length. None where the network lost the walker, as the extractor would then refuse the clip."""
    crops, pictures = zip(*map(_film_crops, scenes), strict=True)
    outputs = network(np.concatenate(pictures))
    for crop, points, presence, masks, world in zip(
        crops, *(np.split(each, len(scenes)) for each in outputs), strict=True
    ):
        silhouettes = [align_soft(mask) for mask in masks]
        if presence.mean() < _MIN_PRESENCE or any(each is None for each in silhouettes):
            yield None
        else:
            landmarks = decode_landmarks(points, world, crop)
            yield Observation(np.array(silhouettes), landmarks.keypoints, landmarks.world)


def _softened(mask: Image, blur: float) -> NDArray[np.float32]:
    """With the rounded corners and soft edges of a network's mask, and less the half pixel that painting adds."""
    blurred = cv2.GaussianBlur(mask.astype(np.float32) / 255, (7, 7), blur)
    return np.asarray((1.3 * blurred - 0.25).clip(0, 1), np.float32)


def _crops(scene: Scene) -> tuple[Floats, Floats]:
    """Each frame's square around the hips: its centre and side, in the camera's picture coordinates."""
    skeleton, camera = scene.skeleton, scene.camera
    nearness = camera.distance / camera.seen(skeleton.pelvis)[:, 2]
    height = skeleton.head[:, 1].max() + scene.person.head[1]
    return camera.project(skeleton.pelvis), _CROP_PER_HEIGHT * height * nearness


def _painter(scene: Scene, centre: Floats, side: Floats, size: int) -> Painter:
    scale = size / side
    return Painter(scene, scale, (size - 1) / 2 - centre * scale[:, None])


def _film_crops(scene: Scene) -> tuple[Floats, Image]:
    """Only the squares that the network reads are painted. They wander, as those of a tracker do."""
    rng = scene.rng
    centre, side = _crops(scene)
    side = side * rng.lognormal(0, 0.03) * rng.lognormal(0, 0.012, len(side))
    centre = centre + side[:, None] * (rng.normal([0, 0.018], 0.01) + rng.normal(0, [0.012, 0.006], centre.shape))
    backdrop = draw_backdrop(rng, 2 * INPUT_SIZE, INPUT_SIZE, rng.uniform(110, 230), clutter=rng.random() ** 1.5)
    shifts = ((centre[:, 0] - centre[0, 0]) / side * INPUT_SIZE).astype(int) % INPUT_SIZE
    backdrops = (backdrop[:, shift : shift + INPUT_SIZE].copy() for shift in shifts)
    shadow = rng.uniform(0.1, 0.5) * (rng.random() < 0.45)
    palette = draw_palette(rng, lightest=rng.uniform(90, 240))
    pictures = _painter(scene, centre, side, INPUT_SIZE).pictures(backdrops, palette, shadow)
    recording = _Recording.draw(rng)
    crops = np.column_stack([centre, side]) * _PIXELS_PER_METRE
    return crops, np.array([recording.degrade(picture, rng) for picture in pictures])


@dataclass(frozen=True)
class _Recording:
    """What a camera and a codec do to the picture."""

    size: int  # The crop's side in the video's own pixels.
    grey: bool
    blur: tuple[float, float]
    sharpening: float
    tones: Image
    noise: Image
    quality: int

    @classmethod
    def draw(cls, rng: Generator) -> "_Recording":
        smallest, largest = _HEIGHTS_IN_VIDEO
        size = min(INPUT_SIZE, int(_CROP_PER_HEIGHT * smallest * (largest / smallest) ** rng.random() ** 1.6))
        grey = rng.random() < 0.6
        blur = rng.uniform(0.3, 0.8)
        tones = np.linspace(0, 1, 256) ** rng.lognormal(0, 0.2) * rng.lognormal(0, 0.18) + rng.uniform(-0.03, 0.08)
        noise = rng.standard_normal((2 * size, size, 1 if grey else 3), np.float32) * rng.uniform(0, 4)
        return cls(
            size=size,
            grey=grey,
            blur=(blur * rng.uniform(1, 1.5), blur),
            sharpening=rng.uniform(0, 0.8) * (rng.random() < 0.5),
            tones=(255 * tones.clip(0, 1)).astype(np.uint8),
            noise=noise.astype(np.int8),
            quality=int(rng.uniform(45, 95)),
        )

    def degrade(self, picture: Image, rng: Generator) -> Image:
        if self.grey:
            picture = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
        small = cv2.resize(cv2.GaussianBlur(picture, (3, 3), INPUT_SIZE / self.size / 2), (self.size, self.size))
        small = cv2.GaussianBlur(small, (3, 3), sigmaX=self.blur[0], sigmaY=self.blur[1])
        small = cv2.addWeighted(small, 1 + self.sharpening, cv2.blur(small, (3, 3)), -self.sharpening, 0)
        start = rng.integers(self.size)
        small = cv2.add(cv2.LUT(small, self.tones), self.noise[start : start + self.size], dtype=cv2.CV_8U)
        _, packed = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, self.quality])
        enlarged = cv2.resize(np.asarray(cv2.imdecode(packed, cv2.IMREAD_UNCHANGED)), (INPUT_SIZE, INPUT_SIZE))
        return cv2.cvtColor(enlarged, cv2.COLOR_GRAY2RGB) if self.grey else enlarged
