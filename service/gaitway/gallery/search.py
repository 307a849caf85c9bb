"""Finding the nearest participants: a full scan of a small gallery, a shortlist of a large one."""

import heapq
import math
from bisect import bisect_left
from collections.abc import Iterable
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from gaitway.gallery.base import GalleryLost, Hit, Scope
from gaitway.gallery.resident import Residents
from gaitway.gallery.shards import Conditions, Manifest, Payload, Shard, Stored, tag_hash
from gaitway_models.descriptor import Descriptors

EXACT_LIMIT = 5000
FIRST_SHORTLIST = 1200  # Sketches; more follow if the nearest are packed too closely for these to be enough.
SKETCH_MARGIN = 1.5  # Deviations of the sketch's error by which a shortlist must reach past the last result.
RANKED_FIRST = 5  # Sketches for each place in a head, before anything is known of the reach.
MIN_SAMPLE = 8  # Exact distances from which to judge how far the approximate ones can be trusted.
_ESTIMATE = attrgetter("estimate")


class Candidate(NamedTuple):
    id: int
    payload: Payload
    shard: Shard
    estimate: float  # Between the `weighted` vectors.
    sketched: float  # Between the sketches.


class Shortlist:
    """One shard's `depth` nearest sketches, and as `head` the best `length` of them by their `weighted` vectors.

    Reading those vectors is the larger cost, so it begins with the nearest sketches and goes only as far as needed.
    """

    def __init__(self, shard: Shard, depth: int, length: int) -> None:
        self._shard, self._depth, self._length = shard, depth, length
        self._sketched: dict[int, float] = {}  # Nearest first.
        self._ranked: set[int] = set()
        self._sketch_reach = 0.0
        self.head: list[Candidate] = []

    def fill(self, sketch: list[float], weighted: list[float], where: Conditions) -> None:
        if not self._sketched:
            near = self._shard.nearest("sketch", sketch, self._depth, where)
            self._sketched = dict(zip(near.ids, near.distances, strict=True))
        if due := self._due():
            near = self._shard.rank("weighted", weighted, self._length, due)
            found = [
                Candidate(point, payload, self._shard, estimate, self._sketched[point])
                for point, payload, estimate in zip(near.ids, near.payloads, near.distances, strict=True)
            ]
            self.head = sorted(self.head + found, key=_ESTIMATE)[: self._length]
            self._ranked.update(due)

    def grow(self, reach: float, sketch_reach: float) -> bool:
        """Lengthen whatever was cut off short of its reach. False if nothing was."""
        self._sketch_reach = sketch_reach
        if len(self.head) == self._length and self.head[-1].estimate < reach:
            self._length *= 4
            self.head, self._ranked = [], set()
            return True
        if self._due():
            return True
        if len(self._sketched) == self._depth and next(reversed(self._sketched.values())) < sketch_reach:
            self._depth *= 4
            self._sketched = {}
            return True
        return False

    def _due(self) -> list[int]:
        wanted = max(bisect_left(list(self._sketched.values()), self._sketch_reach), RANKED_FIRST * self._length)
        return [point for point in islice(self._sketched, wanted) if point not in self._ranked]


class Search:
    """One probe against one state of a gallery."""

    def __init__(self, manifest: Manifest, shards: list[Shard], probe: Descriptors, top_k: int, scope: Scope) -> None:
        self._manifest, self._shards, self._probe, self._top_k = manifest, shards, probe, top_k
        self._scope, self._projection = scope, manifest.projection
        # Qdrant applies the conditions that narrow a search. Exclusions are few, and would slow its scan.
        self._where = [("tags", [tag_hash(tag)]) for tag in set(scope.tags)]
        if scope.participant is not None:
            self._where.append(("participant", [scope.participant]))
        self._without_participants = frozenset(scope.without_participants)
        self._without_enrollments = frozenset(scope.without_enrollments)
        self._best: dict[str, Hit] = {}
        self._lengths: dict[int, tuple[float, float]] = {}  # For each scored point: exact, and estimated.

    def run(self, residents: Residents) -> list[Hit]:
        if self._scope.participant is not None:
            for shard in self._shards:
                for ids in self._manifest.batches(shard.select(self._where)):
                    self._score([point for point in shard.fetch(ids) if self._allows(point.payload)])
        elif sum(self._manifest.shards.values()) <= EXACT_LIMIT:
            for shard in self._shards:
                self._scan(shard, residents)
        else:
            self._shortlist()
        return heapq.nsmallest(self._top_k, self._best.values(), key=_rank)

    def _allows(self, payload: Payload) -> bool:
        return (
            payload["participant"] not in self._without_participants
            and payload["enrollment"] not in self._without_enrollments
        )

    def _score(self, points: list[Stored]) -> list[float]:
        """Take exact distances, and keep each participant's nearest."""
        if not points:
            return []
        descriptors = np.stack([point.descriptor for point in points]).reshape(-1, *self._probe.shape)
        shares = self._manifest.distance.by_part(self._probe, descriptors)
        distances: list[float] = shares.sum(axis=1).tolist()
        for point, distance, by_part in zip(points, distances, shares.tolist(), strict=True):
            hit = Hit(point.payload["participant"], point.payload["enrollment"], distance, tuple(by_part))
            self._best[hit.participant] = min(self._best.get(hit.participant, hit), hit, key=_rank)
        return distances

    def _scan(self, shard: Shard, residents: Residents) -> None:
        points = residents.of(shard, self._manifest)
        wanted = set(shard.select(self._where)) if self._where else None
        lower, upper = points.bounds(self._probe)
        contenders: list[Stored] = []
        ceilings: dict[str, float] = {}  # No participant's nearest enrolment is further than this.
        last = math.inf
        for row in np.argsort(lower).tolist():
            if lower[row] > last:
                break
            point = points[row]
            if not self._allows(point.payload) or (wanted is not None and point.id not in wanted):
                continue
            participant = point.payload["participant"]
            if lower[row] <= ceilings.setdefault(participant, upper[row]):
                contenders.append(point)
            if len(ceilings) == self._top_k:
                last = max(ceilings.values())
        self._score(contenders)

    def _shortlist(self) -> None:
        """Sketches name a thousand or so, `weighted` vectors order those, and the first few are scored exactly.

        Either list grows until what it leaves out is too far away to change the result.
        """
        projection = self._projection
        vectors = projection.vectors(self._probe[None])
        sketch, weighted = vectors["sketch"][0].tolist(), vectors["weighted"][0].tolist()
        total = sum(self._manifest.shards.values())
        lists = []
        for shard in self._shards:
            share = self._manifest.shards[shard.name] / total
            depth = math.ceil(max(FIRST_SHORTLIST, 40 * self._top_k) * share) + 32
            lists.append(Shortlist(shard, depth, math.ceil(8 * max(self._top_k, MIN_SAMPLE) * share) + 8))
        growing = lists
        while growing:
            for each in growing:
                each.fill(sketch, weighted, self._where)
            candidates = [candidate for each in lists for candidate in each.head if self._allows(candidate.payload)]
            self._refine(sorted(candidates, key=_ESTIMATE))
            reach = self._last_length() / self._slope()
            # Rounding adds to the sketch's own error, and by much where all descriptors lie far from the origin.
            errors = [each.sketched / each.estimate - 1 for each in candidates if each.estimate > 0.5 * reach]
            error = max(projection.sketch_error, math.sqrt(sum(each**2 for each in errors) / max(len(errors), 1)))
            growing = [each for each in lists if each.grow(reach, reach * (1 + SKETCH_MARGIN * error))]

    def _refine(self, candidates: list[Candidate]) -> None:
        """Score candidates exactly, nearest first, until none of the rest can change the result."""
        as_length = self._projection.as_length
        while True:
            slope, last = self._slope(), self._last_length()
            chosen: dict[str, Candidate] = {}  # One for each participant: it may rule out their others.
            for candidate in candidates:
                least = candidate.estimate * slope
                if least >= last or len(chosen) == max(self._top_k, MIN_SAMPLE):
                    break
                participant = candidate.payload["participant"]
                best = self._best.get(participant)
                if candidate.id not in self._lengths and (best is None or least < as_length(best.distance)):
                    chosen.setdefault(participant, candidate)
            if not chosen:
                return
            self._score_candidates(chosen.values())

    def _score_candidates(self, candidates: Iterable[Candidate]) -> None:
        by_shard: dict[Shard, list[int]] = {}
        estimates = {}
        for candidate in candidates:
            by_shard.setdefault(candidate.shard, []).append(candidate.id)
            estimates[candidate.id] = candidate.estimate
        points = [
            point
            for shard, wanted in by_shard.items()
            for ids in self._manifest.batches(wanted)
            for point in shard.fetch(ids)
        ]
        if len(points) < len(estimates):
            raise GalleryLost
        for point, distance in zip(points, self._score(points), strict=True):
            self._lengths[point.id] = self._projection.as_length(distance), estimates[point.id]

    def _last_length(self) -> float:
        """How far away the last result is so far."""
        if len(self._best) < self._top_k:
            return math.inf
        last = heapq.nsmallest(self._top_k, (hit.distance for hit in self._best.values()))[-1]
        return self._projection.as_length(last)

    def _slope(self) -> float:
        """The least ratio of exact to estimated length to be expected, judged by the points scored so far.

        It is 1 for cosine. For Euclidean it is lower, the more a distance is concentrated in a few parts.
        """
        furthest = max((exact for exact, _ in self._lengths.values()), default=0.0)
        # The estimate for a near duplicate is mostly rounding, and says nothing about the rest.
        ratios = [exact / rough for exact, rough in self._lengths.values() if exact > 0.1 * furthest and rough > 0]
        if not ratios:
            return 1.0
        mean = sum(ratios) / len(ratios)
        deviation = math.sqrt(sum((ratio - mean) ** 2 for ratio in ratios) / len(ratios))
        return 0.999 * max(mean - 3 * deviation, 0.9 * min(ratios))


def _rank(hit: Hit) -> tuple[float, str]:
    return hit.distance, hit.enrollment
