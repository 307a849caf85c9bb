import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gaitway_models.extraction import rig
from gaitway_models.extraction.kinematics import SOLVED_CONTROLS, inverse_kinematics

KNEES, HIPS, ELBOWS = np.add(3, [47, 56]), np.add(3, [46, 55]), np.add(3, [30, 40])


def landmarks_of(anchors):
    world = np.zeros((len(anchors), 33, 3))
    world[:, rig.BLAZEPOSE_ANCHORS] = anchors
    return world


@pytest.fixture
def samples(shared):
    return [np.load(path) for path in sorted(shared.glob("extraction/samples/sam3d-body-*.npz"))]


def mhr_of(samples):
    return np.array([np.concatenate([sample[name] for name in rig.MHR_LAYOUT]) for sample in samples])


@given(st.floats(0.05, 1.2), st.floats(-0.7, 0.3), st.floats(-0.3, 1.0), st.floats(-3.1, 3.1), st.floats(0.01, 2))
def test_a_stride_is_recovered_from_any_side_and_at_any_scale(knee, hip, elbow, turn, scale):
    mhr = np.zeros((1, 389))
    mhr[0, 1], mhr[0, KNEES], mhr[0, HIPS], mhr[0, ELBOWS] = turn, (knee, 0.2), (hip, -hip / 2), elbow
    mhr[0, [3 + 28, 3 + 38]], mhr[0, 3 + 5] = -0.7, 0.24
    anchors = rig.forward_kinematics(mhr).anchors
    solved = inverse_kinematics(landmarks_of(anchors) * scale)
    assert np.degrees(np.abs(solved - mhr)[0, [*KNEES, *HIPS, *ELBOWS]]).max() < 6
    assert np.linalg.norm(rig.forward_kinematics(solved).anchors - anchors, axis=-1).mean() < 2.2
    assert set(np.flatnonzero(solved[0, 3:])) <= set(SOLVED_CONTROLS)


def test_collapsed_landmarks_give_finite_values():
    assert np.isfinite(inverse_kinematics(np.zeros((70, 33, 3)))).all()


def test_the_rig_reproduces_real_outputs(samples):
    posed = rig.forward_kinematics(mhr_of(samples))
    joints = np.array([sample["pred_joint_coords"] for sample in samples]) * (100, -100, -100)
    errors = np.linalg.norm(posed.positions - (joints - joints[:, 1:2])[:, rig.MHR_JOINTS], axis=-1)
    assert errors.mean() < 2
    assert errors.max() < 5


def test_real_keypoints_give_the_real_angles(samples):
    keypoints = np.array([sample["pred_keypoints_3d"] for sample in samples])[:, rig.MHR70_ANCHORS] * (1, -1, -1)
    errors = np.degrees(np.abs(inverse_kinematics(landmarks_of(keypoints)) - mhr_of(samples)))
    assert errors[:, KNEES].mean() < 3
    assert errors[:, ELBOWS].mean() < 5
    assert errors[:, HIPS].mean() < 7
