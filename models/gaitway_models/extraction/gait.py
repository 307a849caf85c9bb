"""Tell walking from standing, jumping and shuffling, by the feet passing each other in a rhythm."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from gaitway_models.extraction.body import HEIGHTS_A_CROP, Body
from gaitway_models.extraction.kinematics import body_axes
from gaitway_models.keypoints import ANKLES, HIPS, SHOULDERS

Floats = NDArray[np.float64]
Feet = Floats  # Frames x these columns, in body heights:
_APART = 0  # How far one foot is ahead of the other. Unsigned, as from the side left and right are often confused.
_LEAD = 1  # The same with its sign, as far as the view is from the front or behind, where they are not.
_X, _Y = 2, 3  # From one ankle to the other in the picture.
_UPRIGHT = 4  # 1 or 0.

# A swing is half a step: the feet part, or come together again. Four of them make a gait cycle.
_MIN_SWING = 0.06  # Of the body's height.
_MAX_SWING_SECONDS = 0.9
_GRID_SECONDS = 0.04
_MIN_SPEED = 0.3  # Body heights a second; an easy walk makes 0.7.
_MIN_GROWTH = 0.05  # A second: a walker on the way to or from a camera up to 25 m off.
_STEADY_GROWTH = 0.05  # From each third of a walk to the next.
_STILL, _STILL_SECONDS = 0.02, 0.7
_CYCLES_A_SECOND = np.arange(0.55, 1.6, 0.01)
_PACE_SECONDS = 4.0
_MAX_LEAN = 35  # Degrees from upright in the picture; more is crouching, falling or lying.
_BODY_CM = 165  # BlazePose's world landmarks are about this tall for everyone.


@dataclass(frozen=True)
class Steps:
    walking: NDArray[np.bool_]  # For each frame.
    swings: int


def feet_of(bodies: list[Body]) -> Feet:
    world = np.array([body.world for body in bodies])
    points = np.array([body.keypoints[ANKLES, :2] / max(body.crop.side / HEIGHTS_A_CROP, 1) for body in bodies])
    forward = body_axes(world)[..., 2]
    x, y = (points[:, 0] - points[:, 1]).T
    depth = (world[:, ANKLES[0], 2] - world[:, ANKLES[1], 2]) / _BODY_CM
    trunk = np.array([body.keypoints[HIPS, :2] - body.keypoints[SHOULDERS, :2] for body in bodies]).mean(axis=1)
    upright = np.degrees(np.arctan2(np.abs(trunk[:, 0]), trunk[:, 1])) <= _MAX_LEAN
    apart = np.hypot(x * forward[:, 0] + depth * forward[:, 2], y * forward[:, 2])
    lead = (y + depth) * forward[:, 2] ** 2  # From the front, the foot behind is higher in the picture and further off.
    return np.column_stack([apart, lead, x, y, upright]).astype(np.float64)


def find_steps(seconds: Floats, feet: Feet, crops: Floats) -> Steps:
    """From rising times, with the feet and the body's crop at each."""
    # On small or pale legs the network misses the rhythm, so moving on with restless feet counts as walking too.
    walking, counts = _moves_on(seconds, crops), []
    for signal, swings_a_turn in ((_APART, 1.0), (_LEAD, 1.5)):
        grid, smooth = _smoothed(seconds, feet[:, signal] * feet[:, _UPRIGHT])
        # A wide stride is measured with larger errors, so small wobbles count only where all swings are small.
        turns = grid[_turning_points(smooth, max(_MIN_SWING, 0.3 * float(np.percentile(smooth, 95))))]
        bouts = np.split(turns, np.flatnonzero(np.diff(turns) > _MAX_SWING_SECONDS) + 1)
        bouts = [bout for bout in bouts if len(bout) > 2]
        for bout in bouts:
            reach = float(np.diff(bout).mean())  # The walk goes on into swings that the clip or a pause cuts short.
            walking |= (seconds >= bout[0] - reach) & (seconds <= bout[-1] + reach)
        counts.append(int(swings_a_turn * sum(len(bout) - 1 for bout in bouts)))
    return Steps(walking & (feet[:, _UPRIGHT] > 0) & ~_stands_still(seconds, feet), max(counts))


def cycle_seconds(seconds: Floats, feet: Feet) -> float:
    """From the strongest rhythm, over pieces short enough for the pace to stay the same.

    The feet part once a step. Which foot leads repeats once a cycle, and so do the network's errors on the far leg.
    """
    power = np.zeros(len(_CYCLES_A_SECOND))
    for piece in np.array_split(np.arange(len(seconds)), max(1, round(np.ptp(seconds) / _PACE_SECONDS))):
        if len(piece):
            apart, lead = (feet[piece] - feet[piece].mean(axis=0)).T[[_APART, _LEAD]]
            waves = np.exp(2j * np.pi * np.outer(seconds[piece], _CYCLES_A_SECOND))
            power += np.abs(apart @ waves**2) ** 2 + np.abs(lead @ waves) ** 2 + np.abs(apart @ waves) ** 2 / 2
    return float(1 / _CYCLES_A_SECOND[np.argmax(power)])


def is_resting(seconds: Floats, feet: Feet, crops: Floats) -> bool:
    """Over about a second, forwards or backwards."""
    seconds = np.abs(seconds - seconds[0])
    swing = max(np.ptp(_smoothed(seconds, feet[:, signal] * feet[:, _UPRIGHT])[1]) for signal in (_APART, _LEAD))
    return bool(swing < _MIN_SWING and _moves_on(seconds, crops).mean() < 0.25)


def _moves_on(seconds: Floats, crops: Floats) -> NDArray[np.bool_]:
    """Across the picture, or along the line of sight."""

    def rate(values: Floats, span: float) -> Floats:
        start, stop = (np.clip(seconds + shift, seconds[0], seconds[-1]) for shift in (-span / 2, span / 2))
        change = np.interp(stop, seconds, values) - np.interp(start, seconds, values)
        return np.asarray(np.abs(change) / np.maximum(stop - start, span / 2))

    speed = rate(crops[:, 0], 0.5) / (crops[:, 2] / HEIGHTS_A_CROP)
    return np.asarray((speed >= _MIN_SPEED) | (rate(np.log(crops[:, 2]), 1.6) >= _MIN_GROWTH))


def _stands_still(seconds: Floats, feet: Feet) -> NDArray[np.bool_]:
    """The frames that begin or end a stretch in which the feet keep their places."""
    still = np.zeros(len(seconds), bool)
    for way in (-1, 1):
        around = seconds[:, None] + way * np.arange(0, _STILL_SECONDS, _GRID_SECONDS)
        moved = np.max([np.ptp(np.interp(around, seconds, feet[:, signal]), axis=1) for signal in (_X, _Y)], axis=0)
        still |= (moved < _STILL) & (around[:, -1] >= seconds[0]) & (around[:, -1] <= seconds[-1])
    return still


def _smoothed(seconds: Floats, signal: Floats) -> tuple[NDArray[Any], NDArray[Any]]:
    """On a steady grid, without the frames in which the network puts both feet on one leg."""
    grid = np.arange(seconds[0], seconds[-1] + _GRID_SECONDS / 2, _GRID_SECONDS)
    values = np.pad(np.interp(grid, seconds, signal), 4, mode="edge")
    medians = np.median(sliding_window_view(values, 5), axis=1)
    return grid, np.convolve(medians, np.array([1, 3, 4, 3, 1]) / 12, mode="valid")


def _turning_points(values: Floats, least: float) -> list[int]:
    """Highs and lows in turn, each at least `least` from the one before."""
    points: list[int] = []
    high = low = 0
    rising: bool | None = None
    series = values.tolist()
    for index, value in enumerate(series):
        high, low = (index if value > series[high] else high), (index if value < series[low] else low)
        if rising is not False and value < series[high] - least:
            points.append(high)
            rising, low = False, index
        elif rising is not True and value > series[low] + least:
            points.append(low)
            rising, high = True, index
    return points if rising is None else [*points, high if rising else low]


def view_degrees(bodies: list[Body]) -> float:
    """The median angle between where the walker faces and the camera: 0 is from the front, 180 from behind."""
    forward = body_axes(np.array([body.world for body in bodies]))[..., 2]
    degrees = float(np.degrees(np.median(np.arctan2(np.abs(forward[:, 0]), forward[:, 2]))))
    # The network takes a hooded back for a front, but whoever keeps shrinking walks away.
    growth = np.diff(
        [np.log([bodies[n].crop.side for n in part]).mean() for part in np.array_split(range(len(bodies)), 3)]
    )
    if growth.min() > _STEADY_GROWTH or growth.max() < -_STEADY_GROWTH:
        return 90 - float(np.sign(growth[0])) * abs(degrees - 90)
    return degrees
