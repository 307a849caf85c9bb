from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gaitway_models.errors import GaitwayError
from gaitway_models.extraction import rig
from gaitway_models.extraction.kinematics import SOLVED_CONTROLS
from gaitway_models.mirroring import OPPOSITE_LANDMARK, face_right, mirrored
from gaitway_models.preprocessing import MAX_FRAMES, InputSpec, prepare
from gaitway_models.sequence import Sequence
from gaitway_models.simulation import simulate_sequence

MIRRORED = ("silhouettes", "keypoints", "mhr")


def numbered(frames, fps):
    return Sequence(smpl=np.arange(frames)[:, None].repeat(85, axis=1), fps=fps)


def frames_used(sequence, fps):
    return prepare(sequence, InputSpec(modalities=("smpl",), fps=fps))["smpl"][:, 0]


@given(st.integers(1, 100), st.floats(10, 240), st.floats(5, 60))
def test_each_tick_takes_the_nearest_frame(frames, source, target):
    used = frames_used(numbered(frames, source), target)
    assert np.abs(used - np.arange(len(used)) * source / target).max() <= 0.5 + 1e-9
    assert frames - 1 - used[-1] <= source / target + 0.5


def test_without_a_rate_the_first_720_frames_are_used_as_they_are():
    np.testing.assert_array_equal(frames_used(numbered(800, None), 12.5), np.arange(MAX_FRAMES))
    np.testing.assert_array_equal(frames_used(numbered(20, 50), None), np.arange(20))


def test_large_silhouettes_give_what_small_ones_give():
    small = simulate_sequence(1, 0, frames=3).silhouettes
    spec = InputSpec(modalities=("silhouettes",))
    inputs = prepare(Sequence(small.repeat(2, axis=1).repeat(2, axis=2)), spec)["silhouettes"]
    np.testing.assert_allclose(inputs, small[..., 10:54] / 255, atol=1e-6)


@pytest.mark.parametrize(
    ("spec", "named"),
    [
        (InputSpec(modalities=("mhr",)), "needs mhr"),
        (InputSpec(modalities=("silhouettes",), mirror=True), "needs keypoints"),
        (InputSpec(modalities=("silhouettes",), silhouette_size=128), "128 pixels"),
        (InputSpec(modalities=("smpl",), pose_source="reference"), "not from 'portable'"),
    ],
)
def test_data_that_a_model_cannot_read_is_refused(spec, named):
    sequence = Sequence(np.zeros((2, 64, 64), np.uint8), smpl=np.zeros((2, 85)), extractor="portable/1")
    with pytest.raises(GaitwayError, match=named) as raised:
        prepare(sequence, spec)
    assert raised.value.code == "model_mismatch"


def test_the_pose_source_matters_only_for_pose_that_names_one():
    sequence = Sequence(np.zeros((2, 64, 64), np.uint8), smpl=np.zeros((2, 85)), extractor="portable/1")
    assert list(prepare(sequence, InputSpec(modalities=("silhouettes",), pose_source="reference"))) == ["silhouettes"]
    unnamed = replace(sequence, extractor=None)
    assert list(prepare(unnamed, InputSpec(modalities=("smpl",), pose_source="reference"))) == ["smpl"]


@settings(max_examples=8)
@given(st.integers(0, 10**6), st.floats(-170, 170).filter(lambda view: abs(view) > 30))
def test_a_walk_and_its_mirror_image_give_the_same_inputs(person, view):
    walk = simulate_sequence(person, 0, frames=10, view=view)
    image = Sequence(**{name: mirrored(name, walk.arrays[name]) for name in MIRRORED})
    spec = InputSpec(modalities=MIRRORED, mirror=True)
    np.testing.assert_equal(prepare(image, spec), prepare(walk, spec))


def test_a_walker_who_turns_back_faces_right_throughout():
    there = {name: simulate_sequence(2, 0, frames=20, view=90).arrays[name] for name in MIRRORED}
    turned = face_right({name: np.concatenate([each, mirrored(name, each)]) for name, each in there.items()})
    x = turned["keypoints"][..., 0]
    assert (x[:, 0] > x[:, 7:9].mean(axis=1)).all()
    np.testing.assert_array_equal(turned["silhouettes"][:20], turned["silhouettes"][20:])


@given(st.integers(0, 2**32))
def test_mirrored_controls_pose_the_rig_as_its_mirror_image(seed):
    mhr = np.zeros((1, 389), np.float32)
    used = [0, 1, 2, *(3 + control for control in SOLVED_CONTROLS)]
    mhr[0, used] = np.random.default_rng(seed).uniform(-0.6, 0.6, len(used))
    opposite = [rig.BLAZEPOSE_ANCHORS.index(each) for each in OPPOSITE_LANDMARK[rig.BLAZEPOSE_ANCHORS]]
    expected = rig.forward_kinematics(mhr).anchors[:, opposite] * [-1, 1, 1]
    np.testing.assert_allclose(rig.forward_kinematics(mirrored("mhr", mhr)).anchors, expected, atol=1.5)  # cm
