"""Claiming jobs on SQLite alone, and on PostgreSQL with Redis. A worker dies by doing nothing more."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from gaitway import clock
from gaitway.jobs import queue
from gaitway.storage.tables import JobRow
from tests.contracts.parts import add_study, down


def submit(service, study, count=1):
    with service.records.write() as session:
        return [queue.add(service, session, study, None, "enrollment", "video", {}).id for _ in range(count)]


def claim(service):
    return queue.claim(service, "video", {})


@pytest.fixture
def outlive_lease(monkeypatch):
    def advance(service):
        later = clock.now() + service.settings.lease_seconds + 1
        monkeypatch.setattr(clock, "now", lambda: later)

    return advance


def test_a_job_wakes_a_worker_only_once_it_is_committed(start):
    service = start()
    study = add_study(service)
    with service.records.write() as session:
        job = queue.add(service, session, study, None, "enrollment", "video", {})
        assert service.waker.wait("video", 0.05) is None
    assert service.waker.wait("video", 60) is not None
    assert claim(service).id == job.id


def test_each_job_goes_to_one_worker(start):
    workers = [start() for _ in range(3)]
    jobs = submit(workers[0], add_study(workers[0]), 30)
    with ThreadPoolExecutor() as pool:
        taken = pool.map(lambda worker: [job.id for job in iter(lambda: claim(worker), None)], workers)
    assert sorted(job for each in taken for job in each) == sorted(jobs)


def test_a_dead_workers_job_is_claimed_again_and_fails_after_three_tries(start, outlive_lease):
    workers = [start() for _ in range(2)]
    [job] = submit(workers[0], add_study(workers[0]))
    leases = set()
    for attempt in range(3):
        claimed = claim(workers[attempt % 2])
        assert (claimed.id, claimed.tries) == (job, attempt + 1)
        assert claim(workers[0]) is None
        leases.add(claimed.lease)
        outlive_lease(workers[0])
    assert len(leases) == 3
    assert claim(workers[1]) is None
    with workers[0].records.read() as session:
        failed = session.get_one(JobRow, job)
    assert (failed.status, failed.error["code"]) == ("failed", "worker_lost")


@pytest.mark.stack
@pytest.mark.parametrize("start", ["stack"], indirect=True)
def test_losing_redis_loses_no_job(start, redis):
    api, worker = start(), start()
    study = add_study(api)
    jobs = submit(api, study)
    with down(redis):
        jobs += submit(api, study)
    assert [claim(worker).id for _ in jobs] == jobs
