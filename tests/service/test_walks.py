"""Enrolling, searching and verifying."""

import base64
import io
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from gaitway.api.schemas import EnrollResult, SearchResult, VerifyResult
from gaitway_models.bundle import DEFAULT_BUNDLE, Bundle
from gaitway_models.runtime import Encoder
from gaitway_models.sequence import Sequence
from tests.service.support import files_holding, ok, packed, refused, walk


def unpacked(clip):
    return Sequence.load(io.BytesIO(clip))


def test_a_search_gives_each_participant_once_at_the_exact_distance(study):
    study.fill("007", "Zoë", "p 3")
    study.enroll("007", walk(1, 2))
    result = SearchResult(**study.search(walk(2, 1))["result"])

    bundle = Bundle.open(DEFAULT_BUNDLE)
    encoder = Encoder(bundle, threads=1)
    probe, *gallery = (encoder.encode(unpacked(walk(*it))) for it in [(2, 1), (1, 0), (1, 2), (2, 0), (3, 0)])
    first, second, *others = bundle.manifest.distance.by_part(probe, np.array(gallery)).sum(axis=1)
    expected = dict(zip(["007", "Zoë", "p 3"], [min(first, second), *others], strict=True))
    assert [it.participant for it in result.candidates] == sorted(expected, key=expected.get)
    for candidate in result.candidates:
        assert candidate.distance == pytest.approx(expected[candidate.participant], abs=1e-5)
        assert candidate.parts.keys() == set(bundle.manifest.part_groups)
        assert sum(candidate.parts.values()) == pytest.approx(candidate.distance)
    assert (result.decision, result.bundle, result.quality["frames_used"]) == ("uncalibrated", bundle.id, 30)
    assert {"encode", "search"} <= result.timings.keys()


def test_top_k_tags_and_an_enrolment_as_the_probe(study):
    ids = study.fill("a", "b", "c")
    study.enroll("c", walk(3, 1), tags=["coat, indoor", "bag"], visit="May")
    assert len(study.ranking(walk(1, 1), top_k=2)) == 2
    assert study.ranking(walk(1, 1), tags=["bag", "coat"]) == ["c"]
    assert study.ranking(walk(1, 1), tags="hat") == []
    assert sorted(study.ranking(enrollment=ids[0])) == ["b", "c"]
    for wanted in ({"tag": "coat"}, {"visit": "May"}):
        assert [it["tags"] for it in ok(study.get("/enrollments", **wanted))["items"]] == [["bag", "coat", "indoor"]]
    assert ok(study.get("/enrollments", tag="Coat"))["items"] == []
    assert len(ok(study.get("/enrollments", participant="c"))["items"]) == 2


def test_an_empty_study_has_no_candidates(study):
    study.add("a")
    assert study.ranking(walk(1)) == []


def test_a_verification_compares_with_one_person(study):
    study.fill("a", "b")
    study.add("new")
    distances = {it["participant"]: it["distance"] for it in study.search(walk(1, 1))["result"]["candidates"]}
    job = ok(study.send("verifications", walk(1, 1), consent="form-1", participant="b"))
    assert VerifyResult(**job["result"]).distance == pytest.approx(distances["b"])
    job = ok(study.send("verifications", walk(1, 1), consent="form-1", participant="new"))
    assert job["error"]["code"] == "not_enrolled"


def test_nothing_crosses_studies(server, study):
    (theirs,) = server.study("elsewhere").fill("a")
    study.add("b")
    assert study.ranking(walk(1)) == []
    assert refused(study.send("searches", enrollment=theirs)) == (404, "not_found")
    for method, path in [("GET", "enrollments"), ("DELETE", "enrollments"), ("GET", "jobs"), ("DELETE", "jobs")]:
        assert refused(study.request(method, f"/{path}/{theirs}")) == (404, "not_found")


def test_the_same_walk_is_one_enrolment_however_it_is_packed_or_raced(study):
    study.add("a")
    study.add("b")
    plain = io.BytesIO()
    np.savez(plain, **unpacked(walk(1)).arrays, fps=25.0)
    with ThreadPoolExecutor(4) as pool:
        jobs = list(pool.map(lambda clip: study.enroll("a", clip), [walk(1), plain.getvalue()] * 2))
    results = [EnrollResult(**job["result"]) for job in jobs]
    assert len({it.enrollment for it in results}) == 1
    assert sorted(it.duplicate for it in results) == [False, True, True, True]
    assert study.enroll("a", walk(1), visit="other")["result"]["warnings"]
    assert study.enroll("b", walk(1))["error"]["code"] == "duplicate_clip"
    assert ok(study.get())["enrollments"] == 1


def test_an_idempotency_key_returns_the_first_job(study):
    study.add("a")
    headers = {"Idempotency-Key": "once"}
    for send in (lambda: study.enroll("a", walk(1), headers=headers), lambda: study.search(walk(1), headers=headers)):
        assert send()["id"] == send()["id"]
        assert (
            refused(study.send("enrollments", walk(2), participant="a", headers=headers))[1] == "idempotency_conflict"
        )
        headers["Idempotency-Key"] = "twice"


def test_a_job_is_acknowledged_with_202_and_its_location(server, study):
    study.add("a")
    response = study.send("enrollments", walk(1), wait=0, participant="a")
    assert response.status_code == 202
    job = ok(server.http.get(response.headers["Location"], params={"wait": 60}))
    assert (job["status"], job["progress"], job["error"]) == ("succeeded", 1, None)


def test_a_job_is_visible_to_its_sender_and_to_stewards(study):
    study.fill("a")
    sender, colleague, steward = study.key(), study.key(), study.key("steward")
    job = study.search(walk(1, 1), key=sender)["id"]
    for path in (f"/jobs/{job}", f"/jobs/{job}/preview"):
        assert [study.get(path, key).status_code for key in (sender, colleague, steward)] == [200, 404, 200]
    assert [len(ok(study.get("/jobs", key))["items"]) for key in (sender, colleague, steward)] == [1, 0, 2]


def test_previews_show_the_walk(server, study):
    (enrollment,) = study.fill("a")
    probe = ok(server.http.get(study.search(walk(1))["result"]["preview"]))
    assert probe == ok(study.get(f"/enrollments/{enrollment}/preview"))
    bits = np.unpackbits(np.frombuffer(base64.b64decode(probe["silhouettes"]), np.uint8)).reshape(-1, 64, 64)
    assert np.array_equal(bits, unpacked(walk(1)).silhouettes[::2] > 127)
    assert len(base64.b64decode(probe["keypoints"])) == probe["frames"] * 33 * 3


def test_lists_are_paged(study):
    for number in range(5):
        study.add(f"p{number}")
    first = ok(study.get("/participants", limit=3))
    second = ok(study.get("/participants", limit=3, after=first["next"]))
    assert [it["pseudonym"] for it in first["items"] + second["items"]] == [f"p{number}" for number in range(5)]
    assert second["next"] is None


@pytest.mark.parametrize(
    ("clip", "code"),
    [
        (lambda: walk(1)[:-40], "bad_sequence"),
        (lambda: packed(unpacked(walk(1)).take(slice(5))), "too_few_frames"),
        (lambda: packed(Sequence(smpl=unpacked(walk(1)).smpl)), "model_mismatch"),
        (lambda: packed(replace(unpacked(walk(1)), extractor="reference/1")), "model_mismatch"),
    ],
)
def test_a_bad_sequence_fails_its_job_and_leaves_nothing(server, study, clip, code):
    study.add("a")
    assert study.enroll("a", clip())["error"]["code"] == code
    assert study.search(clip())["error"]["code"] == code
    assert not list(server.data.rglob("*.clip"))


@pytest.mark.parametrize(
    "fields",
    [{"top_k": 0}, {"topk": 3}, {"start": 1}, {"enrollment": "abc"}, {"tags": "a\0b"}, {"consent": ["a", "b"]}],
)
def test_a_wrong_field_is_refused_at_once(study, fields):
    study.add("a")
    assert refused(study.send("searches", walk(1), **{"consent": "form-1"} | fields)) == (422, "invalid_request")


def test_a_form_that_is_cut_short_is_refused(server, study):
    study.add("a")
    whole = server.http.build_request("POST", "/", data={"participant": "a"}, files={"clip": walk(1)})
    headers = {"Content-Type": whole.headers["Content-Type"]}
    assert refused(study.request("POST", "/enrollments", content=whole.read()[:-500], headers=headers))[0] == 422


def test_video_is_extracted_and_kept_only_with_consent(server, study, video):
    study.add("kept", scopes=["retain_video"])
    study.add("not")
    for person, pseudonym in enumerate(["kept", "not"], 1):
        result = study.enroll(pseudonym, video(person))["result"]
        assert (result["extractor"].partition("/")[0], result["quality"]["view"]) == ("portable", "side")
    assert study.enroll("not", video(2))["result"]["duplicate"]
    assert study.enroll("not", b"not a video at all")["error"]["code"] == "unreadable_clip"
    nearest = study.search(video(2))["result"]["candidates"][0]
    assert (nearest["participant"], nearest["distance"]) == ("not", pytest.approx(0, abs=1e-4))
    traces = [video(person).read_bytes()[2000:2064] for person in (1, 2)]
    assert [len(files_holding(server.data / "files", trace)) for trace in traces] == [1, 0]
    assert [it["video_retained"] for it in ok(study.get("/enrollments"))["items"]] == [True, False]
    assert refused(study.send("enrollments", video(1), participant="not", target="here"))[1] == "invalid_request"

    study.add("kept", scopes=[])
    receipt = study.wait(ok(study.get("/jobs", kind="erasure"))["items"][0]["id"])["result"]
    assert (receipt["scope"], receipt["videos"]) == ("videos", 1)
    assert files_holding(server.data / "files", traces[0]) == []
    assert "kept" in study.ranking(walk(1))


def test_a_search_gives_the_same_answer_and_audit_entries_at_once_and_through_the_queue(study):
    study.fill("a", "b")
    at_once, queued = study.search(walk(1, 1)), study.wait(study.search(walk(1, 1), wait=0)["id"])
    assert at_once == study.wait(at_once["id"])
    assert at_once["result"]["candidates"] == queued["result"]["candidates"]
    entries = [(it["action"], sorted(it["participants"])) for it in study.audit() if it["action"].startswith("search")]
    assert entries == [("search.create", []), ("search.run", ["a", "b"])] * 2
