"""Configuration that the published networks share. `build_network` checks values against these types."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

Stages = tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt]
Share = Annotated[float, Field(ge=0, le=1)]
SilhouetteSize = Literal[64, 128]
Strips = Literal[1, 2, 4, 8, 16]
PoseEncoder = Literal["mixer", "ungrouped", "mlp", "graph"]

PAPER_POSE_SOURCE = "reference"  # The extractor that runs the papers' SAM 3D Body and ROMP.
