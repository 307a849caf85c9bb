"""What callers of an extractor need: its options, its result and its interface. Light to import."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol, Self

from pydantic import BaseModel, ConfigDict, Field

from gaitway_models.errors import GaitwayError
from gaitway_models.preprocessing import MAX_FRAMES, InputSpec
from gaitway_models.sequence import FPS_RANGE, Modality, Sequence

if TYPE_CHECKING:
    from gaitway_models.extraction.clip import Clip
    from gaitway_models.extraction.picture import Picture

Progress = Callable[[float], None]  # Gets the share done, rising from 0 to 1. It may raise, to cancel.
Box = tuple[float, float, float, float]  # x1, y1, x2, y2, in pixels of the upright picture.
View = Literal["front", "front-diagonal", "side", "rear-diagonal", "rear"]

DEFAULT_FPS = 25.0
# A version changes whenever the same video would give a different sequence.
VERSIONS: dict[str, str] = {"portable": "portable/1", "reference": "reference/1"}
MODALITIES: dict[str, frozenset[Modality]] = {
    "portable": frozenset({"silhouettes", "keypoints", "mhr"}),
    "reference": frozenset({"silhouettes", "keypoints", "mhr", "smpl"}),
}


def extractor_for(inputs: InputSpec | None) -> str:
    """The extractor that a model was trained on, or else the portable one."""
    source = inputs.pose_source if inputs else None
    return source if source and source in VERSIONS else "portable"


@dataclass(frozen=True)
class Target:
    """The person meant: a box around them in the upright picture, at a time counted from the first frame."""

    seconds: float
    box: Box

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `SECONDS:X1,Y1,X2,Y2`."""
        time, _, corners = text.partition(":")
        try:
            seconds, x1, y1, x2, y2 = numbers = [float(number) for number in (time, *corners.split(","))]
            if all(abs(number) < 1e6 for number in numbers) and seconds >= 0 and x1 < x2 and y1 < y2:
                return cls(seconds, (x1, y1, x2, y2))
        except ValueError:
            pass
        raise GaitwayError(
            "invalid_request",
            "target must be SECONDS:X1,Y1,X2,Y2: a time, then the top left and bottom right corners of a box "
            "around the person, such as 2.5:100,40,220,380.",
        )

    def __str__(self) -> str:
        return f"{self.seconds:.10g}:{','.join(f'{corner:.10g}' for corner in self.box)}"


@dataclass(frozen=True)
class Limits:
    """A video past either is refused as `clip_too_large`."""

    max_seconds: float = 600.0
    max_pixels: int = 8192 * 4320


@dataclass(frozen=True)
class ExtractOptions:
    fps: float | None = None  # Of the sequence; None is DEFAULT_FPS.
    silhouette_size: int = 64
    target: Target | None = None
    start: float | None = None  # Seconds from the first frame.
    end: float | None = None
    limits: Limits = field(default_factory=Limits)
    max_frames: int = MAX_FRAMES  # No model reads more, so extraction stops there.

    def __post_init__(self) -> None:
        start, end = self.interval
        if not (0 <= start < end):
            problem = "start and end are seconds from the beginning of the clip, and start must come before end."
        elif self.target and not start <= self.target.seconds <= end:
            problem = "The time in target must lie between start and end."
        elif self.fps is not None and not FPS_RANGE[0] <= self.fps <= FPS_RANGE[1]:
            problem = f"fps must lie between {FPS_RANGE[0]:g} and {FPS_RANGE[1]:g}."
        elif self.silhouette_size not in (64, 128):
            problem = "The silhouette size must be 64 or 128."
        else:
            return
        raise GaitwayError("invalid_request", problem)

    @classmethod
    def for_model(
        cls,
        inputs: InputSpec,
        target: Target | str | None = None,
        start: float | None = None,
        end: float | None = None,
        limits: Limits | None = None,
    ) -> Self:
        """The frame rate and silhouette size that a bundle reads."""
        chosen = Target.parse(target) if isinstance(target, str) else target
        return cls(inputs.fps, inputs.silhouette_size, chosen, start, end, limits or Limits())

    @property
    def interval(self) -> tuple[float, float]:
        return self.start or 0.0, math.inf if self.end is None else self.end

    @property
    def rate(self) -> float:
        return self.fps or DEFAULT_FPS


class Quality(BaseModel):
    """How good a clip was. It holds nothing that identifies the camera or the place."""

    model_config = ConfigDict(frozen=True)

    frames_used: int
    frames_dropped: int = Field(description="Frames with the person in view, but cut off, too small or not walking.")
    seconds: float = Field(description="The length of the frames used.")
    height_px: int = Field(description="The walker's median height in the video.")
    gait_cycles: float = Field(description="Strides in the frames used; a stride is two steps.")
    view: View
    view_degrees: int = Field(description="0 is from the front, 90 from the side and 180 from behind.")
    warnings: tuple[str, ...] = Field(default=(), description="What would make the next recording better.")


@dataclass(frozen=True)
class Extraction:
    sequence: Sequence
    quality: Quality


class Extractor(Protocol):
    """Loaded once, for any number of clips, one at a time. The same clip always gives the same result."""

    @property
    def version(self) -> str: ...

    @property
    def modalities(self) -> frozenset[Modality]: ...

    def extract(
        self, path: "Path | Clip", options: ExtractOptions | None = None, progress: Progress | None = None
    ) -> Extraction:
        """Follow the one walker in a video, or raise a `GaitwayError` that says how to film again.

        `several_people` has `context={"people": [{"seconds", "box", "target"}]}`.
        """

    def every_frame(self, pictures: "Iterable[Picture]", silhouette_size: int = 64) -> Sequence:
        """Benchmark mode: one frame of values for each picture, whatever it shows."""

    def check(self) -> list[str]:
        """Run every network once. Returns a line on each, with its device; raises `GaitwayError` with the cure."""
