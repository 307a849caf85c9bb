import re
import subprocess
import sys

import grpc
import pytest
from google.protobuf.json_format import MessageToDict
from grpc_health.v1 import health_pb2, health_pb2_grpc

from gaitway.api import grpc as grpc_server
from gaitway.v1 import gait_pb2 as pb
from gaitway_models.simulation import write_video
from tests.grpc.support import grpcurl, grpcurl_search, refusal
from tests.service.support import environment, eventually, ok, walk
from tests.support import ROOT


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    write_video(path := tmp_path_factory.mktemp("video") / "walk.mp4", 9, 0, seconds=3)
    return path.read_bytes()


def as_json(result):
    return MessageToDict(result, always_print_fields_with_no_presence=True, preserving_proto_field_name=True)


def test_a_search_gives_what_rest_gives(study, caller):
    job = caller.send("Search", walk(2, 1), consent="form-1", top_k=2)
    same_job = ok(study.get(f"/jobs/{job.id}"))
    assert (job.status, job.search.decision) == (pb.JOB_STATUS_SUCCEEDED, pb.DECISION_UNCALIBRATED)
    assert job.finished_at.ToJsonString() == same_job["finished_at"].replace("000Z", "Z")
    for field in ("bundle", "candidates", "preview", "timings", "warnings"):
        assert as_json(job.search)[field] == same_job["result"][field]
    assert job.search.quality.frames_used == same_job["result"]["quality"]["frames_used"]
    assert job.search.confidence.explanation == same_job["result"]["confidence"]["explanation"]
    assert as_json(job.search)["candidates"] == study.search(walk(2, 1), top_k=2)["result"]["candidates"]


def test_an_enrolment_can_be_verified_and_searched_with(study, caller):
    study.add("new")
    enrolled = caller.send("Enroll", walk(4), participant="new", visit="may", tags=["shod, coat"], target="").enroll
    stored = ok(study.get(f"/enrollments/{enrolled.enrollment}"))
    assert (stored["participant"], stored["visit"], stored["tags"]) == ("new", "may", ["coat", "shod"])

    verified = caller.send("Verify", walk(4), participant="new", consent="form-1").verify
    assert (verified.enrollment, verified.distance) == (enrolled.enrollment, pytest.approx(0, abs=1e-3))
    others = caller.send("Search", enrollment=enrolled.enrollment).search.candidates
    assert {each.participant for each in others} == {"007", "Zoë", "c"}


def test_both_transports_write_the_same_audit_entries_and_metrics(study, caller):
    def entries(act):
        before = len(study.audit())
        act()
        new = [each for each in study.audit()[before:] if not each["action"].startswith("audit")]
        return [
            (each["action"], each["outcome"], each["key"], each["participants"], set(each["detail"])) for each in new
        ]

    def over_rest():
        study.search(walk(1, 1), key=caller.key)
        study.send("enrollments", walk(5), key=caller.key, participant="nobody")
        study.send("searches", walk(5), key=caller.key, consent="form-1", top_k=0)

    def over_grpc():
        caller.send("Search", walk(1, 1), consent="form-1")
        refusal(lambda: caller.send("Enroll", walk(5), participant="nobody"))
        refusal(lambda: caller.send("Search", walk(5), consent="form-1", top_k=0))

    assert [entry[1] for entry in entries(over_rest)] == ["ok", "ok", "unknown_participant", "invalid_request"]
    assert entries(over_grpc) == entries(over_rest)
    counted = 'gaitway_requests_total{method="gRPC",route="/gaitway.v1.GaitService/Enroll",status="404"}'
    assert counted in study.server.http.get("/metrics").text


def test_a_retry_gets_the_first_job_over_either_transport(study, caller):
    first = caller.send("Search", walk(1, 1), consent="form-1", idempotency_key="once")
    assert caller.send("Search", walk(1, 1), chunk=999, consent="form-1", idempotency_key="once").id == first.id
    assert study.search(walk(1, 1), key=caller.key, headers={"Idempotency-Key": "once"})["id"] == first.id
    changed = refusal(lambda: caller.send("Search", walk(1, 2), consent="form-1", idempotency_key="once"))
    assert changed == ("FAILED_PRECONDITION", "idempotency_conflict")


def test_a_watcher_sees_a_job_cancelled(caller, video):
    job = caller.send("Search", video, consent="form-1", wait=0)
    assert caller.about("GetJob", job.id).job.status == pb.JOB_STATUS_QUEUED
    updates = caller.about("WatchJob", job.id)
    assert next(updates).job == job
    cancelled = caller.about("CancelJob", job.id).job
    assert (cancelled.status, cancelled.error.code) == (pb.JOB_STATUS_FAILED, "cancelled")
    assert [update.job for update in updates] == [cancelled]


def test_a_watcher_whose_key_is_revoked_is_cut_off(study, caller, video):
    leaving = type(caller)(caller.channel, study.key(), study.name)
    updates = leaving.about("WatchJob", leaving.send("Search", video, consent="form-1", wait=0).id)
    next(updates)
    ok(study.request("DELETE", f"/keys/{ok(study.get('/keys'))['items'][-1]['id']}"))
    assert refusal(lambda: next(updates)) == ("UNAUTHENTICATED", "unauthorized")


def test_a_deadline_shortens_the_wait_and_the_id_still_comes(caller, video):
    message = pb.SearchRequest(header={"study": caller.study, "consent": "form-1", "wait": 600}, chunk=video)
    assert caller.stub.Search(iter([message]), metadata=caller.metadata(), timeout=4).job.status == pb.JOB_STATUS_QUEUED


def test_a_job_of_another_kind_has_its_result_as_a_struct(study, caller):
    study.add("leaver")
    receipt = study.withdraw("leaver")
    job = type(caller)(caller.channel, study.server.key, study.name).about("GetJob", receipt["id"]).job
    assert MessageToDict(job.other) == receipt


def test_a_video_is_watched_to_its_end_and_a_stopping_service_lets_watchers_go(start, video):
    with start() as (study, caller):
        study.add("filmed")
        job = caller.send("Enroll", video, chunk=2**16, participant="filmed", clip_size=len(video), wait=0)
        seen = [update.job for update in caller.about("WatchJob", job.id)]
    assert [each.progress for each in seen] == sorted(each.progress for each in seen)
    assert (seen[0].status != pb.JOB_STATUS_SUCCEEDED, seen[-1].status) == (True, pb.JOB_STATUS_SUCCEEDED)
    assert (seen[-1].enroll.quality.view, seen[-1].enroll.extractor.startswith("portable/")) == ("side", True)

    with start(video_workers=0) as (study, caller):
        lasting = type(caller)(grpc.insecure_channel(f"127.0.0.1:{study.server.grpc_port}"), caller.key, study.name)
        updates = lasting.about("WatchJob", caller.send("Search", video, consent="form-1", wait=0).id)
        next(updates)
    assert refusal(lambda: next(updates)) == ("UNAVAILABLE", None)


def test_health_follows_the_parts(start, monkeypatch):
    monkeypatch.setattr(grpc_server, "HEALTH_SECONDS", 0.05)
    with start() as (study, caller):

        def serving(name=""):
            answer = health_pb2_grpc.HealthStub(caller.channel).Check(health_pb2.HealthCheckRequest(service=name))
            return answer.status == health_pb2.HealthCheckResponse.SERVING

        assert (serving(), serving("gaitway.v1.GaitService")) == (True, True)
        files = study.server.data / "files"
        files.rename(files.with_name("moved"))
        files.touch()
        assert eventually(lambda: not serving())
        files.unlink()
        assert eventually(serving)


@pytest.mark.stack
def test_grpcurl_finds_the_services_and_searches(study, caller):
    address = f"127.0.0.1:{study.server.grpc_port}"
    assert {"gaitway.v1.GaitService", "grpc.health.v1.Health"} <= set(grpcurl(address, "", "list").stdout.split())
    assert grpcurl_search(address, caller.key, study.name, "form-1", walk(2))["candidates"][0]["participant"] == "Zoë"


def test_the_python_example_of_the_docs_runs(study, caller, tmp_path):
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "grpc.md").read_text(), re.DOTALL)
    (tmp_path / "walk.mp4").write_bytes(walk(2))
    code = example.replace("50051", str(study.server.grpc_port)).replace("form-2027-01", "form-1")
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment(key=caller.key))
    assert printed.decode().startswith("Zoë ")


def test_a_port_in_use_is_a_clear_error(study, tmp_path):
    variables = environment(data=tmp_path, port=0, grpc_port=study.server.grpc_port)
    done = subprocess.run([sys.executable, "-m", "gaitway", "serve"], env=variables, capture_output=True, timeout=120)
    assert done.returncode != 0
    assert b"change GAITWAY_GRPC_PORT" in done.stderr
    assert b"Traceback" not in done.stderr
