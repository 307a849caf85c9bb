"""A clip on its way in. It has no name on disk until its job is recorded, so a kill leaves nothing behind."""

import hashlib
import tempfile
from contextlib import suppress
from typing import IO, Self

from gaitway.access.guard import Call
from gaitway.jobs import queue
from gaitway.jobs.waking import Lane
from gaitway.settings import MEGABYTE
from gaitway_models.errors import GaitwayError

IN_MEMORY_BYTES = MEGABYTE
_SPACE_CHECK_BYTES = 16 * MEGABYTE
_NUMPY_MAGIC = (b"PK\x03\x04", b"PK\x05\x06", b"\x93NUM")


def too_large(call: Call) -> GaitwayError:
    limit = call.service.settings.max_upload_mb
    return GaitwayError("clip_too_large", f"The upload is over {limit:,} MB. Trim the clip, or save it smaller.")


class Upload:
    """Refuses as soon as a limit is passed. `size` is what the sender declared."""

    def __init__(self, call: Call, size: int | None = None) -> None:
        self._call, self._declared = call, size or 0
        self._limit = call.service.settings.max_upload_mb * MEGABYTE
        if self._declared > self._limit:
            raise too_large(call)
        self.size = 0
        folder = str(call.service.scratch)
        self.file: IO[bytes] = tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES, dir=folder)  # noqa: SIM115
        self._hash = hashlib.sha256()
        self._head = b""
        self._next_check = IN_MEMORY_BYTES

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):  # Closing flushes, which a full disk refuses.
            self.file.close()

    def write(self, chunk: bytes) -> None:
        self._head += chunk[: 4 - len(self._head)]
        self.size += len(chunk)
        if self.size > self._limit:
            raise too_large(self._call)
        if self.size > self._next_check:
            self._next_check = self.size + _SPACE_CHECK_BYTES
            self._require_room()
        self._hash.update(chunk)
        self.file.write(chunk)

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()

    @property
    def lane(self) -> Lane:
        """By its first bytes, since a file's name is never read."""
        return "sequence" if self._head in _NUMPY_MAGIC else "video"

    def _require_room(self) -> None:
        service = self._call.service
        service.require_space(max(self._declared - self.size, 0))
        if self._call.scope:
            with service.records.read() as session:
                queue.require_room(service, session, self._call.scope.id, self.lane)
