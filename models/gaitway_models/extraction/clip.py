"""A clip as the extractors see it: pictures at a steady rate, which can be read from any point and in reverse."""

import math
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from gaitway_models.extraction.picture import Picture
from gaitway_models.preprocessing import frames_at_rate

T = TypeVar("T")

_HELD_SECONDS = 1.2  # Of pictures kept in memory for going backwards; earlier ones are decoded again.
_HELD_BYTES = 160 * 2**20
_READ_AHEAD = 4


class Frame(NamedTuple):
    tick: int  # The frame shows the time tick / fps.
    picture: Picture


class Clip(Protocol):
    @property
    def fps(self) -> float: ...

    @property
    def length(self) -> int:
        """In ticks."""

    def frames(self, ticks: range) -> Generator[Frame]:
        """In rising order. Ticks in a gap of the recording are left out."""


@dataclass(frozen=True)
class Stills:
    """Separate RGB images, each loaded when it is needed."""

    images: Sequence[Callable[[], NDArray[np.uint8]]]
    fps: float

    @classmethod
    def at_rate(cls, images: Sequence[Callable[[], NDArray[np.uint8]]], source_fps: float, fps: float | None) -> Self:
        return cls([images[number] for number in frames_at_rate(len(images), source_fps, fps)], fps or source_fps)

    @property
    def length(self) -> int:
        return len(self.images)

    def frames(self, ticks: range) -> Generator[Frame]:
        return (Frame(tick, Picture.from_rgb(self.images[tick]())) for tick in ticks)


def ticks_between(clip: Clip, start: float, end: float) -> range:
    last = min(end * clip.fps + 1e-6, clip.length - 1)
    return range(math.ceil(min(start * clip.fps - 1e-6, clip.length)), math.floor(last) + 1)


class Recent:
    """The latest frames, as many as a bounded memory holds."""

    def __init__(self, fps: float) -> None:
        self._most = math.ceil(_HELD_SECONDS * fps)
        self.frames: deque[Frame] = deque()

    def capacity(self, picture: Picture) -> int:
        return max(4, min(self._most, _HELD_BYTES // picture.nbytes))

    def add(self, frame: Frame) -> None:
        self.frames.append(frame)
        while len(self.frames) > self.capacity(frame.picture):
            self.frames.popleft()


def backwards(clip: Clip, ticks: range, held: Sequence[Frame] = ()) -> Generator[Frame]:
    """The frames of `ticks` from last to first: those that are `held`, then earlier ones, a piece at a time."""
    piece, stop, size = [frame for frame in held if frame.tick in ticks], ticks.stop, 4
    if piece:
        stop = piece[0].tick
    while piece or stop > ticks.start:
        if piece:
            size = Recent(clip.fps).capacity(piece[0].picture) // (3 if held else 1) + 1  # The held ones stay held.
        while piece:
            yield piece.pop()
        start = max(ticks.start, stop - size)
        piece, stop = list(clip.frames(range(start, stop))), start


def read_ahead(items: Generator[T]) -> Generator[T]:
    """Produce the next few items on another thread while the caller works on this one."""
    with closing(items), ThreadPoolExecutor(1, "decode") as thread:
        coming = deque(thread.submit(next, items, None) for _ in range(_READ_AHEAD))
        try:
            while (item := coming.popleft().result()) is not None:
                coming.append(thread.submit(next, items, None))
                yield item
        finally:
            thread.shutdown(cancel_futures=True)
