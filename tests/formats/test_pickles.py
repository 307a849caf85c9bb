import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from gaitway_models.errors import GaitwayError
from gaitway_models.formats.pickles import load_array, load_arrays, load_pickle

NUMBERS = (
    arrays.integer_dtypes() | arrays.unsigned_integer_dtypes() | arrays.floating_dtypes() | arrays.boolean_dtypes()
)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("pickles") / "data.pkl"


@given(array=arrays.arrays(NUMBERS, arrays.array_shapes(min_side=0)), protocol=st.integers(0, 5), turn=st.booleans())
def test_any_array_comes_back(file, array, protocol, turn):
    array = np.moveaxis(array, 0, -1) if turn else array
    file.write_bytes(pickle.dumps(array, protocol))
    loaded = load_pickle(file)
    assert type(loaded) is np.ndarray
    assert loaded.dtype.name == array.dtype.name
    np.testing.assert_array_equal(loaded, array)


def test_pickles_of_numpy_1_are_read(file):
    written = pickle.dumps({"a": np.arange(3), "b": [np.float32(2), "text"]}, 2)
    file.write_bytes(written.replace(b"numpy._core", b"numpy.core"))
    loaded = load_pickle(file)
    assert loaded["a"].tolist() == [0, 1, 2]
    assert loaded["b"] == [2, "text"]


def test_pickles_inside_numpy_files_are_read(tmp_path):
    np.savez(tmp_path / "frame.npz", results=[{"cam": np.ones(3)}], plain=np.arange(2))
    np.save(tmp_path / "frame.npy", {"cam": np.ones(3)})
    loaded = load_arrays(tmp_path / "frame.npz")
    assert loaded["results"][0]["cam"].tolist() == [1, 1, 1]
    assert loaded["plain"].tolist() == [0, 1]
    assert load_array(tmp_path / "frame.npy").item()["cam"].tolist() == [1, 1, 1]


def test_code_in_a_file_is_refused_and_not_run(tmp_path):
    class LeavesMark:
        def __reduce__(self):
            return open, (str(tmp_path / "mark"), "w")

    (tmp_path / "a.pkl").write_bytes(pickle.dumps(LeavesMark()))
    np.savez(tmp_path / "a.npz", results=[LeavesMark()])
    for read, name in ((load_pickle, "a.pkl"), (load_arrays, "a.npz")):
        with pytest.raises(GaitwayError, match=r"io\.open.*was not run"):
            read(tmp_path / name)
    assert not (tmp_path / "mark").exists()


@given(cut=st.integers(0, 150))
def test_a_cut_file_is_called_damaged(file, cut):
    file.write_bytes(pickle.dumps(np.arange(30), 4)[:cut])
    with pytest.raises(GaitwayError, match="damaged"):
        load_pickle(file)


def test_a_shape_larger_than_its_data_is_refused(file):
    class Short:
        def __reduce__(self):
            rebuild, arguments, (version, _, dtype, fortran, data) = np.array([None]).__reduce__()
            return rebuild, arguments, (version, (1000,), dtype, fortran, data)

    file.write_bytes(pickle.dumps(Short()))
    with pytest.raises(GaitwayError, match="damaged"):
        load_pickle(file)
