"""The papers' changes to silhouettes: one draw for a sequence, applied to all its frames. Pose is never altered."""

import cv2
import numpy as np
from numpy.typing import NDArray

from gaitway_models.preprocessing import cut_sides
from gaitway_models.training.recipe import Augment


def augment(frames: NDArray[np.uint8], chances: Augment, rng: np.random.Generator) -> None:
    """Change uncut frames (T x S x S) in place. They stay 8-bit, which is a quarter as much to send to a GPU."""
    perspective, mirror, rotate = rng.random(3) < (chances.perspective, chances.mirror, chances.rotate)
    if perspective:
        _change_perspective(frames, rng)
    if mirror:
        for frame in frames:
            cv2.flip(frame, 1, frame)
    if rotate:
        _rotate(cut_sides(frames), rng.uniform(-chances.degrees, chances.degrees), chances.pivot == "centre")


def _change_perspective(frames: NDArray[np.uint8], rng: np.random.Generator) -> None:
    _, height, width = frames.shape
    margin = 10 * (width // 44)
    left, right = rng.integers(0, margin, 2), rng.integers(width - margin, width, 2)
    source = np.array([(left[0], 0), (right[0], 0), (right[1], height), (left[1], height)], np.float32)
    target = np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32)
    matrix = cv2.getPerspectiveTransform(source, target)
    for frame in frames:
        frame[:] = cv2.warpPerspective(frame, matrix, (width, height))


def _rotate(frames: NDArray[np.uint8], degrees: float, centred: bool) -> None:
    _, height, width = frames.shape
    # The authors swap the pivot's coordinates, and their figures were reached that way.
    pivot = ((width - 1) / 2, (height - 1) / 2) if centred else (height // 2, width // 2)
    matrix = cv2.getRotationMatrix2D(pivot, degrees, 1)
    for frame in frames:
        frame[:] = cv2.warpAffine(frame, matrix, (width, height))
