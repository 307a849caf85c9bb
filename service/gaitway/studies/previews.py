"""A few seconds of a walk, small enough to draw in a browser."""

from base64 import b64encode

import numpy as np

from gaitway.api.schemas import Preview
from gaitway_models.extraction.base import DEFAULT_FPS
from gaitway_models.sequence import Sequence

SECONDS = 4
MAX_FPS = 15


def preview_of(sequence: Sequence) -> Preview:
    fps = sequence.fps or DEFAULT_FPS
    step = int(np.ceil(fps / MAX_FPS))
    shown = slice(0, int(SECONDS * fps), step)
    silhouettes = keypoints = None
    if sequence.silhouettes is not None:
        shrink = sequence.silhouettes.shape[1] // 64
        silhouettes = b64encode(np.packbits(sequence.silhouettes[shown, ::shrink, ::shrink] > 127).data).decode()
    if sequence.keypoints is not None:
        # Each frame is centred, so that the preview does not show where in the picture the person walked.
        places, visibility = sequence.keypoints[shown, :, :2], sequence.keypoints[shown, :, 2:]
        low, high = places.min(axis=1, keepdims=True), places.max(axis=1, keepdims=True)
        square = 127.5 + 240 * (places - (low + high) / 2) / max(float((high - low).max()), 1e-6)
        values = np.concatenate([square, 255 * visibility.clip(0, 1)], axis=-1)
        keypoints = b64encode(values.round().astype(np.uint8).tobytes()).decode()
    return Preview(
        frames=len(range(len(sequence))[shown]), fps=fps / step, silhouettes=silhouettes, keypoints=keypoints
    )
