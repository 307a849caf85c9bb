"""Which clips this user has enrolled from this machine, so that a second run need not upload them again."""

import hashlib
import json

from platformdirs import user_cache_path

from gaitway.api.schemas import Study
from gaitway.roster.plan import Walk


class Journal:
    """Hashes and enrolment ids, without pseudonyms or file names. It is a hint: losing it costs only the uploads."""

    def __init__(self, study: Study) -> None:
        self._path = user_cache_path("gaitway") / "enrolled" / _hash(study.name, study.created_at)
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        lines = self._path.read_text(errors="replace").splitlines() if self._path.exists() else []
        self._enrollments = dict(parts for line in lines if len(parts := line.split()) == 2)

    def enrollment(self, fingerprint: str) -> str | None:
        return self._enrollments.get(fingerprint)

    def record(self, fingerprint: str, enrollment: str) -> None:
        with self._path.open("a") as stream:
            stream.write(f"\n{fingerprint} {enrollment}")  # The break comes first, to end a line that was cut short.


def fingerprint(walk: Walk) -> str:
    """Changes when the file, or the part of it that is meant, does."""
    status, request = walk.clip.stat(), walk.request
    return _hash(walk.clip.absolute(), status.st_size, status.st_mtime_ns, request.target, request.start, request.end)


def _hash(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:32]
