"""The MHR rig's body: the layout of the 389 values, and forward kinematics for many frames at once.

The rig's frame has y up, the body facing +z and its left along +x, in centimetres. Angle triples mean Rz Ry Rx.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]

MHR_WIDTH = 389
MHR_LAYOUT = {  # SAM 3D Body's names.
    "global_rot": slice(0, 3),
    "body_pose_params": slice(3, 136),
    "hand_pose_params": slice(136, 244),
    "scale_params": slice(244, 272),
    "shape_params": slice(272, 317),
    "expr_params": slice(317, 389),
}
BODY_CONTROLS = 133

_RIG = json.loads(Path(__file__).with_name("rig.json").read_text())
_JOINTS = _RIG["joints"]
JOINT_NAMES = ("root", *(joint["name"] for joint in _JOINTS))
MHR_JOINTS = [1, *(joint["index"] for joint in _JOINTS)]  # Each one's number among the full rig's 127.
PARENTS = [-1, *(MHR_JOINTS.index(joint["parent"]) for joint in _JOINTS)]  # Parents come before their children.
_OFFSETS = np.array([[0, 0, 0], *(joint["offset_cm"] for joint in _JOINTS)])
_PRE_ROTATIONS = np.array([np.eye(3), *(cv2.Rodrigues(np.array(joint["pre_rotvec"]))[0] for joint in _JOINTS)])

CONTROL_WEIGHTS = np.zeros((BODY_CONTROLS, len(JOINT_NAMES), 3))  # From body controls to each joint's three angles.
for _number, _joint in enumerate(_JOINTS, start=1):
    for _axis, _control, _weight in _joint["terms"]:
        CONTROL_WEIGHTS[_control, _number, _axis] = _weight

# The 21 landmarks that are anchored on the rig, by their numbers in BlazePose and in SAM 3D Body's 70 keypoints.
BLAZEPOSE_ANCHORS = [landmark["blazepose"] for landmark in _RIG["landmarks"]]
MHR70_ANCHORS = [landmark["mhr70"] for landmark in _RIG["landmarks"]]
ANCHOR_JOINTS = [MHR_JOINTS.index(landmark["joint"]) for landmark in _RIG["landmarks"]]
_ANCHOR_OFFSETS = np.array([landmark["offset_cm"] for landmark in _RIG["landmarks"]])


class Posed(NamedTuple):
    positions: Floats  # T x joints x 3, with the root at the origin.
    rotations: Floats  # T x joints x 3 x 3
    angles: Floats  # T x joints x 3: each joint's own.

    @property
    def anchors(self) -> Floats:
        """T x 21 x 3, in the order of BLAZEPOSE_ANCHORS."""
        offsets = _ANCHOR_OFFSETS.astype(self.positions.dtype)
        return np.asarray(
            self.positions[:, ANCHOR_JOINTS] + np.einsum("tlij,lj->tli", self.rotations[:, ANCHOR_JOINTS], offsets)
        )


def forward_kinematics(mhr: Floats) -> Posed:
    """Pose the rig by T x 389 values. Only the root's rotation and the body's angles take part."""
    return pose(rotation_matrices(mhr[:, MHR_LAYOUT["global_rot"]]), mhr[:, MHR_LAYOUT["body_pose_params"]])


def pose(root: Floats, body: Floats) -> Posed:
    """From the root's rotations (T x 3 x 3) and the body controls (T x 133)."""
    dtype = body.dtype
    angles = (body @ CONTROL_WEIGHTS.reshape(BODY_CONTROLS, -1).astype(dtype)).reshape(len(body), -1, 3)
    rotations = _PRE_ROTATIONS.astype(dtype) @ rotation_matrices(angles)
    rotations[:, 0] = root
    for joint, parent in enumerate(PARENTS[1:], start=1):
        rotations[:, joint] = rotations[:, parent] @ rotations[:, joint]
    positions = np.einsum("tnij,nj->tni", rotations[:, PARENTS], _OFFSETS.astype(dtype))
    for joint, parent in enumerate(PARENTS[1:], start=1):
        positions[:, joint] += positions[:, parent]
    return Posed(positions, rotations, angles)


def rotation_matrices(angles: Floats) -> Floats:
    """Rz Ry Rx for angles (..., 3)."""
    (sx, sy, sz), (cx, cy, cz) = np.moveaxis(np.sin(angles), -1, 0), np.moveaxis(np.cos(angles), -1, 0)
    entries = [
        *(cz * cy, cz * sy * sx - sz * cx, cz * sy * cx + sz * sx),
        *(sz * cy, sz * sy * sx + cz * cx, sz * sy * cx - cz * sx),
        *(-sy, cy * sx, cy * cx),
    ]
    return np.stack(entries, axis=-1).reshape(*angles.shape, 3)


def euler_angles(matrices: Floats) -> Floats:
    """The inverse of `rotation_matrices`, also exactly side-on, where x and z turn about one axis."""
    z = np.arctan2(matrices[..., 1, 0], matrices[..., 0, 0])
    y = np.arctan2(-matrices[..., 2, 0], np.hypot(matrices[..., 0, 0], matrices[..., 1, 0]))
    unturned = np.cos(z)[..., None] * matrices[..., 1, :] - np.sin(z)[..., None] * matrices[..., 0, :]
    return np.stack([np.arctan2(-unturned[..., 2], unturned[..., 1]), y, z], axis=-1)
