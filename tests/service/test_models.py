"""Changing a study's model, and its extractor."""

import io
from dataclasses import replace

import pytest
from sqlalchemy import update

from gaitway.gallery.sharded import ShardedGallery
from gaitway.storage.tables import EnrollmentRow
from gaitway.studies import encoding
from gaitway_models.bundle import DEFAULT_BUNDLE, Bundle
from gaitway_models.sequence import Sequence
from tests.service.steering import add_model, paused, traces, variant_bundle
from tests.service.support import eventually, files_holding, ok, packed, refused, serving, walk


@pytest.fixture(scope="module")
def other(server, tmp_path_factory):
    return add_model(server, variant_bundle(tmp_path_factory.mktemp("other") / "bundle"), name="other")["id"]


def distances(job):
    return {it["participant"]: it["distance"] for it in job["result"]["candidates"]}


def test_searches_use_the_old_gallery_until_one_switch(server, study, other, monkeypatch):
    monkeypatch.setattr(encoding, "BATCH", 1)
    study.fill("a", "b", "Wilhelmina-77")
    before = study.search(walk(1, 1))
    with paused(encoding, "points_of") as arrived:
        changed = ok(study.request("PATCH", json={"model": "other"}))
        arrived()
        assert (changed["model"], changed["next_model"]) == (before["result"]["bundle"], other)
        assert distances(study.search(walk(1, 1))) == distances(before)
        study.withdraw("Wilhelmina-77")
        study.add("late")
        study.enroll("late", walk(4))
    assert study.wait(changed["job"])["result"] == {"bundle": other, "enrollments": 3}

    fresh = server.study("fresh", model="other")
    for pseudonym, person in (("a", 1), ("b", 2), ("late", 4)):
        fresh.add(pseudonym)
        fresh.enroll(pseudonym, walk(person))
    after = study.search(walk(1, 1))
    assert after["result"]["bundle"] == other
    assert distances(after) == pytest.approx(distances(fresh.search(walk(1, 1))), rel=1e-4)
    assert files_holding(server.data, *traces(walk(3))) == []
    eventually(lambda: len(server.service.galleries.names()) == 2)


def test_a_search_and_an_enrolment_that_straddle_the_switch_use_the_new_model(server, study, other):
    study.fill("a")
    study.add("b")
    with (
        paused(ShardedGallery, "search") as searching,
        paused(server.service.inference, "encode", second()) as enrolling,
    ):
        search = study.search(walk(2), wait=0)
        searching()
        enrolment = study.enroll("b", walk(2), wait=0)
        enrolling()
        study.wait(ok(study.request("PATCH", json={"model": other}))["job"])
    assert [study.wait(job["id"])["result"]["bundle"] for job in (search, enrolment)] == [other] * 2
    assert distances(study.search(walk(2)))["b"] == pytest.approx(0, abs=1e-3)


def second():
    calls = iter([False, True])
    return lambda *_: next(calls)


def test_a_cancelled_change_leaves_the_study_as_it_was(study, other):
    study.fill("a")
    with paused(encoding, "points_of") as arrived:
        changed = ok(study.request("PATCH", json={"model": other}))
        arrived()
        assert refused(study.request("DELETE", f"/jobs/{changed['job']}", study.key("steward")))[0] == 403
        ok(study.request("DELETE", f"/jobs/{changed['job']}"))
    assert study.search(walk(1))["result"]["bundle"] == changed["model"]
    assert ok(study.get())["next_model"] is None


def test_a_lapsed_person_is_not_encoded_until_they_renew(study, other, travel):
    study.fill("a", "b")
    study.add("b", days=0)
    travel(1)
    assert study.wait(ok(study.request("PATCH", json={"model": other}))["job"])["result"]["enrollments"] == 1
    study.add("b")
    assert study.ranking(walk(2)) == ["b", "a"]


def test_a_model_that_needs_what_was_not_stored_is_refused_at_once(server, study, tmp_path):
    study.fill("a")
    large = add_model(server, variant_bundle(tmp_path / "large", inputs={"silhouette_size": 128}))["id"]
    assert refused(study.request("PATCH", json={"model": large, "purpose": "New"})) == (422, "model_mismatch")
    assert refused(study.request("PATCH", json={"model": "nothing"})) == (404, "unknown_model")
    assert [ok(study.get())[name] for name in ("purpose", "job")] == ["Tests", None]


def test_a_model_that_cannot_take_video_still_serves_sequences(tmp_path):
    bundle = variant_bundle(tmp_path / "bundle", inputs={"pose_source": "reference"})
    with serving(tmp_path / "data", model=bundle.path) as server:
        study = server.study()
        study.fill("a")
        assert [(it["id"], it["default"], it["takes_video"]) for it in ok(server.http.get("/v1/models"))["items"]] == [
            (bundle.id, True, False)
        ]
        assert refused(study.send("enrollments", b"a video", participant="a")) == (422, "model_mismatch")
        assert study.ranking(walk(1, 1)) == ["a"]


@pytest.mark.parametrize("content", [b"", b"not a zip", b"PK\x05\x06" + bytes(18)])
def test_a_bad_bundle_is_refused(server, content):
    assert refused(server.http.post("/v1/models", files={"bundle": content})) == (422, "bad_bundle")


def test_retained_videos_are_extracted_again_and_the_rest_are_listed(server, study, video):
    study.add("retained", scopes=["retain_video"])
    study.add("unretained")
    first = study.enroll("retained", video(1))["result"]
    with server.service.records.write() as session:
        session.execute(update(EnrollmentRow).filter_by(id=first["enrollment"]).values(extractor="portable/0"))
    assert any("what portable/0 extracted" in it for it in study.enroll("retained", video(1))["result"]["warnings"])
    old = replace(Sequence.load(io.BytesIO(walk(2))), extractor="portable/0")
    study.enroll("unretained", packed(old))
    assert any("different extractors" in it for it in study.search(video(1))["result"]["warnings"])
    stored = set(server.data.rglob(f"{first['enrollment']}*.npz"))

    result = study.run("reextractions")["result"]

    assert (result["extracted"], result["film_again"], result["enrollments"]) == (1, ["unretained"], 2)
    assert result["bundle"] == Bundle.open(DEFAULT_BUNDLE).id
    assert ok(study.get())["extractors"] == {first["extractor"]: 1, "portable/0": 1}
    assert distances(study.search(video(1)))["retained"] == pytest.approx(0, abs=1e-4)
    eventually(lambda: not any(path.exists() for path in stored))
