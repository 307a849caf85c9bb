"""Silhouette alignment: the body fills the frame's height, and half of its mass lies on each side of the middle."""

import math
from collections.abc import Iterable
from typing import Literal, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

Variant = Literal["standard", "ccpg"]

_MIN_MASK_SUM = 10_000
_CELLS = 64  # Blobs are told apart on a grid of about this many cells down the mask.
_MIN_SOFT_HEIGHT = 8


class Blob(NamedTuple):
    pixels: NDArray[np.float32]
    left: int  # Its place in the mask.
    top: int


def align_mask(mask: NDArray[np.uint8], size: int = 64, variant: Variant = "standard") -> NDArray[np.uint8] | None:
    """The benchmarks' exact alignment of one mask whose body is 255. None for a frame that they drop.

    CCPG's organisers resize by area and keep even the smallest masks.
    """
    if mask.sum() <= (0 if variant == "ccpg" else _MIN_MASK_SUM):
        return None
    rows = np.flatnonzero(mask.any(axis=1))
    body = mask[rows[0] : rows[-1] + 1]
    width = int(size * (body.shape[1] / body.shape[0]))
    if not width:
        return None
    interpolation = cv2.INTER_AREA if variant == "ccpg" else cv2.INTER_CUBIC
    resized = cv2.resize(body, (width, size), interpolation=interpolation)
    running = resized.sum(axis=0).cumsum()
    centre = int(np.argmax(running > running[-1] / 2))
    if not centre:
        return None
    return np.pad(resized, ((0, 0), (size // 2, size // 2)))[:, centre : centre + size].astype(np.uint8)


def align_masks(
    masks: Iterable[NDArray[np.uint8]], size: int = 64, variant: Variant = "standard"
) -> tuple[NDArray[np.uint8], NDArray[np.intp]]:
    """The aligned frames and their numbers, with which other modalities stay in step."""
    aligned = {n: frame for n, mask in enumerate(masks) if (frame := align_mask(mask, size, variant)) is not None}
    return np.array(list(aligned.values()), np.uint8).reshape(-1, size, size), np.array(list(aligned), np.intp)


def align_soft(mask: NDArray[np.float32], size: int = 64) -> NDArray[np.uint8] | None:
    """Align a mask of probabilities to a fraction of a pixel, without stray blobs. None if it holds no body.

    The mask should be a crop around the person, such as BlazePose's 256 x 256 one.
    """
    blob = main_blob(mask)
    return None if blob is None else align_blob(blob, size)


def align_blob(blob: Blob, size: int) -> NDArray[np.uint8] | None:
    body = blob.pixels
    # A row counts once its peak passes one half; the edge lies where the peaks, joined by lines, cross that level.
    peaks = np.concatenate(([0], body.max(axis=1), [0]))
    rows = np.flatnonzero(peaks > 0.5)
    if len(rows) < _MIN_SOFT_HEIGHT:
        return None
    first, last = rows[0], rows[-1]
    top = first - 0.5 - (peaks[first] - 0.5) / (peaks[first] - peaks[first - 1])
    bottom = last - 0.5 + (peaks[last] - 0.5) / (peaks[last] - peaks[last + 1])
    running = np.concatenate(([0], body[first - 1 : last].sum(axis=0).cumsum()))
    centre = np.interp(running[-1] / 2, running, np.arange(len(running)))

    # Sample finely and then average, so that thin limbs do not alias.
    fine = size * math.ceil((bottom - top) / size / 2)
    step = (bottom - top) / fine
    to_mask = np.array([[step, 0, centre - step * (fine - 1) / 2 - 0.5], [0, step, top + step / 2 - 0.5]])
    sampled = cv2.warpAffine(body, to_mask, (fine, fine), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    averaged = cv2.resize(sampled, (size, size), interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.convertScaleAbs(averaged, alpha=255), np.uint8)


def main_blob(mask: NDArray[np.float32]) -> Blob | None:
    """The largest blob with whatever nearly touches it, such as a foot, cut to its bounding box."""
    cell = max(1, mask.shape[0] // _CELLS)
    solid = (mask[cell // 2 :: cell, cell // 2 :: cell] > 0.5).view(np.uint8)
    if not solid.any():
        return None
    _, labels, stats, _ = cv2.connectedComponentsWithStats(cv2.dilate(solid, np.ones((3, 3), np.uint8)))
    largest = 1 + int(stats[1:, cv2.CC_STAT_AREA].argmax())
    x, y, width, height = stats[largest, :4]
    kept = (labels[y : y + height, x : x + width] == largest).repeat(cell, axis=0).repeat(cell, axis=1)
    window = mask[y * cell : (y + height) * cell, x * cell : (x + width) * cell]
    return Blob(window * kept[: window.shape[0], : window.shape[1]], int(x * cell), int(y * cell))
