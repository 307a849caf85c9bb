"""Make one sequence from the files that other gait software keeps for it. Modalities are told by content."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gaitway_models.alignment import Variant, align_mask
from gaitway_models.errors import GaitwayError
from gaitway_models.formats.masks import IMAGE_SUFFIXES, as_mask, looks_aligned, mask_fault, read_picture
from gaitway_models.formats.pickles import load_array, load_arrays, load_pickle
from gaitway_models.formats.poses import find_pose
from gaitway_models.sequence import Modality, Sequence

_READERS = {".pkl": load_pickle, ".pickle": load_pickle, ".npy": load_array, ".npz": load_arrays}
_CUT_SHAPES = ((64, 44), (128, 88))
_MIN_PICTURE_SIDE = 20  # Below it, an array of T x H x W is a list of joints.


@dataclass(frozen=True)
class Skip:
    path: Path
    reason: str


@dataclass(frozen=True, eq=False)
class _Track:
    """One modality from one source. A frame is None where it was dropped, so that the others can stay in step."""

    modality: Modality
    source: Path
    frames: list[NDArray[Any] | None]
    names: list[str] | None = None  # Where each frame had a file of its own.
    official: bool = True  # False for masks that were not yet aligned, or only to too small a size.

    def same_frames(self, other: "_Track") -> bool:
        return all(np.array_equal(a, b) for a, b in zip(self.frames, other.frames, strict=True))  # type: ignore[arg-type]


@dataclass
class SequenceReader:
    """`skipped` gathers the files and frames that were left out. Raw masks are aligned to `size`."""

    size: int = 64
    variant: Variant = "standard"
    skipped: list[Skip] = field(default_factory=list)

    def read(self, files: Iterable[Path]) -> Sequence:
        """Raises `GaitwayError` if these files do not make one sequence."""
        groups: dict[tuple[Path, str], list[Path]] = defaultdict(list)
        for path in sorted(files, key=natural_order):
            groups[path.parent, path.suffix.lower()].append(path)
        tracks: list[_Track] = []
        for (folder, suffix), paths in groups.items():
            if suffix in IMAGE_SUFFIXES:
                tracks += self._from_images(folder, paths)
            elif suffix in _READERS:
                tracks += self._from_arrays(folder, paths)
            else:
                self.skipped += [Skip(path, "not a mask image, pickle, .npy or .npz file") for path in paths]
        if not tracks:
            raise GaitwayError("bad_sequence", "no silhouettes, MHR or SMPL values in its files")
        modalities = dict.fromkeys(track.modality for track in tracks)
        return self._in_step([self._best(name, tracks) for name in modalities])

    def _from_images(self, folder: Path, paths: list[Path]) -> list[_Track]:
        frames: list[NDArray[Any] | None] = []
        faults: list[str] = []
        for path in paths:
            try:
                mask = as_mask(read_picture(path))
            except GaitwayError as error:
                self.skipped.append(Skip(path, error.detail))
                frames.append(None)
                continue
            faults += filter(None, [mask_fault(mask)])
            if len(faults) > len(paths) / 2:
                self.skipped.append(Skip(folder / f"*{path.suffix}", faults[0]))
                return []
            frames.append(self._aligned(mask, path))
        return [_Track("silhouettes", folder, frames, [path.stem for path in paths], official=False)]

    def _from_arrays(self, folder: Path, paths: list[Path]) -> list[_Track]:
        tracks = []
        single_frames: dict[Modality, dict[str, NDArray[Any] | None]] = defaultdict(dict)
        for path in paths:
            try:
                content = _unwrapped(_READERS[path.suffix.lower()](path))
                pose = find_pose(content)
                if pose is None:
                    tracks.append(self._silhouettes(path, content))
                elif pose[1].ndim == 1:
                    single_frames[pose[0]][path.stem] = pose[1]
                else:
                    tracks.append(_Track(pose[0], path, list(pose[1])))
            except GaitwayError as error:
                self.skipped.append(Skip(path, error.detail.removeprefix(f"{path.name} ")))
        return tracks + [_Track(name, folder, [*frames.values()], [*frames]) for name, frames in single_frames.items()]

    def _silhouettes(self, path: Path, content: Any) -> _Track:
        if not isinstance(content, np.ndarray) or content.dtype.kind not in "biuf" or not content.size:
            raise GaitwayError("bad_sequence", "holds no array of silhouettes, MHR or SMPL values")
        if content.ndim == 4 and 1 in (content.shape[1], content.shape[3]):
            content = content.squeeze(1 if content.shape[1] == 1 else 3)
        if content.ndim != 3 or min(content.shape[1:]) < _MIN_PICTURE_SIDE:
            shape = " x ".join(map(str, ("T", *content.shape[1:])))
            kind = (
                "colour frames, which `gaitway extract` reads" if content.ndim == 4 else "not silhouettes, MHR or SMPL"
            )
            raise GaitwayError("bad_sequence", f"an array of {shape}: {kind}")
        masks = as_mask(content)
        if fault := mask_fault(masks):
            raise GaitwayError("bad_sequence", fault)
        _, height, width = masks.shape
        if (height, width) in _CUT_SHAPES:
            masks = np.pad(masks, ((0, 0), (0, 0), ((height - width) // 2,) * 2))
        aligned = masks.shape[1:] in ((64, 64), (128, 128)) and looks_aligned(masks)
        # The authors' code takes a stored 64 x 64 frame as it is, however noisy, and so must a comparison with them.
        if aligned or masks.shape[1:] == (64, 64):
            return _Track("silhouettes", path, list(masks), official=aligned and height >= self.size)
        return _Track("silhouettes", path, [self._aligned(mask, None) for mask in masks], official=False)

    def _aligned(self, mask: NDArray[np.uint8], path: Path | None) -> NDArray[np.uint8] | None:
        frame = align_mask(mask, self.size, self.variant)
        if frame is None and path:
            self.skipped.append(Skip(path, "an empty or nearly empty mask"))
        return frame

    def _best(self, modality: Modality, tracks: list[_Track]) -> _Track:
        """A dataset's own aligned silhouettes; then those in step with the pose; then the highest frame rate."""
        other_lengths = {len(track.frames) for track in tracks if track.modality != modality}

        def merit(track: _Track) -> tuple[bool, bool, int, bool]:
            wanted_size = any(frame is not None and len(frame) == self.size for frame in track.frames)
            return track.official, len(track.frames) in other_lengths, len(track.frames), wanted_size

        best, *others = sorted((track for track in tracks if track.modality == modality), key=merit, reverse=True)
        for other in others:
            if merit(other) == merit(best) and not other.same_frames(best):
                detail = f"both {best.source.name} and {other.source.name} hold {modality}; leave one out with --ignore"
                raise GaitwayError("bad_sequence", detail)
            self.skipped.append(Skip(other.source, f"another file has the {modality}, aligned or with more frames"))
        return best

    def _in_step(self, tracks: list[_Track]) -> Sequence:
        named = [set(track.names or ()) for track in tracks]
        if shared := set.intersection(*named):  # Gait3D names a frame's mask and its SMPL file alike.
            columns = [[frame for name, frame in _by_name(track) if name in shared] for track in tracks]
            for track, names in zip(tracks, named, strict=True):
                lone = sorted(names - shared)
                self.skipped += [Skip(track.source / name, "a frame that another modality lacks") for name in lone]
        elif len({len(track.frames) for track in tracks}) == 1:
            columns = [track.frames for track in tracks]
        else:
            lengths = ", ".join(f"{track.modality} {len(track.frames)}" for track in tracks)
            raise GaitwayError("bad_sequence", f"its modalities cannot be put in step; their frames: {lengths}")
        rows = [row for row in zip(*columns, strict=True) if all(frame is not None for frame in row)]
        if not rows:
            raise GaitwayError("bad_sequence", "no frame is left")
        arrays: dict[str, Any] = {track.modality: np.stack([row[n] for row in rows]) for n, track in enumerate(tracks)}
        return Sequence(**arrays)


def _by_name(track: _Track) -> Iterable[tuple[str, NDArray[Any] | None]]:
    return zip(track.names or (), track.frames, strict=True)


def natural_order(path: Path) -> list[Any]:
    """frame2 before frame10. For numbers padded with zeros, this is the authors' order by name."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"([0-9]+)", path.stem))]


def _unwrapped(content: Any) -> Any:
    """Without the wrappers that saving adds: a list of frames, an `.npz` of one array, an array of one object."""
    if isinstance(content, dict) and len(content) == 1 and "results" not in content:
        (content,) = content.values()
    if isinstance(content, np.ndarray) and content.dtype.hasobject:
        content = content.tolist()
    if isinstance(content, list | tuple) and all(isinstance(frame, np.ndarray) for frame in content):
        return np.stack(content) if len({frame.shape for frame in content}) == 1 else None
    return content
