import threading

import grpc
import pytest

from gaitway import faults
from gaitway.api.grpc import servicer
from gaitway.api.grpc.messages import refusal as as_status
from gaitway.v1 import gait_pb2 as pb
from gaitway_models.errors import GaitwayError
from tests.grpc.support import Caller, refusal
from tests.service.support import eventually, ok, refused, walk
from tests.support import ROOT

METHODS = list(pb.DESCRIPTOR.services_by_name["GaitService"].methods)
ROUTES = {"Enroll": "enrollments", "Search": "searches", "Verify": "verifications"}
MEGABYTE = bytes(2**20)


def job_count(study):
    return len(ok(study.get("/jobs", limit=1000))["items"])


def opening(caller, **header):
    return pb.SearchRequest(header={"study": caller.study, "consent": "form-1"} | header)


@pytest.fixture(scope="module")
def keys(running):
    study, _ = running
    revoked = study.key()
    ok(study.request("DELETE", f"/keys/{ok(study.get('/keys'))['items'][-1]['id']}"))
    return {
        "none": None,
        "wrong": "gw_wrong",
        "revoked": revoked,
        "foreign": study.server.study("other").key("steward"),
    }


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
def test_every_call_needs_a_key_of_the_study(study, caller, keys, method):
    job = caller.send("Search", walk(1), consent="form-1")

    def attempt(key):
        stranger = Caller(caller.channel, key, study.name)
        if method.client_streaming:
            return refusal(lambda: stranger.send(method.name, walk(1)))
        return refusal(lambda: list(stranger.about(method.name, job.id)))

    assert {name: attempt(key) for name, key in keys.items()} == {
        **dict.fromkeys(("none", "wrong", "revoked"), ("UNAUTHENTICATED", "unauthorized")),
        "foreign": ("NOT_FOUND", "not_found"),
    }
    if not method.client_streaming:
        assert attempt(study.key()) == ("NOT_FOUND", "not_found"), "a job is its sender's"


@pytest.mark.parametrize(
    ("method", "clip", "fields", "status", "code"),
    [
        ("Enroll", walk(5), {"participant": "nobody"}, "NOT_FOUND", "unknown_participant"),
        ("Enroll", walk(5), {"participant": "a/b\0"}, "INVALID_ARGUMENT", "invalid_request"),
        ("Enroll", walk(5), {}, "INVALID_ARGUMENT", "invalid_request"),
        ("Enroll", None, {"participant": "007"}, "INVALID_ARGUMENT", "invalid_request"),
        ("Search", walk(5), {}, "INVALID_ARGUMENT", "consent_required"),
        ("Search", walk(5), {"consent": "form-1", "top_k": 1001}, "INVALID_ARGUMENT", "invalid_request"),
        ("Search", walk(5), {"consent": "form-1", "wait": 601}, "INVALID_ARGUMENT", "invalid_request"),
        ("Search", walk(5), {"consent": "form-1", "start": float("nan")}, "INVALID_ARGUMENT", "invalid_request"),
        ("Search", walk(5), {"consent": "form-1", "target": "left"}, "INVALID_ARGUMENT", "invalid_request"),
        ("Search", None, {"enrollment": "absent"}, "NOT_FOUND", "not_found"),
        ("Verify", walk(5), {"consent": "form-1", "participant": "nobody"}, "NOT_FOUND", "unknown_participant"),
    ],
    ids=lambda value: "clip" if isinstance(value, bytes) else str(value),
)
def test_refusals_have_the_codes_of_rest(study, caller, method, clip, fields, status, code):
    assert refusal(lambda: caller.send(method, clip or b"", **fields)) == (status, code)
    assert refused(study.send(ROUTES[method], clip, **fields))[1] == code


def test_a_job_that_fails_is_an_answer_and_not_an_error(study, caller):
    job = caller.send("Enroll", walk(1), participant="c")
    assert (job.status, job.error.code) == (pb.JOB_STATUS_FAILED, "duplicate_clip")
    assert job.error.context["enrollment"] == ok(study.get("/enrollments", participant="007"))["items"][0]["id"]


def test_a_malformed_stream_starts_no_job(study, caller):
    before, chunk = job_count(study), pb.SearchRequest(chunk=walk(1))
    sizes = [[opening(caller, clip_size=len(walk(1)) + off), chunk] for off in (-1, 1)]
    for messages in ([], [chunk], [opening(caller), chunk, opening(caller)], *sizes):
        assert refusal(caller.stream("Search", messages).result) == ("INVALID_ARGUMENT", "invalid_request")
    assert refusal(lambda: caller.about("GetJob", "\0")) == ("INVALID_ARGUMENT", "invalid_request")
    assert job_count(study) == before


def test_too_large_a_clip_is_refused_before_its_end(caller):
    finished = threading.Event()

    def unending(first, chunks):
        yield first
        yield from [pb.SearchRequest(chunk=MEGABYTE)] * chunks
        finished.wait()

    try:
        for messages in (unending(opening(caller, clip_size=9 * 2**20), 0), unending(opening(caller), 9)):
            assert refusal(caller.stream("Search", messages).result) == ("RESOURCE_EXHAUSTED", "clip_too_large")
    finally:
        finished.set()


def test_a_stream_that_is_cut_never_counts_as_a_whole_clip(study, caller):
    """What has come here is a whole file, so nothing but the transport can tell."""
    before, tries, metrics = job_count(study), 40, study.server.service.metrics.registry

    def left():
        labels = {"method": "gRPC", "route": "/gaitway.v1.GaitService/Search", "status": "499"}
        return metrics.get_sample_value("gaitway_requests_total", labels) or 0

    for number in range(tries):
        sent, cut, earlier = threading.Event(), threading.Event(), left()

        def messages(sent=sent, cut=cut, number=number):
            yield from (opening(caller), pb.SearchRequest(chunk=walk(1)))
            cut.wait(0.002 * number)
            sent.set()
            cut.wait()

        with grpc.insecure_channel(f"127.0.0.1:{study.server.grpc_port}") as channel:
            call = Caller(channel, caller.key, study.name).stream("Search", messages())
            assert sent.wait(60)
            if number % 2:
                call.cancel()
        cut.set()
        if number > tries / 2:  # An earlier one may be cut before the service has seen it.
            eventually(lambda earlier=earlier: left() > earlier or job_count(study) > before)

    oversized = [opening(caller), pb.SearchRequest(chunk=walk(1)), pb.SearchRequest(chunk=MEGABYTE * 5)]
    assert refusal(caller.stream("Search", oversized).result)[0] == "RESOURCE_EXHAUSTED"
    caller.send("Search", walk(1), consent="form-1")
    assert job_count(study) == before + 1
    assert list(study.server.service.scratch.iterdir()) == []


def test_a_stalled_upload_is_given_up(caller, monkeypatch):
    monkeypatch.setattr(servicer, "IDLE_SECONDS", 0.05)
    finished = threading.Event()
    try:
        assert refusal(caller.stream("Search", iter(finished.wait, True)).result) == (
            "INVALID_ARGUMENT",
            "invalid_request",
        )
    finally:
        finished.set()


def test_one_rate_limit_covers_both_transports(start):
    with start(requests_per_minute=20) as (study, caller):
        for _ in range(20):
            study.get(key=caller.key)
        with pytest.raises(grpc.RpcError) as raised:
            caller.send("Search", walk(1), consent="form-1")
    trailer = dict(raised.value.trailing_metadata())
    assert (raised.value.code().name, trailer["gaitway-code"]) == ("RESOURCE_EXHAUSTED", "rate_limited")
    assert 1 <= int(trailer["retry-after"]) <= 60


def test_every_code_of_rest_has_the_documented_status():
    rest, manual = ((ROOT / "docs" / name).read_text() for name in ("api.md", "grpc.md"))
    codes = [code for code in faults._STATUS if f"`{code}`" in rest and code != "method_not_allowed"]
    assert len(codes) > 20
    for code in codes:
        [row] = [
            line for line in manual.splitlines() if line.startswith(f"| `{as_status(GaitwayError(code, ''))[0].name}`")
        ]
        assert str(faults.http_status(code)) in row
