"""What the gallery's logic needs from Qdrant, be it Edge or a server."""

import hashlib
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

from pydantic import BaseModel, PositiveInt

from gaitway.gallery.projection import Projection, Vector
from gaitway_models.descriptor import Descriptors, Distance

Payload = dict[str, Any]  # "enrollment", "participant" and "tags".
Conditions = Collection[tuple[str, Collection[str]]]  # All must hold: the field has one of these values.
INDEXED_FIELDS = ("participant", "tags")
BATCH_BYTES = 2**19  # Descriptors in one call: Edge holds the GIL throughout, and a server limits a request's size.


class Manifest(BaseModel, frozen=True):
    """What a gallery consists of. Replacing it is the one step that makes a change count."""

    format: Literal[1] = 1
    distance: Distance
    width: PositiveInt
    finished: bool = False
    shards: dict[str, int] = {}  # Each shard's name, and the points that it must hold at least.

    @property
    def projection(self) -> Projection:
        return Projection.of(self.distance, self.width)

    @property
    def batch_size(self) -> int:
        return max(1, min(256, BATCH_BYTES // (4 * self.projection.sizes["descriptor"])))

    def batches(self, ids: list[int]) -> Iterator[list[int]]:
        size = self.batch_size
        return (ids[start : start + size] for start in range(0, len(ids), size))


class Stored(NamedTuple):
    id: int
    payload: Payload
    descriptor: Descriptors  # Flat.


@dataclass(frozen=True)
class Nearest:
    """Points by rising Euclidean distance between one of their vectors and a query's."""

    ids: list[int]
    distances: list[float]
    payloads: list[Payload]


class ShardGone(Exception):
    """An erasure has replaced the shard, or it was lost. The current manifest tells which."""


class Shard(Protocol):
    """Points are only ever added. To remove one, the others are copied to a new shard."""

    gallery: str
    name: str
    interrupted: bool  # A write was cut short, and may have left bytes that belong to no point.

    def count(self) -> int: ...

    def select(self, where: Conditions = (), among: list[int] | None = None) -> list[int]: ...

    def nearest(self, using: Vector, query: list[float], limit: int, where: Conditions) -> Nearest:
        """Without payloads."""

    def rank(self, using: Vector, query: list[float], limit: int, among: list[int]) -> Nearest:
        """With payloads."""

    def fetch(self, ids: list[int]) -> list[Stored]: ...

    def insert(self, points: list[Stored]) -> None: ...

    def flush(self) -> None:
        """Make what was inserted durable."""


class Shelf(Protocol):
    """Where one gallery's manifest and shards lie."""

    shard_size: int  # Points at which a shard counts as full.

    def read(self, for_writing: bool = False) -> tuple[Manifest, list[Shard]]:
        """Raises `GalleryLost` unless every shard is there with all its points."""

    def new_shard(self, manifest: Manifest) -> Shard: ...

    def commit(self, manifest: Manifest) -> None: ...

    def prune(self, keep: Collection[str]) -> None:
        """Delete the other shards, and their bytes."""

    def destroy(self) -> None:
        """Delete the manifest, and then every shard."""


def point_id(enrollment: str) -> int:
    """Qdrant takes only numbers and UUIDs as ids. Never 0, which a server's manifest has."""
    return int.from_bytes(hashlib.blake2b(enrollment.encode(), digest_size=8).digest()) or 1


def tag_hash(tag: str) -> str:
    return hashlib.blake2b(tag.encode(), digest_size=12).hexdigest()


def is_name(name: str) -> bool:
    return re.fullmatch(r"[A-Za-z0-9_-]{1,100}", name) is not None
