"""What the service asks of a gallery. Everything blocks, and may be called from any thread.

Across processes, the caller lets one writer at a time change a gallery. Readers never wait for a writer.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Protocol

from gaitway_models.descriptor import Descriptors, Distance
from gaitway_models.errors import GaitwayError


class GalleryLost(GaitwayError):
    """The gallery is missing, damaged or still being filled. Drop it and build it again from the records."""

    def __init__(self) -> None:
        super().__init__("gallery_unavailable", "The study's gallery is being rebuilt. Try again shortly.")

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()


def unreachable() -> GaitwayError:
    """The server does not answer. Nothing is lost: try again later, and do not rebuild."""
    return GaitwayError("gallery_unavailable", "The gallery's server cannot be reached. Try again shortly.")


@dataclass(frozen=True)
class Point:
    """One enrolment. Both ids are opaque, never pseudonyms; tags are stored as hashes."""

    enrollment: str
    participant: str
    descriptor: Descriptors
    tags: Collection[str] = ()


@dataclass(frozen=True)
class Scope:
    """The enrolments that a search may return: those that meet every condition."""

    tags: Collection[str] = ()  # An enrolment needs all of them.
    participant: str | None = None  # For a verification.
    without_participants: Collection[str] = ()  # Those with no live consent.
    without_enrollments: Collection[str] = ()  # The probe itself.


EVERYONE = Scope()


@dataclass(frozen=True)
class Hit:
    participant: str
    enrollment: str
    distance: float
    by_part: tuple[float, ...]  # Each part's share; they add up to the distance.


class Gallery(Protocol):
    """One study's descriptors under one bundle. Every write is on disk when it returns, and safe to repeat."""

    def add(self, points: Iterable[Point]) -> None:
        """Store these enrolments. One that is already there stays as it is."""

    def erase(self, *, participants: Collection[str] = (), enrollments: Collection[str] = ()) -> None:
        """Remove these, leaving none of their bytes. Much quicker with many at once than one by one."""

    def finish(self) -> None:
        """Declare a new gallery whole. Until then it takes writes, but `search` and `descriptors` refuse."""

    def search(self, probe: Descriptors, top_k: int = 10, scope: Scope = EVERYONE) -> list[Hit]:
        """The nearest enrolment of each of the `top_k` nearest participants, nearest first."""

    def descriptors(self, enrollments: Collection[str]) -> dict[str, Descriptors]:
        """The stored descriptors of those enrolments that are here."""

    def count(self) -> int:
        """How many enrolments are here. Fewer than the records name means that an old copy was put back."""


class Galleries(Protocol):
    """All galleries. A name is opaque: 1 to 100 letters, digits, hyphens and underscores.

    `open`, and every method of a gallery, raise `GalleryLost` when it is missing or has lost points.
    """

    def create(self, name: str, distance: Distance, width: int) -> Gallery:
        """An empty, unfinished gallery, in place of any that has this name."""

    def open(self, name: str) -> Gallery:
        """Cheap: call it for each use."""

    def drop(self, name: str) -> None:
        """Remove the gallery and all its bytes, if there are any."""

    def names(self) -> set[str]:
        """Every name under which something is stored, whole or not."""

    def check(self) -> None:
        """Raise `gallery_unavailable` unless the store answers."""

    def close(self) -> None: ...
