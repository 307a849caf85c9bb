"""The threshold for a chosen rate of false matches per search, by the gallery's size.

A stranger is an enrolled person taken out of the gallery whole. An enrolled person's search leaves out the whole visit
at which the probe was recorded. The error rates are measured on people who had no part in setting the threshold.
"""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from gaitway_models.descriptor import Descriptors, Distance
from gaitway_models.errors import GaitwayError
from gaitway_models.evaluation.labelled import Names, numbered
from gaitway_models.evaluation.ranking import Floats, Numbers
from gaitway_models.evaluation.results import Calibration, DistanceProfile, OperatingPoint

MIN_PEOPLE = 10
MIN_PEOPLE_WITH_VISITS = 5
MAX_GROWTH = 10  # Beyond this many times the people measured, an estimate would be a guess.
MAX_PROBES = 3000
FOLDS = 10
HISTOGRAM_BINS = 30
_BLOCK_PROBES = 512


@dataclass(frozen=True, eq=False)
class Nearest:
    """From each probe to each person's nearest walk; infinite where there is none."""

    person: Numbers
    others: Floats  # Probes x people.
    own: Floats  # At another visit.
    own_visit: Floats
    enrollments: int

    @classmethod
    def measure(cls, descriptors: Descriptors, distance: Distance, people: Names, visits: Names) -> "Nearest":
        """A visit named '' may have been any occasion, so it is never taken for another one."""
        person = numbered(people)
        by_person = np.lexsort((np.random.default_rng(0).random(len(person)), person))
        starts = np.searchsorted(person[by_person], np.arange(person.max() + 2))
        turn = np.arange(len(person)) - starts[person[by_person]]  # Everybody gives one probe before anybody gives two.
        probes = by_person[np.lexsort((np.random.default_rng(1).random(len(person)), turn))[:MAX_PROBES]]
        others = np.empty((len(probes), len(starts) - 1), np.float32)
        own, own_visit = np.empty((2, len(probes)))
        for first in range(0, len(probes), _BLOCK_PROBES):
            block = probes[first : first + _BLOCK_PROBES]
            distances = distance.matrix(descriptors[block], descriptors)
            others[first : first + len(block)] = np.minimum.reduceat(distances[:, by_person], starts[:-1], axis=1)
            for index, (probe, row) in enumerate(zip(block, distances, strict=True), first):
                mates = by_person[starts[person[probe]] : starts[person[probe] + 1]]
                mates = mates[mates != probe]
                apart = (visits[mates] != visits[probe]) & (visits[mates] != "") & (visits[probe] != "")
                own[index] = row[mates[apart]].min(initial=np.inf)
                own_visit[index] = row[mates[~apart]].min(initial=np.inf)
        others[np.arange(len(probes)), person[probes]] = np.inf
        return cls(person[probes], others, own, own_visit, len(person))

    def profile(self) -> DistanceProfile:
        groups = [values[np.isfinite(values)] for values in (self.own, self.own_visit, self.others)]
        edges = np.histogram_bin_edges(np.concatenate(groups), HISTOGRAM_BINS)
        same_person, same_visit, different = (np.histogram(values, edges)[0].tolist() for values in groups)
        return DistanceProfile(
            edges=edges.tolist(),
            same_person=same_person,
            same_visit=same_visit,
            different_person=different,
            people=self.others.shape[1],
            enrollments=self.enrollments,
        )


def what_is_missing(people: Names, visits: Names, false_match_rate: float) -> list[str]:
    """What these enrolments lack for a calibration, in words. Empty if they lack nothing."""
    missing = []
    count, needed = len(np.unique(people)), max(MIN_PEOPLE, math.ceil(round(1 / false_match_rate, 6)))
    if count < needed:
        lowest = f", or choose a rate of {math.ceil(1000 / count) / 1000:g} or more" if count >= MIN_PEOPLE else ""
        missing.append(
            f"A false-match rate of {false_match_rate:g} needs {needed} people, and there are {count}. "
            f"Enrol {needed - count} more{lowest}."
        )
    named = {(person, visit) for person, visit in zip(people.tolist(), visits.tolist(), strict=True) if visit}
    returned = sum(its > 1 for its in Counter(person for person, _ in named).values())
    if returned < MIN_PEOPLE_WITH_VISITS:
        missing.append(
            f"Measuring misses needs {MIN_PEOPLE_WITH_VISITS} people with several visits, and there are {returned}. "
            "Film them again on another occasion, and name the `visit` of every enrolment."
        )
    return missing


def calibrate(nearest: Nearest, false_match_rate: float, bundle: str | None = None) -> Calibration:
    """Call `what_is_missing` first."""
    count = nearest.others.shape[1]
    mated = np.isfinite(nearest.own)
    if count < MIN_PEOPLE or not mated.any():
        raise GaitwayError("nothing_to_evaluate", "Too few people, or too few with two visits, to calibrate.")
    steps = np.geomspace(1, MAX_GROWTH * count, math.ceil(math.log(MAX_GROWTH * count, 1.1)))
    sizes = np.union1d(steps.round().astype(int), [count])
    held_out = np.empty((len(nearest.person), len(sizes)))  # Each probe's thresholds, as set without its person.
    fold_of = np.random.default_rng(0).permutation(count) % FOLDS
    for fold in range(FOLDS):
        rest = fold_of[nearest.person] != fold
        others = nearest.others[np.ix_(rest, fold_of != fold)]
        held_out[~rest] = _thresholds(others, nearest.person[rest], sizes, false_match_rate)

    ranked = np.sort(nearest.others, axis=1)
    strangers_under = np.array([row.searchsorted(limits) for row, limits in zip(ranked, held_out, strict=True)])
    nearer_than_own = np.array([row.searchsorted(own, "right") for row, own in zip(ranked, nearest.own, strict=True)])
    everybody, returning = _weights(nearest.person), _weights(nearest.person[mated])
    thresholds = _thresholds(nearest.others, nearest.person, sizes, false_match_rate)
    points = []
    for size, threshold, limits, under in zip(sizes, thresholds, held_out.T, strangers_under.T, strict=True):
        false_matches = _rate_of_meeting(under, everybody, size, count - 1)
        wrong = np.minimum(under, nearer_than_own)[mated]
        points.append(
            OperatingPoint(
                people=int(size),
                threshold=float(threshold),
                # Out there the threshold lies below nearly every distance seen, and seeing no error shows little.
                false_match_rate=round(max(false_matches, false_match_rate) if size > count else false_matches, 5),
                miss_rate=round(float(returning @ (nearest.own >= limits)[mated]), 5),
                wrong_person_rate=round(_rate_of_meeting(wrong, returning, size - 1, count - 1), 5),
                extrapolated=bool(size > count),
            )
        )
    return Calibration(
        bundle=bundle,
        false_match_rate=false_match_rate,
        people=count,
        enrollments=nearest.enrollments,
        people_with_visits=len(np.unique(nearest.person[mated])),
        points=points,
    )


def _thresholds(others: Floats, person: Numbers, sizes: Numbers, rate: float) -> Floats:
    """For each of the rising `sizes`, the largest threshold whose false-match rate is within `rate`."""
    available = others.shape[1] - 1
    # New people do worse than those on whom a threshold was chosen. Conformal risk control allows for that by counting
    # one more person who always matches: (n * allowed + 1) / (n + 1) = rate.
    count = len(np.unique(person))
    allowed = max(rate - (1 - rate) / count, 0)
    ranked = np.sort(others, axis=1)[:, :available]
    # Raising the threshold past these distances, one by one, lets a probe's k-th nearest person in.
    probe, k = np.nonzero(ranked <= np.quantile(ranked, min(2 * rate + 1 / available, 1), method="higher"))
    order = np.argsort(ranked[probe, k], kind="stable")
    distances, weights, k = ranked[probe, k][order].astype(float), _weights(person)[probe[order]], k[order]

    thresholds, shares, stop = [], [], len(distances) - 1
    for size in sizes:
        added = np.diff(_chance_of_meeting(min(size, available), available))
        stop = min(int(np.cumsum(weights[:stop] * added[k[:stop]]).searchsorted(allowed, "right")), stop)
        thresholds.append(distances[stop])
        # In a small study even the closest pair can be too loose: it stands for that extra person and its own two
        # probes. Where so, and for more people than were seen, only a share of its matches may remain.
        closest = 1 / (count + 1) + 2 * weights[0] if stop == 0 else rate
        shares.append(min(rate / closest, 1) * min(available / size, 1))
    # Near zero, the share of pairs under t grows as a power of t, so the threshold shrinks by a root of that share.
    # Hill's estimate of that power comes from above the threshold, where it is lower, and so errs on the strict side.
    tail = np.log(np.maximum(distances[: len(person)], 1e-12))
    return np.asarray(thresholds * np.array(shares) ** (tail[-1] - tail.mean()))


def _chance_of_meeting(size: int, available: int) -> Floats:
    """By k: the chance that a gallery of `size`, drawn from `available` people, holds one of a given k of them."""
    left = available - np.arange(available)
    return np.asarray(1 - np.concatenate([[1], np.cumprod(np.maximum(left - size, 0) / left)]))


def _rate_of_meeting(close_people: Numbers, weights: Floats, size: int, available: int) -> float:
    rate = float(weights @ _chance_of_meeting(min(size, available), available)[close_people])
    return float(1 - max(1 - rate, 0) ** max(size / available, 1))


def _weights(person: Numbers) -> Floats:
    """Each person counts the same, however many walks they gave."""
    weights = 1 / np.bincount(person)[person]
    return np.asarray(weights / weights.sum())
