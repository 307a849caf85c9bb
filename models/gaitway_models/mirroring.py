"""Mirror frames, with left and right swapped, so that a walker always faces right."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gaitway_models.keypoints import EARS, HEELS, NOSE, TOES
from gaitway_models.sequence import Modality

# BlazePose's landmark on the other side of the body, for each of the 33.
OPPOSITE_LANDMARK = np.array(
    [0, 4, 5, 6, 1, 2, 3, 8, 7, *(index + 1 if index % 2 else index - 1 for index in range(9, 33))]
)
_SMOOTHING_FRAMES = 9

# The rig's limb controls mean the same on both sides, so mirroring swaps them; twist and lean of the trunk change sign.
_MHR_PAIRS = ((27, 37, 10), (47, 56, 9), (119, 123, 4), (136, 190, 54))  # first index on each side, count
_MHR_SIGNS = np.ones(389, np.float32)
_MHR_SIGNS[[1, 2, 3, 4, 5, 6, 9, 10, 11, 12, 15, 16, 18, 19, 21, 22, 24, 25]] = -1
_MHR_OPPOSITE = np.arange(389)
for _one, _other, _count in _MHR_PAIRS:
    _MHR_OPPOSITE[_one : _one + _count] += _other - _one
    _MHR_OPPOSITE[_other : _other + _count] -= _other - _one


def face_right(arrays: dict[Modality, NDArray[Any]]) -> dict[Modality, NDArray[Any]]:
    """Decide frame by frame, so that a walker who turns back still faces one way."""
    x = arrays["keypoints"][..., 0]
    facing = x[:, NOSE] - x[:, EARS].mean(axis=1) + x[:, TOES].mean(axis=1) - x[:, HEELS].mean(axis=1)
    padded = np.pad(facing, _SMOOTHING_FRAMES // 2, mode="symmetric")
    faces_left = np.convolve(padded, np.ones(_SMOOTHING_FRAMES), mode="valid") < 0
    turned = {name: array.copy() for name, array in arrays.items()}
    for name, array in turned.items():
        array[faces_left] = mirrored(name, array[faces_left])
    return turned


def mirrored(name: Modality, frames: NDArray[Any]) -> NDArray[Any]:
    if name == "silhouettes":
        return frames[..., ::-1]
    if name == "keypoints":
        return np.asarray(frames[:, OPPOSITE_LANDMARK] * np.array([-1, 1, 1], np.float32))
    if name == "mhr":
        return np.asarray(frames[:, _MHR_OPPOSITE] * _MHR_SIGNS)
    raise ValueError(f"{name} values cannot be mirrored")
