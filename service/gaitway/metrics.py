"""Prometheus metrics. Labels are route templates, codes and kinds: never a person, a study, a file or a key."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import exc, func, or_, select
from sqlalchemy.orm import Session

from gaitway import clock
from gaitway.access.consent import GRACE_DAYS
from gaitway.jobs.waking import Lane
from gaitway.storage.layout import UNFINISHED
from gaitway.storage.records import Records
from gaitway.storage.tables import JobRow, ParticipantRow, StudyRow

BUCKETS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)
SLOW_ERASURE_SECONDS = 600


class Metrics:
    def __init__(self, records: Records) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(_RecordGauges(records))
        self.requests = Counter("gaitway_requests", "Answered.", ["method", "route", "status"], registry=registry)
        self.request_seconds = Histogram(
            "gaitway_request_seconds", "With any ?wait.", ["method", "route"], buckets=BUCKETS, registry=registry
        )
        self.refusals = Counter("gaitway_refusals", "Refused calls and failed jobs.", ["code"], registry=registry)
        self.jobs = Counter("gaitway_jobs", "Ended in this process.", ["kind", "status"], registry=registry)
        self.part_up = Gauge("gaitway_part_up", "Whether a part answered its last check.", ["part"], registry=registry)
        self.stage_seconds = Histogram(
            "gaitway_stage_seconds", "Time in a stage of a job.", ["stage"], buckets=BUCKETS, registry=registry
        )

    def request(self, method: str, route: str, status: int, seconds: float) -> None:
        self.requests.labels(method, route, status).inc()
        self.request_seconds.labels(method, route).observe(seconds)

    @contextmanager
    def stage(self, name: str, timings: dict[str, float]) -> Iterator[None]:
        began = time.perf_counter()
        try:
            yield
        finally:
            seconds = time.perf_counter() - began
            timings[name] = round(timings.get(name, 0) + seconds, 6)
            self.stage_seconds.labels(name).observe(seconds)


class _RecordGauges(Collector):
    """Read at each scrape, so every process reports the same values."""

    def __init__(self, records: Records) -> None:
        self._records = records

    def collect(self) -> list[GaugeMetricFamily]:
        gauges = []
        with suppress(exc.SQLAlchemyError), self._records.read() as session:
            gauges = [*_queue_gauges(session), *_study_gauges(session)]
        return [*gauges, GaugeMetricFamily("gaitway_records_up", "Whether the records answer.", value=bool(gauges))]


def _queue_gauges(session: Session) -> Iterator[GaugeMetricFamily]:
    depth = GaugeMetricFamily("gaitway_queue_depth", "Jobs waiting.", labels=["lane"])
    age = GaugeMetricFamily("gaitway_queue_age_seconds", "The age of the oldest waiting job.", labels=["lane"])
    running = GaugeMetricFamily("gaitway_jobs_running", "Jobs at work.", labels=["lane"])
    query = select(JobRow.lane, JobRow.status, func.count(), func.min(JobRow.created_at))
    rows = session.execute(query.where(JobRow.status.in_(UNFINISHED)).group_by(JobRow.lane, JobRow.status))
    found = {(lane, status): (count, clock.now() - oldest) for lane, status, count, oldest in rows}
    for lane in get_args(Lane):
        count, seconds = found.get((lane, "queued"), (0, 0))
        depth.add_metric([lane], count)
        age.add_metric([lane], seconds)
        running.add_metric([lane], found.get((lane, "running"), (0, 0))[0])
    yield from (depth, age, running)


def _study_gauges(session: Session) -> Iterator[GaugeMetricFamily]:
    size = session.scalar(select(func.sum(StudyRow.indexed))) or 0
    yield GaugeMetricFamily("gaitway_gallery_size", "Enrolments in all galleries.", value=float(size))
    limit = clock.today() - timedelta(GRACE_DAYS + 2)
    lapsed = select(func.count()).select_from(ParticipantRow).join(StudyRow)
    lapsed = lapsed.where(or_(ParticipantRow.expires_on < limit, StudyRow.ends_on < limit))
    slow = select(func.count()).where(
        JobRow.status.in_(UNFINISHED), JobRow.lane == "erasure", JobRow.created_at < clock.now() - SLOW_ERASURE_SECONDS
    )
    yield GaugeMetricFamily(
        "gaitway_overdue_erasures",
        "People kept past their day of erasure, and erasures unfinished after ten minutes.",
        value=session.execute(lapsed).scalar_one() + session.execute(slow).scalar_one(),
    )
