"""One person's bodies over time, and the cursor that extends them forwards or backwards."""

import math
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from gaitway_models.extraction import gait
from gaitway_models.extraction.body import Body, core, shade_distance, shared_area
from gaitway_models.extraction.finding import crop_change
from gaitway_models.extraction.picture import Crop

IDLE_LOOK_SECONDS = 0.2

_MIN_PRESENCE = 0.5
_LOST_SECONDS = 0.3
_MAX_CHANGE = 0.17  # Of the crop, between the prediction and the body; see `crop_change`.
_DRIFT = 0.25  # What each second out of sight adds to that.
_MAX_SHADES = 50.0  # Grey levels between a body and the track so far.
_MAX_SHADES_IN_DOUBT = 25.0
_DOUBT_SECONDS = 0.5  # Out of sight.
_SPEED_SECONDS = 0.4  # Over which the speed is measured.
_SHADE_SECONDS = 1.2  # Limbs cover and bare each other, so a whole stride's shades are remembered.
_REST_SECONDS = 1.2
_AHEAD_SECONDS = 0.6
_MIN_WAY = 0.04  # Of the crop.


@dataclass(eq=False)
class Track:
    fps: float
    bodies: dict[int, Body] = field(default_factory=dict)  # By tick.
    _feet: dict[int, gait.Feet] = field(default_factory=dict)
    _steps: tuple[int, gait.Steps] | None = None

    @property
    def ticks(self) -> list[int]:
        return sorted(self.bodies)

    def motion(self, ticks: list[int]) -> tuple[gait.Floats, gait.Feet, gait.Floats]:
        """The time, the feet and the crop at each tick."""
        if new := [tick for tick in ticks if tick not in self._feet]:
            self._feet.update(zip(new, gait.feet_of([self.bodies[tick] for tick in new]), strict=True))
        feet, crops = [self._feet[tick] for tick in ticks], [self.bodies[tick].crop for tick in ticks]
        return np.array(ticks) / self.fps, np.array(feet), np.array(crops)

    def seen_beside(self, other: "Track") -> bool:
        """Only this proves that two tracks are two people."""
        both = self.bodies.keys() & other.bodies.keys()
        return any(not shared_area(core(self.bodies[tick].crop), core(other.bodies[tick].crop)) for tick in both)

    @property
    def steps(self) -> gait.Steps:
        if self._steps is None or self._steps[0] != len(self.bodies):
            self._steps = len(self.bodies), gait.find_steps(*self.motion(self.ticks))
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
        """`tick` is an end of the track so far, and the follower leads away from the rest."""
        self.track = track
        near = (each for each in track.bodies if abs(each - tick) <= _SHADE_SECONDS * track.fps)
        self._recent = sorted(near, key=lambda each: -abs(each - tick))  # In the order of following.
        self._shades = deque(
            (track.bodies[each].shades for each in self._recent), math.ceil(_SHADE_SECONDS * track.fps)
        )
        self._seen_whole = track.bodies[tick].whole
        self._side = track.bodies[tick].crop.side
        self.interrupted = False  # Hidden, missed or too near someone else since last seen.
        self.crowded = False  # The last of those.
        self.resting = False
        self._looked = tick
        self._looked_ahead: int | None = None

    def unseen_seconds(self, tick: int) -> float:
        return abs(tick - self._recent[-1]) / self.track.fps

    def predict(self, tick: int) -> Crop:
        last = self._recent[-1]
        earlier = next(each for each in self._recent if abs(last - each) <= _SPEED_SECONDS * self.track.fps)
        if earlier == last and len(self._recent) > 1:  # Just after a gap, the pace is the one across it.
            earlier = self._recent[-2]
        now, then = self.track.bodies[last].crop, self.track.bodies[earlier].crop
        ahead = (tick - last) / (last - earlier) if last != earlier else 0
        return Crop(now.x + ahead * (now.x - then.x), now.y, self._side)

    @property
    def way(self) -> float:
        """Left (-1) or right (1) in the order of following, or 0 for someone who hardly moves across."""
        now, then = (self.track.bodies[self._recent[end]].crop for end in (-1, 0))
        return math.copysign(1, now.x - then.x) if abs(now.x - then.x) > _MIN_WAY * now.side else 0

    def is_lost(self, tick: int) -> bool:
        """Missed for a while, with nobody in the way."""
        return self.interrupted and not self.crowded and self.unseen_seconds(tick) > _LOST_SECONDS

    def due_a_look(self, tick: int) -> bool:
        """Who rests or is lost is looked for less often."""
        idle = self.resting or self.is_lost(tick)
        if due := not idle or abs(tick - self._looked) >= IDLE_LOOK_SECONDS * self.track.fps:
            self._looked = tick
        return due

    def due_a_look_ahead(self, tick: int) -> bool:
        if due := self._looked_ahead is None or abs(tick - self._looked_ahead) >= _AHEAD_SECONDS * self.track.fps:
            self._looked_ahead = tick
        return due

    def unlikeness(self, body: Body) -> float:
        return shade_distance(body.shades, np.array(self._shades), spare=1)  # A limb's points often miss the limb.

    def recognises(self, body: Body, tick: int) -> bool:
        unseen = self.unseen_seconds(tick)
        if body.presence < _MIN_PRESENCE or crop_change(self.predict(tick), body.crop) > _MAX_CHANGE + _DRIFT * unseen:
            return False
        if self.crowded or unseen > _DOUBT_SECONDS:
            return self.unlikeness(body) <= _MAX_SHADES_IN_DOUBT
        return not self._seen_whole or self.unlikeness(body) <= _MAX_SHADES  # Half a body says little of its shades.

    def accept(self, body: Body, tick: int) -> None:
        elapsed = self.unseen_seconds(tick)
        self._shades.append(body.shades)
        self._seen_whole |= body.whole
        self._side += (body.crop.side - self._side) * (1 - math.exp(-elapsed / 0.06))
        self.track.bodies[tick] = body
        self.interrupted = self.crowded = False
        window = [each for each in self._recent if abs(tick - each) <= _REST_SECONDS * self.track.fps]
        long_enough = len(window) < len(self._recent)
        self._recent = [*(window or self._recent[-1:]), tick]
        if long_enough and (self.resting or tick % 4 == 0):
            self.resting = gait.is_resting(*self.track.motion(self._recent))
