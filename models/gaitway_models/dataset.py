"""A dataset: a folder of sequence files, laid out as `<subject>/<condition>/<view>.npz`."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from gaitway_models.errors import GaitwayError
from gaitway_models.sequence import Sequence

SUFFIX = ".npz"


@dataclass(frozen=True, order=True)
class Entry:
    subject: str
    condition: str
    view: str
    path: Path

    @property
    def name(self) -> str:
        return f"{self.subject}/{self.condition}/{self.view}"

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except GaitwayError as error:
            raise GaitwayError(error.code, f"{self.path}: {error.detail}", error.context) from error

    def load(self) -> Sequence:
        with self.named_in_errors():
            return Sequence.load(self.path)


class Dataset:
    """The entries under `root`, sorted by name. Hidden files, such as those that macOS adds, are passed over."""

    def __init__(self, root: Path | str) -> None:
        self.root = Path(root)
        if not self.root.is_dir():
            raise GaitwayError("bad_dataset", f"{self.root} is not a folder. Check the path, or unpack an archive.")
        self.entries = [
            Entry(subject.name, condition.name, file.name.removesuffix(SUFFIX), Path(file.path))
            for subject in visible(self.root)
            if subject.is_dir()
            for condition in visible(subject)
            if condition.is_dir()
            for file in visible(condition)
            if file.name.endswith(SUFFIX) and file.is_file()
        ]
        if not self.entries:
            raise GaitwayError(
                "bad_dataset",
                f"{self.root} holds no <subject>/<condition>/<view>.npz files. "
                "Make them with `gaitway data import`, `gaitway extract` or `gaitway data simulate`.",
            )

    @property
    def subjects(self) -> list[str]:
        return subjects_of(self.entries)


def subjects_of(entries: Iterable[Entry]) -> list[str]:
    return sorted({entry.subject for entry in entries})


def visible(folder: Path | os.DirEntry[str]) -> list[os.DirEntry[str]]:
    """A folder's contents by name, less what operating systems and archivers leave behind."""
    with os.scandir(folder) as found:
        kept = [each for each in found if each.name[0] != "." and each.name not in ("__MACOSX", "Thumbs.db")]
    return sorted(kept, key=lambda each: each.name)


def entry_path(root: Path | str, subject: str, condition: str, view: str) -> Path:
    """Where an entry lies. A name that would leave the dataset, or be hidden in it, is refused."""
    for name in (subject, condition, view):
        if not name or name[0] == "." or set(name) & set("/\\\0"):
            raise GaitwayError("bad_dataset", f"{name!r} cannot name an entry: it is empty, hidden or has a slash.")
    return Path(root, subject, condition, view + SUFFIX)


def write_entry(root: Path | str, subject: str, condition: str, view: str, sequence: Sequence) -> Entry:
    """Add or replace an entry. It appears whole or not at all, so many processes may write to one dataset."""
    path = entry_path(root, subject, condition, view)
    with written_whole(path) as stream:
        sequence.save(stream)
    return Entry(subject, condition, view, path)


@contextmanager
def written_whole(path: Path) -> Iterator[IO[bytes]]:
    """A stream whose bytes take the name `path` only once they are all written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("wb") as stream:
            yield stream
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
