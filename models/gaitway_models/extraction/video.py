"""Read a video file as a stream of upright pictures at a steady rate. It can make the decoder open nothing else."""

import math
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from gaitway_models.errors import GaitwayError
from gaitway_models.extraction.base import DEFAULT_FPS, ExtractOptions, Limits
from gaitway_models.extraction.clip import Clip, Frame
from gaitway_models.extraction.display import Display

# Containers that hold their own frames: no playlists, concatenation scripts or image patterns.
_CONTAINERS = "mov,matroska,avi,mpegts,mpeg,asf,flv,ogg,mxf,dv,yuv4mpegpipe"
_MAX_SOURCE_FPS = 300  # Over the longest allowed video, this bounds the number of frames.
_REACH = 0.25  # Seconds for which a frame may stand in for missing ones.
_MAX_STEP = 5.0  # A longer jump of an irregular clock is a splice, not time passing.
_TIE = 1e-6  # A tick halfway between two frames takes the earlier one.


def _unreadable(cause: str) -> GaitwayError:
    return GaitwayError("unreadable_clip", f"{cause} Send the camera's original file, such as an MP4, MOV or MTS.")


def open_clip(source: Path | Clip, options: ExtractOptions) -> Clip:
    return Video(Path(source), options.rate, options.limits) if isinstance(source, str | Path) else source


class Video:
    """Time counts from the first frame. Without `fps`, every frame is one tick."""

    def __init__(self, path: Path, fps: float | None = None, limits: Limits | None = None) -> None:
        self._path, self._limits, self._every_frame = path, limits or Limits(), fps is None
        with self._open() as (container, stream):
            self._check_size(*((stream.width, stream.height) if stream.width else self._declared_size()))
            self._source_step = 1 / float(stream.guessed_rate or stream.average_rate or DEFAULT_FPS)
            self._time_base = float(stream.time_base or 0)
            self._survey(container, stream)
        self.fps = fps or 1 / self._source_step
        self.length = len(self._stamps) if fps is None else max(1, self._ticks_until(self.seconds))

    def frames(self, ticks: range) -> Generator[Frame]:
        if not ticks:
            return
        display = None
        with self._open() as (container, stream):
            for frame, shown in self._spread(self._timed(self._decode(container, stream, ticks)), ticks):
                self._check_size(frame.width, frame.height)
                if display is None:
                    display = Display.of(frame, stream.sample_aspect_ratio)
                    self._check_size(display.width, display.height)
                picture = display.picture(frame)
                yield from (Frame(tick, picture) for tick in shown)

    @contextmanager
    def _open(self, options: dict[str, str] | None = None) -> Iterator[tuple[InputContainer, av.VideoStream]]:
        # The decoder reads through our file object and may use no protocol at all, not even "file".
        guards = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "none"}
        options = options or {"max_pixels": str(2 * self._limits.max_pixels)}  # Bounds what opening decodes.
        try:
            with (
                self._path.open("rb") as file,
                av.open(file, "r", options=options, container_options=guards, metadata_errors="ignore") as container,
            ):
                streams = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
                if not streams or streams[0].codec_context is None:
                    raise _unreadable("The file holds no video that can be decoded.")
                streams[0].codec_context.options = options
                streams[0].thread_count = 1  # More threads cost more in all, and hold more frames in memory.
                yield container, streams[0]
        except av.MemoryError as error:
            raise MemoryError from error
        except av.FFmpegError as error:
            raise _unreadable("The file is not a video, or it is damaged or incomplete.") from error
        except OSError as error:
            if error.filename is not None:
                raise
            raise _unreadable("The file is empty or damaged.") from error  # It asked for an impossible position.

    def _declared_size(self) -> tuple[int, int]:
        """Some decoders forget the size of a picture that they refuse as too large."""
        with self._open({"skip_frame": "all"}) as (_, stream):
            return stream.width, stream.height

    def _check_size(self, width: float, height: float) -> None:
        if width * height > self._limits.max_pixels:
            detail = f"The picture has {width * height:,.0f} pixels; the limit is {self._limits.max_pixels:,}."
            raise GaitwayError("clip_too_large", f"{detail} Save the video at a lower resolution.")

    def _survey(self, container: InputContainer, stream: av.VideoStream) -> None:
        """Find the frames' times and the true length without decoding; headers omit or misstate them."""
        stamps: list[int] = []
        self._keyframes: list[tuple[int, int]] = []  # The packet's number and its timestamp.
        self._regular = container.format.name != "avi"  # AVI stores no presentation times.
        clock = _Clock(self._source_step, self._time_base)
        for number, packet in enumerate(_packets(container, stream)):
            elapsed = clock.advance(packet.dts)
            self._regular &= packet.pts is not None and not (clock.jumped and container.format.name.startswith("mpeg"))
            if packet.is_keyframe:
                self._keyframes.append((number, packet.pts or 0))
            if not packet.is_discard:
                stamps.append(packet.pts or 0)
            self._check_length(elapsed - _MAX_STEP, number)
        if not stamps:
            raise _unreadable("The file holds no frames.")
        self._stamps = np.sort(np.array(stamps, np.int64))
        self._regular &= bool(np.diff(self._stamps).all())
        last = self._time(int(self._stamps[-1])) if self._regular else clock.seconds
        self.seconds = last + self._source_step / 2
        self._check_length(last, len(stamps))

    def _check_length(self, seconds: float, frames: int) -> None:
        most = self._limits.max_seconds
        if seconds > most or frames > most * _MAX_SOURCE_FPS:
            detail = f"The video is longer than the limit of {most:g} seconds or {most * _MAX_SOURCE_FPS:,.0f} frames."
            raise GaitwayError("clip_too_large", f"{detail} Trim it to the walk.")

    def _time(self, stamp: int) -> float:
        return (stamp - int(self._stamps[0])) * self._time_base

    def _ticks_until(self, seconds: float) -> int:
        return math.floor((seconds + _TIE) * self.fps) + 1

    def _decode(self, container: InputContainer, stream: av.VideoStream, ticks: range) -> Iterator[av.VideoFrame]:
        first_packet, needed = 0, None
        if self._regular and not self._every_frame:
            # Passing over packets costs little and, unlike seeking, is exact in every container.
            earlier = [number for number, stamp in self._keyframes if self._time(stamp) <= ticks.start / self.fps]
            first_packet = earlier[-1] if earlier and ticks.start else 0
            times = (self._stamps - self._stamps[0]) * self._time_base
            nearest = np.searchsorted((times[1:] + times[:-1]) / 2 + _TIE, np.array(ticks) / self.fps)
            needed = set(self._stamps[nearest].tolist())
        codec, progressive, decoded = stream.codec_context, False, False
        for number, packet in enumerate(chain(_packets(container, stream), [None])):
            if number < first_packet:
                continue
            if packet is not None and needed is not None and progressive:
                # A frame that no tick shows and no other frame is predicted from need not be decoded.
                codec.skip_frame = "DEFAULT" if packet.pts in needed else "NONREF"
            try:
                frames = codec.decode(packet)
            except av.InvalidDataError:
                continue  # As players do, go on after a damaged frame.
            for frame in frames:
                progressive, decoded = not frame.interlaced_frame, True
                yield frame
        if not decoded and not first_packet:
            raise _unreadable("None of the file's frames can be decoded.")

    def _timed(self, frames: Iterator[av.VideoFrame]) -> Iterator[tuple[float, av.VideoFrame]]:
        clock = _Clock(self._source_step, self._time_base)
        for number, frame in enumerate(frames):
            if self._every_frame:
                yield number / self.fps, frame
            elif self._regular and frame.pts is not None:
                yield self._time(frame.pts), frame
            else:
                yield clock.advance(frame.dts), frame

    def _spread(
        self, timed: Iterator[tuple[float, av.VideoFrame]], ticks: range
    ) -> Iterator[tuple[av.VideoFrame, range]]:
        """Give each tick to the frame nearest in time."""
        start, current = ticks.start, next(timed, None)
        while current is not None and start < ticks.stop:
            (time, frame), current = current, next(timed, None)
            until = time + self._source_step / 2 if current is None else (time + current[0]) / 2
            start = max(start, self._ticks_until(time - _REACH))
            stop = min(ticks.stop, self._ticks_until(min(until, time + _REACH)))
            if start < stop:
                yield frame, range(start, stop)
                start = stop


class _Clock:
    """Seconds from decoding timestamps that may be missing, or may jump where recordings were joined."""

    def __init__(self, usual_step: float, time_base: float) -> None:
        self._usual_step, self._time_base = usual_step, time_base
        self._stamp: int | None = None
        self.seconds = -usual_step
        self.jumped = False

    def advance(self, stamp: int | None) -> float:
        step = self._usual_step if stamp is None or self._stamp is None else (stamp - self._stamp) * self._time_base
        self.jumped = not 0 < step <= _MAX_STEP
        self.seconds += self._usual_step if self.jumped else step
        self._stamp = stamp
        return self.seconds


def _packets(container: InputContainer, stream: av.VideoStream) -> Iterator["av.Packet[av.VideoStream]"]:
    try:
        yield from (packet for packet in container.demux(stream) if packet.size)
    except (av.InvalidDataError, av.EOFError):
        return  # A recording that was cut off is good up to there.
