"""Qdrant Edge and the server's stand-in. docs/search.md says how to add a real server."""

import os
import secrets
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from tenacity import Retrying, stop_after_delay, wait_fixed

from gaitway.gallery import search, server
from gaitway.gallery.base import GalleryLost, Scope
from gaitway.gallery.edge import EdgeGalleries
from gaitway.gallery.server import ServerGalleries
from gaitway_models.descriptor import Distance
from tests.contracts.parts import down, forms, once_reconnected, refused
from tests.gallery.samples import COSINE, EUCLIDEAN, WIDTH, assert_exact, enrolments, filled, nearest
from tests.gallery.traces import files_holding, traces_of

REAL_URL = os.environ.get("GAITWAY_TEST_QDRANT_URL")
POINTS = enrolments(20)
PROBE = POINTS[4].descriptor + 0.3 * POINTS[30].descriptor


class Store:
    def __init__(self, connect, folder):
        self._connect, self.folder, self.galleries = connect, folder, connect()

    def reopen(self):
        self.galleries.close()
        self.galleries = self._connect()


@pytest.fixture(params=forms("edge", "stand-in", *["server"] * bool(REAL_URL)))
def store(request, tmp_path):
    if request.param == "edge":
        store = Store(lambda: EdgeGalleries(tmp_path / "galleries"), tmp_path)
    elif request.param == "stand-in":
        qdrant = request.getfixturevalue("qdrant")
        store = Store(lambda: ServerGalleries(qdrant.url, qdrant.api_key), qdrant.data)
    else:
        key, folder = os.environ.get("GAITWAY_TEST_QDRANT_API_KEY"), os.environ.get("GAITWAY_TEST_QDRANT_STORAGE")
        store = Store(lambda: ServerGalleries(REAL_URL, key), folder and Path(folder))
    store.name = f"test-{secrets.token_hex(6)}"
    yield store
    for name in store.galleries.names():
        if name.startswith(store.name):
            store.galleries.drop(name)
    store.galleries.close()


@pytest.fixture
def gallery(store):
    return filled(store.galleries, store.name, POINTS)


@pytest.mark.parametrize("distance", [EUCLIDEAN, COSINE], ids=lambda distance: distance.metric)
def test_a_search_gives_the_papers_distances_within_its_scope(store, distance, monkeypatch):
    gallery = filled(store.galleries, store.name, POINTS, distance)
    scopes = [
        Scope(),
        Scope(tags=["first"]),
        Scope(tags=["first", "indoor"]),
        Scope(tags=["unused"]),
        Scope(participant=POINTS[9].participant),
        Scope(participant=POINTS[9].participant, tags=["first"]),
        Scope(participant="nobody"),
        Scope(without_participants=[POINTS[4].participant]),
        Scope(without_enrollments=[POINTS[4].enrollment]),
    ]
    for limit in (search.EXACT_LIMIT, 0):  # By a scan, and then as a large gallery is searched.
        monkeypatch.setattr(search, "EXACT_LIMIT", limit)
        for scope in scopes:
            for top_k in (1, 10, 100):
                assert_exact(gallery.search(PROBE, top_k, scope), nearest(POINTS, PROBE, distance, top_k, scope))
        [hit] = gallery.search(POINTS[7].descriptor, 1)
        assert (hit.participant, hit.distance) == (POINTS[7].participant, 0)
    assert all(hit.distance == pytest.approx(sum(hit.by_part)) for hit in gallery.search(PROBE))


def test_what_was_added_comes_back_unchanged_after_reopening(store, gallery):
    gallery.add([replace(POINTS[0], descriptor=PROBE), *POINTS[:5], *POINTS[:5]])
    store.reopen()
    gallery = store.galleries.open(store.name)
    assert gallery.count() == len(POINTS)
    stored = gallery.descriptors([point.enrollment for point in POINTS] + ["unknown"])
    assert stored.keys() == {point.enrollment for point in POINTS}
    assert all(np.array_equal(stored[point.enrollment], point.descriptor) for point in POINTS)
    assert_exact(gallery.search(PROBE), nearest(POINTS, PROBE))


def test_an_unfinished_gallery_never_answers(store):
    gallery = store.galleries.create(store.name, EUCLIDEAN, WIDTH)
    gallery.add(POINTS[:6])
    gallery.erase(participants=[POINTS[0].participant])
    store.reopen()
    gallery = store.galleries.open(store.name)
    for read in (lambda: gallery.search(PROBE), lambda: gallery.descriptors([POINTS[4].enrollment])):
        with pytest.raises(GalleryLost):
            read()
    gallery.finish()
    assert_exact(gallery.search(PROBE), nearest(POINTS[3:6], PROBE))
    gallery.add(POINTS[6:])
    assert_exact(gallery.search(PROBE), nearest(POINTS[3:], PROBE))


def test_galleries_are_apart_and_can_be_replaced_and_dropped(store, gallery):
    other = filled(store.galleries, f"{store.name}-2", POINTS[:3])
    assert {store.name, f"{store.name}-2"} <= store.galleries.names()
    empty = store.galleries.create(store.name, COSINE, WIDTH)
    empty.finish()
    assert empty.search(PROBE) == []
    for _ in range(2):
        store.galleries.drop(store.name)
    assert store.name not in store.galleries.names()
    for use in (lambda: store.galleries.open(store.name), gallery.count, lambda: gallery.add(POINTS)):
        with pytest.raises(GalleryLost):
            use()
    assert_exact(other.search(PROBE), nearest(POINTS[:3], PROBE))


def test_bad_input_changes_nothing(store, gallery):
    for descriptor in (PROBE[:-1], PROBE.T, PROBE * np.nan):
        with pytest.raises(ValueError, match="finite descriptors"):
            gallery.add([replace(POINTS[0], enrollment="new", descriptor=descriptor)])
        with pytest.raises(ValueError, match="finite descriptors"):
            gallery.search(descriptor)
    for name in ("", "../up", "a.b", "x" * 101):
        with pytest.raises(ValueError, match="name"):
            store.galleries.drop(name)
    assert gallery.count() == len(POINTS)


def test_erasure_leaves_no_byte(store, gallery):
    if store.folder is None:
        pytest.skip("GAITWAY_TEST_QDRANT_STORAGE does not name the server's folder")

    def assert_gone(needles):
        # A real server unlinks a collection's files just after it has answered.
        waiting = stop_after_delay(10 if REAL_URL else 0)
        for attempt in Retrying(stop=waiting, wait=wait_fixed(0.1), reraise=True):
            with attempt:
                assert files_holding(store.folder, needles) == []

    withdrawn, deleted, kept = POINTS[3:6], POINTS[7], [*POINTS[:3], POINTS[6], *POINTS[8:]]
    needles = [needle for point in withdrawn for needle in traces_of(point)] + traces_of(deleted)[::2]
    assert all(files_holding(store.folder, [needle]) for needle in traces_of(deleted)[1:])
    segments = [path for path in store.folder.rglob("segments/*") if store.name in str(path)]
    gallery.search(PROBE)  # Takes a copy into memory.
    for _ in range(2):
        gallery.erase(participants=[withdrawn[0].participant, "nobody"], enrollments=[deleted.enrollment, "nothing"])
    assert_gone(needles)
    # Payloads are compressed and sketches quantised, so a search would miss them. But no earlier file is left.
    assert segments
    assert not any(path.exists() for path in segments)
    assert_exact(gallery.search(PROBE, 100), nearest(kept, PROBE, top_k=100))
    assert_exact(gallery.search(PROBE, scope=Scope(["first"])), nearest(kept, PROBE, scope=Scope(["first"])))
    store.galleries.drop(store.name)
    assert_gone(traces_of(POINTS[0]))


@pytest.mark.parametrize("step", ["insert", "commit", "prune"])
def test_an_erasure_that_was_cut_short_is_finished_by_repeating_it(store, gallery, step, monkeypatch):
    shelf = gallery._shelf
    owner = type(shelf.read()[1][0]) if step == "insert" else type(shelf)
    real, calls = getattr(owner, step), iter([False] * {"insert": 0, "commit": 1, "prune": 2}[step] + [True])

    def cut(*arguments):
        if next(calls):
            raise InterruptedError
        return real(*arguments)

    with monkeypatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(owner, step, cut)
        gallery.erase(participants=[POINTS[0].participant])
    store.reopen()
    gallery = store.galleries.open(store.name)
    assert gallery.count() == len(POINTS) - 3 * (step == "prune")
    gallery.erase(participants=[POINTS[0].participant, POINTS[3].participant])
    assert_exact(gallery.search(PROBE), nearest(POINTS[6:], PROBE))
    if store.folder and not REAL_URL:
        assert files_holding(store.folder, traces_of(POINTS[0]) + traces_of(POINTS[3])) == []


@pytest.mark.parametrize("limit", [search.EXACT_LIMIT, 0], ids=["scan", "shortlist"])
def test_erasures_stop_no_search_and_hide_nobody_else(gallery, limit, monkeypatch):
    monkeypatch.setattr(search, "EXACT_LIMIT", limit)
    leaving = sorted({point.participant for point in POINTS[-9:]})
    scope, done = Scope(without_participants=leaving), threading.Event()
    expected = nearest(POINTS, PROBE, scope=scope)

    def keep_searching():
        while not done.wait(0.02):
            assert_exact(gallery.search(PROBE, scope=scope), expected)

    with ThreadPoolExecutor() as pool:
        searchers = [pool.submit(keep_searching) for _ in range(2)]
        try:
            for participant in leaving:
                gallery.erase(participants=[participant])
        finally:
            done.set()
        for searcher in searchers:
            searcher.result()
    assert gallery.count() == len(POINTS) - 9


def test_more_than_one_request_or_page_can_hold(store, monkeypatch):
    monkeypatch.setattr(server, "PAGE", 100)
    points, distance = enrolments(300, parts=18, width=256), Distance.balanced("euclidean", 16, 2)  # 35 MB to send.
    gallery = filled(store.galleries, store.name, points, distance)
    probe = points[0].descriptor
    assert gallery.count() == len(points)
    assert_exact(gallery.search(probe, 300), nearest(points, probe, distance, 300))


@pytest.mark.stack
class TestServer:
    @pytest.fixture
    def galleries(self, qdrant):
        with closing(ServerGalleries(qdrant.url, qdrant.api_key)) as galleries:
            once_reconnected(galleries.check)
            yield galleries
            once_reconnected(lambda: galleries.drop("study"))

    def test_each_process_sees_the_others_changes(self, qdrant, galleries):
        ours = filled(galleries, "study", POINTS[:30])
        with closing(ServerGalleries(qdrant.url, qdrant.api_key)) as others:
            theirs = others.open("study")
            assert_exact(theirs.search(PROBE), nearest(POINTS[:30], PROBE))
            ours.add(POINTS[30:])
            assert_exact(theirs.search(PROBE), nearest(POINTS, PROBE))
            theirs.erase(participants=[POINTS[0].participant, POINTS[3].participant])
            assert_exact(ours.search(PROBE), nearest(POINTS[6:], PROBE))

    def test_a_server_that_is_down_has_lost_nothing_and_an_emptied_one_has(self, qdrant, galleries):
        gallery = filled(galleries, "study", POINTS)
        with down(qdrant):
            for use in (galleries.check, lambda: gallery.search(PROBE), lambda: gallery.add(POINTS)):
                with refused("gallery_unavailable", "cannot be reached"):
                    use()
        assert_exact(once_reconnected(lambda: gallery.search(PROBE)), nearest(POINTS, PROBE))
        qdrant.wipe()
        with pytest.raises(GalleryLost):
            once_reconnected(lambda: gallery.search(PROBE))

    def test_a_wrong_key_or_address_is_named(self, qdrant):
        with closing(ServerGalleries(qdrant.url, "wrong")) as galleries, refused("gallery_unavailable", "API_KEY"):
            galleries.check()
        for url in ("127.0.0.1:6334", "http://", "http://127.0.0.1:port"):
            with refused("bad_setting", "GAITWAY_QDRANT_URL"):
                ServerGalleries(url)
