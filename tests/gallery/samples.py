"""Descriptors of made-up people, and the answer that a search must give."""

import numpy as np

from benchmarks.search import Population
from gaitway.gallery.base import EVERYONE, Point
from gaitway_models.descriptor import Distance

PARTS, WIDTH = 6, 128  # More values than a sketch has.
EUCLIDEAN, COSINE = (Distance.balanced(metric, 4, 2) for metric in ("euclidean", "cosine"))


def enrolments(people, walks=3, seed=0, parts=PARTS, width=WIDTH):
    """Everyone's first walk is tagged `first`, and every other person's walks `indoor`."""
    population = Population(seed, parts=parts, width=width)
    descriptors = population.walks(population.people(people).repeat(walks, axis=0))
    return [
        Point(
            f"enrolment-{person:05}-{walk}",
            f"participant-{person:05}",
            descriptors[person * walks + walk],
            ["first"] * (walk == 0) + ["indoor"] * (person % 2),
        )
        for person, walk in np.ndindex(people, walks)
    ]


def filled(galleries, name, points, distance=EUCLIDEAN):
    gallery = galleries.create(name, distance, points[0].descriptor.shape[1])
    gallery.add(points)
    gallery.finish()
    return gallery


def nearest(points, probe, distance=EUCLIDEAN, top_k=10, scope=EVERYONE):
    """Enrolments and their distances, by the papers' formulas in float64."""
    stored, probe = np.array([point.descriptor for point in points], float), probe.astype(float)
    if distance.metric == "cosine":
        by_part = 1 - (stored * probe).sum(-1) / np.linalg.norm(stored, axis=-1) / np.linalg.norm(probe, axis=-1)
    else:
        by_part = np.linalg.norm(stored - probe, axis=-1)
    distances, best = by_part @ distance.part_weights, {}
    for row in np.argsort(distances, kind="stable"):
        point = points[row]
        if (
            set(scope.tags) <= set(point.tags)
            and scope.participant in (None, point.participant)
            and point.participant not in scope.without_participants
            and point.enrollment not in scope.without_enrollments
        ):
            best.setdefault(point.participant, (point.enrollment, distances[row]))
    return dict(list(best.values())[:top_k])


def assert_exact(hits, expected):
    assert [hit.enrollment for hit in hits] == list(expected)
    np.testing.assert_allclose([hit.distance for hit in hits], list(expected.values()), rtol=1e-5, atol=3e-6)
