"""One person in one frame."""

from concurrent.futures import Future
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gaitway_models.extraction.base import Box
from gaitway_models.extraction.landmarks import Landmarks
from gaitway_models.extraction.picture import Crop
from gaitway_models.extraction.silhouette import Silhouette
from gaitway_models.keypoints import ANKLES, EARS, HIPS, KNEES, SHOULDERS

MIN_HEIGHT = 40  # Pixels. Below this, a mask no longer shows the limbs.
HEIGHTS_A_CROP = 1.45
_CROWN = 0.65  # The top of the head lies this far above the ears, in distances from the shoulders to the ears.
_BORDER_SLACK = 0.01  # Of the body's height: the tip of a shoe may be cut off.
_HALF_WIDTH, _STRIDE_REACH = 0.14, 0.12  # Of the height: from the front, and what a side view adds.
_MIN_VISIBILITY = 0.5
_NEAR_THE_TOP, _SURE_OF_A_HEAD = 0.25, 0.9  # Of the height; a presence.


def _shade_points() -> NDArray[np.float32]:
    """Regions x points x 33: mixtures of landmarks that lie on the chest, belly, thighs, shanks and head."""
    one = np.eye(33, dtype=np.float32)

    def between(start: list[int], end: list[int], low: float, high: float, sides: list[float]) -> NDArray[np.float32]:
        ends = [np.array([[side, 1 - side] for side in sides]) @ one[pair] for pair in (start, end)]
        return np.concatenate([(1 - part) * ends[0] + part * ends[1] for part in np.linspace(low, high, 8)])

    trunk, limbs = [0.3, 0.7], [0.0, 1.0]
    spans = (SHOULDERS, HIPS, 0.05, 0.4, trunk), (SHOULDERS, HIPS, 0.4, 0.75, trunk), (HIPS, KNEES, 0.3, 0.9, limbs)
    spans_too = (KNEES, ANKLES, 0.1, 0.7, limbs), (SHOULDERS, EARS, 0.9, 1.35, trunk)
    return np.array([between(*span) for span in spans + spans_too], np.float32)


_SHADE_POINTS = _shade_points()
# From the side, a region's points fall on one line, such as a stripe on a sleeve. So spread them, in body heights.
_SHADE_SPREAD = np.outer([0.04, 0.04, 0.015, 0.008, 0.02], np.resize([-1, 0.33, 1, -0.33], 16))[..., None] * [1, 0]


@dataclass(eq=False, slots=True)
class Body:
    keypoints: NDArray[np.float32]
    world: NDArray[np.float32]
    crop: Crop  # The one that suits this body.
    presence: float
    box: Box
    shades: NDArray[np.float32]  # Regions x RGB. They keep a track on one person within a clip, and are never stored.
    whole: bool = False
    silhouette: Future[Silhouette] | None = None

    @classmethod
    def seen(cls, found: Landmarks, presence: float, rgb: NDArray[np.uint8], fed: Crop) -> Self:
        points = found.keypoints[:, :2]
        ears, shoulders = points[EARS].mean(axis=0), points[SHOULDERS].mean(axis=0)
        outline = np.vstack([points, ears + _CROWN * (ears - shoulders)])
        x1, y1, x2, y2 = np.concatenate([outline.min(axis=0), outline.max(axis=0)]).tolist()
        samples = _SHADE_POINTS @ points + _SHADE_SPREAD * (y2 - y1)
        pixels = (((samples - fed[:2]) / fed.side + 0.5) * len(rgb)).clip(0, len(rgb) - 1).astype(int)
        shades = np.sort(rgb[pixels[..., 1], pixels[..., 0]], axis=1)[:, 5:11].mean(axis=1, dtype=np.float32)
        return cls(found.keypoints, found.world, Crop(*found.crop.tolist()), presence, (x1, y1, x2, y2), shades)

    @property
    def height(self) -> float:
        return self.box[3] - self.box[1]

    @property
    def usable(self) -> bool:
        return self.whole and self.height >= MIN_HEIGHT

    def is_whole_in(self, visible: Box) -> bool:
        """The network stays sure of a person who is half out of the picture, and moves their landmarks into it.

        So the hips must leave room for a stride as well.
        """
        across = self.world[SHOULDERS[0]] - self.world[SHOULDERS[1]]
        side_on = abs(across[2]) / max(np.hypot(across[0], across[2]), 1e-6)
        reach = (_HALF_WIDTH + _STRIDE_REACH * side_on) * self.height
        x1, y1, x2, y2 = self.box
        needed = min(x1, self.crop.x - reach), y1, max(x2, self.crop.x + reach), y2
        margins = np.subtract(needed, visible) * (1, 1, -1, -1)
        if margins[1] < _NEAR_THE_TOP * self.height and self.presence < _SURE_OF_A_HEAD:
            return False  # It takes a pair of legs for a whole person, but is less sure of those.
        best_side = self.keypoints[[SHOULDERS, HIPS, KNEES, ANKLES], 2].max(axis=1)
        return bool(margins.min() >= -_BORDER_SLACK * self.height and best_side.min() >= _MIN_VISIBILITY)


def shade_distance(one: NDArray[np.float32], others: NDArray[np.float32], spare: int = 0) -> float:
    """The root mean square difference from the nearest other, in grey levels, less the `spare` worst regions."""
    by_region = np.sort(np.square(one - others).mean(axis=-1), axis=-1)
    return float(np.sqrt(by_region[..., : len(one) - spare].mean(axis=-1).min()))


def area(box: Box) -> float:
    return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)


def shared_area(one: Box, other: Box) -> float:
    return area((max(one[0], other[0]), max(one[1], other[1]), min(one[2], other[2]), min(one[3], other[3])))


def overlap(one: Box, other: Box) -> float:
    """Intersection over union."""
    shared = shared_area(one, other)
    return shared / max(area(one) + area(other) - shared, 1e-9)


def core(crop: Crop) -> Box:
    """The box of an upright body in its crop, without the swing of the limbs."""
    return crop.x - 0.1 * crop.side, crop.y - 0.33 * crop.side, crop.x + 0.1 * crop.side, crop.y + 0.33 * crop.side


def crop_for(box: Box) -> Crop:
    """A first guess at the crop for a person in this box."""
    return Crop((box[0] + box[2]) / 2, (box[1] + box[3]) / 2, HEIGHTS_A_CROP * (box[3] - box[1]))
