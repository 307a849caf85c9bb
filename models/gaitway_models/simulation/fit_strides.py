"""Fit the simulator's mean stride and its main variations to motion capture.

    python -m gaitway_models.simulation.fit_strides CAPTURE.npz...

Each file holds `positions_mm` (frames x joints x 3; y up, walking along +z, the walker's left along +x),
`walk_start`, `subject`, `joint_names` and `fps`.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from gaitway_models.simulation.stride import GROUPS, STATISTICS_FILE, Floats, harmonics

_JOINTS = ("hip", "knee", "ankle", "toe", "shoulder", "elbow", "wrist")
_CMU_JOINTS = ("femur", "tibia", "foot", "toes_end", "humerus", "radius", "wrist")
_BONES = ((0, 1), (1, 2), (2, 3), (4, 5), (5, 6))
_VARIATIONS = {"between": 12, "within": 8}
_SIDEWAYS_TRUNK_ANGLES = slice(11, 16)


def _angles(joints: Floats) -> Floats:
    """From T x side x joint x 3 to T x side x 16; the right side's are those of the mirrored walk."""
    sides = []
    for own, other, mirror in ((0, 1, 1), (1, 0, -1)):
        near, far = joints[:, own] * [mirror, 1, 1], joints[:, other] * [mirror, 1, 1]
        angles = []
        for start, end in _BONES:
            x, y, z = (near[:, end] - near[:, start]).T
            angles += [np.arctan2(z, -y), np.arctan2(x, np.hypot(y, z))]
        x, y, z = (near[:, 4] + far[:, 4] - near[:, 0] - far[:, 0]).T
        angles += [np.arctan2(z, y), np.arctan2(x, y)]
        for girdle in (0, 4):
            x, y, z = (near[:, girdle] - far[:, girdle]).T
            angles += [np.arctan2(z, x), np.arctan2(y, x)]
        sides.append(np.stack(angles, axis=1))
    return np.stack(sides, axis=1)


def _fit_walk(angles: Floats, fps: float) -> Floats:
    """16 x 11 coefficients that fit both sides, half a stride apart."""
    seconds = np.arange(len(angles)) / fps
    both = np.concatenate([angles[:, 0], angles[:, 1]])

    def fit(period: float, offset: float = 0) -> tuple[Floats, float]:
        phase = 2 * np.pi * seconds / period - offset
        basis = harmonics(np.concatenate([phase, phase + np.pi]))
        coefficients = np.linalg.lstsq(basis, both)[0]
        return coefficients.T, float(np.square(basis @ coefficients - both)[:, GROUPS["legs"]].sum())

    period = min(np.arange(0.8, 1.9, 0.005).tolist(), key=lambda each: fit(each)[1])
    thigh = fit(period)[0][0]
    return fit(period, np.arctan2(thigh[6], thigh[1]))[0]


def _fit_people(path: Path) -> list[Floats]:
    capture = np.load(path)
    names, positions, starts = capture["joint_names"].tolist(), capture["positions_mm"], capture["walk_start"]
    wanted = [f"_{joint}" for joint in _JOINTS] if "l_hip" in names else _CMU_JOINTS
    chosen = [[names.index(side + joint) for joint in wanted] for side in "lr"]
    walks = defaultdict(list)
    for subject, start, end in zip(capture["subject"], starts, starts[1:], strict=False):
        walks[subject].append(_fit_walk(_angles(positions[start:end, chosen].astype(float)), float(capture["fps"])))
    return [np.stack(each) for each in walks.values()]


def fit_statistics(paths: list[Path]) -> dict[str, Floats]:
    means, between, within = [], [], []
    for path in paths:
        people = _fit_people(path)
        typical = np.stack([walks.mean(axis=0) for walks in people])
        # Laboratories place joints differently, so people are compared only within one capture.
        means.append(typical.mean(axis=0))
        between.append(typical - means[-1])
        within += [(walks - walks.mean(axis=0))[:4] for walks in people if len(walks) > 1]
    statistics = {"mean": np.mean(means, axis=0)}
    statistics["mean"][_SIDEWAYS_TRUNK_ANGLES, 0] = 0
    for kind, departures in (("between", np.concatenate(between)), ("within", np.concatenate(within))):
        for group, angles in GROUPS.items():
            _, spread, axes = np.linalg.svd(departures[:, angles].reshape(len(departures), -1), full_matrices=False)
            main = (spread[:, None] * axes)[: _VARIATIONS[kind]] / np.sqrt(len(departures))
            statistics[f"{kind}_{group}"] = main.reshape(len(main), -1, departures.shape[-1])
    return statistics


if __name__ == "__main__":
    np.savez_compressed(STATISTICS_FILE, allow_pickle=False, **fit_statistics([Path(each) for each in sys.argv[1:]]))
