"""Quick ways to the files in which Edge keeps descriptors. No result depends on them, only time and memory."""

import ctypes
import mmap
import os
import sys
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

STORAGE = "vector_storage-descriptor"
CHUNK_BYTES = 32 * 2**20  # Each of Edge's files holds as many whole vectors as fit into this.
MAX_MAPPED_BYTES = 48 * 2**20


class DescriptorFiles:
    def __init__(self, shard: Path, descriptor_bytes: int) -> None:
        self._shard, self._size = shard, descriptor_bytes
        self._mapped_bytes = 0

    def read(self, rows: list[int]) -> list[bytes]:
        """What lies where Edge should keep these rows, for the caller to check.

        Edge itself would wait for the disk page by page, and make a Python float of each value.
        """
        places = [divmod(row, CHUNK_BYTES // self._size) for row in rows]
        try:
            with ExitStack() as opened:
                files = {}
                for chunk in {chunk for chunk, _ in places}:
                    files[chunk] = os.open(f"{self._folder}/chunk_{chunk}.mmap", os.O_RDONLY)
                    opened.callback(os.close, files[chunk])
                if sys.platform == "linux":  # So that the disk works on all of them at once.
                    for chunk, within in places:
                        os.posix_fadvise(files[chunk], within * self._size, self._size, os.POSIX_FADV_WILLNEED)
                return [os.pread(files[chunk], self._size, within * self._size) for chunk, within in places]
        except (OSError, StopIteration):
            return [b""] * len(rows)

    def mapped(self) -> None:
        """Edge has touched a descriptor. Now and then, hand the mapped pages back to the page cache.

        Otherwise every descriptor that was ever written counts as this process's memory. Nothing is lost, since the
        maps are shared with their files.
        """
        self._mapped_bytes += self._size
        if self._mapped_bytes > MAX_MAPPED_BYTES and sys.platform == "linux":
            self._mapped_bytes = 0
            for line in Path("/proc/self/maps").read_text(errors="replace").splitlines():
                if f"/{self._shard.name}/segments/" in line and f"/{STORAGE}/" in line and line.split()[1][-1] == "s":
                    start, end = (int(address, 16) for address in line.split()[0].split("-"))
                    ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED)

    @cached_property
    def _folder(self) -> Path:
        return next(self._shard.glob(f"segments/*/{STORAGE}/vectors"))
