import io
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gaitway_models.errors import GaitwayError
from gaitway_models.sequence import FRAME_SHAPES, Sequence


@st.composite
def sequences(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    frames = draw(st.integers(1, 4))
    arrays = {}
    for name in sorted(draw(st.sets(st.sampled_from(list(FRAME_SHAPES)), min_size=1))):
        shape = (frames, *draw(st.sampled_from(FRAME_SHAPES[name])))
        arrays[name] = rng.integers(0, 256, shape, np.uint8) if name == "silhouettes" else rng.normal(size=shape)
    return Sequence(**arrays, fps=draw(st.none() | st.floats(1, 1000)), extractor=draw(st.none() | st.just("own/2")))


def packed(save=np.savez_compressed, **arrays):
    file = io.BytesIO()
    save(file, **arrays)
    file.seek(0)
    return file


def refusal(file, **options):
    with pytest.raises(GaitwayError) as raised:
        Sequence.load(file, **options)
    return raised.value


@given(sequences())
def test_a_saved_sequence_loads_unchanged(sequence):
    file = io.BytesIO()
    sequence.save(file)
    loaded = Sequence.load(file)
    assert (loaded.fps, loaded.extractor) == (sequence.fps, sequence.extractor)
    np.testing.assert_equal(loaded.arrays, sequence.arrays)


@given(sequences())
def test_the_digest_ignores_how_the_file_was_written(sequence):
    arrays = {
        name: np.asfortranarray(array if name == "silhouettes" else array.astype(">f8"))
        for name, array in sequence.arrays.items()
    }
    assert Sequence.load(packed(np.savez, notes="ignored", **arrays)).digest() == sequence.digest()


@settings(max_examples=600)
@given(st.sampled_from([np.savez, np.savez_compressed]), st.data())
def test_a_damaged_file_is_refused_or_holds_nothing_new(save, data):
    smpl = np.zeros((2, 85), np.float16)
    damaged = bytearray(packed(save, smpl=smpl, fps=25, extractor="portable").getvalue())
    for _ in range(data.draw(st.integers(1, 4))):
        damaged[data.draw(st.integers(0, len(damaged) - 1))] = data.draw(st.integers(0, 255))
    try:
        loaded = Sequence.load(io.BytesIO(damaged[: data.draw(st.none() | st.integers(0, len(damaged)))]))
    except GaitwayError as error:
        assert error.code in ("bad_sequence", "clip_too_large")
    else:
        np.testing.assert_equal(loaded.arrays, {"smpl": smpl})


@pytest.mark.parametrize(
    ("arrays", "named"),
    [
        ({"frames": np.zeros((12, 64, 64), np.uint8)}, "at least one of"),
        ({"silhouettes": np.zeros((12, 64, 44), np.uint8)}, "T x 64 x 64"),
        ({"silhouettes": np.zeros((12, 64, 64))}, "uint8"),
        ({"silhouettes": np.ones((12, 64, 64), np.uint8)}, "255"),
        ({"mhr": np.zeros((0, 389))}, "at least one frame"),
        ({"mhr": np.full((12, 389), np.nan)}, "finite"),
        ({"mhr": np.full((12, 389), 1e300)}, "finite"),
        ({"mhr": np.full((12, 389), "x")}, "finite"),
        ({"mhr": np.full((12, 389), None)}, "pickles"),
        ({"mhr": np.zeros((12, 389)), "smpl": np.zeros((11, 85))}, "smpl has 11"),
        ({"mhr": np.zeros((12, 389)), "fps": np.nan}, "fps"),
        ({"mhr": np.zeros((12, 389)), "fps": [25, 30]}, "fps"),
        ({"mhr": np.zeros((12, 389)), "extractor": "a\nb"}, "extractor"),
    ],
)
def test_a_fault_of_form_is_named(arrays, named):
    error = refusal(packed(**arrays))
    assert error.code == "bad_sequence"
    assert named in error.detail


def test_limits_of_length_and_unpacked_size():
    assert refusal(packed(mhr=np.zeros((9, 389))), min_frames=10).code == "too_few_frames"
    assert refusal(packed(mhr=np.zeros((1000, 389))), max_bytes=10**6).code == "clip_too_large"


def test_a_header_that_claims_a_terabyte_is_refused():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive, archive.open("mhr.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "<f4", "fortran_order": False, "shape": (10**9, 389)})
    assert refusal(file).code == "bad_sequence"
