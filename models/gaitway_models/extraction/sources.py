"""The recordings in a tree: videos, folders of frames, and folders with a pickle of RGB frames."""

from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from gaitway_models.dataset import visible
from gaitway_models.errors import GaitwayError
from gaitway_models.extraction.clip import Clip, Stills
from gaitway_models.extraction.video import Video
from gaitway_models.formats.masks import IMAGE_SUFFIXES
from gaitway_models.formats.opengait import natural_order
from gaitway_models.formats.pickles import load_pickle

Kind = Literal["video", "frames", "pickles"]

_VIDEO_SUFFIXES = "3gp asf avi dv flv m2ts m4v mkv mod mov mp4 mpeg mpg mts mxf ogv ts vob webm wmv y4m".split()  # noqa: SIM905
_KINDS: dict[str, Kind] = {
    **{f".{suffix}": "video" for suffix in _VIDEO_SUFFIXES},
    **dict.fromkeys((*IMAGE_SUFFIXES, ".webp"), "frames"),
    **dict.fromkeys((".pkl", ".pickle"), "pickles"),
}


@dataclass(frozen=True)
class Source:
    name: str  # Its place in the tree, with forward slashes and no suffix.
    kind: Kind
    files: tuple[Path, ...]

    @classmethod
    def of_file(cls, path: Path) -> "Source":
        """One that the user names is read as a video whatever its suffix, unless it is a pickle."""
        return cls(path.stem, "pickles" if _kind(path) == "pickles" else "video", (path,))

    @property
    def path(self) -> Path:
        return self.files[0] if self.kind == "video" else self.files[0].parent

    def open(self, fps: float | None, source_fps: float) -> Clip:
        """Without `fps`, every frame is one tick. `source_fps` is the rate of frames that carry no times."""
        if self.kind == "video":
            return Video(self.files[0], fps)
        if self.kind == "frames":
            return Stills.at_rate([partial(_read_frame, path) for path in self.files], source_fps, fps)
        frames = _rgb_frames(self.files)
        shapes = zip(frames, _widths(self.files, frames), strict=True)
        return Stills.at_rate([partial(_with_width, *shape) for shape in shapes], source_fps, fps)


def find_sources(tree: Path, ignore: tuple[str, ...] = ()) -> list[Source]:
    """Sorted by name. A tree that is itself one folder of frames gives one source with an empty name."""
    sources = sorted(_walk(tree, (), ignore, frozenset()), key=lambda source: source.name.casefold())
    for one, other in pairwise(sources):
        if one.name.casefold() == other.name.casefold():
            raise GaitwayError("bad_dataset", f"{one.path} and {other.path} would give the same file. Rename one.")
    return sources


def files_in(folder: Path, ignore: tuple[str, ...]) -> list[Path]:
    """Frame 2 before frame 10."""
    found = (Path(each) for each in visible(folder) if each.is_file())
    return sorted((path for path in found if not _is_ignored(path.name, ignore)), key=natural_order)


def _walk(folder: Path, name: tuple[str, ...], ignore: tuple[str, ...], above: frozenset[Path]) -> Iterator[Source]:
    if (real := folder.resolve()) in above:  # A link back up the tree.
        return
    files = files_in(folder, ignore)
    videos, pickles, frames = ([p for p in files if _kind(p) == kind] for kind in ("video", "pickles", "frames"))
    inner = [each for each in visible(folder) if each.is_dir() and not _is_ignored(each.name, ignore)]
    below = [s for each in inner for s in _walk(Path(each), (*name, each.name), ignore, above | {real})]
    yield from below
    yield from (Source("/".join((*name, path.stem)), "video", (path,)) for path in videos)
    # Pictures beside videos, or above other recordings, are thumbnails and notes.
    if not videos and not below and (frames or pickles):
        kind: Kind = "frames" if len(frames) > len(pickles) else "pickles"
        yield Source("/".join(name), kind, tuple(frames if kind == "frames" else pickles))


def _kind(path: Path) -> Kind | None:
    return _KINDS.get(path.suffix.lower())


def _is_ignored(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _read_frame(path: Path) -> NDArray[np.uint8]:
    data = np.fromfile(path, np.uint8)
    rgb = cv2.imdecode(data, cv2.IMREAD_COLOR_RGB) if data.size else None  # It honours a photo's orientation.
    if rgb is None:
        raise GaitwayError("unreadable_clip", f"{path.name} is not a readable image.")
    return np.asarray(rgb, np.uint8)


def _rgb_frames(files: tuple[Path, ...]) -> list[NDArray[np.uint8]]:
    """Told by content. Of several, the one with most frames: a dataset's other sensors run at lower rates."""
    found = [(frames, path) for path in files if (frames := _as_rgb(load_pickle(path)))]
    found.sort(key=lambda each: -len(each[0]))
    if not found:
        raise GaitwayError("unreadable_clip", "No pickle holds RGB frames: uint8, T x H x W x 3 or T x 3 x H x W.")
    if len(found) > 1 and len(found[0][0]) == len(found[1][0]):
        both = f"{found[0][1].name} and {found[1][1].name}"
        raise GaitwayError("unreadable_clip", f"Both {both} hold RGB frames. Leave one out with --ignore.")
    return found[0][0]


def _as_rgb(content: Any) -> list[NDArray[np.uint8]]:
    has_frames = isinstance(content, list | tuple) or (isinstance(content, np.ndarray) and content.ndim > 0)
    frames = list(content) if has_frames else []
    if not all(isinstance(frame, np.ndarray) and frame.ndim == 3 and frame.dtype == np.uint8 for frame in frames):
        return []
    frames = [np.asarray(frame.transpose(1, 2, 0) if len(frame) == 3 else frame) for frame in frames]
    return frames if all(frame.shape[2] == 3 and frame.size for frame in frames) else []


def _widths(files: tuple[Path, ...], frames: list[NDArray[np.uint8]]) -> list[int]:
    """Some datasets stretch every frame to one size, and keep its width over its height in a file of ratios."""
    heights = np.array([len(frame) for frame in frames])
    for ratios in (load_pickle(path) for path in files if "ratio" in path.name.lower()):
        numbers = isinstance(ratios, np.ndarray) and ratios.dtype.kind == "f" and ratios.size == len(frames)
        if numbers and ((ratios > 0.05) & (ratios < 20)).all():
            return list(np.ceil(ratios.ravel() * heights).astype(int).tolist())
    return [frame.shape[1] for frame in frames]


def _with_width(frame: NDArray[np.uint8], width: int) -> NDArray[np.uint8]:
    return np.asarray(cv2.resize(frame, (width, len(frame)), interpolation=cv2.INTER_AREA), np.uint8)
