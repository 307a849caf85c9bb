"""A bundle: the folder that holds one model. Opening one runs no code and reads nothing outside the folder."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, JsonValue, ValidationError, model_validator

from gaitway_models.descriptor import Distance
from gaitway_models.errors import GaitwayError
from gaitway_models.preprocessing import MAX_FRAMES, InputSpec

DEFAULT_BUNDLE = Path(__file__).with_name("default_bundle")

FORMAT = 1
MANIFEST = "manifest.json"
WEIGHTS = "weights.safetensors"
FRAME_GRAPH = "frames.onnx"
GPU_FRAME_GRAPH = "frames-gpu.onnx"  # Present where the fastest form on a GPU is another one.
HEAD_GRAPH = "head.onnx"
FILES = (MANIFEST, WEIGHTS, FRAME_GRAPH, GPU_FRAME_GRAPH, HEAD_GRAPH)

MAX_MANIFEST_BYTES = 16 * 2**20
MAX_FILE_BYTES = 2**31 - 1
MAX_DESCRIPTOR_VALUES = 2**16

Precision = Literal["float32", "int8"]
Checksum = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal[1] = 1
    network: str = Field(pattern=r"^[\w.:]{1,200}$")
    config: dict[str, JsonValue]
    inputs: InputSpec
    distance: Distance
    part_groups: tuple[str, ...] = Field(min_length=1)
    width: int = Field(gt=0)
    poolings: tuple[Literal["max", "mean"], ...] = Field(min_length=1)
    context: int = Field(ge=0, le=MAX_FRAMES)
    precision: Precision = "float32"
    training_subjects: tuple[str, ...] = ()
    terms: str = ""
    accuracy: dict[str, FiniteFloat] = {}
    checksums: dict[str, Checksum]  # SHA-256 of each file.

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if set(self.checksums) - {GPU_FRAME_GRAPH} != {WEIGHTS, FRAME_GRAPH, HEAD_GRAPH}:
            raise ValueError(f"checksums must name {WEIGHTS}, {FRAME_GRAPH}, {HEAD_GRAPH} and no foreign file")
        if len(self.part_groups) != len(self.distance.part_weights):
            raise ValueError("part_groups and the part weights must be of one length")
        if self.parts * self.width > MAX_DESCRIPTOR_VALUES:
            raise ValueError(f"a descriptor may hold at most {MAX_DESCRIPTOR_VALUES:,} values")
        return self

    @property
    def parts(self) -> int:
        return len(self.part_groups)


@dataclass(frozen=True)
class Bundle:
    path: Path
    manifest: Manifest

    @classmethod
    def open(cls, path: Path | str) -> Self:
        """Check the manifest, every file's checksum and what the graphs refer to."""
        from gaitway_models.runtime.inspection import graph_fault

        means_shipped = str(path) == "default" and not Path(path, MANIFEST).exists()
        folder = Path(DEFAULT_BUNDLE if means_shipped else path).resolve()
        manifest = _read_manifest(folder)
        for name, expected in manifest.checksums.items():
            if checksum(_member(folder, name, MAX_FILE_BYTES)) != expected:
                raise bad_bundle(f"{name} does not match its checksum. Copy the bundle again.")
            if name != WEIGHTS and (fault := graph_fault(folder / name, WEIGHTS)):
                raise bad_bundle(f"{name} is refused: {fault}.")
        return cls(folder, manifest)

    @cached_property
    def id(self) -> str:
        """A hash of what determines descriptors and their distances; terms, accuracy and names are left out."""
        fields = self.manifest.model_dump(
            mode="json", include={"inputs", "distance", "poolings", "context", "checksums"}, exclude_defaults=True
        )  # Without defaults, so that a field added in a later release changes no id.
        return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()[:32]

    @property
    def files(self) -> list[Path]:
        """All that a copy needs."""
        return [self.path / name for name in (MANIFEST, *self.manifest.checksums)]


def checksum(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def bad_bundle(detail: str) -> GaitwayError:
    return GaitwayError("bad_bundle", detail)


def _member(folder: Path, name: str, max_bytes: int) -> Path:
    path = folder / name
    if path.is_symlink():
        raise bad_bundle(f"{name} is a link. Copy the bundle with its files, for example with cp -rL.")
    if not path.is_file():
        raise bad_bundle(f"The bundle has no {name}. Copy the whole folder.")
    if path.stat().st_size > max_bytes:
        raise bad_bundle(f"{name} is larger than {max_bytes:,} bytes.")
    return path


def _read_manifest(folder: Path) -> Manifest:
    if not (folder / MANIFEST).exists():
        raise bad_bundle(
            f"'{folder.name}' is not a bundle, which is a folder with a {MANIFEST}. "
            "Make one with gaitway train, gaitway model import or gaitway model pull."
        )
    try:
        text = _member(folder, MANIFEST, MAX_MANIFEST_BYTES).read_text(encoding="utf-8-sig")
        return Manifest.model_validate_json(text)
    except UnicodeDecodeError as error:
        raise bad_bundle(f"{MANIFEST} is not UTF-8 text. Save it as UTF-8.") from error
    except ValidationError as error:
        faults = error.errors()
        if any(fault["loc"] == ("format",) for fault in faults):
            raise bad_bundle(f"This release reads bundles of format {FORMAT} only. Upgrade Gaitway.") from error
        place = ".".join(map(str, faults[0]["loc"]))[:100]
        raise bad_bundle(f"{MANIFEST} is not valid{place and f' at {place}'}: {faults[0]['msg']}.") from error
