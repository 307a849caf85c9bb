import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

from gaitway_models.descriptor import Distance

METRICS = ("euclidean", "cosine")


def by_definition(distance, probes, gallery):
    x, y = probes.astype(float)[:, None], gallery.astype(float)[None]
    if distance.metric == "euclidean":
        return np.linalg.norm(x - y, axis=-1) @ distance.part_weights
    lengths = np.maximum(np.linalg.norm(x, axis=-1) * np.linalg.norm(y, axis=-1), 1e-300)
    return 1 - ((x * y).sum(axis=-1) / lengths) @ distance.part_weights


@st.composite
def cases(draw):
    """Tight clusters far from the origin are where |x|^2 + |y|^2 - 2xy loses its digits."""
    random = np.random.default_rng(draw(st.integers(0, 999)))
    weights = np.array(draw(st.lists(st.sampled_from([0, 1, 8]), min_size=1, max_size=4).filter(any)))
    shape = (len(weights), draw(st.sampled_from([1, 3, 256])))
    centres = random.normal(size=(3, *shape)) + draw(st.sampled_from([0, 1000]))
    spread, scale = draw(st.sampled_from([0, 1e-4, 0.03, 0.1, 1])), draw(st.sampled_from([1e-4, 1, 1e4]))
    values = (scale * (centres[random.integers(3, size=30)] + spread * random.normal(size=(30, *shape)))).astype("f4")
    distance = Distance(metric=draw(st.sampled_from(METRICS)), part_weights=tuple(weights / weights.sum()))
    return distance, values[: draw(st.integers(1, 12))], values


@given(cases())
def test_the_matrix_is_the_definition(case):
    distance, probes, gallery = case
    found, wanted = distance.matrix(probes, gallery), by_definition(distance, probes, gallery)
    # The slack is the resolution of the float32 inputs.
    slack = 3e-6 if distance.metric == "cosine" else 2e-7 * np.linalg.norm(gallery, axis=-1).max()
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=slack)
    np.testing.assert_allclose(distance.by_part(probes[0], gallery).sum(axis=1), wanted[0], rtol=1e-5, atol=slack)


@given(cases())
def test_identical_descriptors_are_at_zero_and_nothing_is_below(case):
    distance, probes, gallery = case
    found = distance.matrix(probes, gallery)
    assert not found.diagonal().any()
    assert (found >= 0).all()


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("threads", [1, 2])
def test_tiles_and_threads_change_nothing(metric, threads):
    values = np.random.default_rng(0).standard_normal((1100, 2, 3), np.float32)
    values[:, 1] = 0 if metric == "cosine" else 7  # As the hands' part is when an extractor gives no hands.
    distance = Distance.equal(metric, 2)
    with threadpool_limits(threads):
        before = threadpool_info()
        found = distance.matrix(values, values)
        assert threadpool_info() == before
    np.testing.assert_allclose(found, by_definition(distance, values, values), rtol=1e-4, atol=3e-6)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("probes", [1, 8])
def test_the_gallery_is_never_copied_whole(metric, probes):
    gallery = np.random.default_rng(0).standard_normal((20_000, 4, 128), np.float32)
    with threadpool_limits(2):
        tracemalloc.start()
        Distance.equal(metric, 4).matrix(gallery[:probes], gallery)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < gallery.nbytes / 8


def test_empty_and_mismatched_inputs():
    distance, some = Distance.equal("euclidean", 2), np.ones((5, 2, 3), np.float32)
    assert distance.matrix(some, some[:0]).shape == (5, 0)
    assert distance.matrix(some[:0], some).shape == (0, 5)
    with pytest.raises(ValueError, match="not both"):
        distance.matrix(some, some[:, :1])
