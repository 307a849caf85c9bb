"""A pack: a dataset's frames as a network reads them, uncompressed on disk, so that a batch costs a few reads.

Frames are read by position and not mapped, so the memory of a process does not grow with the dataset.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Sequence
from functools import partial
from io import FileIO
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from gaitway_models import mirroring, preprocessing
from gaitway_models.dataset import Entry, written_whole
from gaitway_models.errors import GaitwayError
from gaitway_models.parallel import parallel_map
from gaitway_models.preprocessing import POSE_MODALITIES, InputSpec, conform
from gaitway_models.sequence import FRAME_SHAPES

MAX_SHARDS = 128
MIN_SHARD_ENTRIES = 64
INDEX = "index.json"


class Pack:
    """Sequence `i` is `entries[i]` of the list that was packed."""

    def __init__(self, folder: Path, spec: InputSpec) -> None:
        self.folder = folder
        self.frame = _frame_type(spec)
        shards = json.loads((folder / INDEX).read_text())
        self.lengths = np.concatenate([shard["lengths"] for shard in shards])
        self.extractors: set[str] = {name for shard in shards for name in shard["extractors"]}
        self.rates: set[float | None] = {rate for shard in shards for rate in shard["rates"]}
        self.digest = _hash([shard["digest"] for shard in shards])  # Of the frames, wherever the dataset lies.
        self._shard = np.repeat(np.arange(len(shards)), [len(shard["lengths"]) for shard in shards])
        self._start = np.concatenate([np.cumsum([0, *shard["lengths"][:-1]]) for shard in shards])
        self._open()

    def _open(self) -> None:
        """All at once: they then stay readable even if a later run replaces the pack."""
        self._files = [FileIO(self.folder / str(shard)) for shard in range(self._shard[-1] + 1)]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_files"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._open()

    def close(self) -> None:
        for file in self._files:
            file.close()

    def read(self, sequence: int, frames: NDArray[np.intp]) -> NDArray[np.void]:
        """The chosen frames, as records with a field for each modality."""
        first, count = int(frames.min()), int(np.ptp(frames)) + 1
        if count > 4 * len(frames):
            spans, count, chosen = frames.tolist(), 1, np.arange(len(frames))
        else:
            spans, chosen = [first], frames - first
        file, start, size = self._files[self._shard[sequence]].fileno(), self._start[sequence], self.frame.itemsize
        data = b"".join(os.pread(file, count * size, (start + span) * size) for span in spans)
        return np.frombuffer(data, np.uint8).reshape(-1, size)[chosen].view(self.frame)[:, 0]

    def trained_inputs(self, spec: InputSpec) -> InputSpec:
        """`spec` with what the data says about the pose's source and the frame rate, for the bundle to record."""
        found: dict[str, Any] = {}
        if spec.required & POSE_MODALITIES and self.extractors:
            if len(self.extractors) > 1:
                sources = " and ".join(sorted(self.extractors))
                raise GaitwayError("model_mismatch", f"The dataset mixes pose from {sources}. Extract it all with one.")
            (found["pose_source"],) = self.extractors
        if spec.fps is None and len(self.rates) == 1:
            (found["fps"],) = self.rates
        return spec.model_copy(update=found)


def open_pack(
    entries: Sequence[Entry],
    spec: InputSpec,
    cache: Path,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Pack:
    """The pack of these entries, built unless `cache` has it. A pack of files that have since changed is deleted."""
    spec = spec.model_copy(update={"pose_source": None})
    code = [Path(str(module.__file__)).read_text() for module in (preprocessing, mirroring)]
    stamps = [(entry.name, (status := entry.path.stat()).st_size, status.st_mtime_ns) for entry in entries]
    state = _hash([stamps, code])
    folder = cache / f"{state}-{_hash(spec.model_dump())}"
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(cache / "lock"):  # One process of a distributed run builds, and the others wait here.
        for other in cache.glob(f"{'[0-9a-f]' * len(state)}-*/"):
            if not other.name.startswith(state):
                shutil.rmtree(other)  # It may hold people who were taken out of the dataset.
        if not (folder / INDEX).exists():
            _build(entries, spec, folder, progress)
        return Pack(folder, spec)


def _build(entries: Sequence[Entry], spec: InputSpec, folder: Path, progress: Callable[[int, int], None]) -> None:
    folder.mkdir(exist_ok=True)
    size = max(-(-len(entries) // MAX_SHARDS), MIN_SHARD_ENTRIES)
    tasks = [(folder / str(start // size), entries[start : start + size]) for start in range(0, len(entries), size)]
    shards = []
    try:
        for shard in parallel_map(partial(_write_shard, spec), tasks):
            shards.append(shard)
            progress(min(len(shards) * size, len(entries)), len(entries))
        with written_whole(folder / INDEX) as stream:
            stream.write(json.dumps(shards).encode())
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)  # On a full disk, give the space back.
        raise


def _write_shard(spec: InputSpec, task: tuple[Path, Sequence[Entry]]) -> dict[str, Any]:
    path, entries = task
    lengths, extractors, rates, digest, frame = [], set(), set(), hashlib.sha256(), _frame_type(spec)
    with path.open("wb") as stream:
        for entry in entries:
            sequence = entry.load()
            with entry.named_in_errors():
                arrays = conform(sequence, spec)
            records = np.empty(len(arrays[spec.modalities[0]]), frame)
            for name, array in arrays.items():
                records[name] = array
            stream.write(records.data)
            digest.update(entry.name.encode(errors="surrogateescape") + records[[0, -1]].tobytes())
            lengths.append(len(records))
            rates.add(sequence.fps)
            if sequence.extractor:
                extractors.add(sequence.extractor.partition("/")[0])
    return {"lengths": lengths, "extractors": [*extractors], "rates": [*rates], "digest": [digest.hexdigest(), lengths]}


def _frame_type(spec: InputSpec) -> np.dtype[np.void]:
    silhouette = ("u1", (spec.silhouette_size,) * 2)
    return np.dtype(
        [(name, *(silhouette if name == "silhouettes" else ("<f4", FRAME_SHAPES[name][0]))) for name in spec.modalities]
    )


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
