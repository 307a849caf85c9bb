"""Extract every recording in a tree to the same place in another: in parallel, in shards, and resuming."""

import json
import os
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal

from gaitway_models.alignment import Variant
from gaitway_models.dataset import SUFFIX, written_whole
from gaitway_models.errors import GaitwayError, needs_extra
from gaitway_models.extraction.base import DEFAULT_FPS, VERSIONS, ExtractOptions, Extractor, Progress, Quality, Target
from gaitway_models.extraction.pairing import find_official
from gaitway_models.extraction.sources import Source, find_sources
from gaitway_models.extraction.workers import extract_each
from gaitway_models.parallel import usable_cores
from gaitway_models.sequence import Sequence

SETTINGS_FILE = ".extraction.json"
_MACHINE_FAULTS = ("gpu_unavailable", "missing_extra", "pose_models_missing")  # No recording's own, so they end a run.


@dataclass(frozen=True)
class TreeOptions:
    extractor: str = "portable"
    fps: float | None = None  # None is DEFAULT_FPS.
    silhouette_size: int = 64
    target: Target | None = None
    start: float | None = None
    end: float | None = None
    source_fps: float | None = None  # Of frame folders and pickles. Without it, they are used frame for frame.
    benchmark: bool = False  # Keep every frame and refuse nothing.
    silhouettes: Path | None = None  # A tree of official ones, to take the place of the extractor's.
    alignment: Variant = "standard"
    ignore: tuple[str, ...] = ()
    devices: tuple[str, ...] = ()  # By default the CPU for `portable`, and every GPU for `reference`.
    workers: int | None = None  # For each device. By default one a core, or one a GPU.
    shard: tuple[int, int] = (1, 1)  # The first of one.
    overwrite: bool = False
    dataset: bool = False  # Insist on <subject>/<condition>/<view>.

    def __post_init__(self) -> None:
        one_walk = self.for_one_walk
        if self.extractor not in VERSIONS:
            problem = f"There is no extractor '{self.extractor}'. Choose {' or '.join(VERSIONS)}."
        elif self.benchmark and one_walk != ExtractOptions(silhouette_size=self.silhouette_size):
            problem = "Benchmark mode keeps every frame, so it takes no fps, target, start or end."
        elif self.silhouettes and not self.benchmark:
            problem = "Official silhouettes are paired frame for frame, which needs benchmark mode."
        elif self.extractor == "portable" and set(self.devices) - {"cpu"}:
            problem = "The portable extractor runs on the CPU. For a GPU, choose the reference extractor."
        elif not 1 <= self.shard[0] <= self.shard[1]:
            problem = "A shard is I/N, with I from 1 to N."
        else:
            return
        raise GaitwayError("invalid_request", problem)

    @property
    def for_one_walk(self) -> ExtractOptions:
        return ExtractOptions(self.fps, self.silhouette_size, self.target, self.start, self.end)

    def slots(self) -> list[str]:
        """A device for each worker."""
        if self.extractor == "portable":
            return ["cpu"] * (self.workers or usable_cores())
        with needs_extra("reference"):
            import torch
        every_gpu = [f"cuda:{index}" for index in range(max(1, torch.cuda.device_count()))]
        return list(self.devices or every_gpu) * (self.workers or 1)


@dataclass(frozen=True)
class Refusal:
    path: Path
    code: str
    detail: str


@dataclass
class TreeReport:
    extracted: int = 0
    already_there: int = 0
    refused: list[Refusal] = field(default_factory=list)
    outside_layout: int = 0  # Recordings that do not lie at <subject>/<condition>/<view>.
    without_rate: int = 0  # Frame folders and pickles whose rate was not given.


def extract_source(
    extractor: Extractor, source: Source, options: TreeOptions, progress: Progress | None = None
) -> tuple[Sequence, Quality | None]:
    """There is no quality report in benchmark mode."""
    timed = source.kind == "video" or options.source_fps is not None
    source_fps = options.source_fps or DEFAULT_FPS
    if not options.benchmark:
        clip = source.open(options.for_one_walk.rate if timed else None, source_fps)
        found = extractor.extract(clip, options.for_one_walk, progress)
        return replace(found.sequence, fps=clip.fps if timed else None), found.quality
    clip, size = source.open(None, source_fps), options.silhouette_size
    official = options.silhouettes and find_official(options.silhouettes, source, clip.length, size, options.alignment)
    sequence = extractor.every_frame((frame.picture for frame in clip.frames(range(clip.length))), size)
    if official and len(sequence) != clip.length:
        raise GaitwayError("unreadable_clip", "Some frames are damaged, so the silhouettes would be out of step.")
    sequence = official.paired_with(sequence) if official else sequence
    return replace(sequence, fps=clip.fps if timed else None), None


def extract_tree(
    tree: Path, out: Path, options: TreeOptions, progress: Callable[[int, int], None] = lambda done, total: None
) -> TreeReport:
    """What is in `out` and newer than its recording is kept. What was refused is tried again."""
    sources = _checked_sources(tree, options)
    _claim(out, options)
    # By a hash of the name, so that machines agree even if they see the tree while it grows.
    mine = [s for s in sources if zlib.crc32(os.fsencode(s.name)) % options.shard[1] == options.shard[0] - 1]
    todo = [source for source in mine if options.overwrite or not _is_done(source, out)]
    report = TreeReport(
        already_there=len(mine) - len(todo),
        outside_layout=sum(source.name.count("/") != 2 for source in mine),
        without_rate=sum(source.kind != "video" and not options.source_fps for source in todo),
    )
    progress(0, len(todo))
    outcomes = extract_each(partial(_extract_one, out, options), todo, options.extractor, options.slots())
    for done, (source, outcome) in enumerate(outcomes, 1):
        if outcome is True:
            report.extracted += 1
        else:
            died = "Its process died, perhaps for lack of memory. Try again with fewer workers."
            report.refused.append(outcome or Refusal(source.path, "extraction_failed", died))
        progress(done, len(todo))
    report.refused.sort(key=lambda refusal: refusal.path)
    return report


def _checked_sources(tree: Path, options: TreeOptions) -> list[Source]:
    sources = find_sources(tree, options.ignore) if tree.is_dir() else []
    if not any(source.name for source in sources):
        raise GaitwayError("bad_dataset", f"{tree} is no folder that holds videos, folders of frames or RGB pickles.")
    if options.dataset and (stray := next((s for s in sources if s.name.count("/") != 2), None)):
        detail = f"{stray.path} does not lie at <subject>/<condition>/<view>, as in 007/coat/pass1.mp4. Move it."
        raise GaitwayError("bad_dataset", detail)
    return sources


def _claim(out: Path, options: TreeOptions) -> None:
    """Sequences that were made in different ways never mix in one folder."""
    settings = {
        "extractor": VERSIONS[options.extractor],
        "fps": None if options.benchmark else options.for_one_walk.rate,
        "official_silhouettes": options.silhouettes and options.alignment,
        **{name: getattr(options, name) for name in ("silhouette_size", "source_fps", "benchmark", "start", "end")},
    }
    record = out / SETTINGS_FILE
    if record.exists() and next(out.rglob(f"*{SUFFIX}"), None):
        before = json.loads(record.read_text())
        if changes := [f"{name} {before.get(name)}" for name, now in settings.items() if before.get(name) != now]:
            raise GaitwayError("bad_dataset", f"{out} was extracted with {', '.join(changes)}. Choose another folder.")
    else:
        with written_whole(record) as stream:
            stream.write(json.dumps(settings).encode())


def _is_done(source: Source, out: Path) -> bool:
    made = out / f"{source.name}{SUFFIX}"
    return made.exists() and made.stat().st_mtime >= source.path.stat().st_mtime


def _extract_one(out: Path, options: TreeOptions, extractor: Extractor, source: Source) -> Literal[True] | Refusal:
    try:
        sequence, _ = extract_source(extractor, source, options)
    except GaitwayError as error:
        if error.code in _MACHINE_FAULTS:
            raise
        return Refusal(source.path, error.code, error.detail)
    except OSError as error:
        return Refusal(source.path, "unreadable_clip", f"A file cannot be read: {error.strerror}.")
    with written_whole(out / f"{source.name}{SUFFIX}") as stream:
        sequence.save(stream)
    return True
