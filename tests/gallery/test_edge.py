"""What only the embedded gallery has: several shards, files that can be damaged, and a process that can die."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pytest

from gaitway.gallery import edge_files, edge_shard, search
from gaitway.gallery.base import GalleryLost, Point, Scope
from gaitway.gallery.edge import EdgeGalleries
from gaitway_models.descriptor import Distance
from gaitway_models.errors import GaitwayError
from tests.gallery.samples import assert_exact, enrolments, filled, nearest
from tests.gallery.traces import files_holding, traces_of
from tests.support import ROOT

POINTS = enrolments(20)
PROBE = POINTS[4].descriptor + 0.3 * POINTS[30].descriptor


@pytest.fixture
def galleries(tmp_path):
    with closing(EdgeGalleries(tmp_path / "galleries", shard_size=24)) as galleries:
        yield galleries


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved") / "galleries"
    with closing(EdgeGalleries(folder)) as galleries:
        filled(galleries, "study", POINTS)
    return folder


def test_a_withdrawal_copies_only_the_shard_that_holds_the_person(galleries, tmp_path, monkeypatch):
    gallery = filled(galleries, "study", POINTS[::3])
    gallery.add(POINTS[1::3][:8] + POINTS[2::3][:8])
    gallery.add(POINTS)
    before = set(tmp_path.glob("galleries/study/*/"))
    gallery.erase(participants=[POINTS[0].participant])
    assert len(before) > 1
    assert len(before - set(tmp_path.glob("galleries/study/*/"))) == 1
    assert files_holding(tmp_path, traces_of(POINTS[0])) == []
    for limit in (search.EXACT_LIMIT, 0):
        monkeypatch.setattr(search, "EXACT_LIMIT", limit)
        for scope in (Scope(), Scope(["indoor"]), Scope(participant=POINTS[-1].participant)):
            assert_exact(gallery.search(PROBE, scope=scope), nearest(POINTS[3:], PROBE, scope=scope))


def test_descriptors_are_read_straight_from_edges_files_and_through_edge_if_its_layout_differs(tmp_path, monkeypatch):
    noise = np.random.default_rng(0).standard_normal((150, 30, 2048), np.float32)  # More than one file holds.
    points = [Point(f"e{number}", f"p{number}", each) for number, each in enumerate(noise)]

    def assert_read(points):
        stored = gallery.descriptors([point.enrollment for point in points])
        assert all(np.array_equal(stored[point.enrollment], point.descriptor) for point in points)

    with closing(EdgeGalleries(tmp_path / "galleries")) as galleries:
        gallery = filled(galleries, "study", points, Distance.equal("cosine", 30))
        with monkeypatch.context() as patch:
            patch.delattr(edge_shard.EdgeShard, "_retrieve")
            gallery.erase(participants=["p0"])
            assert_read(points[1:])
        monkeypatch.setattr(edge_files, "CHUNK_BYTES", 2**22)
        assert_read(points[1::10])


DAMAGED = [
    "manifest.json",
    "*/inventory.json",
    "*/segments/*/segment.json",
    "*/segments/*/*.mappings",
    "*/segments/*/*.versions",
    "*/segments/*/payload_storage/page_0.dat",
    "*/segments/*/payload_index/*particip*/page_0.dat",
    "*/segments/*/vector_storage-descriptor/vectors/chunk_0.mmap",
    "*/segments/*/vector_storage-sketch/*/chunk_0.mmap",
]


@pytest.mark.parametrize("damage", [os.unlink, lambda path: os.truncate(path, 9)], ids=["deleted", "cut"])
@pytest.mark.parametrize("pattern", DAMAGED)
def test_a_damaged_gallery_is_lost_and_can_be_dropped(saved, tmp_path, pattern, damage):
    subprocess.run(["cp", "-R", saved, tmp_path], check=True)  # Unlike shutil, it keeps the files sparse.
    [path] = (tmp_path / "galleries" / "study").glob(pattern)
    damage(path)
    with closing(EdgeGalleries(tmp_path / "galleries")) as galleries:
        with pytest.raises(GalleryLost):
            galleries.open("study")
        assert galleries.names() == {"study"}
        galleries.drop("study")
    assert list((tmp_path / "galleries").iterdir()) == []


@pytest.mark.parametrize("pattern", ["galleries", "galleries/study/*/"])
def test_a_folder_deleted_under_the_running_service_takes_no_writes(galleries, tmp_path, pattern):
    gallery = filled(galleries, "study", POINTS[:6])
    shutil.rmtree(next(tmp_path.glob(pattern)))
    with pytest.raises(GalleryLost):
        gallery.add(POINTS[6:9])
    assert_exact(filled(galleries, "study", POINTS[:9]).search(PROBE), nearest(POINTS[:9], PROBE))


def test_a_full_disk_refuses_the_write_and_loses_nothing(galleries, monkeypatch):
    gallery = filled(galleries, "study", POINTS[:6])
    with monkeypatch.context() as patch:
        patch.setattr(edge_shard, "SPARE_BYTES", 2**60)
        for write in (lambda: gallery.add(POINTS[6:9]), lambda: gallery.erase(participants=[POINTS[0].participant])):
            with pytest.raises(OSError, match="No space"):
                write()
    assert_exact(gallery.search(PROBE), nearest(POINTS[:6], PROBE))


def test_a_second_owner_is_refused(galleries, tmp_path):
    with pytest.raises(GaitwayError, match="Another process"):
        EdgeGalleries(tmp_path / "galleries")


WRITER = """
import sys
from pathlib import Path
from gaitway.gallery.edge import EdgeGalleries
from tests.gallery.samples import enrolments, filled

points = enrolments(400)
gallery = filled(EdgeGalleries(Path(sys.argv[1])), "study", points[:30])
for end in range(60, len(points), 30):
    gallery.add(points[end - 30 : end])
    print(end, flush=True)
    if sys.argv[2] == "erasing":
        gallery.erase(participants=[points[0].participant])
"""


@pytest.mark.parametrize(("doing", "sign"), [("adding", "study/*/writing"), ("erasing", "study/*/segments")])
def test_kill_9_loses_no_acknowledged_point_and_hides_no_byte_from_erasure(tmp_path, doing, sign):
    folder, points = tmp_path / "galleries", enrolments(400)
    with subprocess.Popen([sys.executable, "-c", WRITER, folder, doing], cwd=ROOT, stdout=subprocess.PIPE) as writer:
        lines = [writer.stdout.readline()]
        while len(list(folder.glob(sign))) < 1 + (doing == "erasing") and writer.poll() is None:
            time.sleep(0.001)
        writer.kill()
        acknowledged = points[3 : int([*lines, *writer.stdout][-1])]
    with closing(EdgeGalleries(folder)) as galleries:
        gallery = galleries.open("study")
        stored = gallery.descriptors([point.enrollment for point in points])
        assert {point.enrollment for point in acknowledged} <= stored.keys()
        assert all(
            np.array_equal(stored[each.enrollment], each.descriptor) for each in points if each.enrollment in stored
        )
        leaving = points[:3] + points[len(acknowledged) + 3 :][:60]
        gallery.erase(participants={point.participant for point in leaving})
        assert_exact(gallery.search(PROBE), nearest(acknowledged, PROBE))
    assert files_holding(folder, [needle for point in leaving for needle in traces_of(point)]) == []
