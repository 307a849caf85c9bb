"""Scenes put together from simulated walkers, whose true places are known."""

import tempfile
from fractions import Fraction
from functools import cache
from pathlib import Path

import av
import cv2
import numpy as np

from gaitway_models.extraction.clip import Stills
from gaitway_models.simulation import write_video

FPS = 12.5


@cache
def filmed(person, seconds=3.2, view=90.0, size=(480, 240), fps=FPS):
    """T x H x W x 3. Do not change it in place."""
    with tempfile.TemporaryDirectory() as folder:
        write_video(path := Path(folder, "walk.mp4"), person, 0, view=view, seconds=seconds, size=size, fps=fps)
        return decoded(path)


def decoded(path):
    with av.open(path) as container:
        return np.array([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])


def mattes(frames):
    """Where the walker of a side view is."""
    moved = np.abs(frames - np.median(frames[::3], axis=0)).max(axis=-1) > 22
    return np.array([cv2.medianBlur(each.view(np.uint8), 3) for each in moved], bool)


def in_front(front, back):
    return np.where(mattes(front)[..., None], front, back)


def boxes(frames):
    corners = (cv2.boundingRect(matte.view(np.uint8)) for matte in mattes(frames))
    return np.array([(x, y, x + width, y + height) for x, y, width, height in corners], float)


def as_clip(frames, fps=FPS):
    return Stills([lambda frame=frame: np.ascontiguousarray(frame) for frame in frames], fps)


def encode(path, frames, fps=FPS, codec="libx264", pix_fmt="yuv420p", prepare=None, stamps=None, options=None):
    """`prepare` may change the stream; `stamps` are each frame's milliseconds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        settings = options or ({"preset": "veryfast", "crf": "16"} if codec == "libx264" else {})
        stream = container.add_stream(codec, Fraction(fps), settings)
        stream.height, stream.width, stream.pix_fmt = *frames[0].shape[:2], pix_fmt
        if stamps is not None:
            stream.codec_context.time_base = Fraction(1, 1000)
        if prepare:
            prepare(stream)
        for number, rgb in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), format="rgb24")
            if stamps is not None:
                frame.pts, frame.time_base = stamps[number], Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
