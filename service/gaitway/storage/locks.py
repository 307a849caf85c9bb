"""Order between the records and the other stores: among threads and, on PostgreSQL, among processes."""

import threading
import time
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import Engine

FILES_LOCK = 0x66696C65
GALLERY_LOCKS = 1


class Locks:
    """Take a gallery's lock before `writing_files`, and both before a write transaction."""

    def __init__(self, postgres: Engine | None, folder: Path) -> None:
        self._postgres = postgres  # With a pool of its own, so that holders can still reach the records.
        self._folder = folder
        self._galleries: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._writers: set[object] = set()
        self._changed = threading.Condition()

    @contextmanager
    def gallery(self, study_id: str, wait: bool = True) -> Iterator[bool]:
        """One writer for each study's galleries. Without `wait`, it yields whether the lock was free."""
        with self._changed:
            local = self._galleries[study_id]
        with ExitStack() as held:
            if got := local.acquire(wait):
                held.callback(local.release)
                while not (got := self._try_among_processes(study_id, held)) and wait:
                    time.sleep(0.02)  # A waiting statement would hold a snapshot, and so hold up an erasure.
            yield got

    def _try_among_processes(self, study_id: str, held: ExitStack) -> bool:
        number = zlib.crc32(study_id.encode()) >> 1
        with ExitStack() as attempt:
            if self._postgres is None:
                try:
                    attempt.enter_context(FileLock(self._folder / f"{number}.lock").acquire(blocking=False))
                except Timeout:
                    return False
            else:
                connection = attempt.enter_context(self._postgres.connect())
                if not connection.exec_driver_sql(
                    f"SELECT pg_try_advisory_xact_lock({GALLERY_LOCKS}, {number})"
                ).scalar():
                    return False
            held.push(attempt.pop_all())
            return True

    @contextmanager
    def writing_files(self) -> Iterator[None]:
        """Hold this from before a file is written until the record that names it is committed."""
        writer = object()
        with self._changed:
            self._writers.add(writer)
        try:
            with ExitStack() as held:
                if self._postgres is not None:
                    connection = held.enter_context(self._postgres.connect())
                    connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock_shared({FILES_LOCK})")
                yield
        finally:
            with self._changed:
                self._writers.remove(writer)
                self._changed.notify_all()

    def await_file_writers(self) -> None:
        """After this, a file that existed before the call is either named by a record or abandoned."""
        with self._changed:
            earlier = set(self._writers)
            self._changed.wait_for(lambda: earlier.isdisjoint(self._writers))
        if self._postgres is not None:
            with self._postgres.connect() as connection:
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({FILES_LOCK})")

    def close(self) -> None:
        if self._postgres is not None:
            self._postgres.dispose()
