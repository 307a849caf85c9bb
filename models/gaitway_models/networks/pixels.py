"""Pictures as a table of pixels.

A layer gathers its tiles from the table and leaves its results in the order it made them, so nothing is transposed or
put back in order between layers. Away from the walker, a frame's features are those of an empty frame: such pixels
share that frame's rows, and are computed once.
"""

from dataclasses import dataclass, replace
from typing import Self

from torch import Tensor
from torch.nn import functional

from gaitway_models.networks.tiles import Layout


@dataclass(frozen=True)
class Pixels:
    rows: Tensor  # rows x channels
    layout: Layout

    @classmethod
    def of(cls, maps: Tensor) -> Self:
        """From pictures x channels x height x width."""
        pictures, channels, height, width = maps.shape
        return cls(maps.permute(0, 2, 3, 1).reshape(-1, int(channels)), Layout.in_order(pictures, height, width))

    @classmethod
    def of_silhouettes(cls, silhouettes: Tensor) -> Self:
        """From pictures x height x width, with an empty picture in front."""
        pictures, height, width = silhouettes.shape
        in_front = (0, 0, 0, 0, 1, 0)
        active = functional.pad((silhouettes != 0).to(silhouettes.dtype), in_front, value=1)
        layout = replace(Layout.in_order(pictures + 1, int(height), int(width)), active=active)
        return cls(functional.pad(silhouettes, in_front).reshape(-1, 1), layout)

    def without_empty_picture(self) -> Self:
        return replace(self, layout=self.layout.without_empty_picture())

    def maps(self) -> Tensor:
        """pictures x height x width x channels"""
        return self.rows[self.layout.without_empty_picture().places]

    def relu(self) -> Self:
        return replace(self, rows=self.rows.relu())

    def __add__(self, other: "Pixels") -> Self:
        """Pixels that share a row here must be equal in `other`."""
        own, others = self.layout.places.flatten(), other.layout.places.flatten()
        return replace(self, rows=self.rows + other.rows[own.new_zeros(self.layout.row_count).scatter(0, own, others)])
