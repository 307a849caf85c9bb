"""Read pickled NumPy data without running code from the file. For local files only, never for uploads.

NumPy's own rebuilding functions trust a pickle's description of memory, so the file gets stand-ins for them.
"""

import math
import pickle
import re
import zipfile
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from gaitway_models.errors import GaitwayError


def load_pickle(path: Path) -> Any:
    """Arrays, numbers and text, alone or in lists, tuples and dictionaries. Anything else is `bad_pickle`."""
    with path.open("rb") as stream, _refusals(path):
        return _plain(_Unpickler(stream, encoding="latin1").load())  # Latin-1 keeps the bytes of Python 2's arrays.


def load_arrays(path: Path) -> dict[str, NDArray[Any]]:
    """The arrays of an `.npz`, also those that NumPy stored as pickles."""
    with path.open("rb") as file, _refusals(path), zipfile.ZipFile(file) as archive:
        arrays = {}
        for name in archive.namelist():
            with archive.open(name) as stream:
                arrays[name.removesuffix(".npy")] = _read_npy(stream)
        return arrays


def load_array(path: Path) -> NDArray[Any]:
    """The array of an `.npy`, also one that NumPy stored as a pickle."""
    with path.open("rb") as stream, _refusals(path):
        return _read_npy(stream)


def _read_npy(stream: IO[bytes]) -> NDArray[Any]:
    npy = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    if read_header(stream)[2].hasobject:
        return np.asarray(_Unpickler(stream, encoding="latin1").load())
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)


@contextmanager
def _refusals(path: Path) -> Iterator[None]:
    try:
        yield
    except _Forbidden as error:
        detail = f"{path.name} asks for {error}, which is not plain NumPy data and was not run. Save plain arrays."
        raise GaitwayError("bad_pickle", detail) from error
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise GaitwayError("bad_pickle", f"{path.name} is damaged, or is not NumPy data.") from error


def _plain(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, np.ndarray) else value


class _Forbidden(Exception):
    pass


class _Dtype:
    """Takes only a type's code and byte order from the file, never its flags or offsets."""

    def __init__(self, code: str, *_: object) -> None:
        if not re.fullmatch(r"[biufUSO]\d{1,4}", code):
            raise _Forbidden(f"the array type {code[:20]!r}")
        self.real: np.dtype[Any] = np.dtype("O" if code[0] == "O" else code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.real = self.real.newbyteorder(state[1])


class _Array(np.ndarray[Any, Any]):
    def __setstate__(self, state: tuple[Any, ...], /) -> None:
        _, shape, dtype, fortran, data = state
        if len(data) != math.prod(shape) * (1 if dtype.real.hasobject else dtype.real.itemsize):
            raise ValueError("the shape does not match the data")
        super().__setstate__((1, shape, dtype.real, fortran, data))


def _from_buffer(data: bytes, dtype: _Dtype, shape: tuple[int, ...], order: Any, axes: Any = None) -> Any:
    flat: NDArray[Any] = np.frombuffer(data, dtype.real)
    return flat.reshape(shape, order=order) if axes is None else flat.reshape(shape).transpose(axes)


def _scalar(dtype: _Dtype, data: bytes | str) -> Any:
    return np.frombuffer(data.encode("latin1") if isinstance(data, str) else data, dtype.real)[0]


_STAND_INS: dict[str, Any] = {
    "numpy.ndarray": None,  # Only ever named as the class to rebuild.
    "numpy.dtype": _Dtype,
    "numpy.core.multiarray._reconstruct": lambda *_: _Array(0),
    "numpy.core.multiarray.scalar": _scalar,
    "numpy.core.numeric._frombuffer": _from_buffer,
    "_codecs.encode": lambda text, _: text.encode("latin1"),  # How protocol 2 writes bytes.
    "__builtin__.bytes": lambda: b"",
    "collections.OrderedDict": lambda *items: OrderedDict(*items),
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        wanted = f"{module.replace('numpy._core', 'numpy.core')}.{name}"
        if wanted not in _STAND_INS:
            raise _Forbidden(repr(wanted[:80]))
        return _STAND_INS[wanted]
