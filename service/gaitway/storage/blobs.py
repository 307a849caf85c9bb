"""Files by key: uploads, sequences, previews, reports and bundles."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO, Protocol


class BlobStore(Protocol):
    """Keys are relative paths with `/`, made by the service and never from users' text. Safe across threads.

    A missing key raises `FileNotFoundError`; a store that cannot be reached, `GaitwayError("storage_unavailable")`.
    """

    def put(self, key: str, source: bytes | IO[bytes]) -> None:
        """Store bytes, or a seekable stream from its start: whole or not at all, and durable on return."""

    def get(self, key: str) -> bytes: ...

    def stream(self, key: str) -> Iterator[bytes]:
        """The content in pieces. A missing key raises at the call, not at the first piece."""

    def as_file(self, key: str, scratch: Path) -> AbstractContextManager[Path]:
        """A path to read within the block. A remote store downloads into the folder `scratch`, and cleans up."""

    def delete(self, keys: Iterable[str]) -> None:
        """Missing keys are no error."""

    def list(self, prefix: str) -> Iterator[str]:
        """The keys below a prefix, which is empty or ends in `/`."""

    def check(self) -> None:
        """Raise if the store cannot be used."""


class FolderStore:
    def __init__(self, root: Path) -> None:
        self.root = root

    def put(self, key: str, source: bytes | IO[bytes]) -> None:
        path = self.root / key
        # Beside its target, so that erasing by prefix also finds what a killed writer left.
        partial = path.with_name(f"{path.name}.{os.urandom(4).hex()}.partial")
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                if isinstance(source, bytes):
                    file.write(source)
                else:
                    source.seek(0)
                    shutil.copyfileobj(source, file, 2**20)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        except BaseException:
            partial.unlink(missing_ok=True)
            raise
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)

    def get(self, key: str) -> bytes:
        return (self.root / key).read_bytes()

    def stream(self, key: str) -> Iterator[bytes]:
        file = (self.root / key).open("rb")

        def pieces() -> Iterator[bytes]:
            with file:
                yield from iter(lambda: file.read(2**20), b"")

        return pieces()

    @contextmanager
    def as_file(self, key: str, scratch: Path) -> Iterator[Path]:
        yield (self.root / key).resolve(strict=True)

    def delete(self, keys: Iterable[str]) -> None:
        for key in keys:
            (self.root / key).unlink(missing_ok=True)

    def list(self, prefix: str) -> Iterator[str]:
        for folder, _, names in os.walk(self.root / prefix):
            yield from (Path(folder, name).relative_to(self.root).as_posix() for name in names)

    def check(self) -> None:
        self.root.mkdir(parents=True, exist_ok=True)
