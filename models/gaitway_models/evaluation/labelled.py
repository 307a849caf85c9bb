"""Descriptors with the names of their sequences, and their `.npz` file."""

import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
from numpy.typing import NDArray

from gaitway_models.descriptor import Descriptors, Distance
from gaitway_models.errors import GaitwayError

Mask = NDArray[np.bool_]
Names = NDArray[np.str_]

_LEVELS = ("subjects", "conditions", "views")


@dataclass(frozen=True, eq=False)
class Labels:
    """The three levels of each sequence's name."""

    subjects: Names
    conditions: Names
    views: Names

    @classmethod
    def of(cls, names: Iterable[tuple[str, str, str]]) -> Self:
        return cls(*np.array(list(names), dtype=str).reshape(-1, 3).T)

    def __len__(self) -> int:
        return len(self.subjects)

    def take(self, chosen: Mask) -> Self:
        return type(self)(self.subjects[chosen], self.conditions[chosen], self.views[chosen])

    def joined(self, separator: str) -> list[str]:
        levels = self.subjects.tolist(), self.conditions.tolist(), self.views.tolist()
        return [separator.join(name) for name in zip(*levels, strict=True)]


@dataclass(frozen=True, eq=False)
class DescriptorSet:
    descriptors: Descriptors  # Sequences x parts x width.
    labels: Labels
    distance: Distance
    bundle: str | None = None
    training_subjects: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        shape = self.descriptors.shape
        if len(shape) != 3 or 0 in shape or shape[1] != len(self.distance.part_weights):
            raise _bad(f"descriptors must be sequences x {len(self.distance.part_weights)} parts x width, not {shape}.")
        if any(getattr(self.labels, level).shape != shape[:1] for level in _LEVELS):
            raise _bad(f"subjects, conditions and views each need {shape[0]} names, one for each descriptor.")
        # The comparisons are false for NaN too, and larger values would overflow when squared.
        if not -1e15 < self.descriptors.min() <= self.descriptors.max() < 1e15:
            raise _bad("descriptors hold values that are not finite numbers. The model may have diverged.")

    def save(self, target: Path | IO[bytes]) -> None:
        fields: dict[str, Any] = {level: getattr(self.labels, level) for level in _LEVELS}
        fields |= self.distance.model_dump() | {"training_subjects": np.array(self.training_subjects, dtype=str)}
        fields |= {"bundle": self.bundle} if self.bundle else {}
        np.savez(target, descriptors=self.descriptors, **fields)

    @classmethod
    def load(cls, path: Path) -> Self:
        wanted = ("descriptors", *_LEVELS, "metric", "part_weights")
        try:
            with path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as file:
                if missing := [key for key in wanted if key not in file]:
                    raise _bad(f"{path} lacks {', '.join(missing)}. Make it with `gaitway embed DATASET`.")
                return cls(
                    file["descriptors"].astype(np.float32, copy=False),
                    Labels(*(file[level].astype(str) for level in _LEVELS)),
                    Distance(metric=file["metric"].item(), part_weights=file["part_weights"].tolist()),
                    str(file["bundle"].item()) if "bundle" in file else None,
                    tuple(file["training_subjects"].astype(str).tolist()) if "training_subjects" in file else (),
                )
        except (zipfile.BadZipFile, zlib.error, EOFError, TypeError, ValueError) as error:
            raise _bad(
                f"{path} is not an .npz of descriptors without pickles, whose metric is euclidean or cosine "
                "and whose part weights sum to 1. Make it with `gaitway embed DATASET`."
            ) from error


def numbered(names: NDArray[Any]) -> NDArray[np.intp]:
    """Each name's position among the distinct names."""
    return np.unique(names, return_inverse=True)[1]


def _bad(detail: str) -> GaitwayError:
    return GaitwayError("bad_descriptors", detail)
