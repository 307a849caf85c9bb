"""Winograd's convolution F(m, 3) (Lavin and Gray, 2016) as matrices.

Along an axis with a kernel of 3, m + 2 products give m outputs in place of 3 m: y = A ((G w) * (B x)). So a 3 x 3
layer in tiles of 8 x 11 needs a sixth of the arithmetic, and a 3 x 1 layer in tiles of 10 two fifths.
"""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.polynomial.polynomial import polyfromroots
from numpy.typing import NDArray
from torch import Tensor, nn

from gaitway_models.networks.tiles import Pair

Matrix = NDArray[np.float64]


class Tiling(NamedTuple):
    outputs: Pair  # Of a tile. Larger tiles save more arithmetic, but magnify rounding errors more.
    min_channels: int  # Measured: in narrower layers, moving tiles through memory costs more than is saved.


Tilings = Mapping[Pair, Tiling]  # By kernel size.

# For each number of outputs, the positive half of the interpolation points. A numerical search found that these
# magnify rounding errors least: 2 times for 4 outputs, and 43 times for 11.
_POINTS = {
    4: (0.65, 1.54),
    8: (0.42, 0.81, 1.24, 2.38),
    10: (0.36, 0.7, 1, 1.44, 2.78),
    11: (0.17, 0.5, 0.8, 1.07, 1.53, 2.98),
}


def winograd_outputs(conv: nn.Conv2d, tilings: Tilings) -> Pair | None:
    """The outputs of a tile, if the layer gains from Winograd's method."""
    tiling = tilings.get(conv.kernel_size)
    plain = conv.stride == conv.dilation == (1, 1) and conv.groups == 1 and conv.padding_mode == "zeros"
    keeps_size = conv.padding in ("same", tuple(size // 2 for size in conv.kernel_size))
    if tiling is None or not (plain and keeps_size):
        return None
    return tiling.outputs if min(conv.in_channels, conv.out_channels) >= tiling.min_channels else None


class Transforms(NamedTuple):
    points: int
    data: list[Tensor]  # B, down and across.
    kernel: Tensor  # G, for both axes at once.
    result: list[Tensor]  # A, down and across.

    @classmethod
    def of(cls, outputs: Pair, dtype: torch.dtype) -> Self:
        data, kernel, result = zip(*map(_axis_transforms, outputs), strict=True)
        tensor = partial(torch.tensor, dtype=dtype)
        return cls(len(data[0]) * len(data[1]), [*map(tensor, data)], tensor(np.kron(*kernel)), [*map(tensor, result)])

    def of_tiles(self, pixels: Tensor) -> Tensor:
        """B x, from the pixels that the tiles read: points x tiles x channels."""
        return transformed(pixels, self.data).reshape(self.points, -1, int(pixels.shape[-1]))

    def of_weight(self, weight: Tensor) -> Tensor:
        """G w: points x channels x width."""
        # One operator, since ONNX Runtime holds every step's result until it has folded them all.
        return torch.einsum("pk,kcw->pcw", self.kernel, weight.permute(2, 3, 1, 0).flatten(0, 1))


def transformed(tiles: Tensor, matrices: Sequence[Tensor]) -> Tensor:
    """Transform the two leading axes, a tile's rows and columns, one after the other."""
    down, across = matrices
    (rows, rows_read), (_, columns_read) = map(int, down.shape), map(int, across.shape)
    tiles = down @ tiles.reshape(rows_read, -1)
    return tiles if columns_read == 1 else across[None] @ tiles.reshape(rows, columns_read, -1)


@cache
def _axis_transforms(outputs: int) -> tuple[Matrix, Matrix, Matrix]:
    """B, G and A, by Lagrange interpolation at `outputs` + 1 points and infinity. One output is a kernel of 1."""
    if outputs == 1:
        return np.eye(1), np.eye(1), np.eye(1)
    positive = np.array(_POINTS[outputs])
    points = np.concatenate([positive, -positive, np.zeros(1 - outputs % 2)])
    others = np.array([np.delete(points, index) for index in range(len(points))])
    data = np.vstack([*(np.append(polyfromroots(roots), 0) for roots in others), polyfromroots(points)])
    kernel = np.vander(points, 3, increasing=True) / (points[:, None] - others).prod(axis=1, keepdims=True)
    result = np.vander(points, outputs, increasing=True)
    return data, np.vstack([kernel, np.eye(3)[-1]]), np.vstack([result, np.eye(outputs)[-1]]).T
