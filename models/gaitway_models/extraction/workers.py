"""Run one extractor on each of several devices. A recording that kills its process fails alone."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context
from queue import SimpleQueue
from typing import TypeVar

from gaitway_models.extraction import Extractor, load_extractor
from gaitway_models.parallel import end_with_parent

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

_loaded: list[Extractor] = []  # In a worker's process.


def extract_each(
    work: Callable[[Extractor, Task], Outcome], tasks: Sequence[Task], extractor: str, devices: Sequence[str]
) -> Iterator[tuple[Task, Outcome | None]]:
    """As they finish; None where the process died. A device may be named several times. One means this process."""
    devices = devices[: len(tasks)]
    if len(devices) == 1:
        loaded = load_extractor(extractor, device=devices[0])
        yield from ((task, work(loaded, task)) for task in tasks)
    elif devices:
        yield from _in_processes(work, tasks, extractor, devices)


def _in_processes(
    work: Callable[[Extractor, Task], Outcome], tasks: Sequence[Task], extractor: str, devices: Sequence[str]
) -> Iterator[tuple[Task, Outcome | None]]:
    idle: SimpleQueue[tuple[str, ProcessPoolExecutor]] = SimpleQueue()
    for device in devices:
        idle.put((device, _process()))

    def run(task: Task) -> tuple[Task, Outcome | None]:
        device, process = idle.get()
        try:
            return task, process.submit(_work_with, extractor, device, work, task).result()
        except BrokenProcessPool:
            process = _process()
            return task, None
        finally:
            idle.put((device, process))

    threads = ThreadPoolExecutor(len(devices))
    try:
        yield from (done.result() for done in as_completed([threads.submit(run, task) for task in tasks]))
    finally:
        threads.shutdown(cancel_futures=True)
        while not idle.empty():
            idle.get()[1].shutdown()


def _process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, get_context("spawn"), end_with_parent)  # CUDA does not survive a fork.


def _work_with(extractor: str, device: str, work: Callable[[Extractor, Task], Outcome], task: Task) -> Outcome:
    if not _loaded:
        _loaded.append(load_extractor(extractor, device=device))
    return work(_loaded[0], task)
