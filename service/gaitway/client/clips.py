"""What a caller may give as a clip, turned into an upload. NumPy is imported only when arrays are given."""

import io
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeAlias, cast

from gaitway.client.errors import ClipError, error_for
from gaitway_models.errors import GaitwayError

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from gaitway_models.sequence import Sequence

Clip: TypeAlias = "str | os.PathLike[str] | bytes | IO[bytes] | Sequence | Mapping[str, Any] | NDArray[Any]"


@contextmanager
def as_upload(clip: "Clip | None") -> Iterator[dict[str, tuple[str, IO[bytes] | bytes]]]:
    """The form's files. A file's own name may name a person, so it is never sent."""
    if clip is None:
        yield {}
    elif isinstance(clip, str | os.PathLike):
        with Path(clip).open("rb") as stream:
            yield {"clip": ("clip", _repeatable(stream))}
    elif isinstance(clip, bytes):
        yield {"clip": ("clip", clip)}
    elif hasattr(clip, "read"):
        yield {"clip": ("clip", _repeatable(cast("IO[bytes]", clip)))}
    else:
        yield {"clip": ("clip", _packed(clip))}


def _repeatable(stream: IO[bytes]) -> IO[bytes] | bytes:
    """A retry sends the clip again, which a pipe cannot."""
    return stream if stream.seekable() else stream.read()


def _packed(arrays: Any) -> bytes:
    import numpy as np

    from gaitway_models.sequence import FRAME_SHAPES, Sequence

    if not isinstance(arrays, Sequence | Mapping):
        array = np.asarray(arrays)
        modality = next((name for name, shapes in FRAME_SHAPES.items() if array.shape[1:] in shapes), None)
        if modality is None:
            wanted = "; ".join(f"{name} T x {' x '.join(map(str, it[0]))}" for name, it in FRAME_SHAPES.items())
            raise ClipError(
                "bad_sequence", f"An array of shape {array.shape} is none of: {wanted}. Send video as a file."
            )
        arrays = {modality: array}
    if isinstance(arrays, Mapping):
        names = (*FRAME_SHAPES, "fps", "extractor")
        if unknown := [str(name) for name in arrays if name not in names]:
            raise ClipError("bad_sequence", f"A sequence has no {', '.join(unknown)}. It may have: {', '.join(names)}.")
        # An opened .npz gives `fps` and `extractor` as arrays without axes.
        fields = {
            name: np.asarray(value) if name in FRAME_SHAPES else np.asarray(value).item()
            for name, value in arrays.items()
            if value is not None
        }
        try:
            arrays = Sequence(**cast("dict[str, Any]", fields))
        except GaitwayError as error:
            raise error_for(error.code, error.detail) from None
    packed = io.BytesIO()
    arrays.save(packed)
    return packed.getvalue()
