"""Retries and errors, against scripted answers: a real service does not fail on cue."""

import io
import pickle

import httpx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gaitway import Client, faults
from gaitway.client import (
    AccessError,
    BusyError,
    ClipError,
    ConsentError,
    JobError,
    RequestError,
    UnavailableError,
    WaitTimeout,
)
from gaitway.client.errors import ApiError

RESULT = {"bundle": "b", "extractor": None, "quality": {}, "enrollment": "e", "participant": "p", "duplicate": False}


def job(status="succeeded", **fields):
    times = {"created_at": "2030-01-01T00:00:00Z", "finished_at": None, "expires_at": None}
    body = {"id": "j", "kind": "enrollment", "status": status, "progress": 0, "result": RESULT, "error": None}
    return httpx.Response(200, json=body | times | fields)


def problem(status, code, **headers):
    return httpx.Response(status, json={"title": "", "status": status, "code": code, "detail": "Why."}, headers=headers)


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr("tenacity.nap.time.sleep", taken.append)
    return taken


def scripted(*answers, **options):
    """A study whose requests get these answers in turn, the last for ever; and the requests."""
    requests = []

    def answer(request):
        requests.append(request)
        planned = answers[min(len(requests), len(answers)) - 1]
        if isinstance(planned, Exception):
            raise planned
        return httpx.Response(planned.status_code, headers=planned.headers, content=planned.content)

    return Client("http://127.0.0.1", "key", transport=httpx.MockTransport(answer), **options).study("s"), requests


def test_a_retry_sends_the_whole_clip_under_the_same_key_and_never_its_name(tmp_path, pauses):
    (clip := tmp_path / "Real Name.mp4").write_bytes(b"the frames")
    study, requests = scripted(problem(429, "queue_full", **{"Retry-After": "7"}), httpx.ReadError("cut"), job())
    assert study.enroll("p", clip).enrollment == "e"
    assert len(requests) == 3
    assert len({request.headers["Idempotency-Key"] for request in requests}) == 1
    assert all(b"the frames" in request.content and b"Real Name" not in request.content for request in requests)
    assert pauses[0] == 7


def test_a_stream_that_cannot_rewind_is_sent_whole_again(pauses):
    class Pipe(io.BytesIO):
        def seekable(self):
            return False

    study, requests = scripted(problem(503, "encoder_unavailable"), job())
    study.enroll("p", Pipe(b"the frames"))
    assert b"the frames" in requests[1].content


def test_a_request_that_may_have_taken_effect_is_not_repeated(pauses):
    study, requests = scripted(httpx.ReadTimeout("silence"))
    with pytest.raises(UnavailableError, match="may have taken effect"):
        study.create_key("somebody", role="researcher", expires_on="2099-01-01")
    assert len(requests) == 1


def test_patience_runs_out(pauses):
    study, _ = scripted(problem(429, "rate_limited", **{"Retry-After": "4"}), patience=10)
    with pytest.raises(BusyError):
        study.info()
    assert pauses == [4, 4]


def test_a_service_that_never_answered_is_given_up_soon(pauses):
    study, requests = scripted(httpx.ConnectError("refused"))
    with pytest.raises(UnavailableError, match="gaitway serve"):
        study.info()
    assert len(requests) == 3


@pytest.mark.parametrize(
    ("answer", "family", "code"),
    [
        (problem(409, "consent_expired"), ConsentError, "consent_expired"),
        (problem(403, "a_later_code"), AccessError, "a_later_code"),
        (job("failed", error={"code": "no_person", "detail": "Why."}), ClipError, "no_person"),
        (job("failed", error={"code": "a_later_code", "detail": "Why."}), JobError, "a_later_code"),
        (httpx.Response(413, text="<html>"), ClipError, "clip_too_large"),
        (httpx.Response(200, text="<html>"), UnavailableError, "bad_response"),
        (httpx.Response(302, headers={"Location": "/login"}), UnavailableError, "bad_response"),
    ],
)
def test_each_answer_raises_its_family(answer, family, code):
    with pytest.raises(family) as caught:
        scripted(answer)[0].enroll("p", b"clip")
    assert pickle.loads(pickle.dumps(caught.value)).code == code


def test_each_code_of_the_service_has_one_family():
    known = [code for family in ApiError.__subclasses__() for code in family.codes]
    assert len(known) == len(set(known))
    assert set(faults._STATUS) - {"method_not_allowed"} <= set(known)


def test_a_wait_that_times_out_can_be_taken_up_again():
    pending = scripted(job("queued"), job("running"), job())[0].submit_enroll("p", b"clip")
    with pytest.raises(WaitTimeout):
        pending.wait(timeout=0)
    assert pending.wait().enrollment == "e"


@given(st.text(max_size=8) | st.sampled_from(["..", ".", "a/..", "%2e%2e", "a?b", "a#b", "..\\"]))
def test_a_pseudonym_never_leads_to_another_route(pseudonym):
    study, requests = scripted(problem(422, "invalid_request"))
    with pytest.raises(RequestError):
        study.withdraw(pseudonym)
    assert [request.url.path for request in requests] in ([], [f"/v1/studies/s/participants/{pseudonym}"])


def test_mistakes_are_caught_before_anything_is_sent(tmp_path):
    study, requests = scripted(job())
    with pytest.raises(ClipError, match="Send video as a file"):
        study.enroll("p", np.zeros((30, 48, 64, 3), np.uint8))
    with pytest.raises(ClipError, match="no silhouette\\."):
        study.enroll("p", {"silhouette": np.zeros((30, 64, 64), np.uint8)})
    with pytest.raises(RequestError, match="is empty"):
        study.export("sequences", tmp_path / "all.zip", participants=[])
    with pytest.raises(RequestError):
        study.download("/elsewhere", tmp_path / "file")
    with pytest.raises(RequestError, match="GAITWAY_URL"):
        Client("127.0.0.1:8000")
    assert not requests


def test_a_failed_download_leaves_the_earlier_file(tmp_path):
    (out := tmp_path / "audit.csv").write_text("earlier")
    with pytest.raises(AccessError):
        scripted(problem(403, "forbidden"))[0].export_audit(out)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
