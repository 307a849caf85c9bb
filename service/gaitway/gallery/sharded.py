"""A gallery as a manifest and its shards: adding, erasing and reading, once for both kinds of Qdrant."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

import numpy as np

from gaitway.gallery.base import EVERYONE, GalleryLost, Hit, Point, Scope, unreachable
from gaitway.gallery.resident import Residents
from gaitway.gallery.search import Search
from gaitway.gallery.shards import Manifest, Shard, ShardGone, Shelf, Stored, is_name, point_id, tag_hash
from gaitway_models.descriptor import Descriptors, Distance

T = TypeVar("T")
BATCHES_PER_FLUSH = 16  # Edge holds the GIL while it flushes, so it must never have much to write.
IDS_PER_CALL = 4096


class ShardedGallery:
    def __init__(self, name: str, shelf: Shelf, residents: Residents) -> None:
        self._name, self._shelf, self._residents = name, shelf, residents
        self._writer = threading.RLock()

    def reset(self, distance: Distance, width: int) -> None:
        with self._writer:
            self.drop()
            manifest = Manifest(distance=distance, width=width)
            shard = self._shelf.new_shard(manifest)
            shard.flush()
            self._commit(manifest, [shard])

    def drop(self) -> None:
        with self._writer:
            self._shelf.destroy()
            self._residents.forget(self._name)

    def finish(self) -> None:
        with self._writing() as (manifest, shards):
            self._commit(manifest.model_copy(update={"finished": True}), shards)

    def add(self, points: Iterable[Point]) -> None:
        with self._writing() as (manifest, shards):
            remaining = iter(points)
            while batch := list(islice(remaining, manifest.batch_size * BATCHES_PER_FLUSH)):
                new = {point.id: point for point in reversed([_stored(point, manifest) for point in batch])}
                for shard in shards:
                    for present in shard.select(among=list(new)):
                        del new[present]
                for shard, placed in self._place(list(new.values()), manifest, shards).items():
                    for start in range(0, len(placed), manifest.batch_size):
                        shard.insert(placed[start : start + manifest.batch_size])
                    shard.flush()
                self._commit(manifest, shards)

    def erase(self, *, participants: Collection[str] = (), enrollments: Collection[str] = ()) -> None:
        """Qdrant deletes by marking, in its segments and its log. So copy the other points, and delete the files."""
        ids = [point_id(enrollment) for enrollment in enrollments]
        with self._writing() as (manifest, shards):
            # A server applies writes in order: after this one, none that timed out earlier can still arrive.
            self._commit(manifest, shards)
            self._prune(shards)
            for shard in list(shards):
                doomed = set(_present(shard, ids))
                if participants:
                    doomed.update(shard.select([("participant", list(participants))]))
                if doomed:
                    self._rewrite(shard, doomed, manifest, shards)

    def search(self, probe: Descriptors, top_k: int = 10, scope: Scope = EVERYONE) -> list[Hit]:
        if top_k < 1:
            raise ValueError("top_k must be at least 1")

        def run(manifest: Manifest, shards: list[Shard]) -> list[Hit]:
            return Search(manifest, shards, _checked(probe, manifest), top_k, scope).run(self._residents)

        return self._read(run)

    def descriptors(self, enrollments: Collection[str]) -> dict[str, Descriptors]:
        wanted = [point_id(enrollment) for enrollment in enrollments]
        return self._read(
            lambda manifest, shards: {
                point.payload["enrollment"]: point.descriptor.reshape(manifest.projection.shape)
                for shard in shards
                for ids in manifest.batches(_present(shard, wanted))
                for point in shard.fetch(ids)
            }
        )

    def count(self) -> int:
        return self._read(lambda manifest, _: sum(manifest.shards.values()), unfinished_too=True)

    def _read(self, use: Callable[[Manifest, list[Shard]], T], unfinished_too: bool = False) -> T:
        """Readers take no lock. One whose shard is replaced under it starts again."""
        failed = None
        while True:
            manifest, shards = self._shelf.read()
            if not (manifest.finished or unfinished_too) or manifest == failed:
                raise GalleryLost
            self._residents.forget(self._name, keep=manifest.shards)
            try:
                return use(manifest, shards)
            except ShardGone:
                failed = manifest

    @contextmanager
    def _writing(self) -> Iterator[tuple[Manifest, list[Shard]]]:
        with self._writer:
            try:
                manifest, shards = self._shelf.read(for_writing=True)
                for shard in [shard for shard in shards if shard.interrupted]:
                    self._rewrite(shard, set(), manifest, shards)
                yield manifest, shards
            except ShardGone as error:
                raise GalleryLost from error

    def _place(self, points: list[Stored], manifest: Manifest, shards: list[Shard]) -> dict[Shard, list[Stored]]:
        """A participant's points go to one shard while it has room, so that erasing them copies only that one."""
        sizes = {shard: shard.count() for shard in shards}
        limit = self._shelf.shard_size
        homes: dict[str, Shard] = {}
        if len(shards) > 1 or sum(sizes.values()) + len(points) > limit:
            participants = {point.payload["participant"] for point in points}
            for shard in shards:
                if shard.select([("participant", list(participants))]):
                    homes |= {each: shard for each in participants if shard.select([("participant", [each])])}
        placed: dict[Shard, list[Stored]] = {}
        for point in points:
            home = homes.get(point.payload["participant"])
            if home is None or sizes[home] >= 1.5 * limit:
                home = min(shards, key=sizes.__getitem__)
                if sizes[home] >= limit:
                    home = self._shelf.new_shard(manifest)
                    shards.append(home)
                    sizes[home] = 0
            homes[point.payload["participant"]] = home
            sizes[home] += 1
            placed.setdefault(home, []).append(point)
        return placed

    def _rewrite(self, shard: Shard, without: set[int], manifest: Manifest, shards: list[Shard]) -> None:
        self._prune(shards)
        present = shard.select()
        kept = [point for point in present if point not in without]
        copy = self._shelf.new_shard(manifest)
        for number, ids in enumerate(manifest.batches(kept), 1):
            copy.insert(shard.fetch(ids))
            if number % BATCHES_PER_FLUSH == 0:
                copy.flush()
        copy.flush()
        if copy.count() != len(kept):
            raise GalleryLost
        if shard.count() > len(present):  # The caller's lock has failed, as it does when PostgreSQL restarts.
            raise unreachable()
        shards[shards.index(shard)] = copy
        self._commit(manifest, shards)
        self._prune(shards)

    def _commit(self, manifest: Manifest, shards: list[Shard]) -> None:
        self._shelf.commit(manifest.model_copy(update={"shards": {shard.name: shard.count() for shard in shards}}))

    def _prune(self, shards: list[Shard]) -> None:
        names = {shard.name for shard in shards}
        self._shelf.prune(names)
        self._residents.forget(self._name, keep=names)


class ShardedGalleries(ABC):
    def __init__(self) -> None:
        self._galleries: dict[str, ShardedGallery] = {}
        self._residents = Residents()
        self._lock = threading.Lock()

    @abstractmethod
    def _shelf(self, name: str) -> Shelf: ...

    def create(self, name: str, distance: Distance, width: int) -> ShardedGallery:
        gallery = self._gallery(name)
        gallery.reset(distance, width)
        return gallery

    def open(self, name: str) -> ShardedGallery:
        gallery = self._gallery(name)
        gallery.count()  # Raises if it is lost.
        return gallery

    def drop(self, name: str) -> None:
        self._gallery(name).drop()

    def _gallery(self, name: str) -> ShardedGallery:
        """One object for each name, since it holds the writers' lock."""
        if not is_name(name):
            raise ValueError("a gallery's name is 1 to 100 letters, digits, hyphens and underscores")
        with self._lock:
            if name not in self._galleries:
                self._galleries[name] = ShardedGallery(name, self._shelf(name), self._residents)
            return self._galleries[name]


def _present(shard: Shard, ids: list[int]) -> list[int]:
    starts = range(0, len(ids), IDS_PER_CALL)
    return [found for start in starts for found in shard.select(among=ids[start : start + IDS_PER_CALL])]


def _checked(descriptor: Descriptors, manifest: Manifest) -> Descriptors:
    if descriptor.shape != manifest.projection.shape or not np.isfinite(descriptor).all():
        raise ValueError(f"this gallery takes finite descriptors of shape {manifest.projection.shape}")
    return np.asarray(descriptor, np.float32)


def _stored(point: Point, manifest: Manifest) -> Stored:
    tags = sorted({tag_hash(tag) for tag in point.tags})
    payload = {"enrollment": point.enrollment, "participant": point.participant, "tags": tags}
    return Stored(point_id(point.enrollment), payload, _checked(point.descriptor, manifest).reshape(-1))
