"""Enrolments, searches, withdrawals and changes of the model, all at once."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from gaitway.storage.tables import StudyRow
from tests.service.steering import add_model, traces, variant_bundle
from tests.service.support import Study, files_holding, ok, serving, walk
from tests.stack import servers

STAYING = ["a", "b", "c"]


@pytest.fixture(params=["embedded", pytest.param("stack", marks=pytest.mark.stack)])
def two_doors(request, tmp_path, monkeypatch):
    """One service twice over, or two hosts that share PostgreSQL, Qdrant and S3."""
    with ExitStack() as running:
        if request.param == "stack":
            postgres, qdrant, s3 = (
                running.enter_context(it()) for it in (servers.Postgres, servers.Qdrant, servers.Seaweed)
            )
            for name, value in {"GAITWAY_DATABASE_URL": postgres.new_database(), **qdrant.env, **s3.env}.items():
                monkeypatch.setenv(name, value)
        hosts = ["first", "second"] if request.param == "stack" else ["first"]
        doors = [running.enter_context(serving(tmp_path / host, sweep_seconds=0.5, retry_seconds=5)) for host in hosts]
        yield doors[0], doors[-1]


def test_every_search_sees_a_whole_gallery_and_nobody_who_has_gone(two_doors, tmp_path):
    first, second = two_doors
    study, twin = first.study(), Study(second, "pilot")
    study.fill(*STAYING)
    models = [add_model(first, variant_bundle(tmp_path / "bundle"))["id"], ok(study.get())["model"]]
    gone, done = set(), threading.Event()

    def come_and_go(door, people):
        for person in people:
            door.add(name := f"Wilhelmina-{person}", f"signed-{person}")
            assert door.enroll(name, walk(person))["status"] == "succeeded"
            assert door.ranking(walk(person), consent=f"signed-{person}")[0] == name
            door.withdraw(name)
            gone.add(name)

    def switch():
        for model in models * 2:
            assert twin.wait(ok(twin.request("PATCH", json={"model": model}))["job"])["status"] == "succeeded"

    def search(door, wait):
        while not done.is_set():
            absent = set(gone)
            job = door.wait(door.search(walk(1), wait=wait)["id"])
            found = [candidate["participant"] for candidate in job["result"]["candidates"]]
            assert (found[0], set(STAYING) - set(found), absent & set(found)) == ("a", set(), set())
            done.wait(0.05)

    with ThreadPoolExecutor(5) as pool:
        searches = [pool.submit(search, study, 60), pool.submit(search, twin, 0)]
        changes = [pool.submit(come_and_go, study, [4, 5, 6]), pool.submit(come_and_go, twin, [7, 8, 9])]
        try:
            for each in [*changes, pool.submit(switch)]:
                each.result()
        finally:
            done.set()
        for each in searches:
            each.result()
    with first.service.records.read() as session:
        row = session.query(StudyRow).one()
    assert first.service.galleries.open(row.gallery).count() == row.indexed == len(STAYING)
    assert len({key.split("/")[3] for key in first.service.blobs.list(f"studies/{row.id}/people/")}) == len(STAYING)
    assert files_holding(tmp_path, "Wilhelmina", *(trace for it in range(4, 10) for trace in traces(walk(it)))) == []
    assert ok(study.get("/audit/verify"))["ok"]
