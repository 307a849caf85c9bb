"""One Qdrant Edge shard, without a write-ahead log: a log would keep the points that were erased."""

import ctypes
import errno
import json
import mmap
import os
import re
import shutil
import struct
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np
import qdrant_edge as edge

from gaitway.gallery.base import GalleryLost
from gaitway.gallery.projection import DATATYPES, Projection, Vector
from gaitway.gallery.shards import INDEXED_FIELDS, Conditions, Nearest, ShardGone, Stored

DATA_FILES = re.compile(r"chunk_\d+\.mmap|page_\d+\.dat|tracker\.dat|status\.dat")  # They never shrink.
SPARE_BYTES = 16 * 2**20
MAX_MAPPED_BYTES = 48 * 2**20
MAPPED_AROUND_BYTES = 2**16  # Linux maps this much around each page that is read.


class EdgeShard:
    def __init__(self, folder: Path, projection: Projection, engine: edge.EdgeShard) -> None:
        self.gallery, self.name = folder.parent.name, folder.name
        self._folder, self._projection = folder, projection
        self._engine: edge.EdgeShard | None = engine
        self._lock = threading.RLock()
        self._packer = struct.Struct(f"{projection.sizes['descriptor']}f")  # Quicker than NumPy at reading a list.
        self._marker = folder / "writing"
        self.interrupted = self._marker.exists()
        self._inventory: dict[str, int] = {}
        self._mapped_bytes = 0

    @classmethod
    def create(cls, folder: Path, projection: Projection) -> Self:
        _need_space(folder.parent, 0)
        folder.mkdir()
        vectors: dict[str, edge.EdgeVectorParams] = {
            name: edge.EdgeVectorParams(
                size,
                edge.Distance.Euclid,
                datatype=getattr(edge.VectorStorageDatatype, DATATYPES[name]),
                memory=edge.Memory.Cold if name == "descriptor" else edge.Memory.Cached,
            )
            for name, size in projection.sizes.items()
        }
        engine = edge.EdgeShard.create(str(folder), edge.EdgeConfig(vectors, max_search_threads=1, wal_enabled=False))
        for field in INDEXED_FIELDS:
            engine.update(edge.UpdateOperation.create_field_index(field, edge.PayloadSchemaType.Keyword))
        return cls(folder, projection, engine)

    @classmethod
    def load(cls, folder: Path, projection: Projection) -> Self:
        try:
            inventory = json.loads((folder / "inventory.json").read_bytes())
            _check_files(folder, inventory)
            shard = cls(folder, projection, edge.EdgeShard.load(str(folder)))
        except Exception as error:  # Edge has no exception class of its own.
            raise GalleryLost from error
        shard._inventory = inventory
        return shard

    def check_files(self) -> None:
        _check_files(self._folder, self._inventory)

    def count(self) -> int:
        with self._open() as engine:
            return engine.info().points_count

    def select(self, where: Conditions = (), among: list[int] | None = None) -> list[int]:
        with self._open() as engine:
            limit = self.count() + 1 if among is None else len(among) + 1
            request = edge.ScrollRequest(None, limit, _filter(where, among), with_payload=False, with_vector=False)
            records: list[Any] = engine.scroll(request)[0]
        return [record.id for record in records]

    def nearest(self, using: Vector, query: list[float], limit: int, where: Conditions) -> Nearest:
        return self._query(using, query, limit, _filter(where, None), with_payload=False)

    def rank(self, using: Vector, query: list[float], limit: int, among: list[int]) -> Nearest:
        return self._query(using, query, limit, _filter((), among), with_payload=True)

    def fetch(self, ids: list[int]) -> list[Stored]:
        with self._open() as engine:
            records: list[Any] = engine.retrieve(list(ids), with_payload=True, with_vector=["descriptor"])
            self._touched(len(ids) * (self._packer.size + MAPPED_AROUND_BYTES))
        return [
            Stored(each.id, each.payload, np.frombuffer(self._packer.pack(*each.vector["descriptor"]), np.float32))
            for each in records
        ]

    def insert(self, points: list[Stored]) -> None:
        vectors = self._projection.vectors(np.stack([point.descriptor for point in points]))
        rows = [
            edge.Point(point.id, {name: array[row].tolist() for name, array in vectors.items()}, point.payload)
            for row, point in enumerate(points)
        ]
        _need_space(self._folder, 2 * self._packer.size * len(points))
        if not self.interrupted:
            self.interrupted = True  # Until the flush.
            self._marker.touch()
            sync(self._folder)
        with self._open() as engine:
            engine.update(edge.UpdateOperation.upsert_points(rows))
            self._touched(self._packer.size * len(points))

    def flush(self) -> None:
        with self._open() as engine:
            engine.flush()
            files = (path for path in self._folder.glob("segments/**/*.*") if DATA_FILES.fullmatch(path.name))
            inventory = {str(path.relative_to(self._folder)): path.stat().st_size for path in files}
            if inventory != self._inventory:
                replace_file(self._folder / "inventory.json", json.dumps(inventory))
                self._inventory = inventory
            self._marker.unlink(missing_ok=True)
            self.interrupted = False

    def close(self) -> None:
        with self._lock:
            if self._engine is not None:
                self._engine.close()
                self._engine = None

    @contextmanager
    def _open(self) -> Iterator[edge.EdgeShard]:
        with self._lock:
            if self._engine is None:
                raise ShardGone
            yield self._engine

    def _query(
        self, using: Vector, query: list[float], limit: int, only: edge.Filter | None, with_payload: bool
    ) -> Nearest:
        request = edge.QueryRequest(
            limit, query=edge.Query.Nearest(query, using=using), filter=only, with_payload=with_payload
        )
        with self._open() as engine:
            found: list[Any] = engine.query(request)
        payloads = [point.payload for point in found] if with_payload else []
        return Nearest([point.id for point in found], [point.score for point in found], payloads)

    def _touched(self, size: int) -> None:
        self._mapped_bytes += size
        if self._mapped_bytes > MAX_MAPPED_BYTES:
            _unmap_pages(f"/{self.name}/segments/", "/vector_storage-descriptor/")
            self._mapped_bytes = 0


def _unmap_pages(*path_parts: str) -> None:
    """Hand the pages of these mapped files back to the page cache, from where the next read maps them again.

    Otherwise every descriptor that was ever read counts as this process's memory. Nothing is lost, since the
    maps are shared with their files. Reopening the shard would do too, but Edge then empties the page cache.
    """
    if sys.platform == "linux":
        for line in Path("/proc/self/maps").read_text(errors="replace").splitlines():
            if all(part in line for part in path_parts) and line.split()[1].endswith("s"):
                start, end = (int(address, 16) for address in line.split()[0].split("-"))
                ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED)


def replace_file(path: Path, text: str) -> None:
    """Atomically and durably."""
    draft = path.with_suffix(".draft")
    draft.write_text(text)
    sync(draft)
    draft.replace(path)
    sync(path.parent)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _need_space(folder: Path, size: int) -> None:
    """Edge writes through maps of sparse files, where a full disk would end the process with SIGBUS."""
    if shutil.disk_usage(folder).free < size + SPARE_BYTES:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _check_files(folder: Path, inventory: dict[str, int]) -> None:
    """Edge would replace a missing file of vectors with zeros."""
    try:
        if any((folder / name).stat().st_size < size for name, size in inventory.items()):
            raise GalleryLost
    except FileNotFoundError as error:
        raise GalleryLost from error


def _filter(where: Conditions, among: list[int] | None) -> edge.Filter | None:
    must: list[Any] = [edge.FieldCondition(field, match=edge.MatchAny(list(values))) for field, values in where]
    if among is not None:
        must.append(edge.HasIdCondition(set(among)))
    return edge.Filter(must=must) if must else None
