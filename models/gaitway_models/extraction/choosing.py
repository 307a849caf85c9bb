"""Which track is the walker, which of its frames are used, and how good they are. Every extractor shares this."""

import math
from dataclasses import dataclass
from itertools import combinations, compress
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from gaitway_models.errors import GaitwayError
from gaitway_models.extraction import gait
from gaitway_models.extraction.base import Quality, Target, View
from gaitway_models.extraction.body import HEIGHTS_A_CROP, MIN_HEIGHT, Body, shade_distance
from gaitway_models.extraction.track import Track

Looks = tuple[NDArray[np.float32], NDArray[np.float64]]  # The usual shades; the least and the greatest height.

MIN_SECONDS = 0.6  # About one step.

_MIN_FRAMES = 6
_GOOD_HEIGHT = 100
_GOOD_CYCLES = 2.0
_SWINGS_ON_THE_SPOT = 8  # Two cycles make a walk even without progress: a treadmill, or a camera that follows.
_MIN_TRAVEL = 0.3  # In body heights.
_CLEAR_TRAVEL, _CLEAR_SECONDS = 0.8, 1.0  # Two steps.
_MAX_GAP_SECONDS = 0.35
_MOSTLY = 0.75
_HEIGHTS_PER_GROWTH = 3.0  # A walker who grows by a tenth in the picture has come at least this many tenths nearer.
_SAME_SHADES = 6.0  # Grey levels, between two passes of what must be one person.
_SAME_HEIGHT = 0.02
_COMPANY_SECONDS = 0.32


@dataclass(frozen=True)
class Walk:
    """The frames of one person that are worth using."""

    fps: float
    bodies: dict[int, Body]  # By tick, rising.
    frames_seen: int

    def in_company(self, ticks: list[int]) -> NDArray[np.bool_]:
        """A good frame among bad ones is more likely one whose fault was missed."""
        reach = max(1, round(_COMPANY_SECONDS * self.fps))
        around = np.searchsorted(ticks, np.add(ticks, reach), "right") - np.searchsorted(
            ticks, np.subtract(ticks, reach)
        )
        return np.asarray(around > 0.75 * reach + 0.5)

    def quality(self, ticks: list[int]) -> Quality:
        """For the frames that an extractor could use in the end; refuses too few."""
        if len(ticks) < _min_frames(self.fps):
            raise _too_few(len(ticks), self.fps)
        bodies = [self.bodies[tick] for tick in ticks]
        seconds, degrees = len(ticks) / self.fps, gait.view_degrees(bodies)
        height = float(np.median([body.height for body in bodies]))
        cycles = seconds / gait.cycle_seconds(np.array(ticks) / self.fps, gait.feet_of(bodies))
        advice = {
            f"The walker is under {_GOOD_HEIGHT} pixels tall. Film from closer.": height < _GOOD_HEIGHT,
            "There are fewer than two gait cycles. Film a longer walk.": cycles < _GOOD_CYCLES,
        }
        return Quality(
            frames_used=len(ticks),
            frames_dropped=self.frames_seen - len(ticks),
            seconds=round(seconds, 2),
            height_px=round(height),
            gait_cycles=round(cycles, 1),
            view=get_args(View)[round(degrees / 45)],
            view_degrees=round(degrees),
            warnings=tuple(text for text, applies in advice.items() if applies),
        )


def is_walker(track: Track) -> bool:
    """Clearly so, or else for nearly all the time that they are seen."""
    return _clearly_walks(track) or (
        bool(track.steps.walking.mean() >= _MOSTLY) and _travel(track, MIN_SECONDS) >= _MIN_TRAVEL
    )


def choose_walk(tracks: list[Track], most: int) -> Walk:
    """The first `most` usable frames of the one walker among the tracks. It refuses rather than guess."""
    walkers = [track for track in tracks if is_walker(track)]
    if not walkers:
        raise _no_walker(tracks)
    # Someone who only takes a step or two aside is no rival to someone who walks.
    walkers = [track for track in walkers if _clearly_walks(track)] or walkers
    if not _one_person(walkers):
        raise _several_people(walkers)
    fps = walkers[0].fps
    usable = dict(sorted((tick, track.bodies[tick]) for track in walkers for tick in track.usable_ticks)[:most])
    if len(usable) < _min_frames(fps):
        heights = [track.bodies[tick].height for track in walkers for tick in track.walking_ticks]
        raise _too_small() if np.median(heights) < MIN_HEIGHT else _too_few(len(usable), fps)
    last = max(usable) if len(usable) == most else math.inf
    seen = sum(max(0, min(track.ticks[-1], last) - track.ticks[0] + 1) for track in walkers)
    return Walk(fps, usable, int(seen))


def _min_frames(fps: float) -> int:
    return max(_MIN_FRAMES, math.ceil(MIN_SECONDS * fps))


def _travel(track: Track, least_seconds: float) -> float:
    """How far the person gets in one stretch of walking, in body heights: across the picture, or towards the camera."""
    ticks, furthest = np.array(track.walking_ticks), 0.0
    for stretch in np.split(ticks, np.flatnonzero(np.diff(ticks) > _MAX_GAP_SECONDS * track.fps) + 1):
        if len(stretch) > least_seconds * track.fps:
            crops = np.array([track.bodies[tick].crop for tick in stretch])
            (left, small), (right, large) = np.percentile(crops[:, [0, 2]], [5, 95], axis=0)
            across = (right - left) / (np.median(crops[:, 2]) / HEIGHTS_A_CROP)
            furthest = max(furthest, across, _HEIGHTS_PER_GROWTH * np.log(large / small))
    return float(furthest)


def _clearly_walks(track: Track) -> bool:
    return track.steps.swings >= _SWINGS_ON_THE_SPOT or _travel(track, _CLEAR_SECONDS) >= _CLEAR_TRAVEL


def _one_person(passes: list[Track]) -> bool:
    """For someone who leaves the picture and comes back: never in view together, and each pass like another."""
    if any(one.bodies.keys() & other.bodies.keys() for one, other in combinations(passes, 2)):
        return False
    unmatched = [_looks(track) for track in passes]
    matched = [unmatched.pop()]
    for known in matched:  # It grows on the way.
        alike = [_alike(known, looks) for looks in unmatched]
        matched += compress(unmatched, alike)
        unmatched = [looks for looks, taken in zip(unmatched, alike, strict=True) if not taken]
    return not unmatched


def _alike(one: Looks, other: Looks) -> bool:
    (shades, heights), (other_shades, other_heights) = one, other
    comparable = max(heights[0], other_heights[0]) <= (1 + _SAME_HEIGHT) * min(heights[1], other_heights[1])
    return bool(comparable) and shade_distance(shades, other_shades, spare=1) <= _SAME_SHADES


def _looks(track: Track) -> Looks:
    bodies = [track.bodies[tick] for tick in track.usable_ticks or track.ticks]
    heights = np.percentile([body.height for body in bodies], [10, 90])
    return np.median([body.shades for body in bodies], axis=0), heights


def _no_walker(tracks: list[Track]) -> GaitwayError:
    longest = max(tracks, key=lambda track: track.ticks[-1] - track.ticks[0], default=None)
    frames = longest.ticks[-1] - longest.ticks[0] + 1 if longest else 0
    if longest is None or not any(body.whole or frames > 2 for body in longest.bodies.values()):
        return GaitwayError(
            "no_person",
            f"Nobody was found. Film the whole body, upright, well lit and at least {_GOOD_HEIGHT} pixels tall, "
            "and check that start and end enclose the walk.",
        )
    if np.median([body.height for body in longest.bodies.values()]) < MIN_HEIGHT:
        return _too_small()
    whole = sum(body.whole for body in longest.bodies.values())
    if frames < max(_min_frames(longest.fps), longest.fps) or not whole:
        return _too_few(whole, longest.fps)
    return GaitwayError("not_walking", "The person does not walk. Film at least four steps at their usual pace.")


def _too_small() -> GaitwayError:
    return GaitwayError(
        "person_too_small",
        f"The person is under {MIN_HEIGHT} pixels tall. Film from closer, or at a higher resolution, "
        f"so that they are at least {_GOOD_HEIGHT}.",
    )


def _too_few(frames: int, fps: float) -> GaitwayError:
    return GaitwayError(
        "too_few_frames",
        f"The whole body is in view for {frames} frames of walking; it needs {_min_frames(fps)} "
        f"({_min_frames(fps) / fps:.1f} s). Film at least four steps, with the head and the feet in the picture "
        "and nobody in the way.",
    )


def _several_people(walkers: list[Track]) -> GaitwayError:
    def room(tick: int) -> float:
        crops = (track.bodies[tick].crop for track in walkers)
        return min(min(math.dist(one[:2], other[:2]) / one.side, 1) for one, other in combinations(crops, 2))

    together = sorted(set.intersection(*(set(track.usable_ticks) for track in walkers)))
    most_room = max(map(room, together), default=0)
    well_apart = [tick for tick in together if room(tick) >= 0.8 * most_room]
    people = []
    for track in walkers:
        ticks = well_apart or track.usable_ticks or track.ticks
        tick = ticks[len(ticks) // 2]
        x1, y1, x2, y2 = (max(0, round(corner)) for corner in track.bodies[tick].box)
        target = Target(round(tick / track.fps, 3), (x1, y1, x2, y2))
        people.append({"seconds": target.seconds, "box": list(target.box), "target": str(target)})
    people.sort(key=lambda person: (person["seconds"], person["box"]))
    targets = " or ".join(str(person["target"]) for person in people)
    return GaitwayError(
        "several_people",
        f"More than one person walks in this clip, or someone comes back looking different. Say who is meant with "
        f"target ({targets}), or choose one walk with start and end.",
        {"people": people},
    )
