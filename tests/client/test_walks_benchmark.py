"""The headline figures rest on this arithmetic."""

import numpy as np
import pytest

from benchmarks.walks import Probe, _scores


def test_conditions_count_alike_and_a_refused_probe_is_a_miss():
    probes = [
        Probe("a", "indoor", {"a": 0.1, "b": 0.5}),
        Probe("a", "indoor", {"a": 0.45, "b": 0.9}),  # Nearest, but over the threshold of 0.27.
        Probe("b", "indoor", {"a": 0.2, "b": 0.3}),
        Probe("b", "indoor"),
        Probe("b", "clothes", {"a": 0.45, "b": 0.2}),
    ]
    scores = _scores(probes, "model")
    assert {name: values[0] for name, values in scores.items()} == pytest.approx(
        {"clothes": 100, "indoor": 50, "Mean Rank-1": 75, "Open-set score": 40}
    )
    assert set(np.unique(scores["indoor"])) == {0, 50, 100}  # People are resampled whole.
