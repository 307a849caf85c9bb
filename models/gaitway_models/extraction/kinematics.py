"""Inverse kinematics: from 3D landmarks to MHR's body controls, by Gauss-Newton steps on all frames at once.

It fits the directions of bones, not the places of joints, so a body of other proportions than the rig's gets the
same angles. Every frame is solved on its own, from the same standing pose.
"""

import numpy as np
from numpy.typing import NDArray

from gaitway_models.extraction import rig
from gaitway_models.extraction.rig import Floats
from gaitway_models.keypoints import ANKLES, EARS, ELBOWS, HEELS, HIPS, KNEES, NOSE, SHOULDERS, TOES, WRISTS

_STEPS = 5
_MAX_STEP = 0.6  # Radians. Longer steps throw elbows into the wrong minimum.
_DAMPING = 4.0  # cm² a square radian, as is the stiffness below.
_BLOCK = 64  # Frames solved together; their Jacobians stay in the processor's cache.

# Body control: standing value, lower and upper limit, and the stiffness that pulls it towards standing.
_TRUNK = {
    **dict.fromkeys((1, 7), (0.0, -1.0, 1.0, 10.0)),  # Twist, lean and bend of the lower and the upper spine.
    **dict.fromkeys((3, 9, 11), (0.0, -1.0, 1.0, 30.0)),
    5: (0.24, -1.0, 1.2, 30.0),
    **dict.fromkeys(range(18, 24), (0.0, -0.9, 0.9, 5.0)),  # Neck and head.
}
_RIGHT_ARM = {
    25: (0.15, -0.5, 0.6, 60.0),  # Clavicle.
    26: (0.0, -0.5, 0.5, 60.0),
    27: (0.0, -1.6, 1.6, 1.5),
    28: (-0.7, -1.6, 1.5, 0.5),
    29: (0.0, -1.6, 2.2, 0.5),
    30: (-0.1, -0.5, 2.0, 0.5),  # Elbow.
}
_RIGHT_LEG = {
    44: (0.0, -1.0, 1.0, 2.0),
    45: (0.0, -1.2, 1.2, 0.5),
    46: (0.0, -2.2, 0.9, 0.5),
    47: (0.2, 0.0, 2.8, 0.5),  # Knee.
    48: (-0.1, -0.6, 0.6, 8.0),
    49: (0.1, -1.0, 1.0, 1.0),
    50: (0.0, -0.5, 0.5, 8.0),
}
_LEFT = {control + 10: row for control, row in _RIGHT_ARM.items()} | {c + 9: row for c, row in _RIGHT_LEG.items()}
_SOLVED = _TRUNK | _RIGHT_ARM | _RIGHT_LEG | _LEFT
SOLVED_CONTROLS = list(_SOLVED)
_STANDING, _LOWER, _UPPER, _STIFFNESS = np.array(list(_SOLVED.values()), np.float32).T


def _bone_matrix() -> NDArray[np.float32]:
    """Bones x 33: each row takes the difference of two landmarks, or of midpoints."""
    ends = [(HIPS, SHOULDERS), (SHOULDERS, EARS), (EARS, [NOSE])]
    ends += [(pair[:1], pair[1:]) for pair in (HIPS, SHOULDERS, EARS)]
    limbs = (SHOULDERS, ELBOWS), (ELBOWS, WRISTS), (HIPS, KNEES), (KNEES, ANKLES), (ANKLES, TOES), (HEELS, TOES)
    ends += [([start[side]], [end[side]]) for start, end in limbs for side in (0, 1)]
    matrix = np.zeros((len(ends), 33), np.float32)
    for row, (start, end) in zip(matrix, ends, strict=True):
        row[start], row[end] = -1 / len(start), 1 / len(end)
    return matrix


def _moves(joint: int, moved: int) -> bool:
    return moved >= 0 and (moved == joint or _moves(joint, rig.PARENTS[moved]))


_BONES = _bone_matrix()
_ANCHOR_BONES = _BONES[:, rig.BLAZEPOSE_ANCHORS]
# The hinges: each pair of a joint and an axis that a solved control turns.
_HINGE_JOINTS, _HINGE_AXES = np.nonzero(np.abs(rig.CONTROL_WEIGHTS[SOLVED_CONTROLS]).sum(axis=0))
_HINGE_WEIGHTS = rig.CONTROL_WEIGHTS[SOLVED_CONTROLS][:, _HINGE_JOINTS, _HINGE_AXES].astype(np.float32)
# Hinges x bones x anchors: the part of each bone that turns with the hinge.
_TURNED = _ANCHOR_BONES * np.array([[[_moves(int(j), anchor) for anchor in rig.ANCHOR_JOINTS]] for j in _HINGE_JOINTS])


def inverse_kinematics(world: Floats) -> NDArray[np.float32]:
    """From T x 33 x 3 BlazePose landmarks in the rig's frame (any unit and origin) to T x 389 MHR values.

    The root's rotation and 38 body controls are solved. The rest is zero, which for the hands is the mean hand.
    """
    mhr = np.zeros((len(world), rig.MHR_WIDTH), np.float32)
    for start in range(0, len(world), _BLOCK):
        frames = slice(start, start + _BLOCK)
        root, body = _solve(world[frames].astype(np.float32))
        mhr[frames, rig.MHR_LAYOUT["global_rot"]] = rig.euler_angles(root)
        mhr[frames, rig.MHR_LAYOUT["body_pose_params"]] = body
    return mhr


def body_axes(world: Floats) -> Floats:
    """T x 3 x 3, whose columns point to the body's left, up and forward."""
    up = _unit(world[:, SHOULDERS].mean(axis=1) - world[:, HIPS].mean(axis=1))
    across = world[:, [HIPS[0], SHOULDERS[0]]].sum(axis=1) - world[:, [HIPS[1], SHOULDERS[1]]].sum(axis=1)
    forward = _unit(np.cross(across, up))
    return np.stack([np.cross(up, forward), up, forward], axis=-1)


def _solve(world: Floats) -> tuple[Floats, Floats]:
    directions = _unit(_BONES @ world)
    root = body_axes(world)
    body = np.zeros((len(world), rig.BODY_CONTROLS), np.float32)
    body[:, SOLVED_CONTROLS] = _STANDING
    diagonal = np.diag(np.concatenate([np.zeros(3, np.float32), _STIFFNESS]) + np.float32(_DAMPING))
    for _ in range(_STEPS):
        posed = rig.pose(root, body)
        anchors = posed.anchors
        bones = _ANCHOR_BONES @ anchors
        errors = directions * np.linalg.norm(bones, axis=-1, keepdims=True) - bones
        jacobian = _jacobian(posed, anchors, bones)
        controls = body[:, SOLVED_CONTROLS]
        downhill = jacobian @ errors.transpose(0, 2, 1).reshape(len(world), -1, 1)
        downhill[:, 3:, 0] -= _STIFFNESS * (controls - _STANDING)
        # A control that presses against its limit sits this step out, so that the others do not count on it.
        held = ((controls <= _LOWER) & (downhill[:, 3:, 0] < 0)) | ((controls >= _UPPER) & (downhill[:, 3:, 0] > 0))
        jacobian[:, 3:][held] = downhill[:, 3:][held] = 0
        step = np.linalg.solve(jacobian @ jacobian.transpose(0, 2, 1) + diagonal, downhill)[..., 0]
        step = step.clip(-_MAX_STEP, _MAX_STEP)
        root = rig.rotation_matrices(step[:, :3]) @ root
        body[:, SOLVED_CONTROLS] = (controls + step[:, 3:]).clip(_LOWER, _UPPER)
    return root, body


def _jacobian(posed: rig.Posed, anchors: Floats, bones: Floats) -> Floats:
    """T x (3 + controls) x (3 * bones). A point p that turns about the axis a through o moves by a x (p - o)."""
    count = len(bones)
    # With R = A Rz Ry Rx, the x hinge is R's first column; the others are R's columns with Rx (and Ry) undone.
    (sx, sy, _), (cx, cy, _) = (f(posed.angles[:, _HINGE_JOINTS]).transpose(2, 0, 1) for f in (np.sin, np.cos))
    is_x, is_y, is_z = (axis == _HINGE_AXES for axis in range(3))
    local = np.stack([is_x - is_z * sy, is_y * cx + is_z * cy * sx, is_z * cy * cx - is_y * sx], axis=-1)
    axes = np.einsum("thij,thj->ith", posed.rotations[:, _HINGE_JOINTS], local)[..., None]
    points = anchors.transpose(2, 0, 1).reshape(3 * count, -1) @ _TURNED.reshape(-1, _TURNED.shape[-1]).T
    origins = posed.positions[:, _HINGE_JOINTS].transpose(2, 0, 1)[..., None]
    levers = points.reshape(3, count, *_TURNED.shape[:2]) - origins * _TURNED.sum(axis=-1)
    by_root = _cross(np.eye(3, dtype=np.float32)[:, None, :, None], bones.transpose(2, 0, 1)[:, :, None])
    return np.concatenate([by_root, _HINGE_WEIGHTS @ _cross(axes, levers)], axis=1)


def _cross(a: Floats, b: Floats) -> Floats:
    """Of vectors along the first axis, with the result's three coordinates joined along the last."""
    return np.concatenate([a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))], axis=-1)


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9))
