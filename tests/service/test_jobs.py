"""Jobs through kills, outages, backlogs and bad clips."""

import shutil
from contextlib import closing, suppress

import psutil
import pytest

from gaitway.jobs.extracting import ExtractorProcess
from gaitway.jobs.sweep import Sweep
from gaitway.jobs.work import Work
from gaitway.jobs.worker import Workers
from gaitway.settings import Settings
from gaitway.storage.tables import JobRow, StudyRow
from gaitway_models.errors import GaitwayError
from gaitway_models.extraction import ExtractOptions
from tests.service.steering import KILLED_AFTER, paused
from tests.service.support import ServeProcess, Study, eventually, files_holding, ok, serving, walk


def study_row(server):
    with server.service.records.read() as session:
        return session.query(StudyRow).one()


@pytest.mark.parametrize(
    "step",
    [
        "gaitway.gallery.sharded.ShardedGallery.add",  # The point is stored, the record is not.
        "gaitway.jobs.queue._delete_file",  # All is committed, and nobody has been told.
    ],
)
def test_an_acknowledged_job_survives_a_kill_and_takes_effect_once(tmp_path, step):
    data = tmp_path / "data"
    with serving(data, sequence_workers=0) as server:
        study = server.study()
        jobs = []
        for person in range(1, 4):
            study.add(f"p{person}")
            jobs.append(study.enroll(f"p{person}", walk(person), wait=0))
    killed = ServeProcess(data, command=("-c", KILLED_AFTER, step))
    with suppress(AssertionError):  # It may die before it answers.
        killed.start().http.close()
    assert killed.process.wait(60) == -9
    with serving(data) as server:
        study = Study(server, "pilot")
        results = [study.wait(job["id"])["result"] for job in jobs]
        assert [result["duplicate"] for result in results] == [False] * 3
        assert len(study.audit(action="enrollment.run")) == ok(study.get())["enrollments"] == 3
        assert server.service.galleries.open(study_row(server).gallery).count() == 3
        assert [study.ranking(walk(person))[0] for person in range(1, 4)] == ["p1", "p2", "p3"]
        eventually(lambda: not list(data.rglob("*.clip")))


def test_a_job_that_has_lost_three_workers_fails(tmp_path):
    with serving(tmp_path, sequence_workers=0) as server:
        study = server.study()
        study.add("a")
        job = study.enroll("a", walk(1), wait=0)
        with server.service.records.write() as session:
            row = session.get_one(JobRow, job["id"])
            row.status, row.tries, row.lease = "running", 3, "dead"
        Workers(server.service).drain("sequence")
        assert study.wait(job["id"])["error"]["code"] == "worker_lost"


def test_a_cancelled_enrolment_is_never_found_and_its_point_is_swept(tmp_path):
    with serving(tmp_path, sweep_seconds=3600) as server:
        study = server.study()
        study.fill("a")
        study.add("b")
        with paused(Work, "finishing") as arrived:
            job = study.enroll("b", walk(2), wait=0)
            arrived()
            assert ok(study.request("DELETE", f"/jobs/{job['id']}"))["error"]["code"] == "cancelled"
        assert study.ranking(walk(2), top_k=1) == ["a"]
        gallery = server.service.galleries.open(study_row(server).gallery)
        eventually(lambda: Sweep(server.service).run() or gallery.count() == 1)
        assert files_holding(tmp_path, walk(2)[400:464]) == []


def test_a_job_waits_for_a_part_that_is_down(server, study, monkeypatch):
    study.add("a")
    encode, faults = server.service.inference.encode, [GaitwayError("encoder_unavailable", "Down.")]

    def flaky(*args):
        if faults:
            raise faults.pop()
        return encode(*args)

    monkeypatch.setattr(server.service.inference, "encode", flaky)
    assert study.enroll("a", walk(1), tags="kept")["status"] == "succeeded"
    assert not faults


def test_a_backlog_does_not_starve_another_study_or_a_search(tmp_path):
    with serving(tmp_path, sequence_workers=0) as server:
        busy, quiet = server.study("busy"), server.study("quiet")
        busy.add("a")
        quiet.add("a")
        backlog = [(busy, busy.enroll("a", walk(1, number), wait=0)) for number in range(6)]
        searches = [(study, study.search(walk(1), wait=0)) for study in (quiet, busy)]
        Workers(server.service).drain("sequence")
        ends = [[study.wait(job["id"])["finished_at"] for study, job in jobs] for jobs in (searches, backlog)]
        assert max(ends[0]) < min(ends[1])


def test_a_search_with_a_sequence_does_not_wait_for_videos(tmp_path):
    with serving(tmp_path, video_workers=0) as server:
        study = server.study()
        study.fill("a")
        video = study.enroll("a", b"a video", wait=0.05)
        assert study.ranking(walk(1, 1)) == ["a"]
        assert ok(study.get(f"/jobs/{video['id']}"))["status"] == "queued"


def test_a_lost_gallery_answers_nothing_until_it_is_whole_again(tmp_path):
    with serving(tmp_path, study_workers=0) as server:
        study = server.study()
        study.fill("a", "b")
        study.add("c")
        before = study.search(walk(1, 1))["result"]["candidates"]
        shutil.rmtree(tmp_path / "galleries")
        assert study.enroll("c", walk(3))["status"] == "succeeded"
        assert study.search(walk(1, 1))["error"]["code"] == "gallery_unavailable"
        eventually(lambda: ok(study.get())["job"])
        Workers(server.service).drain("study")
        after = study.search(walk(1, 1))["result"]["candidates"]
        assert len(after) == 3
        assert [it["distance"] for it in after if it["participant"] != "c"] == pytest.approx(
            [it["distance"] for it in before]
        )


def test_an_old_copy_of_the_gallery_is_noticed(tmp_path):
    with serving(tmp_path, study_workers=0) as server:
        study = server.study()
        _, second = study.fill("a", "b")
        server.service.galleries.open(study_row(server).gallery).erase(enrollments=[second])
        assert study.search(walk(2))["error"]["code"] == "gallery_unavailable"


def children():
    return [child for child in psutil.Process().children() if "gaitway.jobs.extracting" in child.cmdline()]


def test_a_clip_past_a_limit_or_a_crash_costs_only_its_own_extraction(video):
    settings = Settings()
    extractor, options, others = ExtractorProcess(settings), ExtractOptions(fps=12.5), set(children())

    def refusal(progress=lambda _: None):
        with pytest.raises(GaitwayError) as caught:
            extractor.extract(video(1), options, progress)
        assert not set(children()) - others
        return caught.value

    def crash(share):
        if share:
            (set(children()) - others).pop().kill()

    with closing(extractor):
        assert refusal(crash).code == "unreadable_clip"
        assert len(extractor.extract(video(1), options, lambda _: None).sequence) > 20
    extractor = ExtractorProcess(Settings(extract_seconds=0.001))
    assert "took over" in refusal().detail
    extractor = ExtractorProcess(Settings(extract_memory_mb=20))
    assert "memory" in refusal().detail
