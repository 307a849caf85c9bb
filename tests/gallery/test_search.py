"""The scan of a small gallery and the shortlist of a large one, against the papers' formulas."""

import hashlib
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gaitway.gallery import resident, search
from gaitway.gallery.base import Point, Scope
from gaitway.gallery.edge import EdgeGalleries
from gaitway.gallery.edge_shard import EdgeShard
from gaitway.gallery.projection import Projection
from gaitway.gallery.shards import point_id, tag_hash
from tests.gallery.samples import COSINE, EUCLIDEAN, PARTS, WIDTH, assert_exact, enrolments, filled, nearest

SMALL = enrolments(40)
each_metric = pytest.mark.parametrize("distance", [EUCLIDEAN, COSINE], ids=lambda distance: distance.metric)


@pytest.fixture(scope="module")
def galleries(tmp_path_factory):
    with closing(EdgeGalleries(tmp_path_factory.mktemp("search") / "galleries", shard_size=3000)) as galleries:
        yield galleries


def some(values):
    return st.sets(st.sampled_from(sorted(set(values))), max_size=30)


@each_metric
def test_a_small_gallery_is_exact_for_any_probe_and_scope(galleries, distance):
    gallery = filled(galleries, "small", SMALL, distance)

    @given(
        near=st.sampled_from(SMALL),
        noise=st.sampled_from([0, 1e-4, 1, 10]),
        top_k=st.integers(1, 50),
        scope=st.builds(
            Scope,
            tags=some(["first", "indoor"]),
            without_participants=some(point.participant for point in SMALL),
            without_enrollments=some(point.enrollment for point in SMALL),
        ),
    )
    def check(near, noise, top_k, scope):
        probe = near.descriptor + noise * np.random.default_rng(top_k).standard_normal((PARTS, WIDTH), np.float32)
        assert_exact(gallery.search(probe, top_k, scope), nearest(SMALL, probe, distance, top_k, scope))

    check()


def test_both_ways_are_right_where_dot_products_lose_their_digits(galleries, monkeypatch):
    far = [replace(point, descriptor=point.descriptor + 300) for point in SMALL]
    gallery = filled(galleries, "far", far)
    for limit in (search.EXACT_LIMIT, 0):
        monkeypatch.setattr(search, "EXACT_LIMIT", limit)
        for point in far[::12]:
            assert_exact(gallery.search(point.descriptor), nearest(far, point.descriptor))


def test_ties_go_by_enrolment(galleries):
    twins = [Point(f"e{number}", f"p{number // 2}", SMALL[0].descriptor) for number in range(8)]
    gallery = filled(galleries, "twins", twins[::-1])
    assert [hit.enrollment for hit in gallery.search(SMALL[1].descriptor, 3)] == ["e0", "e2", "e4"]


def test_copies_in_memory_follow_additions_and_keep_to_their_budget(galleries, monkeypatch):
    monkeypatch.setattr(resident, "BUDGET_BYTES", 1)
    first, second = (filled(galleries, name, SMALL[:3]) for name in ("first", "second"))
    second.search(SMALL[0].descriptor)
    for end in (3, 6, 120):
        first.add(SMALL[:end])
        assert_exact(first.search(SMALL[0].descriptor, 40), nearest(SMALL[:end], SMALL[0].descriptor, top_k=40))
    assert [name for name, _ in galleries._residents._copies] == ["first"]


@each_metric
def test_a_large_gallery_finds_the_nearest_and_reads_few_descriptors(galleries, distance, monkeypatch):
    everyone = enrolments(1720, seed=1)
    points, probes = everyone[: search.EXACT_LIMIT + 100], everyone[-60::3] + everyone[:60:3]
    gallery = filled(galleries, "large", points, distance)
    fetched, fetch = [], EdgeShard.fetch
    monkeypatch.setattr(EdgeShard, "fetch", lambda shard, ids: fetched.extend(ids) or fetch(shard, ids))
    found = 0
    for probe in probes:
        scope = Scope(probe.tags[1:], without_enrollments=[probe.enrollment])
        hits = gallery.search(probe.descriptor, scope=scope)
        found += len(nearest(points, probe.descriptor, distance, scope=scope).keys() & {hit.enrollment for hit in hits})
        returned = [point for point in points if point.enrollment in {hit.enrollment for hit in hits}]
        assert_exact(hits, nearest(returned, probe.descriptor, distance))
    assert found >= 0.99 * 10 * len(probes)
    assert len(fetched) < 50 * len(probes)


def test_a_shortlist_grows_past_a_crowd_of_one_persons_walks(galleries, monkeypatch):
    monkeypatch.setattr(search, "EXACT_LIMIT", 0)
    monkeypatch.setattr(search, "FIRST_SHORTLIST", 0)
    probe = SMALL[0].descriptor
    noise = np.random.default_rng(0).standard_normal((500, PARTS, WIDTH), np.float32)
    points = SMALL + [Point(f"crowd-{number}", "crowd", probe + 0.1 * each) for number, each in enumerate(noise)]
    gallery = filled(galleries, "crowd", points)
    for scope in (Scope(), Scope(without_participants=["crowd"])):
        assert_exact(gallery.search(probe, 5, scope), nearest(points, probe, top_k=5, scope=scope))


def test_what_stored_galleries_depend_on_never_changes():
    values = np.arange(PARTS * WIDTH, dtype=np.float32).reshape(1, PARTS, WIDTH)
    unweighted = EUCLIDEAN.model_copy(update={"part_weights": (1.0,) * PARTS})
    sketch = Projection(unweighted, WIDTH).vectors(values)["sketch"]
    assert hashlib.sha256(sketch.astype("<i4").tobytes()).hexdigest()[:16] == "577ddaca06d52589"
    assert (point_id("enrolment"), tag_hash("indoor")) == (13229927567015774390, "150844a5e25e97486547a6b1")
