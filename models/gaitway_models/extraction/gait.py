"""Tell walking from standing, jumping and shuffling, by the feet passing each other in a rhythm."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from gaitway_models.extraction.body import Body
from gaitway_models.extraction.kinematics import body_axes
from gaitway_models.extraction.landmarks import ANKLES, HIPS, SHOULDERS

# A swing is half a step: the feet part, or come together again. Four of them make a gait cycle.
_MIN_SWING = 0.06  # Of the body's height.
_MAX_SWING_SECONDS = 0.9
_GRID_SECONDS = 0.04
_MAX_LEAN = 35  # Degrees from upright in the picture; more is crouching, falling or lying.
_BODY_CM = 165  # BlazePose's world landmarks are about this tall for everyone.


@dataclass(frozen=True)
class Steps:
    walking: NDArray[np.bool_]  # For each frame.
    swings: int
    cycle_seconds: float


def feet_apart(bodies: list[Body]) -> NDArray[np.float64]:
    """How far one foot is ahead of the other, in body heights. Unsigned, as left and right are often confused.

    From the side, the picture shows it. From the front, the foot behind is higher in the picture and further away.
    It is NaN for a body that is not upright.
    """
    world = np.array([body.world for body in bodies])
    points = np.array([body.keypoints[ANKLES, :2] / max(body.crop.side / 1.5, 1) for body in bodies])
    forward = body_axes(world)[..., 2]
    x, y = (points[:, 0] - points[:, 1]).T
    depth = (world[:, ANKLES[0], 2] - world[:, ANKLES[1], 2]) / _BODY_CM
    trunk = np.array([body.keypoints[HIPS, :2] - body.keypoints[SHOULDERS, :2] for body in bodies]).mean(axis=1)
    upright = np.degrees(np.arctan2(np.abs(trunk[:, 0]), trunk[:, 1])) <= _MAX_LEAN
    return np.where(upright, np.hypot(x * forward[:, 0] + depth * forward[:, 2], y * forward[:, 2]), np.nan)


def find_steps(seconds: NDArray[np.float64], apart: NDArray[np.float64]) -> Steps:
    """From rising times and `feet_apart` at each."""
    grid, smooth = _smoothed(seconds, apart)
    # A wide stride is measured with larger errors, so small wobbles count only where all swings are small.
    turns = grid[_turning_points(smooth, max(_MIN_SWING, 0.3 * float(np.percentile(smooth, 95))))]
    walking = np.zeros(len(seconds), bool)
    swings: list[float] = []
    steps: list[float] = []
    for bout in np.split(turns, np.flatnonzero(np.diff(turns) > _MAX_SWING_SECONDS) + 1):
        if len(bout) > 2:
            reach = float(np.diff(bout).mean())  # The walk goes on into swings that the clip or a pause cuts short.
            walking |= (seconds >= bout[0] - reach) & (seconds <= bout[-1] + reach)
            swings += np.diff(bout).tolist()
            steps += (bout[3:-1] - bout[1:-3]).tolist()  # The first and last may be cut short.
    cycle = 2 * float(np.median(steps)) if steps else 4 * max(swings, default=np.inf)
    return Steps(walking & np.isfinite(apart), len(swings), cycle)


def is_resting(seconds: NDArray[np.float64], apart: NDArray[np.float64]) -> bool:
    return bool(np.ptp(_smoothed(np.abs(seconds - seconds[0]), apart)[1]) < _MIN_SWING)


def _smoothed(seconds: NDArray[np.float64], apart: NDArray[np.float64]) -> tuple[NDArray[Any], NDArray[Any]]:
    """On a steady grid, without the frames in which the network puts both feet on one leg."""
    grid = np.arange(seconds[0], seconds[-1] + _GRID_SECONDS / 2, _GRID_SECONDS)
    values = np.pad(np.interp(grid, seconds, np.nan_to_num(apart)), 4, mode="edge")
    medians = np.median(sliding_window_view(values, 5), axis=1)
    return grid, np.convolve(medians, np.array([1, 3, 4, 3, 1]) / 12, mode="valid")


def _turning_points(values: NDArray[np.float64], least: float) -> list[int]:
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
    return float(np.degrees(np.median(np.arctan2(np.abs(forward[:, 0]), forward[:, 2]))))
