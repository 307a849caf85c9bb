"""Requests and results of evaluations, calibrations and exports."""

import unicodedata
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints, model_validator

from gaitway_models.evaluation.results import Calibration, DistanceProfile, Interval, OperatingPoint, Summary

# Composed as the stored names are, since macOS spells accents differently from a keyboard.
_Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200, pattern=r"^[^\x00]*$")]
Names = Annotated[
    list[Annotated[_Name, AfterValidator(lambda text: unicodedata.normalize("NFC", text))]], Field(max_length=10_000)
]


class Selection(BaseModel):
    """Which enrolments; all of them when nothing is given. People whose consent is not live are always left out."""

    model_config = ConfigDict(extra="forbid")

    participants: Names = Field(default=[], description="Of any of these people.")
    tags: Names = Field(default=[], description="With all of these tags.")
    visits: Names = Field(default=[], description="From any of these visits.")


class Measurement(Selection):
    different_people: bool = Field(
        default=False, description="Participants named like the model's training subjects are other people."
    )


class EvaluationRequest(Measurement):
    """Without `gallery` and `probes`, each enrolment is searched for among the rest, less its person's own visit."""

    gallery: Selection | None = Field(default=None, description="By default, all that are not probes.")
    probes: Selection | None = Field(default=None, description="By default, all that are not in the gallery.")


class EvaluationResult(Summary):
    extractors: list[str]
    report: str = Field(description="The path of the HTML report.")


class CalibrationRequest(Measurement):
    false_match_rate: float = Field(
        default=0.05, ge=0.001, le=0.5, description="The share of searches for a stranger that may get `match`."
    )


class CalibrationResult(BaseModel):
    status: Literal["calibrated", "uncalibrated"]
    missing: list[str] = Field(description="What to add before this calibration can be made.")
    notes: list[str] = Field(default=[], description="Who was left out, and why.")
    bundle: str
    extractors: list[str]
    current: OperatingPoint | None = Field(description="For the gallery as it is now.")
    calibration: Calibration | None
    report: str | None = Field(description="The path of the HTML report.")


class Confidence(BaseModel):
    """How far to trust a decision."""

    explanation: str = Field(description="The decision and its error rate, or why there is none, in words.")
    threshold: float | None = None
    error_rate: float | None = Field(
        default=None,
        description="Measured on held-out people. For `match`: how often a stranger gets it. "
        "For `no_match`: how often an enrolled person is missed at another visit.",
    )
    error_interval: Interval | None = Field(default=None, description="95%, counting each person as one trial.")


class StudyDistances(DistanceProfile):
    bundle: str
    current: OperatingPoint | None = Field(description="The threshold for the gallery as it is now, if calibrated.")
    calibration: Calibration | None


class ExportRequest(Selection):
    kind: Literal["sequences", "descriptors", "distances", "participant"] = Field(
        default="sequences",
        description="A dataset (.zip), a descriptor file (.npz), a distance matrix (.csv), "
        "or everything held about the one person in `participants` (.zip).",
    )
    purpose: Literal["training", "analysis"] | None = Field(
        default=None,
        description="`training` holds only people with the `train` scope, and is the default for sequences.",
    )

    @model_validator(mode="after")
    def _one_whole_participant(self) -> Self:
        if self.kind == "participant" and (len(self.participants) != 1 or self.tags or self.visits or self.purpose):
            raise ValueError("a participant export takes one name in `participants`, and no tags, visits or purpose")
        return self

    @property
    def for_training(self) -> bool:
        return self.purpose == "training" or (self.purpose is None and self.kind == "sequences")


class ExportResult(BaseModel):
    kind: str
    file: str = Field(description="The path to download.")
    filename: str
    bytes: int
    sha256: str
    participants: int
    enrollments: int
    without_train_scope: int = Field(description="People left out of a training export.")
    bundle: str
    extractors: list[str]
