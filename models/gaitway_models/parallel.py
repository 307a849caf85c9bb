"""Spread work over the processor's cores."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from typing import TypeVar

from threadpoolctl import threadpool_limits

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def parallel_map(
    work: Callable[[Task], Outcome], tasks: Sequence[Task], workers: int | None = None
) -> Iterator[Outcome]:
    """Outcomes in the order of the tasks. One worker means this process."""
    workers = min(workers or usable_cores(), len(tasks))
    if workers <= 1:
        yield from map(work, tasks)
        return
    pool = ProcessPoolExecutor(workers, initializer=end_with_parent)
    try:
        yield from pool.map(work, tasks, chunksize=min(max(len(tasks) // (64 * workers), 1), 32))
    finally:
        pool.shutdown(cancel_futures=True)


@cache
def use_one_thread() -> None:
    """For a worker among as many as there are cores."""
    import cv2

    cv2.setNumThreads(0)  # With 1, a forked worker would wait for ever to join its parent's threads.
    threadpool_limits(1)


def end_with_parent() -> None:
    """A pool's workers would otherwise wait for ever after `kill -9` of their parent."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
