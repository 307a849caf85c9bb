"""Cuts clips into overlapping pieces and pads them into batches, so that memory does not grow with their length."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Prepared = Mapping[Any, NDArray[np.float32]]  # What `prepare` returns.
Feed = dict[str, NDArray[np.float32]]


@dataclass(frozen=True)
class Limits:
    piece_frames: int  # Frames in a piece, with its context.
    batch_frames: int  # Frames in a batch, with its padding.
    one_shape: bool = False  # Pad every batch to the same shape.


@dataclass(frozen=True)
class Piece:
    clip: int
    seen: range  # The frames that the graph reads.
    counted: range  # The frames that it pools; the others are context.


def cut(lengths: Sequence[int], context: int, piece_frames: int) -> list[Piece]:
    """Each frame is counted in exactly one piece, which also holds its context."""
    stride = piece_frames - 2 * context
    pieces = []
    for clip, length in enumerate(lengths):
        count = max(math.ceil((length - 2 * context) / stride), 1)
        # The first and the last piece need context on one side only, so they count more frames.
        inner = (context + (length - 2 * context) * index // count for index in range(1, count))
        for start, stop in pairwise((0, *inner, length)):
            seen = range(max(start - context, 0), min(stop + context, length))
            pieces.append(Piece(clip, seen, range(start, stop)))
    return pieces


def batches(clips: Sequence[Prepared], context: int, limits: Limits) -> Iterator[tuple[list[Piece], Feed]]:
    """Pieces of like length, with the frame graph's inputs: a row for each piece, and then any spare rows."""
    piece_frames = max(limits.piece_frames, 6 * context)  # Context adds at most half to the work.
    pieces = cut([length_of(clip) for clip in clips], context, piece_frames)
    pieces.sort(key=lambda piece: -len(piece.seen))
    start = 0
    while start < len(pieces):
        length = piece_frames if limits.one_shape else len(pieces[start].seen)
        rows = max(limits.batch_frames // length, 1)
        batch = pieces[start : start + rows]
        spare = [batch[-1]] * (rows - len(batch)) if limits.one_shape else []
        yield batch, _padded(clips, batch + spare, length)
        start += rows


def length_of(clip: Prepared) -> int:
    return len(next(iter(clip.values())))


def _padded(clips: Sequence[Prepared], batch: list[Piece], length: int) -> Feed:
    feed = {name: np.empty((len(batch), length, *array.shape[1:]), np.float32) for name, array in clips[0].items()}
    feed |= {name: np.zeros((len(batch), length), np.float32) for name in ("mask", "counted")}
    for row, piece in enumerate(batch):
        seen, counted = piece.seen, piece.counted
        for name, array in clips[piece.clip].items():
            feed[name][row, : len(seen)] = array[seen.start : seen.stop]
            feed[name][row, len(seen) :] = array[seen.stop - 1]  # Not zeros, by which a network might divide.
        feed["mask"][row, : len(seen)] = 1
        feed["counted"][row, counted.start - seen.start : counted.stop - seen.start] = 1
    return feed
