"""Find people, also small ones in a wide shot. The detector misses those, so movement says where to look closely."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import cycle, islice

import cv2
import numpy as np
from numpy.typing import NDArray

from gaitway_models.extraction.base import Box
from gaitway_models.extraction.blazepose import BlazePose
from gaitway_models.extraction.body import Body, area, core, crop_for, overlap, shared_area
from gaitway_models.extraction.picture import Crop, Picture

_THUMBNAIL = 240  # Pixels along the longer side.
_MIN_CHANGE = 10  # Grey levels.
_CAMERA_MOVES = 0.12  # When this share of the picture changes.
_MIN_BLOB = 24  # Pixels of the picture, in height.
_BLOBS_A_SCAN = 3
_RETRY_SCANS = 4  # Before a place that held nobody is looked at again.
_MIN_TILE = 110
_AHEAD = 0.6  # Crops. The tile then just leaves out the person themself.
_BAR_NOISE = 3
_SURE = 0.9
_SETTLING_LOOKS = 4
_CUT_CELLS, _CUT_CHANGE = 30, 4.0  # Along the longer side; grey levels.
_CUT_LIKENESS = 0.6


class Finder:
    """For one pass over one clip."""

    def __init__(self, pose: BlazePose) -> None:
        self._pose = pose
        self._scans = 0
        self._empty: list[tuple[int, Box]] = []
        self._sweep: Iterator[Crop] | None = None

    def newcomers(self, picture: Picture, before: Picture, taken: list[Box]) -> Iterator[Body]:
        """People outside `taken`, to which the caller adds as it goes. `before` is a moment earlier or later."""
        self._scans += 1
        self._empty = [(scan, box) for scan, box in self._empty if self._scans - scan < _RETRY_SCANS]
        blobs, camera_moves = _moving_blobs(picture, before, taken)
        untried = [blob for blob in blobs if all(overlap(blob, box) < 0.4 for _, box in self._empty)]
        for blob in untried[:_BLOBS_A_SCAN]:
            if _is_free(blob, taken):
                found = list(self.around(picture, blob, taken))
                self._empty += [] if found else [(self._scans, blob)]
                yield from found
        if camera_moves:  # Then movement says less, so also go through the tiles, a few each time.
            self._sweep = self._sweep or cycle(tiles(picture, levels=2))
            for tile in islice(self._sweep, 1 if taken else 3):
                yield from self.in_tile(picture, tile, taken)

    def beside(self, picture: Picture, crop: Crop, way: float, taken: list[Box]) -> Iterator[Body]:
        """People to the left (-1) or right (1) of someone. Who stands there shows no movement, yet may be passed."""
        x = crop.x + way * _AHEAD * crop.side
        if 0 < (x + crop.x) / 2 < picture.width:
            yield from self.in_tile(picture, Crop(x, crop.y, crop.side), taken)

    def around(self, picture: Picture, box: Box, taken: list[Box]) -> Iterator[Body]:
        """The person whom the box fits or, failing that, those near it."""
        guess = crop_for(box)
        body = self.settle(picture, guess)
        if body and _is_free(core(body.crop), taken):
            yield body
        else:
            side = max(1.5 * guess.side, 1.2 * (box[2] - box[0]))
            yield from self.in_tile(picture, guess._replace(side=side), taken)

    def in_tile(self, picture: Picture, tile: Crop, taken: list[Box]) -> Iterator[Body]:
        for crop in self._pose.detect(picture, tile):
            body = self.settle(picture, crop) if _is_free(core(crop), taken) else None
            if body and _is_free(core(body.crop), taken):
                yield body

    def best_guesses(self, pictures: Iterable[Picture]) -> Iterator[tuple[Picture, Body]]:
        """A body for every picture, whatever it shows. Benchmarks hold one person a frame, mostly cut out already."""
        body = None
        for picture in pictures:
            body = self.settle(picture, body.crop) if body and body.presence >= _SURE else None
            filling = crop_for((0, 0, picture.width, picture.height))
            body = body or self.settle(picture, filling) or next(self.in_tile(picture, picture.square, []), None)
            body = body or self._pose.look(picture, filling)
            yield picture, body

    def settle(self, picture: Picture, crop: Crop) -> Body | None:
        """Follow the network's own crop until it stays put. Only on a real person does it, and stay sure."""
        for look in range(_SETTLING_LOOKS):
            body = self._pose.look(picture, crop)
            if body.presence < (0.5 if look else 0.2) or body.crop.side < _MIN_BLOB:
                return None
            if look and body.presence >= _SURE and crop_change(crop, body.crop) < 0.07:
                return body
            crop = body.crop
        return None


class Cuts:
    """Tells where an edited video jumps to another shot, across which nobody can be followed."""

    def __init__(self) -> None:
        self._last: NDArray[np.float32] | None = None
        self._changes: deque[float] = deque(maxlen=4)

    def before(self, picture: Picture) -> bool:
        now = picture.thumbnail(max(picture.width, picture.height) / _CUT_CELLS)
        last, self._last = self._last, now
        if last is None or last.shape != now.shape:
            return last is not None
        # The median cell, less the exposure: a walker changes few cells, and a moving camera changes all steadily.
        change = float(np.median(np.abs(now - last - np.median(now - last))))
        sudden = bool(self._changes) and change > _CUT_CHANGE + 5 * max(self._changes)
        self._changes.append(change)
        # Flare and flicker change every cell too, but leave the pattern.
        return sudden and float(cv2.matchTemplate(now, last, cv2.TM_CCOEFF_NORMED)[0, 0]) < _CUT_LIKENESS


def crop_change(before: Crop, after: Crop) -> float:
    """The larger of the shift, in sides, and half the relative change in size."""
    shift = math.hypot(after.x - before.x, after.y - before.y) / before.side
    return max(shift, abs(math.log(max(after.side, 1e-3) / before.side)) / 2)


def tiles(picture: Picture, levels: int = 3) -> list[Crop]:
    """Overlapping squares, from as tall as the picture down by halves."""
    squares = []
    side = min(picture.width, picture.height)
    if picture.height > picture.width:
        squares.append(Crop(picture.width / 2, picture.height / 2, picture.height))
    for level in range(levels):
        if level and side < _MIN_TILE:
            break
        xs, ys = (
            np.linspace(side / 2, length - side / 2, min(16, math.ceil((length - side) / (step * side)) + 1))
            for length, step in ((picture.width, 0.7), (picture.height, 0.45))
        )
        squares += [Crop(float(x), float(y), side) for y in ys for x in xs]
        side /= 2
    return squares


def visible_box(picture: Picture) -> Box:
    """The picture without the plain bars that an editor puts around it, which cut a body off as its border does."""
    step = _thumbnail_step(picture)
    thumbnail = picture.thumbnail(step)
    content = np.abs(thumbnail - thumbnail[0, 0]) > _BAR_NOISE
    columns, rows = np.flatnonzero(content.any(axis=0)), np.flatnonzero(content.any(axis=1))
    box = [0, 0, picture.width, picture.height]
    if min(len(columns), len(rows)) > 16:
        inner = content[rows[0] + 2 : rows[-1] - 1, columns[0] + 2 : columns[-1] - 1]
        # Bars come in pairs and have straight edges; a plain wall behind a walker does neither.
        for axis, (lines, edges) in enumerate(((columns, inner[:, [0, -1]].T), (rows, inner[[0, -1]]))):
            if lines[0] > 0 and lines[-1] < content.shape[1 - axis] - 1 and edges.mean(axis=1).min() > 0.6:
                box[axis], box[axis + 2] = (lines[0] + 0.5) * step, (lines[-1] + 0.5) * step
    return box[0], box[1], box[2], box[3]


def _is_free(box: Box, taken: list[Box]) -> bool:
    return all(shared_area(box, other) < 0.4 * area(box) for other in taken)


def _thumbnail_step(picture: Picture) -> float:
    return max(1, max(picture.width, picture.height) / _THUMBNAIL)


def _moving_blobs(picture: Picture, before: Picture, taken: list[Box]) -> tuple[list[Box], bool]:
    """Boxes around what moves, the largest first, and whether the camera itself moves."""
    step = _thumbnail_step(picture)
    now, then = (cv2.blur(each.thumbnail(step), (3, 3)) for each in (picture, before))
    if now.shape != then.shape or min(now.shape) < 8:
        return [], True
    changed = _changed(now, then)
    for box in taken:
        pad = 0.25 * (box[3] - box[1])
        x1, y1, x2, y2 = (np.add(box, (-pad, -pad / 3, pad, pad / 3)) / step).clip(0).astype(int)
        changed[y1 : y2 + 1, x1 : x2 + 1] = 0
    camera_moves = bool(changed.mean() > _CAMERA_MOVES)
    if camera_moves:
        (shift_x, shift_y), _ = cv2.phaseCorrelate(then, now)
        shift = np.array([[1, 0, shift_x], [0, 1, shift_y]])
        changed &= _changed(now, cv2.warpAffine(then, shift, now.shape[::-1], borderMode=cv2.BORDER_REPLICATE))
    # Plain clothes change only at their edges, so join the pieces, mostly up and down.
    joined = cv2.morphologyEx(changed, cv2.MORPH_CLOSE, np.ones((11, 5), np.uint8))
    stats = cv2.connectedComponentsWithStats(joined)[2][1:]
    stats = stats[(stats[:, 3] * step >= _MIN_BLOB) & (stats[:, 3] >= 6) & (stats[:, 2] < 3 * stats[:, 3])]
    largest = stats[np.argsort(-stats[:, 4], kind="stable"), :4] * step
    return [(x, y, x + width, y + height) for x, y, width, height in largest.tolist()], camera_moves


def _changed(now: NDArray[np.generic], then: NDArray[np.generic]) -> NDArray[np.uint8]:
    difference = np.subtract(now, then)
    return np.asarray(np.abs(difference - np.median(difference[::4, ::4])) > _MIN_CHANGE, np.uint8)  # Less exposure.
