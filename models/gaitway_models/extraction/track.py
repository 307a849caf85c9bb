"""One person's bodies over time, and the cursor that extends them forwards or backwards."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from gaitway_models.extraction import gait
from gaitway_models.extraction.body import Body, shade_distance
from gaitway_models.extraction.finding import crop_change
from gaitway_models.extraction.picture import Crop

_MIN_PRESENCE = 0.5
_MAX_CHANGE = 0.17  # Of the crop, between the prediction and the body; see `crop_change`.
_DRIFT = 0.25  # What each second out of sight adds to that.
_MAX_SHADES = 55.0  # Grey levels between a body and the track so far.
_MAX_SHADES_AFTER_GAP = 35.0
_SPEED_SECONDS = 0.4  # Over which the speed is measured.
_SHADE_SECONDS = 0.5  # Over which the shades follow the light.
_REST_SECONDS = 1.2


@dataclass(eq=False)
class Track:
    fps: float
    bodies: dict[int, Body] = field(default_factory=dict)  # By tick.
    _apart: dict[int, float] = field(default_factory=dict)
    _steps: tuple[int, gait.Steps] | None = None

    @property
    def ticks(self) -> list[int]:
        return sorted(self.bodies)

    def feet_apart(self, ticks: list[int]) -> NDArray[np.float64]:
        if new := [tick for tick in ticks if tick not in self._apart]:
            self._apart.update(zip(new, gait.feet_apart([self.bodies[tick] for tick in new]).tolist(), strict=True))
        return np.array([self._apart[tick] for tick in ticks])

    @property
    def steps(self) -> gait.Steps:
        if self._steps is None or self._steps[0] != len(self.bodies):
            ticks = self.ticks
            self._steps = len(ticks), gait.find_steps(np.array(ticks) / self.fps, self.feet_apart(ticks))
        return self._steps[1]

    @property
    def walking_ticks(self) -> list[int]:
        return [tick for tick, walking in zip(self.ticks, self.steps.walking, strict=True) if walking]

    @property
    def usable_ticks(self) -> list[int]:
        """Walking, whole and large enough."""
        return [tick for tick in self.walking_ticks if self.bodies[tick].usable]


class Follower:
    """Predicts where the person is next, and knows them when it sees them."""

    def __init__(self, track: Track, tick: int) -> None:
        self.track = track
        self._recent = [tick]  # In the order of following.
        self._shades = track.bodies[tick].shades
        self._side = track.bodies[tick].crop.side
        self.interrupted = False  # Hidden, missed or too near someone else since last seen.
        self.resting = False

    def unseen_seconds(self, tick: int) -> float:
        return abs(tick - self._recent[-1]) / self.track.fps

    def predict(self, tick: int) -> Crop:
        last = self._recent[-1]
        earlier = next(each for each in self._recent if abs(last - each) <= _SPEED_SECONDS * self.track.fps)
        now, then = self.track.bodies[last].crop, self.track.bodies[earlier].crop
        ahead = (tick - last) / (last - earlier) if last != earlier else 0
        return Crop(now.x + ahead * (now.x - then.x), now.y, self._side)

    def unlikeness(self, body: Body) -> float:
        return shade_distance(body.shades, self._shades)

    def recognises(self, body: Body, tick: int) -> bool:
        allowed = _MAX_CHANGE + _DRIFT * self.unseen_seconds(tick)
        return (
            body.presence >= _MIN_PRESENCE
            and crop_change(self.predict(tick), body.crop) <= allowed
            and self.unlikeness(body) <= (_MAX_SHADES_AFTER_GAP if self.interrupted else _MAX_SHADES)
        )

    def accept(self, body: Body, tick: int) -> None:
        elapsed = self.unseen_seconds(tick)
        if body.whole or not self.track.bodies[self._recent[-1]].whole:
            self._shades = self._shades + (body.shades - self._shades) * np.float32(min(0.3, elapsed / _SHADE_SECONDS))
        self._side += (body.crop.side - self._side) * (1 - math.exp(-elapsed / 0.06))
        self.track.bodies[tick] = body
        self.interrupted = False
        window = [each for each in self._recent if abs(tick - each) <= _REST_SECONDS * self.track.fps]
        long_enough = len(window) < len(self._recent)
        self._recent = [*window, tick]
        if long_enough and (self.resting or tick % 4 == 0):
            self.resting = gait.is_resting(np.array(self._recent) / self.track.fps, self.track.feet_apart(self._recent))
