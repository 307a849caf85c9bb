"""One Qdrant Edge shard, without a write-ahead log: a log would keep the points that were erased."""

import errno
import json
import os
import re
import shutil
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np
import qdrant_edge as edge

from gaitway.gallery.base import GalleryLost
from gaitway.gallery.edge_files import DescriptorFiles
from gaitway.gallery.projection import DATATYPES, Projection, Vector
from gaitway.gallery.shards import INDEXED_FIELDS, Conditions, Nearest, ShardGone, Stored
from gaitway_models.descriptor import Descriptors

DATA_FILES = re.compile(r"chunk_\d+\.mmap|page_\d+\.dat|tracker\.dat|status\.dat")  # They never shrink.
SPARE_BYTES = 16 * 2**20


class EdgeShard:
    def __init__(self, folder: Path, projection: Projection, engine: edge.EdgeShard) -> None:
        self.gallery, self.name = folder.parent.name, folder.name
        self._folder, self._projection = folder, projection
        self._engine: edge.EdgeShard | None = engine
        self._lock = threading.RLock()
        self._marker = folder / "writing"
        self.interrupted = self._marker.exists()
        self._inventory: dict[str, int] = {}
        self._files = DescriptorFiles(folder, 4 * projection.sizes["descriptor"])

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
            records: list[Any] = engine.retrieve(list(ids), with_payload=True, with_vector=False)
        payloads = [record.payload for record in records]
        contents = self._files.read([payload.get("row", 0) for payload in payloads])
        return [
            Stored(record.id, payload, np.frombuffer(content, np.float32))
            if zlib.crc32(content) == payload.get("crc")
            else Stored(record.id, payload, self._retrieve(record.id))
            for record, payload, content in zip(records, payloads, contents, strict=True)
        ]

    def insert(self, points: list[Stored]) -> None:
        vectors = self._projection.vectors(np.stack([point.descriptor for point in points]))
        _need_space(self._folder, 2 * vectors["descriptor"].nbytes)
        if not self.interrupted:
            self.interrupted = True  # Until the flush.
            self._marker.touch()
            sync(self._folder)
        first = self.count()
        for number, point in enumerate(points):  # One by one, since Edge shuffles a batch and the rows must be known.
            values: dict[str, Any] = {name: array[number].tolist() for name, array in vectors.items()}
            place = {"row": first + number, "crc": zlib.crc32(point.descriptor.tobytes())}
            added = edge.Point(point.id, values, point.payload | place)
            with self._open() as engine:
                engine.update(edge.UpdateOperation.upsert_points([added]))
                self._files.mapped()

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

    def _retrieve(self, point: int) -> Descriptors:
        with self._open() as engine:
            records: list[Any] = engine.retrieve([point], with_payload=False, with_vector=["descriptor"])
            self._files.mapped()
        return np.array(records[0].vector["descriptor"], np.float32)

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
