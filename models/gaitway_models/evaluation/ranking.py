"""Search a gallery with every probe, and keep for each probe just what the measures need."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gaitway_models.descriptor import Descriptors, Distance
from gaitway_models.evaluation.labelled import Mask

Numbers = NDArray[np.intp]
Floats = NDArray[np.floating[Any]]

BLOCK_DISTANCES = 2**23  # Held at a time, whatever the size of the whole matrix.
BLOCK_PROBES = 2048


@dataclass(frozen=True, eq=False)
class Outcome:
    """A row for each probe. Where the gallery lacks the probe's person, ranks and `own` are infinite.

    A wrong person at the same distance counts as nearer, so descriptors that have collapsed score nothing.
    """

    probe: Numbers
    rank: Floats
    precision: Floats  # AP.
    penalty: Floats  # INP.
    own: Floats  # The distance to the nearest sequence of the same person,
    other: Floats  # and of another.
    view_ranks: Floats  # Against each view's gallery alone; NaN for a view that has none.
    same_under: NDArray[np.int32]  # Sequences of the same person under each of the thresholds,
    different_under: NDArray[np.int32]  # and of others. The last threshold is infinite.

    def take(self, chosen: Mask) -> Self:
        return self if chosen.all() else replace(self, **{name: rows[chosen] for name, rows in vars(self).items()})


def search_all(
    descriptors: Descriptors,
    distance: Distance,
    probes: Mask,
    gallery: Mask,
    people: Numbers,
    occasions: Numbers | None,
    views: Numbers | None,
) -> Outcome:
    """`people`, `occasions` and `views` number every sequence."""
    columns = np.flatnonzero(gallery)
    view_edges = np.zeros(1, np.intp)
    if views is not None:
        columns = columns[np.argsort(views[columns], kind="stable")]
        view_edges = np.searchsorted(views[columns], np.arange(views.max() + 2))
    stored, stored_people = descriptors[columns], people[columns]
    # Shuffled, so that the first block is a fair sample from which to choose the thresholds.
    order = np.random.default_rng(0).permutation(np.flatnonzero(probes))
    block_rows = min(max(BLOCK_DISTANCES // len(columns), 256), BLOCK_PROBES)
    thresholds, blocks = None, []
    for rows in np.array_split(order, -(-len(order) // block_rows)):
        others = distance.matrix(descriptors[rows], stored)
        row, column = np.divmod(np.flatnonzero(people[rows, None] == stored_people), len(columns))
        own = others[row, column]
        others[row, column] = np.inf
        if occasions is not None:
            eligible = occasions[rows[row]] != occasions[columns[column]]
            row, column, own = row[eligible], column[eligible], own[eligible]
        view_ranks = _view_ranks(others, row, column, own, view_edges)
        others.sort(axis=1)
        thresholds = _thresholds(own, others) if thresholds is None else thresholds
        blocks.append(_outcome(rows, others, row, own, thresholds, view_ranks))
    return Outcome(**{name: np.concatenate([vars(block)[name] for block in blocks]) for name in vars(blocks[0])})


def _view_ranks(others: Floats, row: Numbers, column: Numbers, own: Floats, edges: Numbers) -> Floats:
    nearest = np.full((len(others), len(edges) - 1), np.inf, np.float32)
    ranks = np.full(nearest.shape, np.nan)
    if nearest.size:
        np.minimum.at(nearest, (row, np.searchsorted(edges, column, side="right") - 1), own)
    for view in np.flatnonzero(np.diff(edges)):
        nearer = (others[:, edges[view] : edges[view + 1]] <= nearest[:, view, None]).sum(axis=1)
        ranks[:, view] = np.where(np.isfinite(nearest[:, view]), nearer + 1, np.inf)
    return ranks


def _thresholds(own: Floats, sorted_others: Floats) -> Floats:
    """Close together wherever either error rate changes, the far end of the false matches included."""
    steps = []
    sample = sorted_others.ravel()[np.random.default_rng(0).integers(sorted_others.size, size=10_000)]
    for values, count in ((own, 200), (sorted_others[:, 0], 40), (sample, 40)):
        ordered = np.sort(values[np.isfinite(values)])
        steps.append(ordered[np.linspace(0, len(ordered) - 1, min(len(ordered), count)).astype(int)])
    just_above = np.nextafter(np.concatenate(steps), np.float32(np.inf))
    return np.unique(np.concatenate([np.array([0, np.inf], np.float32), just_above]))


def _outcome(
    probes: Numbers, sorted_others: Floats, row: Numbers, own: Floats, thresholds: Floats, view_ranks: Floats
) -> Outcome:
    """`own` holds every distance to the same person, and `row` says whose."""
    count = len(probes)
    own = own[np.lexsort((own, row))]
    starts = np.searchsorted(row, np.arange(count + 1))
    nearer = np.empty(len(own))
    same_under, different_under = np.empty((2, count, len(thresholds)), np.int32)
    for index, others in enumerate(sorted_others):
        its = slice(starts[index], starts[index + 1])
        nearer[its] = others.searchsorted(own[its], side="right")
        same_under[index] = own[its].searchsorted(thresholds)
        different_under[index] = others.searchsorted(thresholds)
    # The i-th sequence of the probe's person lands at position r_i; AP is the mean of i / r_i, and INP its last.
    found = np.arange(len(own)) - starts[row] + 1
    positions = found + nearer
    mates = np.diff(starts)
    first, last = starts[:-1][mates > 0], starts[1:][mates > 0] - 1
    rank, nearest = np.full((2, count), np.inf)
    penalty = np.zeros(count)
    rank[mates > 0], nearest[mates > 0], penalty[mates > 0] = positions[first], own[first], (found / positions)[last]
    precision = np.bincount(row, found / positions, count) / np.maximum(mates, 1)
    other = sorted_others[:, 0].astype(float)
    return Outcome(probes, rank, precision, penalty, nearest, other, view_ranks, same_under, different_under)
