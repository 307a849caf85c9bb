"""How people walk: joint angles as harmonics of the stride, varied as they vary in real motion capture."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Floats = NDArray[np.float64]

HARMONICS = 5
# A limb has a forward angle from straight down, then an outward angle. Phase 0 is the left thigh's furthest reach.
LIMBS = ("thigh", "shank", "foot", "upper_arm", "forearm")
TRUNK_ANGLES = ("pitch", "roll", "hip_yaw", "hip_roll", "shoulder_yaw", "shoulder_roll")
GROUPS = {"legs": slice(0, 6), "arms": slice(6, 10), "trunk": slice(10, 16)}
STATISTICS_FILE = Path(__file__).with_name("strides.npz")

_LEG_SWING, _ARM_SWING = [0, 2, 4], [6, 8]
# Outside a motion lab people stride further, on straighter knees, and their posture varies more than among a few dozen
# volunteers. Posture is the mean forward angle of each limb, and the trunk's.
_BRISKER = np.array([[1.05], [1.15], [1.1]])
_POSTURE = [*_LEG_SWING, *_ARM_SWING, 10]
_POSTURE_SHIFT = (-0.05, 0.05, -0.08, 0.02, 0.05, 0.025)
_POSTURE_SPREAD = (0.025, 0.025, 0.04, 0.05, 0.13, 0.035)


def harmonics(phase: Floats) -> Floats:
    """For T phases in radians: T x 11 values, a constant and then cosines and sines."""
    multiples = phase[:, None] * np.arange(1, HARMONICS + 1)
    return np.hstack([np.ones((len(phase), 1)), np.cos(multiples), np.sin(multiples)])


@cache
def _statistics() -> dict[str, Floats]:
    with np.load(STATISTICS_FILE) as file:
        return dict(file)


def _departure(rng: Generator, kind: str) -> Floats:
    """A random mix of the main variations `between` or `within` people, apart for legs, arms and trunk."""
    variations = [_statistics()[f"{kind}_{group}"] for group in GROUPS]
    return np.concatenate([np.tensordot(rng.standard_normal(len(each)), each, 1) for each in variations])


@dataclass(frozen=True)
class Stride:
    coefficients: Floats  # Side (left, right) x 16 angles x 11 harmonics; the trunk's are read from the left.
    seconds: float

    @classmethod
    def of_person(cls, rng: Generator) -> "Stride":
        both = _statistics()["mean"] + _departure(rng, "between")
        both[_ARM_SWING, 1:] *= rng.lognormal(0, 0.25)
        both[_LEG_SWING, 1:] *= rng.lognormal(0, 0.07) * _BRISKER
        both[_POSTURE, 0] += rng.normal(_POSTURE_SHIFT, _POSTURE_SPREAD)
        lopsided = 0.15 * _departure(rng, "between")
        lopsided[_ARM_SWING, 1:] += both[_ARM_SWING, 1:] * rng.normal(0, 0.15)
        return cls(np.stack([both + lopsided, both - lopsided]), 1.1 * rng.lognormal(0, 0.075))

    def on_one_walk(self, rng: Generator, arm_swing: Floats) -> "Stride":
        """The same person another time. `arm_swing` scales each arm, for pockets and bags."""
        hurry = rng.normal(0, 0.04)
        coefficients = self.coefficients + 0.5 * _departure(rng, "within")
        coefficients[:, _LEG_SWING, 1:] *= np.exp(0.7 * hurry + rng.normal(0, [[0.015], [0.02], [0.04]]))
        swing = arm_swing * np.exp(2 * hurry + rng.normal(0, 0.1) + rng.normal(0, 0.06, 2))
        coefficients[:, _ARM_SWING, 1:] *= swing[:, None, None]
        coefficients[:, [4, 8, 10], 0] += rng.normal(0, [0.05, 0.04, 0.01])
        return Stride(coefficients, self.seconds * float(np.exp(-hurry)))

    def angles(self, phase: Floats) -> tuple[Floats, Floats]:
        """Limb angles (T x side x limb x 2) and trunk angles (T x 6)."""
        left, right = harmonics(phase) @ self.coefficients[0].T, harmonics(phase + np.pi) @ self.coefficients[1].T
        return np.stack([left[:, :10], right[:, :10]], axis=1).reshape(-1, 2, len(LIMBS), 2), left[:, 10:]
