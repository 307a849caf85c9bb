"""Simulated walks as sequences."""

import numpy as np

from gaitway_models.extraction.kinematics import inverse_kinematics
from gaitway_models.sequence import Sequence
from gaitway_models.simulation.observing import observe_exactly
from gaitway_models.simulation.scene import Camera, Scene
from gaitway_models.simulation.stride import Floats

_SMPL_JOINTS = ((1, 2), (4, 5), (7, 8), (16, 17), (18, 19))  # Hips, knees, ankles, shoulders, elbows; left first.
_FOOT_AT_REST = 1.2


def simulate_sequence(
    person: int, walk: int, frames: int = 30, view: float | None = None, *, outfit: int = 0, fps: float = 25
) -> Sequence:
    """One walk in all four modalities, free of any extractor's errors. Without `view`, the camera is random."""
    scene = Scene.stage(person, walk, outfit, np.arange(frames) / fps, None if view is None else Camera(view))
    return exact_sequence(scene, fps)


def exact_sequence(scene: Scene, fps: float) -> Sequence:
    seen = observe_exactly(scene)
    return Sequence(
        seen.silhouettes, inverse_kinematics(seen.world), _smpl(scene).astype(np.float32), seen.keypoints, fps
    )


def _smpl(scene: Scene) -> Floats:
    """Angles and measures in SMPL's layout. They exercise SMPLGait, but are no fit of the SMPL body."""
    person, limbs = scene.person, scene.skeleton.limb_angles
    thigh, shank, foot, upper_arm, forearm = np.moveaxis(limbs[..., 0], -1, 0)
    pose = np.zeros((len(limbs), 24, 3))
    pose[:, 0, 1] = np.radians(scene.camera.view)
    bends = -thigh, thigh - shank, shank - foot + _FOOT_AT_REST, -upper_arm, upper_arm - forearm
    for joints, bend in zip(_SMPL_JOINTS, bends, strict=True):
        pose[:, joints, 0] = bend
    measures = [*person.bones, person.trunk_length, person.shoulder_half_width, *person.trunk[:, 3]]
    shape = 10 * np.log(np.array(measures) / [0.42, 0.41, 0.18, 0.29, 0.255, 0.5, 0.178, 0.146, 0.115, 0.09])
    shape = shape + scene.rng.normal(0, 0.3, 10) + scene.rng.normal(0, 0.2, (len(limbs), 10))
    camera = np.column_stack([np.ones(len(limbs)), 0.1 * scene.camera.project(scene.skeleton.pelvis)])
    return np.hstack([camera, pose.reshape(len(limbs), -1), shape])
