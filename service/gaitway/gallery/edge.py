"""Galleries in a folder, on Qdrant Edge: `NAME/manifest.json` and a folder for each shard."""

import secrets
import shutil
import threading
from collections.abc import Collection
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import ValidationError

from gaitway.gallery.base import GalleryLost
from gaitway.gallery.edge_shard import EdgeShard, replace_file, sync
from gaitway.gallery.sharded import ShardedGalleries
from gaitway.gallery.shards import Manifest, Shard, ShardGone, is_name
from gaitway_models.errors import GaitwayError

SHARD_SIZE = 25_000  # An erasure copies one shard, and a search visits all of them.


class EdgeGalleries(ShardedGalleries):
    def __init__(self, folder: Path, shard_size: int = SHARD_SIZE) -> None:
        super().__init__()
        self._folder, self._shard_size = folder, shard_size
        self._shelves: list[EdgeShelf] = []
        folder.parent.mkdir(parents=True, exist_ok=True)
        # Beside the folder, so that it still holds when the folder is deleted to have it rebuilt.
        self._owner = FileLock(folder.with_name(f"{folder.name}.lock"), thread_local=False)
        try:
            self._owner.acquire(blocking=False)
        except Timeout as error:
            raise GaitwayError(
                "gallery_unavailable",
                f"Another process, such as `gaitway serve`, is using the galleries in {folder}. Stop it first. "
                "Several APIs or workers at once need a Qdrant server.",
            ) from error

    def _shelf(self, name: str) -> "EdgeShelf":
        self._shelves.append(EdgeShelf(self._folder / name, self._shard_size))
        return self._shelves[-1]

    def names(self) -> set[str]:
        return {path.name for path in self._folder.glob("*/") if is_name(path.name)}

    def check(self) -> None:
        """There is no server to ask."""

    def close(self) -> None:
        for shelf in self._shelves:
            shelf.close()
        self._owner.release()


class EdgeShelf:
    def __init__(self, folder: Path, shard_size: int) -> None:
        self.shard_size = shard_size
        self._folder, self._file = folder, folder / "manifest.json"
        self._lock = threading.Lock()
        self._manifest: Manifest | None = None
        self._shards: dict[str, EdgeShard] = {}

    def read(self, for_writing: bool = False) -> tuple[Manifest, list[Shard]]:
        with self._lock:
            if not self._file.exists():
                raise GalleryLost
            manifest = self._manifest = self._manifest or self._load()
            shards = [self._shards[name] for name in manifest.shards]
        if for_writing:  # An open shard still reads right from deleted files, but would lose what is written.
            for shard in shards:
                shard.check_files()
        return manifest, list(shards)

    def new_shard(self, manifest: Manifest) -> Shard:
        if not self._folder.exists():
            self._folder.parent.mkdir(mode=0o700, exist_ok=True)
            self._folder.mkdir(mode=0o700)
            sync(self._folder.parent)
        shard = EdgeShard.create(self._folder / secrets.token_hex(8), manifest.projection)
        self._shards[shard.name] = shard
        return shard

    def commit(self, manifest: Manifest) -> None:
        if manifest != self._manifest:
            replace_file(self._file, manifest.model_dump_json())
            with self._lock:
                self._manifest = manifest

    def prune(self, keep: Collection[str]) -> None:
        with self._lock:
            closing = [self._shards.pop(name) for name in list(self._shards) if name not in keep]
        for shard in closing:
            shard.close()
        if strays := [path for path in self._folder.glob("*/") if path.name not in keep]:
            for path in strays:
                shutil.rmtree(path)
            sync(self._folder)

    def destroy(self) -> None:
        self._file.unlink(missing_ok=True)
        self.close()
        if self._folder.exists():
            shutil.rmtree(self._folder)
            sync(self._folder.parent)

    def close(self) -> None:
        with self._lock:
            self._manifest = None
            while self._shards:
                self._shards.popitem()[1].close()

    def _load(self) -> Manifest:
        try:
            manifest = Manifest.model_validate_json(self._file.read_bytes())
            for name, count in manifest.shards.items():
                if name not in self._shards:
                    self._shards[name] = EdgeShard.load(self._folder / name, manifest.projection)
                if self._shards[name].count() < count:
                    raise GalleryLost
        except (ValidationError, FileNotFoundError, ShardGone) as error:
            raise GalleryLost from error
        return manifest
