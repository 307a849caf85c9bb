"""The clothed body, as tubes of elliptical rings around the skeleton."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from gaitway_models.simulation.people import TRUNK_LEVELS, Outfit, Person
from gaitway_models.simulation.skeleton import Skeleton
from gaitway_models.simulation.stride import Floats

Material = Literal["skin", "hair", "top", "sleeve", "trousers", "shoe", "bag", "hat", "shade"]
_AROUND = np.linspace(0, 2 * np.pi, 12, endpoint=False)
_COS, _SIN = np.cos(_AROUND)[:, None], np.sin(_AROUND)[:, None]


@dataclass(frozen=True)
class Tube:
    rings: Floats  # T x ring x 12 points x 3
    materials: list[Material]  # For each stretch between two rings.
    anchor: Floats  # T x 3. Tubes are painted from the furthest anchor to the nearest,
    lift: float = 0.0  # each counted as this much nearer than it is.


def dress(person: Person, outfit: Outfit, skeleton: Skeleton) -> list[Tube]:
    tubes = [_trunk(person, outfit, skeleton), *_head(person, outfit, skeleton), *_bags(person, outfit, skeleton)]
    for side in (0, 1):
        tubes += [*_leg(person, outfit, skeleton, side), _arm(person, outfit, skeleton, side)]
    return tubes


def _rings(centres: Floats, left: Floats, forward: Floats, half_widths: ArrayLike, half_depths: ArrayLike) -> Floats:
    across, deep = left * np.asarray(half_widths)[..., None], forward * np.asarray(half_depths)[..., None]
    return np.asarray(centres[:, :, None] + across[:, :, None] * _COS + deep[:, :, None] * _SIN)


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))


def _cross(a: Floats, b: Floats) -> Floats:
    return a[..., [1, 2, 0]] * b[..., [2, 0, 1]] - a[..., [2, 0, 1]] * b[..., [1, 2, 0]]


def _along(joints: Floats, stations: list[float], radii: ArrayLike, narrowing: ArrayLike = 1.0) -> Floats:
    """Rings square to a chain of joints; station 1.5 is halfway between the second joint and the third."""
    at = np.array(stations)
    bone = np.clip(at.astype(int), 0, joints.shape[1] - 2)
    centres = joints[:, bone] + (joints[:, bone + 1] - joints[:, bone]) * (at - bone)[:, None]
    direction = _unit(np.gradient(centres, axis=1))
    forward = _unit(_cross(direction, np.array([1.0, 0, 0])))
    return _rings(centres, _cross(forward, direction), forward, np.multiply(radii, narrowing), radii)


def _leg(person: Person, outfit: Outfit, skeleton: Skeleton, side: int) -> list[Tube]:
    joints = skeleton.legs[:, side]
    knee, cuff = outfit.trouser_radii
    cloth = np.interp([0, 0.5, 1, 1.35, 1.8, 2], [0, 1, 2], [knee + 0.02, knee, cuff])
    cloth[3:] *= not outfit.bare_shins
    radii = np.maximum(person.leg_radii + 0.003, cloth)
    shin: Material = "skin" if outfit.bare_shins else "trousers"
    # The trunk and its coat cover both legs, so the legs sort among themselves behind it.
    anchor = skeleton.pelvis + 0.02 * (joints[:, 1] - skeleton.pelvis)
    leg = _along(joints[:, :3], [0, 0.5, 1, 1.35, 1.8, 1.97], radii, 0.93)
    sole = np.stack([0.6 * joints[:, 3] + 0.4 * joints[:, 2], joints[:, 4]], axis=1)
    shoe = _along(sole, [-0.13, 0, 0.3, 0.8, 1.08], np.array([0.028, 0.046, 0.05, 0.037, 0.024]) + outfit.sole / 2, 1.1)
    return [
        Tube(shoe, ["shoe"] * 4, anchor, -0.0301),
        Tube(leg, ["trousers", "trousers", shin, shin, shin], anchor, -0.03),
    ]


def _arm(person: Person, outfit: Outfit, skeleton: Skeleton, side: int) -> Tube:
    joints = skeleton.arms[:, side]
    sleeve = person.arm_radii + outfit.sleeve_padding * np.array([1, 1, *[not outfit.bare_arms] * 3])
    radii = [0.4 * sleeve[0], *sleeve, 0.026, 0.04, 0.018]
    lower: Material = "skin" if outfit.bare_arms else "sleeve"
    rings = _along(joints, [-0.1, 0.08, 0.5, 1, 1.35, 1.95, 2.02, 2.5, 2.95], radii, [0.92] * 7 + [0.6] * 2)
    anchor = skeleton.pelvis + (joints[:, 1] - skeleton.pelvis) * [1, 0, 1]
    return Tube(rings, ["sleeve", "sleeve", lower, lower, lower, "skin", "skin", "skin"], anchor)


def _trunk(person: Person, outfit: Outfit, skeleton: Skeleton) -> Tube:
    covered = TRUNK_LEVELS * person.trunk_length >= -max(outfit.hem, -0.12) - 0.03
    hanging = np.maximum.accumulate(person.trunk[:, ::-1], axis=1)[:, ::-1] * [[0.97], [1], [0.97]]
    clothed = person.trunk + outfit.drape * np.maximum(hanging - person.trunk, 0) + outfit.padding
    width, front, back = np.where(covered, clothed, person.trunk + 0.004)
    spine = (skeleton.chest - skeleton.pelvis)[:, None]
    twist = TRUNK_LEVELS.clip(0, 1)[:, None]
    left = _unit(skeleton.hip_axis[:, None] * (1 - twist) + skeleton.shoulder_axis[:, None] * twist)
    forward = _unit(_cross(left, spine))
    centres = skeleton.pelvis[:, None] + spine * TRUNK_LEVELS[:, None] + forward * ((front - back) / 2)[:, None]
    rings = _rings(centres, left, forward, width, (front + back) / 2)
    materials: list[Material] = ["top" if each else "trousers" for each in covered[:-1]]
    if outfit.hem > 0.12:
        # The thighs push the skirt of a coat forwards and backwards, and it trails a little.
        hips, knees = skeleton.legs[:, :, 0], skeleton.legs[:, :, 1]
        thighs = (hips + (knees - hips) * min(outfit.hem / person.bones[0], 1.2))[..., 2]
        spread = outfit.flare * outfit.hem * 0.6
        trail = outfit.hem * outfit.trail * (1 + 0.4 * np.sin(2 * skeleton.phase))
        ahead = np.maximum(skeleton.pelvis[:, 2] + front[1] + spread - trail, thighs.max(axis=1) + 0.07)
        behind = np.minimum(skeleton.pelvis[:, 2] - back[1] - spread - trail, thighs.min(axis=1) - 0.07)
        centre = np.stack([skeleton.pelvis[:, 0], skeleton.pelvis[:, 1] - outfit.hem, (ahead + behind) / 2], axis=1)
        hem = _rings(centre[:, None], left[:, :1], forward[:, :1], [width[1] + spread], (ahead - behind)[:, None] / 2)
        rings[:, :1] = hem
    return Tube(rings, materials, skeleton.pelvis)


def _head(person: Person, outfit: Outfit, skeleton: Skeleton) -> list[Tube]:
    left, up, forward = (skeleton.head_axes[:, None, axis] for axis in range(3))

    def tube(material: Material, lift: float, toward: float, *rows: Any, extra: float = 0, aside: float = 0) -> Tube:
        """Rows of height, offset forwards, half width and half depth, in units of the head's own size."""
        height, offset, width, depth = np.array(rows, float).T
        centres = skeleton.head[:, None] + up * (height * person.head[1] + extra * height.clip(0, 1))[:, None]
        centres += forward * (offset * person.head[2])[:, None] + left * aside * person.head[0]
        rings = _rings(centres, left, forward, width * person.head[0] + extra, depth * person.head[2] + extra)
        return Tube(rings, [material] * (len(rows) - 1), skeleton.pelvis + toward * forward[:, 0] * [1, 0, 1], lift)

    neck = np.stack([skeleton.chest - [0, 0, 0.01], skeleton.head - 0.025 * forward[:, 0]], axis=1)
    skull = (
        (-1, 0.5, 0.35, 0.3),
        (-0.6, 0.2, 0.8, 0.72),
        (-0.1, 0, 0.98, 0.98),
        (0.45, -0.03, 1, 1),
        (0.85, 0, 0.6, 0.6),
    )
    crown = (0.4, -0.08, 1, 0.98), (0.7, -0.05, 0.82, 0.84), (0.92, -0.05, 0.5, 0.52), (1, -0.05, 0.1, 0.1)
    hair, fall = person.hair_thickness, -person.hair_length / person.head[1]
    tubes = [
        Tube(_along(neck, [0.1, 0.9], [person.neck[2]] * 2), ["skin"], skeleton.pelvis, -0.001),
        tube("skin", 0.02, 0, *skull),
        tube("skin", 0.021, 0, (-0.3, 0.98, 0.22, 0.22), (0.15, 0.9, 0.1, 0.08)),
        tube("shade", 0.0199, 0.004, (-0.55, 0.85, 0.3, 0.08), (-0.5, 0.85, 0.3, 0.08)),
        *(tube("shade", 0.0203, 0.004, (0.1, 0.8, 0.17, 0.1), (0.2, 0.8, 0.2, 0.1), aside=x) for x in (0.42, -0.42)),
    ]
    if outfit.headwear == "hood":
        hood = (-1.2, -0.4, 1.1, 0.8), (-0.3, -0.4, 1.15, 0.9), (0.5, -0.2, 1.1, 1.05)
        tubes += [tube("top", 0.0215, -0.004, *hood, extra=0.015), tube("top", 0.03, 0, *crown, extra=0.03)]
    else:
        nape = (max(fall, -0.7) if person.ponytail else fall, -0.6 + 0.17 * fall, 0.8, 0.3)
        tubes.append(tube("hair", 0.0215, -0.004, nape, (-0.1, -0.42, 0.98, 0.58), (0.45, -0.2, 1, 0.85), extra=hair))
        hat = outfit.headwear == "hat"
        raised = np.array(crown) + hat * outfit.headwear_height / person.head[1] * np.outer(
            [0, 0.5, 0.9, 1], [1, 0, 0, 0]
        )
        tubes.append(tube("hat" if hat else "hair", 0.03, 0, *raised, extra=max(hair, 0.015 * hat)))
        if person.ponytail:
            tubes.append(
                tube(
                    "hair", 0.02, -0.1, (0.7 * fall + 0.4, -1.5, 0.2, 0.2), (0, -1.4, 0.45, 0.4), (0.4, -1.2, 0.3, 0.3)
                )
            )
    if outfit.collar:
        radius = person.neck[2] + outfit.collar
        collar = neck - [0, 0, 0.7 * outfit.collar]
        tubes.append(
            Tube(
                _along(collar, [0, 0.3, 0.55], [radius + 0.02, radius + 0.01, radius]),
                ["top"] * 2,
                skeleton.pelvis,
                0.001,
            )
        )
    return tubes


def _bags(person: Person, outfit: Outfit, skeleton: Skeleton) -> list[Tube]:
    spine = np.stack([skeleton.pelvis, skeleton.chest], axis=1)
    rounded = np.array([0.7, 1, 1, 0.5])
    bags = []
    if outfit.backpack:
        behind = np.array([0, 0, -(person.trunk[2, 5] + outfit.padding + 0.7 * outfit.backpack)])
        rings = _along(spine + behind, [0.15, 0.3, 0.75, 0.98], outfit.backpack * rounded, 0.15 / outfit.backpack)
        bags.append(Tube(rings, ["bag"] * 3, skeleton.pelvis + behind))
    if outfit.hanging_hood and outfit.headwear != "hood":
        behind = np.array([0, 0, -(person.trunk[2, 6] + outfit.padding)])
        rings = _along(spine + behind, [0.85, 0.98, 1.15, 1.25], outfit.hanging_hood * rounded, 1.8)
        bags.append(Tube(rings, ["top"] * 3, skeleton.pelvis + behind))
    if outfit.shoulder_bag:
        beside = np.array([outfit.shoulder_bag * (person.trunk[0, 1] + 0.05), 0, -0.08])
        bags.append(
            Tube(
                _along(spine + beside, [-0.3, -0.22, 0.15, 0.25], 0.16 * rounded, 0.35),
                ["bag"] * 3,
                skeleton.pelvis + beside,
            )
        )
    return bags
