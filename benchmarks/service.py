"""What the service itself costs: start-up, idle memory, and a search's time beyond encoding and scanning."""

import io
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import grpc
import psutil

from benchmarks.harness import Result, run_stage
from benchmarks.running import CONSENT, Running, new_study, running_service
from gaitway.client import JobError, StudyClient
from gaitway.v1 import gait_pb2, gait_pb2_grpc
from gaitway_models.simulation import simulate_sequence, write_video

Search = Callable[[bytes], Mapping[str, float]]  # From a sequence file to the result's timings.

PEOPLE = 50
VIDEO_CLIENTS = 32
WARM_UP = 10
NOT_OVERHEAD = ("encode", "search")
READY_SECONDS, IDLE_MB, OVERHEAD_MS, UNDER_LOAD = 3, 400, 15, 2


def measure(quick: bool) -> Iterator[Result]:
    """The service's own costs."""
    count = 30 if quick else 150
    probes = [_sequence_file(number % PEOPLE, 1 + number // PEOPLE) for number in range(WARM_UP + count)]
    with running_service() as service, grpc.insecure_channel(service.grpc_address) as channel:
        ready = service.ready_seconds
        yield Result("Ready, from a new data folder", f"{ready:.2f} s", f"{READY_SECONDS} s", ready <= READY_SECONDS)
        yield _memory("Memory when idle, all processes", service)
        study = new_study(service.client, [f"p{number}" for number in range(PEOPLE)])
        for number in range(PEOPLE):
            study.enroll(f"p{number}", _sequence_file(number, 0))
        searches: dict[str, Search] = {
            "REST": lambda clip: study.search(clip, consent=CONSENT).timings,
            "gRPC": _over_grpc(channel, service.key, study.name),
        }
        alone = {name: _overhead(search, probes) for name, search in searches.items()}
        for name, (median, words) in alone.items():
            work = f"Overhead of a search with a sequence file, {name}"
            yield Result(work, words, f"{OVERHEAD_MS} ms", median <= OVERHEAD_MS)
        yield _memory("Memory when idle after those searches", service)
        with _queued_on_video(study):
            for name, search in searches.items():
                median, words = _overhead(search, probes)
                ratio = median / alone[name][0]
                work = f"The same with {VIDEO_CLIENTS} clients queued on video jobs, {name}"
                yield Result(work, f"{words}: {ratio:.2f}x the median alone", f"{UNDER_LOAD}x", ratio <= UNDER_LOAD)


def _sequence_file(person: int, walk: int) -> bytes:
    packed = io.BytesIO()
    simulate_sequence(person, walk, frames=60).save(packed)
    return packed.getvalue()


def _memory(work: str, service: Running) -> Result:
    time.sleep(2)  # For whatever loads in the background.
    process = psutil.Process(service.pid)
    megabytes = sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]) / 2**20
    return Result(work, f"{megabytes:.0f} MB resident", f"{IDLE_MB} MB", megabytes <= IDLE_MB)


def _over_grpc(channel: grpc.Channel, key: str, study: str) -> Search:
    stub = gait_pb2_grpc.GaitServiceStub(channel)
    header = gait_pb2.SearchHeader(study=study, consent=CONSENT, wait=60)

    def search(clip: bytes) -> Mapping[str, float]:
        messages = iter([gait_pb2.SearchRequest(header=header, chunk=clip)])
        job = stub.Search(messages, metadata=[("authorization", f"Bearer {key}")]).job
        assert job.search.candidates, job.error
        return dict(job.search.timings)

    return search


def _overhead(search: Search, probes: list[bytes]) -> tuple[float, str]:
    """The median milliseconds that the caller waits beyond encoding and scanning, and the same in words."""
    overheads, totals = [], []
    for probe in probes:
        started = time.perf_counter()
        timings = search(probe)
        totals.append(1e3 * (time.perf_counter() - started))
        overheads.append(totals[-1] - 1e3 * sum(timings[stage] for stage in NOT_OVERHEAD))
    median, total = (statistics.median(values[WARM_UP:]) for values in (overheads, totals))
    tail = statistics.quantiles(overheads[WARM_UP:], n=20)[-1]
    return median, f"median {median:.1f} ms of {total:.1f} ms, 95th percentile {tail:.1f} ms"


@contextmanager
def _queued_on_video(study: StudyClient) -> Iterator[None]:
    """Each client sends a video, holds its connection until the result comes, and sends it again."""
    stop = threading.Event()

    def unfinished() -> list[str]:
        return [job.id for status in ("queued", "running") for job in study.jobs(status=status)]

    def keep_searching(video: Path) -> None:
        while not stop.is_set():
            with suppress(JobError):  # Cancelled at the end.
                study.search(video, consent=CONSENT)

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(VIDEO_CLIENTS) as pool:
        write_video(video := Path(folder) / "walk.mp4", 0, 99)
        study.search(video, consent=CONSENT)  # Loads the extractor.
        clients = [pool.submit(keep_searching, video) for _ in range(VIDEO_CLIENTS)]
        try:
            while len(unfinished()) < VIDEO_CLIENTS and not any(client.done() for client in clients):
                time.sleep(0.1)
            yield
        finally:
            stop.set()
            for job in unfinished():
                study.cancel(job)
        for client in clients:
            client.result()


if __name__ == "__main__":
    run_stage(measure)
