"""A sequence: the frames of one walk, in any of four modalities, and its `.npz` file."""

import hashlib
import math
import zipfile
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from gaitway_models.errors import GaitwayError

Modality = Literal["silhouettes", "mhr", "smpl", "keypoints"]

FRAME_SHAPES: dict[Modality, tuple[tuple[int, ...], ...]] = {
    "silhouettes": ((64, 64), (128, 128)),
    "mhr": ((389,),),
    "smpl": ((85,),),
    "keypoints": ((33, 3),),  # BlazePose's landmarks: x and y in pixels of the upright picture, visibility.
}
MIN_SENT_FRAMES = 10
MAX_UNPACKED_BYTES = 256 * 2**20
MAX_POSE_VALUE = 1e6
FPS_RANGE = (1.0, 1000.0)


def _bad(detail: str) -> GaitwayError:
    return GaitwayError("bad_sequence", detail)


@dataclass(frozen=True, eq=False)
class Sequence:
    """Checked when made, so every instance is well formed. `extractor` is `NAME` or `NAME/VERSION`."""

    silhouettes: NDArray[np.uint8] | None = None
    mhr: NDArray[np.float32] | None = None
    smpl: NDArray[np.float32] | None = None
    keypoints: NDArray[np.float32] | None = None
    fps: float | None = None
    extractor: str | None = None

    def __post_init__(self) -> None:
        if not self.arrays:
            raise _bad(f"A sequence needs at least one of these arrays: {', '.join(FRAME_SHAPES)}.")
        for name, array in self.arrays.items():
            object.__setattr__(self, name, _checked(name, np.asarray(array)))
        lengths = {name: len(array) for name, array in self.arrays.items()}
        if len(set(lengths.values())) > 1:
            listed = ", ".join(f"{name} has {length}" for name, length in lengths.items())
            raise _bad(f"All arrays need the same number of frames, but {listed}.")
        if self.fps is not None and not FPS_RANGE[0] <= self.fps <= FPS_RANGE[1]:
            raise _bad(f"fps must lie between {FPS_RANGE[0]:g} and {FPS_RANGE[1]:g}, not {self.fps:g}.")
        if self.extractor is not None and not (0 < len(self.extractor) <= 64 and self.extractor.isprintable()):
            raise _bad("extractor must be a name of 1 to 64 printable characters.")

    @property
    def arrays(self) -> dict[Modality, NDArray[Any]]:
        """The modalities that are present."""
        return {name: array for name in FRAME_SHAPES if (array := getattr(self, name)) is not None}

    def __len__(self) -> int:
        return len(next(iter(self.arrays.values())))

    def take(self, frames: slice | NDArray[np.integer] | NDArray[np.bool_]) -> Self:
        """Choose the same frames in every modality."""
        chosen: dict[str, Any] = {name: array[frames] for name, array in self.arrays.items()}
        return replace(self, **chosen)

    def digest(self) -> str:
        """A hash of the frames, the same however the file was packed."""
        digest = hashlib.sha256()
        for name, array in self.arrays.items():
            digest.update(f"{name}{array.shape}".encode())
            digest.update(array.data)
        return digest.hexdigest()

    def save(self, target: Path | str | IO[bytes]) -> None:
        """Write the compressed `.npz`."""
        fields = {name: value for name, value in vars(self).items() if value is not None}
        np.savez_compressed(target, allow_pickle=False, **fields)

    @classmethod
    def load(cls, source: Path | str | IO[bytes], *, min_frames: int = 1, max_bytes: int = MAX_UNPACKED_BYTES) -> Self:
        """Read an `.npz`. Arrays under other names are ignored; the size is checked before anything is unpacked."""
        try:
            with zipfile.ZipFile(source) as archive:
                fields = _read_fields(archive, max_bytes)
        except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, RuntimeError, SyntaxError, TokenError) as error:
            raise _bad("This is not a readable .npz without pickles. Write it with numpy.savez_compressed.") from error
        sequence = cls(**fields)
        if len(sequence) < min_frames:
            raise GaitwayError("too_few_frames", f"The sequence has {len(sequence)} frames; it needs {min_frames}.")
        return sequence


def _checked(name: Modality, array: NDArray[Any]) -> NDArray[Any]:
    if array.shape[1:] not in FRAME_SHAPES[name] or not len(array):
        wanted = " or ".join(" x ".join(map(str, ("T", *shape))) for shape in FRAME_SHAPES[name])
        raise _bad(f"{name} must have the shape {wanted}, with at least one frame, not {array.shape}.")
    if name == "silhouettes":
        if array.dtype != np.uint8:
            raise _bad(f"silhouettes must be uint8, with 255 for the body, not {array.dtype}.")
        if array.max() == 1:
            raise _bad("silhouettes hold only 0 and 1. Multiply them by 255.")
        return np.ascontiguousarray(array)
    # The comparison is false for NaN too.
    if array.dtype.kind not in "fiu" or not float(np.abs(array).max()) <= MAX_POSE_VALUE:
        raise _bad(f"{name} must hold finite numbers no larger than {MAX_POSE_VALUE:g}.")
    return np.ascontiguousarray(array, dtype=np.float32)


def _read_fields(archive: zipfile.ZipFile, max_bytes: int) -> dict[str, Any]:
    known = {f"{name}.npy" for name in (*FRAME_SHAPES, "fps", "extractor")}
    members = [member for member in archive.infolist() if member.filename in known]
    if sum(member.file_size for member in members) > max_bytes:
        raise GaitwayError("clip_too_large", f"The sequence unpacks to over {max_bytes:,} bytes. Send fewer frames.")
    fields: dict[str, Any] = {Path(member.filename).stem: _read_array(archive, member) for member in members}
    for name, kinds, convert, wanted in (("fps", "fiu", float, "number"), ("extractor", "U", str, "string")):
        if name in fields:
            if fields[name].size != 1 or fields[name].dtype.kind not in kinds:
                raise _bad(f"{name} must be a single {wanted}.")
            fields[name] = convert(fields[name].item())
    return fields


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> NDArray[Any]:
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or member.header_offset < 0:
        raise ValueError("not packed as NumPy packs")
    npy = np.lib.format
    with archive.open(member) as stream:
        # NumPy allocates what the header claims, so hold the claim against the member's size first.
        read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read_header(stream)
        if math.prod(max(side, 1) for side in shape) * max(dtype.itemsize, 1) > member.file_size and all(shape):
            raise ValueError("the header claims more data than the file holds")
        stream.seek(0)
        return npy.read_array(stream, allow_pickle=False)
