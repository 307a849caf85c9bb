"""The extractor in a child process, so that a bad file costs only its own job."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

import psutil

from gaitway.settings import MEGABYTE, Settings
from gaitway_models.errors import GaitwayError
from gaitway_models.extraction import Extraction, ExtractOptions

MEMORY_MB = {"portable": 4096, "reference": 32768}
LOAD_SECONDS = 3600  # The first use downloads the networks.
POLL_SECONDS = 0.05


class ExtractorProcess:
    """For one thread. It starts with the first clip, and serves the next ones until it has been idle for a while."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._memory_mb = settings.extract_memory_mb or MEMORY_MB[settings.extractor]
        self._child: tuple[subprocess.Popen[bytes], Connection[Any, Any]] | None = None
        self._used = 0.0

    def extract(self, path: Path, options: ExtractOptions, progress: Callable[[float], None]) -> Extraction:
        """`progress` is called many times a second. If it raises, the child is ended."""
        settings = self._settings
        if self._child is None or self._child[0].poll() is not None:
            self._start()
            try:
                self._ask((settings.extractor, settings.pose_models, settings.device), LOAD_SECONDS, progress)
            except GaitwayError as error:
                self.close()
                if error.code == "unreadable_clip":
                    raise GaitwayError("internal_error", "The extractor does not start. Run gaitway doctor.") from None
                raise
        extraction: Extraction = self._ask((path, options), settings.extract_seconds, progress)
        return extraction

    def rest(self) -> None:
        """Give the memory back after a pause in the work."""
        if time.monotonic() - self._used > self._settings.extractor_idle_seconds:
            self.close()

    def close(self) -> None:
        if self._child:
            (process, pipe), self._child = self._child, None
            process.kill()
            process.communicate()
            pipe.close()

    def _start(self) -> None:
        self.close()
        ours, theirs = Pipe()
        secrets = ("GAITWAY_ADMIN_KEY", "GAITWAY_DATABASE", "GAITWAY_REDIS", "GAITWAY_QDRANT", "GAITWAY_KEY", "AWS_")
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                env={name: value for name, value in os.environ.items() if not name.startswith(secrets)},
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=None if self._settings.log_level == "debug" else subprocess.DEVNULL,  # Decoders quote files.
            )
        self._child = process, ours

    def _ask(self, request: object, seconds: float, progress: Callable[[float], None]) -> Any:
        assert self._child
        process, pipe = self._child
        deadline, watched = time.monotonic() + seconds, psutil.Process(process.pid)
        try:
            pipe.send(request)
            while isinstance(answer := pipe.recv() if pipe.poll(POLL_SECONDS) else 0.0, float):
                progress(answer)
                if time.monotonic() > deadline:
                    raise _past_limit(f"took over {seconds:g} s")
                if watched.memory_info().rss > self._memory_mb * MEGABYTE:
                    raise _past_limit(f"needed over {self._memory_mb:,} MB of memory")
        except (EOFError, ConnectionError, psutil.Error):
            self.close()
            detail = "The extractor broke down on this clip. Save it anew as MP4. If all fail, run gaitway doctor."
            raise GaitwayError("unreadable_clip", detail) from None
        except BaseException:
            self.close()
            raise
        finally:
            self._used = time.monotonic()
        if isinstance(answer, GaitwayError):
            raise answer
        return answer


def _past_limit(what: str) -> GaitwayError:
    return GaitwayError("clip_too_large", f"Extraction {what}. Send a shorter or smaller clip, or set start and end.")


def _serve(pipe: "Connection[Any, Any]") -> None:
    """The child's side: a share done is a float, and anything else ends a request."""
    import resource

    from gaitway_models.extraction import load_extractor

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides, or Ctrl-C would fail the clip.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core file would hold the video.
    os.nice(10)  # Requests go first.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        extractor = load_extractor(*pipe.recv())
    except GaitwayError as error:
        pipe.send(error)
        pipe.recv()
        return
    pipe.send(None)
    while True:
        path, options = pipe.recv()
        try:
            pipe.send(extractor.extract(path, options, lambda share: pipe.send(float(share))))
        except GaitwayError as error:
            pipe.send(error)


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
