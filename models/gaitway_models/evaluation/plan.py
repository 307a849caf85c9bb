"""What a protocol asks for: which sequences search which, and the figures to report."""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self

import numpy as np

from gaitway_models.evaluation.labelled import Labels, Mask, Names

Measure = Literal["rank", "mAP", "mINP", "EER", "FNIR"]
# Over all probes; over the cells of the view matrix, less its diagonal; or over the probes' views.
Averaging = Literal["probes", "view pairs", "views"]


class Figure(NamedTuple):
    """One number: a measure, averaged over some conditions."""

    conditions: tuple[str, ...]
    measure: Measure
    at: float = 1  # The k of Rank-k, or the false-match rate of an FNIR.
    over: Averaging = "probes"


class Condition(NamedTuple):
    probes: Mask
    gallery: Mask


@dataclass(frozen=True, eq=False)
class Plan:
    """It needs only names, so a partition is refused before anything is encoded."""

    protocol: str
    labels: Labels
    conditions: dict[str, Condition]
    scores: dict[str, Figure]
    extras: dict[str, Figure]
    occasions: Names | None = None  # A probe never meets its own person's sequences from its own occasion.
    views: Names | None = None  # The axes of the view matrix, where there is one.
    notes: list[str] = field(default_factory=list)

    @property
    def used(self) -> Mask:
        return np.asarray(np.any([probes | gallery for probes, gallery in self.conditions.values()], axis=0))

    def narrowed(self) -> Self:
        """The same plan, for just the sequences that it uses."""
        used = self.used
        return replace(
            self,
            labels=self.labels.take(used),
            conditions={name: Condition(it.probes[used], it.gallery[used]) for name, it in self.conditions.items()},
            occasions=None if self.occasions is None else self.occasions[used],
            views=None if self.views is None else self.views[used],
        )
