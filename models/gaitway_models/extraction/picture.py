"""One upright frame, from which squares are cut. Only the pixels of a square are ever converted to RGB."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray

# Coordinates are continuous: a picture spans 0..width and 0..height, and its first pixel's centre is (0.5, 0.5).
Affine = NDArray[np.float64]  # 3 x 3


class Crop(NamedTuple):
    """An upright square of the picture."""

    x: float  # Its centre.
    y: float
    side: float


def scaling(x: float, y: float, shift_x: float = 0, shift_y: float = 0) -> Affine:
    return np.array([[x, 0, shift_x], [0, y, shift_y], [0, 0, 1]], np.float64)


class Plane(NamedTuple):
    pixels: NDArray[Any]
    from_upright: Affine  # Holds the rotation, mirroring, pixel shape and chroma subsampling.


@dataclass(frozen=True, eq=False)
class Picture:
    width: float
    height: float
    planes: tuple[Plane, ...]  # One of RGB, or three of Y, U and V.
    to_rgb: NDArray[np.float64] | None = None  # 3 x 4, from Y, U, V and 1 to RGB in 0..255.
    tone_curve: NDArray[np.uint8] | None = None  # From high to standard dynamic range.

    @classmethod
    def from_rgb(cls, rgb: NDArray[np.uint8]) -> Self:
        return cls(rgb.shape[1], rgb.shape[0], (Plane(rgb, np.eye(3)),))

    @property
    def nbytes(self) -> int:
        return sum(plane.pixels.nbytes for plane in self.planes)

    @property
    def square(self) -> Crop:
        """The smallest that holds the whole picture."""
        return Crop(self.width / 2, self.height / 2, max(self.width, self.height))

    def cut(self, crop: Crop, size: int) -> NDArray[np.uint8]:
        """The square as size x size RGB. Past the picture's border, the edge pixels repeat."""
        step = crop.side / size
        return self._rgb(scaling(step, step, crop.x - crop.side / 2, crop.y - crop.side / 2), size, size)

    def rgb(self) -> NDArray[np.uint8]:
        """The whole upright picture."""
        return self._rgb(np.eye(3), round(self.width), round(self.height))

    def thumbnail(self, step: float) -> NDArray[np.float32]:
        """Brightness in 0..255, with one value for every `step` pixels."""
        width, height = max(1, round(self.width / step)), max(1, round(self.height / step))
        small = _sample(self.planes[0], scaling(step, step), width, height).astype(np.float32)
        return np.asarray(small.mean(axis=2) if self.to_rgb is None else small * np.float32(self.to_rgb[0, 0]))

    def _rgb(self, to_upright: Affine, width: int, height: int) -> NDArray[np.uint8]:
        channels = [_sample(plane, to_upright, width, height) for plane in self.planes]
        if self.to_rgb is None:
            return channels[0]
        rgb = cv2.convertScaleAbs(cv2.transform(cv2.merge(channels), self.to_rgb))
        return np.asarray(rgb if self.tone_curve is None else cv2.LUT(rgb, self.tone_curve), np.uint8)


def _sample(plane: Plane, to_upright: Affine, width: int, height: int) -> NDArray[Any]:
    pixels, to_plane = plane.pixels, plane.from_upright @ to_upright
    # Interpolation alone would alias where it skips pixels, so first halve the part that is read until it skips none.
    step = np.abs(to_plane[:2, :2]).sum(axis=1).min()
    halvings = min(int(math.log2(max(step, 1)) + 0.2), int(math.log2(min(pixels.shape[:2]))))
    if halvings:
        block = 2**halvings
        corners = to_plane[:2] @ np.array([[0, width], [0, height], [1, 1]])
        blocks = np.array(pixels.shape[1::-1]) // block
        left, top = (corners.min(axis=1) // block - 1).clip(0, blocks - 1).astype(int) * block
        right, bottom = (corners.max(axis=1) // block + 2).clip(1, blocks).astype(int) * block
        pixels = pixels[top:bottom, left:right]
        for _ in range(halvings):
            pixels = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        to_plane = scaling(1 / block, 1 / block, -left / block, -top / block) @ to_plane
    between_centres = scaling(1, 1, -0.5, -0.5) @ to_plane @ scaling(1, 1, 0.5, 0.5)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(pixels, between_centres[:2], (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE)
