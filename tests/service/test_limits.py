"""Quick refusals past each limit, and a full disk."""

import errno
import io
import os
import resource
import socket
import zipfile
from pathlib import Path

import numpy as np
import psutil
import pytest
from sqlalchemy import event

from tests.service.support import ADMIN_KEY, ServeProcess, Study, bearer, ok, refused, serving, walk
from tests.support import require

MEGABYTE = 2**20
FORM = {"Content-Type": "multipart/form-data; boundary=b"}


def form_of(megabytes, start=b""):
    yield b'--b\r\nContent-Disposition: form-data; name="participant"\r\n\r\na\r\n'
    yield b'--b\r\nContent-Disposition: form-data; name="clip"; filename="c"\r\n\r\n' + start
    yield from (bytes(MEGABYTE) for _ in range(megabytes))
    yield b"\r\n--b--\r\n"


def status_before_the_end(study, path, declared, sent=b"", key=ADMIN_KEY):
    """The answer to a request whose body never arrives whole."""
    headers = {"Host": "test", "Content-Length": declared, **FORM, **bearer(key)}
    lines = [f"POST {study.path}{path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
    with socket.create_connection(("127.0.0.1", study.server.http.base_url.port), timeout=60) as connection:
        connection.sendall("\r\n".join(lines).encode() + sent)
        return int(connection.recv(4096).split()[1])


def bomb(megabytes):
    packed, frames = io.BytesIO(), megabytes * 256
    header = {"descr": "|u1", "fortran_order": False, "shape": (frames, 64, 64)}
    with (
        zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("silhouettes.npy", "w") as member,
    ):
        np.lib.format.write_array_header_1_0(member, header)
        member.writelines(bytes(MEGABYTE) for _ in range(megabytes))
    return packed.getvalue()


def test_large_input_is_refused_or_streamed_under_a_memory_cap(tmp_path):
    require(hasattr(resource, "prlimit"), "capping another process's memory needs Linux")
    with ServeProcess(tmp_path / "data", max_upload_mb=300, video_workers=0) as server:
        study = server.study()
        study.fill("a")
        study.search(walk(1))
        process = psutil.Process(server.pid)
        cap = process.memory_info().data + 150 * MEGABYTE
        resource.prlimit(server.pid, resource.RLIMIT_DATA, (cap, cap))

        assert status_before_the_end(study, "/enrollments", 10**12) == 413
        assert status_before_the_end(study, "/exports", 10**9) == 413
        assert status_before_the_end(study, "/enrollments", MEGABYTE, key="wrong") == 401
        assert refused(study.request("POST", "/enrollments", content=form_of(301), headers=FORM))[1] == "clip_too_large"
        assert refused(study.request("POST", "/exports", content=form_of(200)))[1] == "request_too_large"
        assert (
            refused(
                study.request("POST", "/exports", content="[" * 10**6, headers={"Content-Type": "application/json"})
            )[0]
            == 422
        )
        assert study.enroll("a", bomb(300))["error"]["code"] == "clip_too_large"
        assert not list(server.data.rglob("*.clip"))
        accepted = ok(study.request("POST", "/enrollments", content=form_of(200), headers=FORM))
        ok(study.request("DELETE", f"/jobs/{accepted['id']}"))
        assert study.ranking(walk(1, 1)) == ["a"]
        assert not list(Path(server.data, "scratch").iterdir())


@pytest.mark.parametrize("limit", [{"max_clip_seconds": 1}, {"max_clip_pixels": 100 * 100}])
def test_a_video_past_its_limits_is_refused(tmp_path, video, limit):
    with serving(tmp_path, **limit) as server:
        study = server.study()
        study.add("a")
        assert study.enroll("a", video(1))["error"]["code"] == "clip_too_large"


def test_a_full_queue_refuses_its_own_study_only(tmp_path):
    with serving(tmp_path, max_queued_jobs=2, video_workers=0) as server:
        busy, quiet = server.study("busy"), server.study("quiet")
        busy.fill("a")
        quiet.add("a")
        responses = [busy.send("enrollments", b"video %d" % number, wait=0, participant="a") for number in range(3)]
        assert [it.status_code for it in responses] == [202, 202, 429]
        assert (refused(responses[2])[1], int(responses[2].headers["Retry-After"]) > 0) == ("queue_full", True)
        assert status_before_the_end(busy, "/enrollments", 50 * MEGABYTE, b"".join(form_of(2))[:-9]) == 429
        assert len(list(tmp_path.rglob("*.clip"))) == 2
        assert quiet.enroll("a", b"video", wait=0)["status"] == "queued"
        assert busy.ranking(walk(1)) == ["a"]


def test_a_flood_is_refused_by_key_and_cannot_fill_the_audit_trail(tmp_path):
    with serving(tmp_path, requests_per_minute=10, refusals_per_minute=3) as server:
        study = server.study()
        key = study.key()
        responses = [study.get(key=key) for _ in range(15)]
        assert [it.status_code for it in responses] == [200] * 10 + [429] * 5
        assert 0 < int(responses[-1].headers["Retry-After"]) <= 60
        assert [study.get(key="wrong").status_code for _ in range(6)] == [401] * 3 + [429] * 3
        outcomes = [entry["outcome"] for entry in study.audit() if entry["outcome"] != "ok"]
        assert outcomes == ["rate_limited", *["unauthorized"] * 3, "rate_limited"]


def test_a_nearly_full_disk_refuses_clips_and_still_erases(tmp_path):
    with serving(tmp_path) as server:
        server.study().fill("a")
    with serving(tmp_path, min_free_mb=2**30) as server:
        study = Study(server, "pilot")
        assert refused(study.send("enrollments", walk(1, 1), participant="a")) == (507, "disk_full")
        assert study.withdraw("a")["enrollments"] == 1


@pytest.mark.parametrize("writes_left", [0, 2])
def test_a_disk_that_fills_midway_fails_the_job_and_corrupts_nothing(server, study, monkeypatch, writes_left):
    study.fill("a")
    study.add("b")
    fsync, room = os.fsync, iter(range(writes_left))

    def until_full(file):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(file)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", until_full)
        answer = study.send("enrollments", walk(2), participant="b").json()
    assert answer.get("error", answer)["code"] == "disk_full"
    assert not [*server.data.rglob("*.partial"), *server.data.rglob("*.clip")]
    assert not study.enroll("b", walk(2))["result"]["duplicate"]
    assert study.ranking(walk(2)) == ["b", "a"]


def test_records_that_cannot_grow_refuse_clearly_and_recover(tmp_path):
    with serving(tmp_path) as server:
        study = server.study()
        study.fill("a")
        pages = 1  # SQLite takes this to mean its present size.

        @event.listens_for(server.service.records.engine, "checkout")
        def limit(connection, *_):
            connection.execute(f"PRAGMA max_page_count={pages}")

        body = {"purpose": "x" * 4000, "approval": "EC", "ends_on": "2999-01-01", "accept_terms": True}
        responses = [server.http.post("/v1/studies", json=body | {"name": f"s{number}"}) for number in range(5)]
        assert refused(responses[-1]) == (507, "disk_full")
        pages = 10**9
        assert study.ranking(walk(1)) == ["a"]
        assert ok(study.get("/audit/verify"))["ok"]
