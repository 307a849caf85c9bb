"""Error rates of answers that need a threshold: is this the same person, and is this person enrolled at all?"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]


def identified(own: Floats, other: Floats, counts: NDArray[Any], false_match_rate: float) -> Floats:
    """How many probes are identified, for each row of `counts`, which says how often each probe is taken.

    `own` and `other` are each probe's distances to its own person and to the nearest other; for a refused probe both
    are infinite. A probe is identified if its own person is nearest and under the threshold, which is the percentile
    of `other` that lets in `false_match_rate` of strangers.
    """
    order = np.argsort(other)[: np.isfinite(other).sum()]
    if not len(order):
        return np.zeros(len(counts))
    # The percentile of the repeated values, interpolated as NumPy does, without repeating them.
    taken = counts[:, order].cumsum(axis=1, dtype=np.int32)
    position = (taken[:, -1] - 1) * false_match_rate
    below, above = (
        other[order[(taken > index.astype(np.int32)[:, None]).argmax(axis=1)]]
        for index in (np.floor(position), np.ceil(position))
    )
    thresholds = below + (above - below) * (position % 1)
    hopeful = np.flatnonzero((own < other) & (own < thresholds.max()))
    return np.asarray((counts[:, hopeful] * (own[hopeful] < thresholds[:, None])).sum(axis=1), float)


def open_set_curve(own: Floats, other: Floats, points: int = 200) -> tuple[Floats, Floats]:
    """The share of strangers who are let in, and of enrolled people who are not identified, by threshold."""
    strangers = np.sort(other[np.isfinite(other)])
    thresholds = strangers[np.unique(np.geomspace(1, len(strangers), points).astype(int)) - 1]
    found = np.sort(own[own < other]).searchsorted(thresholds)
    return strangers.searchsorted(thresholds) / len(strangers), 1 - found / np.isfinite(own).sum()


def equal_error_rate(false_match: Floats, false_non_match: Floats) -> Floats:
    """Where each row's rates cross. Along a row, the first rises from 0 to 1 and the second falls from 1 to 0."""
    gap = false_match - false_non_match
    rows, after = np.arange(len(gap)), np.maximum((gap >= 0).argmax(axis=1), 1)
    share = gap[rows, after] / (gap[rows, after] - gap[rows, after - 1])
    return np.asarray(false_match[rows, after] * (1 - share) + false_match[rows, after - 1] * share)
