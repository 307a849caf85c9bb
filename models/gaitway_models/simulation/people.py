"""Simulated people and their clothes. Lengths are metres; a spread is a standard deviation."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.random import Generator

from gaitway_models.simulation.stride import Floats, Stride

# The trunk's sections, from the crotch to the base of the neck; level 0 is the hips and 1 the shoulders.
TRUNK_LEVELS = np.array([-0.18, 0.0, 0.2, 0.4, 0.6, 0.8, 1.0, 1.14])
_HALF_WIDTH = np.array([0.16, 0.172, 0.158, 0.146, 0.155, 0.168, 0.175, 0.065])
_FRONT = np.array([0.07, 0.095, 0.11, 0.115, 0.12, 0.112, 0.065, 0.04])
_BACK = np.array([0.1, 0.14, 0.12, 0.105, 0.12, 0.132, 0.11, 0.062])
_WAIST = np.array([0, 0.3, 0.9, 1, 0.55, 0.15, 0, 0])
_BUST = np.array([0, 0, 0, 0, 0.9, 0.6, 0, 0])
_SEAT = np.array([0.8, 1, 0.4, 0, 0, 0, 0, 0])
_CHEST = np.array([0, 0, 0, 0.3, 0.8, 1, 0.9, 0.3])
_STOOP = np.array([0, 0, 0.1, 0.5, 0.9, 1, 0.4, -0.3])


@dataclass(frozen=True)
class Person:
    stride: Stride
    bones: Floats  # Thigh, shank, foot (ankle to toe), upper arm, forearm.
    trunk_length: float
    hip_half_width: float
    shoulder_half_width: float
    shoulders_forward: float
    trunk: Floats  # Half width, front and back, for each section.
    leg_radii: Floats  # Hip, mid-thigh, knee, calf, above the ankle, ankle.
    arm_radii: Floats  # Shoulder, mid-arm, elbow, forearm, wrist.
    neck: Floats  # Length to the head's centre, forward lean in radians, radius.
    head: Floats  # Half width, height and depth.
    head_pitch: float
    hair_thickness: float
    hair_length: float  # Below the head's centre.
    ponytail: bool

    @classmethod
    def draw(cls, rng: Generator) -> "Person":
        build = float(np.clip(rng.choice([-1, 1]) + rng.normal(0, 0.4), -1.5, 1.5))  # -1 is typically male, 1 female.
        size = rng.lognormal(-0.035 * build, 0.04)
        fat = rng.gamma(5) / np.sqrt(5) - 2.4
        muscle = rng.normal(-0.5 * build, 0.8)
        girth = np.sqrt(size) * np.exp(0.075 * fat)
        legs, arms = rng.lognormal(0, 0.028), rng.lognormal(0, 0.025)
        bend = 0.013 * rng.normal() * _STOOP - 0.012 * rng.normal() * _WAIST
        chest = (0.006 * muscle + rng.normal(0, 0.004)) * _CHEST
        seat = (0.006 * build + rng.normal(0, 0.008)) * _SEAT
        belly = (0.012 * fat - 0.005 * build + rng.normal(0, 0.007)) * _WAIST
        bust = max(0.0, build * rng.normal(0.018, 0.01)) * _BUST
        trunk = girth * np.stack([_HALF_WIDTH, _FRONT, _BACK]) * rng.lognormal(0, 0.03, (3, 1))
        trunk += np.stack([chest + seat + 0.7 * belly, chest + belly + bust - bend, 0.6 * chest + seat + bend])
        long_hair = rng.random() < (0.6 if build > 0 else 0.07)
        proportions = np.array([legs, legs, 1, arms, arms]) * rng.lognormal(0, [0.022, 0.022, 0.045, 0.025, 0.025])
        limb = girth * np.exp(0.03 * muscle)
        return cls(
            stride=Stride.of_person(rng),
            bones=size * proportions * [0.41, 0.395, 0.18, 0.29, 0.255],
            trunk_length=0.5 * size * rng.lognormal(0, 0.03),
            hip_half_width=0.086 * girth * rng.lognormal(0.03 * build, 0.04),
            shoulder_half_width=0.178 * size * rng.lognormal(0.02 * muscle + 0.02 * fat, 0.035),
            shoulders_forward=rng.normal(-0.01, 0.014),
            trunk=trunk + rng.normal(0, 0.002, trunk.shape),
            leg_radii=limb * rng.lognormal(0.04 * build, 0.04) * _vary(rng, 0.092, 0.08, 0.056, 0.059, 0.04, 0.036),
            arm_radii=limb * rng.lognormal(-0.04 * build, 0.05) * _vary(rng, 0.055, 0.047, 0.04, 0.04, 0.027),
            neck=np.array([0.205 * size * rng.lognormal(0, 0.075), rng.normal(0.27, 0.14), rng.lognormal(-2.9, 0.08)]),
            head=size**0.4 * rng.lognormal(0, 0.03) * _vary(rng, 0.074, 0.116, 0.094),
            head_pitch=rng.normal(0.05, 0.09),
            hair_thickness=rng.gamma(2.5, 0.006 if long_hair else 0.0035),
            hair_length=rng.uniform(0.08, 0.36) if long_hair else rng.uniform(0.02, 0.08),
            ponytail=bool(long_hair and rng.random() < 0.35),
        )


@dataclass(frozen=True)
class Outfit:
    padding: float  # The top's thickness.
    drape: float  # 0 follows the waist; 1 hangs straight from the chest.
    hem: float  # Below the hips; negative when tucked in.
    flare: float
    trail: float  # How far the hem blows back, as a share of its length; most for an open coat.
    sleeve_padding: float
    bare_arms: bool
    trouser_radii: Floats  # The least radius at the knee and at the cuff.
    bare_shins: bool
    sole: float
    collar: float
    hanging_hood: float  # Radius of a hood or scarf that lies on the back; 0 for none.
    headwear: Literal["none", "hat", "hood"]
    headwear_height: float
    backpack: float  # Half depth; 0 for none.
    shoulder_bag: int  # The side: 1 left, -1 right, 0 for none.
    arm_swing: Floats  # Left and right, relative to the person's own.

    @classmethod
    def draw(cls, rng: Generator) -> "Outfit":
        kind = rng.choice(["shirt", "jumper", "jacket", "coat", "dress"], p=[0.2, 0.28, 0.37, 0.12, 0.03])
        padding, drape, hem = {
            "shirt": ((0.0, 0.008), (0.0, 0.7), (-0.12, 0.08)),
            "jumper": ((0.004, 0.018), (0.3, 1.0), (-0.08, 0.1)),
            "jacket": ((0.012, 0.04), (0.6, 1.0), (-0.04, 0.2)),
            "coat": ((0.012, 0.042), (0.7, 1.0), (0.15, 0.72)),
            "dress": ((0.0, 0.008), (0.0, 0.5), (0.25, 0.72)),
        }[kind]
        thickness = rng.uniform(*padding)
        outdoors = kind in ("jacket", "coat")
        knee = rng.uniform(0.05, 0.085)
        bag = int(rng.choice([0, 1, -1], p=[0.94, 0.03, 0.03]))
        swing = np.full(2, 0.15 if rng.random() < 0.04 else rng.lognormal(0, 0.08))
        headwear: tuple[Literal["none", "hat", "hood"], ...] = ("none", "hat", "hood")
        return cls(
            padding=thickness,
            drape=rng.uniform(*drape),
            hem=rng.uniform(*hem),
            flare=rng.uniform(-0.08, 0.22),
            trail=rng.uniform(0.1, 0.4) if rng.random() < 0.25 else rng.uniform(0.02, 0.1),
            sleeve_padding=0.003 + thickness * rng.uniform(0.4, 0.9),
            bare_arms=bool(kind in ("shirt", "dress") and rng.random() < 0.5),
            trouser_radii=np.array([knee, knee * rng.uniform(0.65, 1.08)]) * (kind != "dress"),
            bare_shins=bool(kind == "dress" or (not outdoors and rng.random() < 0.1)),
            sole=rng.uniform(-0.012, 0.016),
            collar=rng.uniform(0.01, 0.06) * (rng.random() < (0.6 if outdoors else 0.12)),
            hanging_hood=rng.uniform(0.04, 0.075) * (rng.random() < (0.12 if outdoors else 0.04)),
            headwear=headwear[rng.choice(3, p=[0.82, 0.1, 0.08] if outdoors else [0.96, 0.04, 0])],
            headwear_height=0.01 + 0.11 * rng.random() ** 2,
            backpack=rng.uniform(0.05, 0.13) * (rng.random() < 0.07),
            shoulder_bag=bag,
            arm_swing=swing * np.where(np.array([1, -1]) == bag, 0.4, 1),
        )


def _vary(rng: Generator, *typical: float) -> Floats:
    return np.asarray(typical * rng.lognormal(0, 0.035, len(typical)))
