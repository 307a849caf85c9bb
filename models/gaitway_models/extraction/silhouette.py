"""From any extractor's mask of a crop to an aligned silhouette, unless the mask shows that the body is cut off."""

import numpy as np
from numpy.typing import NDArray

from gaitway_models.alignment import align_soft
from gaitway_models.extraction.base import Box
from gaitway_models.extraction.picture import Crop

Silhouette = NDArray[np.uint8] | None

# In heights of the mask.
_OVERHANG = 0.025  # Past the border, where the picture's edge pixels repeat.
_NEAR_THE_TOP, _HEAD_DEPTH, _HEAD_WIDTH = 0.3, 0.09, 0.19


def whole_silhouette(mask: NDArray[np.float32], crop: Crop, visible: Box | None, size: int) -> Silhouette:
    """`mask` holds probabilities and covers `crop`. Without `visible`, a cut-off body is kept."""
    if visible and _is_cut_off(mask > 0.5, (np.reshape(visible, (2, 2)) - crop[:2]) / crop.side + 0.5):
        return None
    return align_soft(mask, size)


def mask_box(mask: NDArray[np.float32], crop: Crop) -> Box | None:
    """In pixels of the picture."""
    solid = mask > 0.5
    columns, rows = np.flatnonzero(solid.any(axis=0)), np.flatnonzero(solid.any(axis=1))
    if not len(rows):
        return None
    corners = np.array([[columns[0], rows[0]], [columns[-1] + 1, rows[-1] + 1]]) / len(mask)
    x1, y1, x2, y2 = ((corners - 0.5) * crop.side + crop[:2]).ravel().tolist()
    return x1, y1, x2, y2


def _is_cut_off(solid: NDArray[np.bool_], borders: NDArray[np.float64]) -> bool:
    """The landmark network finds a face on a headless trunk, but the mask then begins at the shoulders."""
    widths = np.count_nonzero(solid, axis=1)
    rows = np.flatnonzero(widths)
    if not len(rows):
        return True
    height = rows[-1] + 1 - rows[0]
    top, bottom = borders[:, 1] * len(solid)
    headless = widths[: rows[0] + 1 + int(_HEAD_DEPTH * height)].max() > _HEAD_WIDTH * height
    overhang = max(top - rows[0], rows[-1] + 1 - bottom)
    return bool(overhang > _OVERHANG * height or (headless and rows[0] - top < _NEAR_THE_TOP * height))
