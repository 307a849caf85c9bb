"""How a player would show a decoded frame: rotation, mirroring, pixel shape, interlacing, colour and dynamic range."""

import re
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from typing import Any, Self, cast

import av
import numpy as np
from av.sidedata.sidedata import Type
from av.video.reformatter import ColorRange, ColorTrc
from numpy.typing import NDArray

from gaitway_models.extraction.picture import Affine, Picture, Plane, scaling

_PLANAR_YUV = re.compile(r"yuvj?4\d\dp(?:(?P<bits>10|12)le)?")
# The weights of red and blue in luma, by FFmpeg's number for the colour space.
_BT601, _BT709, _BT2020 = (0.299, 0.114), (0.2126, 0.0722), (0.2627, 0.0593)
_LUMA_WEIGHTS = {1: _BT709, 5: _BT601, 6: _BT601, 9: _BT2020, 10: _BT2020}
_HD_LINES = 720


@dataclass(frozen=True)
class Display:
    width: float  # Of the upright picture.
    height: float
    to_stored: Affine  # From the upright picture to the stored frame, whose sides count as 1.

    @classmethod
    def of(cls, frame: av.VideoFrame, pixel_shape: Fraction | None) -> Self:
        ratio = float(pixel_shape or 1)
        size = np.array([frame.width * max(ratio, 1), frame.height / min(ratio, 1)])  # As browsers do, only stretch.
        turn = _quarter_turn(frame)
        width, height = np.abs(turn) @ size
        to_upright = np.eye(3)
        to_upright[:2, :2] = turn * size
        to_upright[:2, 2] = -np.minimum(turn * size, 0).sum(axis=1)
        return cls(float(width), float(height), np.linalg.inv(to_upright).astype(np.float64))

    def picture(self, frame: av.VideoFrame) -> Picture:
        interlaced, tone_curve = frame.interlaced_frame, _tone_curve(frame.color_trc)
        to_rgb = None
        if planar := _PLANAR_YUV.fullmatch(frame.format.name):
            bits = int(planar["bits"] or 8)
            kind = np.uint8 if bits == 8 else np.uint16
            arrays = [np.frombuffer(cast("bytes", p), kind).reshape(p.height, -1)[:, : p.width] for p in frame.planes]
            usual = _BT709 if min(frame.width, frame.height) >= _HD_LINES else _BT601
            full_range = frame.color_range == ColorRange.JPEG or frame.format.name.startswith("yuvj")
            to_rgb = _yuv_to_rgb(_LUMA_WEIGHTS.get(frame.colorspace, usual), full_range, bits)
        else:
            arrays = [frame.to_ndarray(format="rgb24", threads=1)]
        planes = tuple(self._plane(array, interlaced) for array in arrays)
        return Picture(self.width, self.height, planes, to_rgb, tone_curve)

    def _plane(self, pixels: NDArray[Any], interlaced: bool) -> Plane:
        to_plane = scaling(pixels.shape[1], pixels.shape[0]) @ self.to_stored
        if interlaced:  # The two fields show different moments, so use one.
            return Plane(pixels[::2], scaling(1, 0.5, 0, 0.25) @ to_plane)
        return Plane(pixels, to_plane)


def _quarter_turn(frame: av.VideoFrame) -> NDArray[Any]:
    """The display matrix as the nearest quarter turn, with its mirroring: 2 x 2, from stored to upright."""
    side_data = frame.side_data.get(Type.DISPLAYMATRIX)
    if side_data is None:
        return np.eye(2)
    matrix = np.frombuffer(bytes(side_data), np.int32).reshape(3, 3)[:2, :2].T.astype(float)
    kept = np.eye(2) if abs(matrix[0, 0]) >= abs(matrix[0, 1]) else np.eye(2)[::-1]
    return np.asarray(np.where(matrix < 0, -1, 1) * kept)


@cache
def _yuv_to_rgb(luma_weights: tuple[float, float], full_range: bool, bits: int) -> NDArray[np.float64]:
    red, blue = luma_weights
    green = 1 - red - blue
    mixing = np.array(
        [[1, 0, 2 - 2 * red], [1, -blue * (2 - 2 * blue) / green, -red * (2 - 2 * red) / green], [1, 2 - 2 * blue, 0]]
    )
    black, gains = (0, np.ones(3)) if full_range else (16, 255 / np.array([219, 224, 224]))
    return np.column_stack([mixing * gains / 2 ** (bits - 8), -(mixing * gains) @ [black, 128, 128]])


@cache
def _tone_curve(transfer: int) -> NDArray[np.uint8] | None:
    """For the two HDR curves of ITU-R BT.2100, a table to standard video. Reference white becomes nearly white."""
    signal = np.linspace(0, 1, 256)
    if transfer == ColorTrc.SMPTE2084:
        root = signal ** (1 / 78.84375)
        nits = 10_000 * (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
    elif transfer == ColorTrc.ARIB_STD_B67:
        scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        nits = 1000 * scene**1.2
    else:
        return None
    light = nits / 203
    return np.asarray(np.round(255 * (light / (1 + light**3) ** (1 / 3)) ** (1 / 2.4)), np.uint8)
