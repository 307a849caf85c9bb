"""Searching a folder for bytes that should have been erased."""

import errno
import os


def files_holding(folder, needles):
    """The files below `folder` that hold any of these byte strings."""
    return [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file() and any(needle in piece for piece in _written_pieces(path) for needle in needles)
    ]


def _written_pieces(path):
    """Qdrant's files are large and nearly all holes. A needle may begin or end with zeros that lie in one."""
    with path.open("rb", buffering=0) as file:
        end = 0
        while True:
            try:
                start = file.seek(end, os.SEEK_DATA)
            except OSError as error:
                if error.errno == errno.ENXIO:
                    return
                raise
            end = file.seek(start, os.SEEK_HOLE)
            yield bytes(8) + os.pread(file.fileno(), end - start, start) + bytes(8)


def traces_of(point):
    """An enrolment's id, its participant's, and the start of its descriptor."""
    return [point.enrollment.encode(), point.participant.encode(), point.descriptor.tobytes()[:32]]
