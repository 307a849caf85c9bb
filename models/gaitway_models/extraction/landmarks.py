"""BlazePose's crop and the meaning of its raw outputs, apart from whatever runs the network.

Every function takes any number of leading axes.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

INPUT_SIZE = 256

_BODY = 33
_CROP_PER_RADIUS = 2.5
_TO_RIG = np.array([100, -100, -100], np.float32)


class Landmarks(NamedTuple):
    keypoints: NDArray[np.float32]  # 33 x 3: x and y in the picture, visibility.
    world: NDArray[np.float32]  # 33 x 3 around the hips, in the rig's frame: cm, x right, y up, z to the camera.
    crop: NDArray[np.float32]  # x, y and side of the crop that suits this body: the next frame's.


def crop_around(hip_centre: NDArray[Any], on_circle: NDArray[Any]) -> NDArray[np.float32]:
    """The network's crop (x, y, side), from the hips and a point on the circle that encloses the body."""
    radius = np.linalg.norm(on_circle - hip_centre, axis=-1, keepdims=True)
    return np.concatenate([hip_centre, _CROP_PER_RADIUS * radius], axis=-1, dtype=np.float32)


def network_input(rgb: NDArray[np.uint8]) -> NDArray[np.float32]:
    """From `Picture.cut(crop, INPUT_SIZE)`."""
    return np.multiply(rgb, np.float32(1 / 255), dtype=np.float32)


def decode_landmarks(points: NDArray[Any], world: NDArray[Any], crop: NDArray[Any]) -> Landmarks:
    """From the outputs `Identity` (195 values) and `Identity_4` (117), and the crop (x, y, side) that was fed."""
    rows = points.reshape(*points.shape[:-1], 39, 5)
    xy = (rows[..., :2] / INPUT_SIZE - 0.5) * crop[..., None, 2:] + crop[..., None, :2]
    keypoints = np.concatenate([xy[..., :_BODY, :], sigmoid(rows[..., :_BODY, 3:4])], axis=-1, dtype=np.float32)
    in_rig_frame = world.reshape(*world.shape[:-1], 39, 3)[..., :_BODY, :] * _TO_RIG
    return Landmarks(keypoints, in_rig_frame, crop_around(xy[..., _BODY, :], xy[..., _BODY + 1, :]))


def decode_mask(logits: NDArray[Any]) -> NDArray[np.float32]:
    """From the output `Identity_2` (256 x 256 x 1) to the probabilities that `align_soft` takes."""
    return sigmoid(logits[..., 0])


def sigmoid(logits: NDArray[Any]) -> NDArray[np.float32]:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * logits), np.float32)  # Unlike exp, this cannot overflow.
