"""From a sequence to a network's inputs: the one path for training, evaluation and serving."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from gaitway_models.errors import GaitwayError
from gaitway_models.mirroring import face_right
from gaitway_models.sequence import FPS_RANGE, Modality, Sequence

MAX_FRAMES = 720  # As in the authors' code.
POSE_MODALITIES: frozenset[Modality] = frozenset({"mhr", "smpl", "keypoints"})


class InputSpec(BaseModel):
    """What a network reads. Without `fps`, sequences are used frame for frame."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    modalities: tuple[Modality, ...] = Field(min_length=1)
    silhouette_size: Literal[64, 128] = 64
    fps: float | None = Field(default=None, ge=FPS_RANGE[0], le=FPS_RANGE[1])
    mirror: bool = False  # Turn every frame so that the walker faces right; reads the keypoints.
    pose_source: str | None = None  # The name of the extractor whose pose the network was trained on.

    @property
    def required(self) -> frozenset[Modality]:
        mirroring: tuple[Modality, ...] = ("keypoints",) if self.mirror else ()
        return frozenset(self.modalities + mirroring)

    def check(self, modalities: frozenset[Modality], extractor: str | None, silhouette_size: int | None) -> None:
        """Refuse, as `model_mismatch`, data of this kind if the network cannot read it."""
        source = extractor and extractor.partition("/")[0]
        if missing := sorted(self.required - modalities):
            detail = f"The model needs {' and '.join(missing)}, which this clip does not give."
        elif source and self.pose_source not in (None, source) and self.required & POSE_MODALITIES:
            detail = f"The model was trained on pose from the '{self.pose_source}' extractor, not from '{source}'."
        elif "silhouettes" in self.modalities and (silhouette_size or 0) < self.silhouette_size:
            detail = f"The model needs silhouettes of {self.silhouette_size} pixels, not {silhouette_size}."
        else:
            return
        raise GaitwayError("model_mismatch", f"{detail} Choose another model, or extract the clip to suit this one.")


def prepare(sequence: Sequence, spec: InputSpec) -> dict[Modality, NDArray[np.float32]]:
    """The network's inputs for one sequence, each with frames on axis 0."""
    return as_inputs(conform(sequence, spec, MAX_FRAMES))


def conform(sequence: Sequence, spec: InputSpec, max_frames: int | None = None) -> dict[Modality, NDArray[Any]]:
    """The first half of `prepare`: frame rate, size and mirroring. Training samples and augments after it."""
    size = None if sequence.silhouettes is None else sequence.silhouettes.shape[1]
    spec.check(frozenset(sequence.arrays), sequence.extractor, size)
    frames = frames_at_rate(len(sequence), sequence.fps, spec.fps)[:max_frames]
    arrays = {name: array[frames] for name, array in sequence.arrays.items() if name in spec.required}
    if "silhouettes" in arrays and size != spec.silhouette_size:
        blocks = arrays["silhouettes"].reshape(-1, 64, 2, 64, 2)
        arrays["silhouettes"] = ((blocks.sum(axis=(2, 4), dtype=np.uint16) + 2) // 4).astype(np.uint8)
    if spec.mirror:
        arrays = face_right(arrays)
    return {name: arrays[name] for name in spec.modalities}


def as_inputs(arrays: dict[Modality, NDArray[Any]]) -> dict[Modality, NDArray[np.float32]]:
    """The second half of `prepare`: silhouettes cut to 44 (or 88) columns and scaled to 0..1. Takes batches too."""
    if "silhouettes" not in arrays:
        return arrays
    return arrays | {"silhouettes": cut_sides(arrays["silhouettes"]) / np.float32(255)}


def cut_sides(silhouettes: NDArray[Any]) -> NDArray[Any]:
    margin = 10 * (silhouettes.shape[-1] // 64)
    return silhouettes[..., margin : silhouettes.shape[-1] - margin]


def frames_at_rate(length: int, source_fps: float | None, target_fps: float | None) -> NDArray[np.intp]:
    if source_fps is None or target_fps is None:
        return np.arange(length)
    return np.floor(np.arange(0, length - 0.5, source_fps / target_fps) + 0.5).astype(np.intp).clip(max=length - 1)
