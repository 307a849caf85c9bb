"""Tell masks from other pictures by their content, and bring them to 8 bits with 255 for the body."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from gaitway_models.errors import GaitwayError

IMAGE_SUFFIXES = (".png", ".bmp", ".jpg", ".jpeg", ".pgm", ".tif", ".tiff")
_JPEG_NOISE = 64


def read_picture(path: Path) -> NDArray[Any]:
    """One channel, in the file's own depth: the transparency of a cut-out, or else the brightest colour."""
    data = np.fromfile(path, np.uint8)
    picture = cv2.imdecode(data, cv2.IMREAD_UNCHANGED) if data.size else None
    if picture is None:
        raise GaitwayError("bad_image", "not a readable image")
    if picture.ndim == 3:
        cut_out = picture.shape[2] == 4 and picture[..., 3].min() < picture[..., 3].max()
        picture = picture[..., 3] if cut_out else np.maximum.reduce(cv2.split(picture)[:3])
    if path.suffix.lower() in (".jpg", ".jpeg"):
        # Alignment crops to the last pixel that is not zero, and JPEG leaves faint ones around every edge.
        picture = np.where(picture < _JPEG_NOISE, 0, np.where(picture > 255 - _JPEG_NOISE, 255, picture))
    return np.asarray(picture)


def as_mask(pictures: NDArray[Any]) -> NDArray[np.uint8]:
    """One picture (H x W) or a stack. Two values are background and body, whatever they are: 0 and 1, or a colour."""
    peak = pictures.max()
    if pictures.dtype == np.uint8 and peak in (0, 255):
        return pictures
    if not np.isfinite(peak) or pictures.min() < 0:
        return np.full(pictures.shape, 128, np.uint8)  # No mask, as `mask_fault` will say.
    if np.count_nonzero(pictures) == np.count_nonzero(pictures == peak):
        return np.asarray((pictures > 0) * np.uint8(255))
    full = 1 if peak <= 1 else 255 if peak <= 255 else max(float(peak), 65535)
    return np.asarray(np.rint(pictures * (255 / full)), np.uint8)


def mask_fault(masks: NDArray[np.uint8]) -> str | None:
    """Why this result of `as_mask` is no mask of a walker, if it is not."""
    body = np.count_nonzero(masks)
    if np.count_nonzero(masks >= 192) < 0.4 * body:
        return "not masks: mostly grey, as in a photograph, a depth map or a map of body parts"
    if body > masks.size / 2 and masks[..., [0, 0, -1, -1], [0, -1, 0, -1]].mean() > 200:
        return "not masks: the background is light, and must be black"
    return None


def looks_aligned(masks: NDArray[np.uint8]) -> bool:
    """Whether most of these square frames have the body from top to bottom, with its mass in the middle."""
    size = masks.shape[1]
    slack = size // 32
    fills = masks[:, :slack].any(axis=(1, 2)) & masks[:, -slack:].any(axis=(1, 2))
    running = masks.sum(axis=1, dtype=np.int32).cumsum(axis=1)
    centred = np.abs((running > running[:, -1:] / 2).argmax(axis=1) - size // 2) <= slack
    return bool(np.mean(fills & centred) > 0.5)
