"""Joint positions through a walk. y is up, the walk runs along +z, and the walker's left is +x."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from gaitway_models.simulation.people import Outfit, Person
from gaitway_models.simulation.stride import Floats

SIDES = np.array([1.0, -1.0])[:, None]  # Left, right; multiplies T x side x 3.
_FOOT_DROOP = 0.36  # Radians between the sole and the line from ankle to toe.
_ANKLE_HEIGHT = 0.07


@dataclass(frozen=True)
class Skeleton:
    legs: Floats  # T x side x (hip, knee, ankle, heel, toe) x 3
    arms: Floats  # T x side x (shoulder, elbow, wrist, fingertips) x 3
    pelvis: Floats  # T x 3
    chest: Floats  # T x 3, between the shoulders
    hip_axis: Floats  # T x 3, pointing left
    shoulder_axis: Floats
    head: Floats  # T x 3, its centre
    head_axes: Floats  # T x (left, up, forward) x 3
    limb_angles: Floats  # T x side x limb x (forward, outward)
    phase: Floats

    def landmarks(self, person: Person) -> Floats:
        """T x 33 x 3, in BlazePose's order."""
        eyes = [(side * across, 0.15, 0.8) for side in (1, -1) for across in (0.25, 0.42, 0.6)]
        face = np.array([(0, -0.15, 1.1), *eyes, (1, 0, 0), (-1, 0, 0), (0.3, -0.5, 0.85), (-0.3, -0.5, 0.85)])
        knuckles = self.arms[:, :, 2:3] + (self.arms[:, :, 3:] - self.arms[:, :, 2:3]) * [[0.5], [0.55], [0.35]]
        paired = np.concatenate([self.arms[:, :, :3], knuckles, self.legs], axis=2).swapaxes(1, 2)
        return np.concatenate(
            [self.head[:, None] + (face * person.head) @ self.head_axes, paired.reshape(-1, 22, 3)], 1
        )


def walk(person: Person, outfit: Outfit, seconds: Floats, rng: Generator) -> Skeleton:
    """The walker passes the origin halfway through `seconds`."""
    stride = person.stride.on_one_walk(rng, outfit.arm_swing)

    def drift(spread: float, *shape: int) -> Floats:
        """Slow wandering: no two strides are alike."""
        hertz, start = rng.uniform(0.15, 0.6, shape), rng.uniform(0, 2 * np.pi, shape)
        return np.asarray(1.4 * spread * np.sin(2 * np.pi * np.multiply.outer(seconds, hertz) + start))

    phase = 2 * np.pi * (seconds / stride.seconds + rng.random()) + drift(0.04)
    limbs, trunk = stride.angles(phase)
    limbs = limbs + drift(1, 2, 5, 2) * np.array([0.01, 0.012, 0.02, 0.025, 0.04])[:, None]
    limbs[:, :, 1, 0] = np.minimum(limbs[:, :, 1, 0], limbs[:, :, 0, 0] + 0.04)  # Knees bend one way,
    limbs[:, :, 4, 0] = np.maximum(limbs[:, :, 4, 0], limbs[:, :, 3, 0] + 0.04)  # and elbows the other.
    limbs[:, :, 3, 1] += outfit.padding
    pitch, roll, hip_yaw, hip_roll, shoulder_yaw, shoulder_roll = (trunk + drift(0.008, 6)).T

    bones = _limb_direction(limbs[..., 0], limbs[..., 1], SIDES) * person.bones[:, None]  # T x side x limb x 3
    hip_axis, shoulder_axis = _across(hip_yaw, hip_roll), _across(shoulder_yaw, shoulder_roll)
    hips = hip_axis[:, None] * SIDES * person.hip_half_width
    knees = hips + bones[:, :, 0]
    ankles = knees + bones[:, :, 1]
    to_heel = _limb_direction(limbs[:, :, 2, 0] + _FOOT_DROOP - 2.2, -0.4 * limbs[:, :, 2, 1], SIDES.T)
    legs = np.stack([hips, knees, ankles, ankles + 1.15 * _ANKLE_HEIGHT * to_heel, ankles + bones[:, :, 2]], axis=2)

    chest = person.trunk_length * _upward(pitch, roll)
    shoulders = chest[:, None] + shoulder_axis[:, None] * SIDES * person.shoulder_half_width
    shoulders[..., 2] += person.shoulders_forward
    elbows = shoulders + bones[:, :, 3]
    arms = np.stack([shoulders, elbows, elbows + bones[:, :, 4], elbows + 1.62 * bones[:, :, 4]], axis=2)

    nod = rng.normal(0, 0.08) + drift(0.04)
    head = chest + person.neck[0] * _upward(pitch + person.neck[1] + 0.45 * nod, 0.5 * roll)
    head_left = _across(rng.normal(0, 0.12) + drift(0.1), 0 * roll)
    head_forward = np.cross(head_left, _upward(person.head_pitch + nod, 0 * roll))
    head_axes = np.stack([head_left, np.cross(head_forward, head_left), head_forward], axis=1)

    step = np.ptp(person.bones[:2] @ np.sin(stride.angles(np.linspace(0, 2 * np.pi, 24))[0][:, 0, :2, 0]).T)
    soles = legs[:, :, 3:, 1].reshape(len(seconds), -1)
    lowest = -0.015 * np.log(np.exp(-soles / 0.015).sum(axis=1))  # A soft minimum, so that the body does not jolt.
    pelvis = np.stack([0.02 * np.sin(phase - 0.6), -lowest, 2 * step / stride.seconds * (seconds - seconds.mean())], 1)
    place = pelvis[:, None, None]
    return Skeleton(
        legs + place,
        arms + place,
        pelvis,
        chest + pelvis,
        hip_axis,
        shoulder_axis,
        head + pelvis,
        head_axes,
        limbs,
        phase,
    )


def _limb_direction(forward: Floats, outward: Floats, side: Floats) -> Floats:
    in_plane = np.cos(outward)
    return np.stack([np.sin(outward) * side, -np.cos(forward) * in_plane, np.sin(forward) * in_plane], axis=-1)


def _upward(pitch: Floats, roll: Floats) -> Floats:
    return np.stack([np.sin(roll), np.cos(pitch) * np.cos(roll), np.sin(pitch) * np.cos(roll)], axis=-1)


def _across(yaw: Floats, roll: Floats) -> Floats:
    return np.stack([np.cos(yaw) * np.cos(roll), np.sin(roll), np.sin(yaw) * np.cos(roll)], axis=-1)
