import subprocess
import sys

import numpy as np
import pytest

import gaitway_models
from gaitway_models import GaitwayError, Model
from tests.extraction.scenes import encode, filmed


def test_from_video_to_sequence_to_descriptor_to_distance(tmp_path):
    model = Model()
    paths = [encode(tmp_path / f"{n}.mp4", frames) for n, frames in enumerate((filmed(1), filmed(1)[8:], filmed(2)))]
    walk = model.extract(paths[0])
    walk.sequence.save(tmp_path / "walk.npz")
    descriptor, again, other = model.embed(walk), model.embed(paths[1]), model.embed(str(paths[2]))

    assert walk.sequence.fps == model.bundle.manifest.inputs.fps
    assert np.array_equal(model.embed(tmp_path / "walk.npz"), descriptor)
    assert model.distance(descriptor, again) < model.distance(descriptor, other)
    assert model.distances([descriptor], [descriptor, other])[0] == pytest.approx(
        [0, model.distance(other, descriptor)]
    )
    with pytest.raises(GaitwayError, match="model_mismatch"):
        model.distance(descriptor, other[1:])
    with pytest.raises(GaitwayError, match="model_mismatch"):
        Model(extractor="reference").extract(paths[0])


def test_the_package_imports_only_what_is_used():
    script = """
import sys, gaitway_models
assert "numpy" not in sys.modules
gaitway_models.Model()._extractor
assert "torch" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
    assert all(getattr(gaitway_models, name).__name__ == name for name in gaitway_models.__all__)
