"""From any extractor's mask of a crop to an aligned silhouette, unless the mask shows that the body is cut off."""

import numpy as np
from numpy.typing import NDArray

from gaitway_models.alignment import Blob, align_blob, main_blob
from gaitway_models.extraction.base import Box
from gaitway_models.extraction.picture import Crop

Silhouette = NDArray[np.uint8] | None
_Outline = tuple[Box, NDArray[np.float64]]  # The body's box, and its width in each row as a share of its height.

# In heights of the mask.
_OVERHANG = 0.025  # Past the border, where the picture's edge pixels repeat.
_HEAD_DEPTH = 0.09
_HEAD_WIDTHS = ((0.06, 0.18), (0.3, 0.25))  # This near the top, a wider head is shoulders. Hair and hats need room.


def whole_silhouette(mask: NDArray[np.float32], crop: Crop, visible: Box | None, size: int) -> Silhouette:
    """`mask` holds probabilities and covers `crop`. Without `visible`, a cut-off body is kept."""
    blob = main_blob(mask)
    if blob is None or (visible and _is_cut_off(_outline(blob, len(mask), crop), visible)):
        return None
    return align_blob(blob, size)


def mask_box(mask: NDArray[np.float32], crop: Crop) -> Box | None:
    """Around the body, in pixels of the picture."""
    blob = main_blob(mask)
    return None if blob is None else _outline(blob, len(mask), crop)[0]


def _outline(blob: Blob, mask_size: int, crop: Crop) -> _Outline:
    solid = blob.pixels > 0.5
    columns, rows = np.flatnonzero(solid.any(axis=0)), np.flatnonzero(solid.any(axis=1))
    corners = np.array([[columns[0], rows[0]], [columns[-1] + 1, rows[-1] + 1]]) + np.array([blob.left, blob.top])
    x1, y1, x2, y2 = ((corners / mask_size - 0.5) * crop.side + crop[:2]).ravel().tolist()
    widths = np.count_nonzero(solid[rows[0] : rows[-1] + 1], axis=1)
    return (x1, y1, x2, y2), widths / len(widths)


def _is_cut_off(outline: _Outline, visible: Box) -> bool:
    """The landmark network finds a face on a headless trunk, but the mask then begins at the shoulders."""
    (_, top, _, bottom), widths = outline
    above, below = (top - visible[1]) / (bottom - top), (visible[3] - bottom) / (bottom - top)
    head = widths[: 1 + int(_HEAD_DEPTH * len(widths))].max()
    return min(above, below) < -_OVERHANG or any(above < near and head > widest for near, widest in _HEAD_WIDTHS)
