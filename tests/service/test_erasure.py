"""Erasure, proved by searching the bytes of the data folder."""

import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import pytest

from gaitway.gallery.sharded import ShardedGallery
from gaitway.jobs.work import Work
from gaitway.storage import records
from gaitway.studies import clips
from tests.service.steering import KILLED_AFTER, add_model, paused, traces, variant_bundle
from tests.service.support import ServeProcess, Study, day, eventually, files_holding, ok, refused, serving, walk


def test_a_withdrawal_leaves_no_byte_and_a_receipt(own, tmp_path, video):
    study, name, reference = own.study(), "Wilhelmina-77", "signed-by-wilhelmina"
    study.add(name, reference, scopes=["train", "retain_video"])
    study.enroll(name, walk(9), visit=f"{name} in May", tags=name)
    study.enroll(name, video(9))
    study.fill("b", "c", scopes=["train"])
    hers, others = study.search(walk(9, 1), consent=reference), study.search(walk(9), consent=study.reference("b"))
    verification = ok(study.send("verifications", walk(1, 1), consent=study.reference("b"), participant=name))
    exports = [study.run("exports", kind="sequences"), study.run("exports", kind="participant", participants=[name])]
    trained = add_model(own, variant_bundle(tmp_path / "bundle", training_subjects=[name]))
    preview = ok(study.get(f"/jobs/{hers['id']}/preview"))["keypoints"][:64]
    needles = [name, reference, *traces(walk(9)), video(9).read_bytes()[2000:2064], preview]
    assert all(files_holding(own.data, needle) for needle in needles)

    receipt = study.withdraw(name)

    assert files_holding(own.data, *needles) == []
    assert (receipt["participants"], receipt["enrollments"], receipt["videos"]) == (1, 2, 1)
    assert {it["job"] for it in receipt["exports"]} == {it["id"] for it in exports}
    assert receipt["bundles"] == [trained["id"]]
    for job in (hers, verification, *exports):
        assert refused(study.get(f"/jobs/{job['id']}")) == (410, "result_erased")
    assert {it["participant"] for it in study.wait(others["id"])["result"]["candidates"]} == {"b", "c"}
    assert study.ranking(walk(1), consent=study.reference("b")) == ["b", "c"]
    assert ok(study.get("/audit/verify", head=receipt["audit_head"]))["ok"]
    assert name not in study.get("/audit/export").text


def test_a_shared_reference_loses_its_previews_and_keeps_its_results(study):
    study.fill("a", "b", reference="class-form")
    job = study.search(walk(1, 1), consent="class-form")
    study.withdraw("a")
    assert refused(study.get(f"/jobs/{job['id']}/preview")) == (410, "result_erased")
    result = study.wait(job["id"])["result"]
    assert (result["preview"], [it["participant"] for it in result["candidates"]]) == (None, ["b"])
    assert study.ranking(walk(2), consent="class-form") == ["b"]


def test_an_enrolment_alone_can_be_erased_and_sent_again(own):
    study = own.study()
    first, _ = study.fill("a", "b")
    study.enroll("a", walk(1, 1))
    earlier = study.search(walk(1))
    ok(study.request("DELETE", f"/enrollments/{first}"))
    assert files_holding(own.data, *traces(walk(1))) == []
    assert first not in str(study.wait(earlier["id"])["result"])
    assert sorted(study.ranking(walk(1, 1))) == ["a", "b"]
    assert not study.enroll("a", walk(1))["result"]["duplicate"]


def test_a_deleted_study_leaves_its_receipt_and_frees_its_name(own):
    study = own.study()
    study.fill("Wilhelmina-77")
    study.search(walk(1, 1))
    key = study.key()
    receipt = ok(study.request("DELETE"))
    assert files_holding(own.data, "Wilhelmina-77", *traces(walk(1))) == []
    assert not [
        path for name in ("galleries", "files/studies") for path in (own.data / name).rglob("*") if path.is_file()
    ]
    assert [study.get().status_code, study.get(key=key).status_code] == [404, 401]
    assert study.wait(receipt["id"])["result"] == receipt
    assert ok(own.study().get())["participants"] == 0


@pytest.mark.parametrize(
    ("route", "owner", "step"),
    [
        ("enrollments", clips, "read_upload"),
        ("enrollments", clips, "store_sequence"),
        ("enrollments", Work, "finishing"),
        ("searches", clips, "encode"),
        ("searches", Work, "finishing"),
    ],
)
def test_a_withdrawal_that_races_a_job_waits_for_it_and_leaves_nothing(server, study, route, owner, step):
    study.fill("other")
    study.add("Wilhelmina-77")
    fields = {"participant": "Wilhelmina-77"} if route == "enrollments" else {"consent": "form-2"}
    with ThreadPoolExecutor(1) as pool:
        with paused(owner, step) as arrived:
            job = ok(study.send(route, walk(9), wait=0, **fields))
            arrived()
            withdrawal = pool.submit(study.withdraw, "Wilhelmina-77")
            assert study.wait(job["id"])["error"]["code"] == "participant_withdrawn"
            assert not withdrawal.done()
        assert withdrawal.result()["participants"] == 1
    assert files_holding(server.data, "Wilhelmina-77", *traces(walk(9))) == []
    assert not [path for path in server.data.glob("files/studies/*/probes/**/*") if job["id"] in path.name]
    assert study.ranking(walk(9, 1)) == ["other"]


def test_searches_go_on_without_the_person_while_a_slow_erasure_answers_202(tmp_path):
    with serving(tmp_path / "data", erasure_wait_seconds=0.05, sequence_workers=1) as server:
        study = server.study()
        study.fill("a", "b", "c")
        with paused(ShardedGallery, "erase") as arrived:
            response = study.request("DELETE", "/participants/a")
            arrived()
            assert response.status_code == 202
            enrolment = study.enroll("b", walk(2, 1), wait=0)  # It must wait for the gallery, on the only thread.
            eventually(lambda: ok(study.get(f"/jobs/{enrolment['id']}"))["status"] == "running")
            assert study.wait(study.search(walk(1), consent="form-2", wait=0)["id"])["status"] == "succeeded"
            assert len(ranking := study.ranking(walk(1), consent="form-2", top_k=2)) == 2 and "a" not in ranking
            assert refused(study.request("DELETE", f"/jobs/{response.json()['id']}")) == (409, "conflict")
        assert study.wait(response.json()["id"])["result"]["enrollments"] == 1
        assert study.wait(enrolment["id"])["status"] == "succeeded"


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stopped") / "data"
    with serving(folder) as server:
        server.study().fill("Wilhelmina-77", "other")
    return folder


@pytest.mark.parametrize(
    "step",
    [
        "gaitway.storage.ledger.Ledger.append",  # Before the records know of it.
        "gaitway.access.purge.remove_unnamed",
        "gaitway.gallery.edge.EdgeShelf.new_shard",
    ],
)
def test_an_erasure_that_is_killed_midway_ends_after_the_restart(tmp_path, stopped, step):
    subprocess.run(["cp", "-R", stopped, tmp_path / "data"], check=True)  # It keeps sparse files sparse.
    with ServeProcess(tmp_path / "data", command=("-c", KILLED_AFTER, step)) as server:
        with suppress(httpx.TransportError):
            Study(server, "pilot").withdraw("Wilhelmina-77")
        assert server.process.wait(60) == -9
    with serving(tmp_path / "data") as server:
        study = Study(server, "pilot")
        assert study.ranking(walk(1, 1), consent="form-2") == ["other"]
        (job,) = eventually(lambda: ok(study.get("/jobs", kind="erasure", status="succeeded"))["items"])
        assert job["result"]["enrollments"] == 1
        assert files_holding(tmp_path, "Wilhelmina-77", *traces(walk(1))) == []
        assert ok(study.get("/audit/verify"))["ok"]


def test_large_records_lose_every_copy_of_a_pseudonym_without_a_full_rewrite(own, monkeypatch):
    """Page splits and updates leave copies of rows that deleting them does not reach."""
    monkeypatch.setattr(records, "SMALL_BYTES", 0)
    study = own.study()
    names = [f"person-{number * 7919 % 1000:03}-of-many" for number in range(120)]
    for reference in ("short", "a much longer reference " * 6):
        for name in names:
            body = {"consent": {"reference": reference, "expires_on": day(9)}}
            ok(study.request("PUT", f"/participants/{name}", json=body))
    for name in names[::6]:
        study.withdraw(name)
    assert files_holding(own.data, *names[::6]) == []
    assert ok(study.get())["participants"] == 100
    with closing(sqlite3.connect(own.data / "records.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.mark.parametrize("step", ["encode", "finishing"])
def test_a_withdrawal_that_races_a_search_within_its_request_leaves_nothing(server, study, step):
    study.fill("other", "Wilhelmina-77")
    with ThreadPoolExecutor(2) as pool:
        with paused(clips if step == "encode" else Work, step) as arrived:
            search = pool.submit(study.send, "searches", walk(2, 1), consent="form-2")
            arrived()
            withdrawal = pool.submit(study.withdraw, "Wilhelmina-77")
            eventually(lambda: ok(study.get())["participants"] == 1)
        assert refused(search.result()) == (409, "participant_withdrawn")
        assert withdrawal.result()["participants"] == 1
    reference = study.audit(action="participant.put")[-1]["detail"]["consent"]
    assert not list(server.data.glob(f"files/studies/*/probes/{reference}/*"))


def wrongly_enrolled(study, name):
    wrong = study.enroll("other", walk(7), visit=f"{name} in May")["result"]["enrollment"]
    ok(study.request("DELETE", f"/enrollments/{wrong}"))


@pytest.mark.parametrize(
    "slip",
    [
        wrongly_enrolled,
        lambda study, name: study.enroll("other", walk(2), visit=name),  # Refused: it is her walk.
        lambda study, name: study.enroll("other", walk(1), tags=name),  # A duplicate, which keeps its first tags.
        lambda study, name: study.wait(study.search(walk(1, 1), tags=name, wait=0)["id"]),
        lambda study, name: study.run("evaluations", visits=[name]),  # Its error quotes the visit.
    ],
    ids=["enrolment", "refused", "duplicate", "search", "evaluation"],
)
def test_large_records_are_rewritten_whole_if_another_row_once_quoted_the_pseudonym(server, study, monkeypatch, slip):
    """Such a row's bytes can stay in free space, which only a whole rewrite is sure to reach."""
    study.fill("other", "Wilhelmina-77", "unquoted")
    slip(study, "Wilhelmina-77")
    monkeypatch.setattr(records, "SMALL_BYTES", 0)
    wholly, scrub = [], server.service.records.scrub
    monkeypatch.setattr(server.service.records, "scrub", lambda whole: (wholly.append(whole), scrub(whole)))
    study.withdraw("unquoted")
    study.withdraw("Wilhelmina-77")
    assert wholly == [False, True]
    assert files_holding(server.data, "Wilhelmina-77") == []
