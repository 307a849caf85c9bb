"""The API's requests and responses, with those of `analysis.schemas`. Light to import: the client shares it."""

import re
import unicodedata
from datetime import date, datetime
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StrictBool, StringConstraints

from gaitway.analysis.schemas import Confidence

Role = Literal["researcher", "steward", "admin"]
Scope = Literal["train", "retain_video"]
JobStatus = Literal["queued", "running", "succeeded", "failed"]
Decision = Literal["match", "no_match", "uncalibrated"]
Item = TypeVar("Item")

MAX_PAGE = 1000
MAX_TOP_K = 1000
MAX_WAIT_SECONDS = 600
_NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"


def _iso_day(value: Any) -> Any:
    if type(value) is date or (isinstance(value, str) and re.fullmatch(r"\d{4}-\d\d-\d\d", value)):
        return value
    raise ValueError("write the date as YYYY-MM-DD; other forms are ambiguous")


def _name(text: str) -> str:
    if re.fullmatch(_NAME_PATTERN, text):
        return text
    raise ValueError("use up to 64 of A-Z, a-z, 0-9, '.', '_' and '-', with no spaces, starting with a letter or digit")


def _composed(text: str) -> str:
    """macOS spells accents in file names differently from a keyboard."""
    return unicodedata.normalize("NFC", text)


def _pseudonym(text: str) -> str:
    text = _composed(text)
    if not re.fullmatch(r"\w([\w .-]*\w)?", text):
        raise ValueError("a pseudonym has letters, digits and '_', with spaces, '.' or '-' only between them")
    return text


def _split_tags(value: Any) -> Any:
    parts = [value] if isinstance(value, str) else value
    if not isinstance(parts, list | tuple) or not all(isinstance(part, str) for part in parts):
        return value
    return sorted({tag.strip() for part in parts for tag in part.split(",")} - {""})


_ONE_LINE = StringConstraints(strip_whitespace=True, min_length=1, max_length=200, pattern=r"^[^\x00-\x1f\x7f]*$")

Day = Annotated[date, BeforeValidator(_iso_day)]
Line = Annotated[str, _ONE_LINE, AfterValidator(_composed)]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4000, pattern=r"^[^\x00]*$")]
Name = Annotated[str, Field(json_schema_extra={"pattern": _NAME_PATTERN}), AfterValidator(_name)]
Pseudonym = Annotated[str, StringConstraints(min_length=1, max_length=64), AfterValidator(_pseudonym)]
Tags = Annotated[list[Line], Field(max_length=32), BeforeValidator(_split_tags)]
Seconds = Annotated[float, Field(ge=0, le=1e6, allow_inf_nan=False)]


class Request(BaseModel):
    """A misspelt field is an error, never ignored."""

    model_config = ConfigDict(extra="forbid")


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None = Field(description="Send it as `after` to get the next page; null on the last.")


class Problem(BaseModel):
    """RFC 9457."""

    type: str = "about:blank"
    title: str
    status: int
    code: str
    detail: str
    context: dict[str, Any] = {}


class StudyCreate(Request):
    name: Name
    purpose: Text
    approval: Line = Field(description="The ethics approval's reference.")
    ends_on: Day
    accept_terms: StrictBool = Field(description="Must be true: research only, on people who consent.")
    model: Name | None = Field(default=None, description="A bundle's id or name.")


class StudyChange(Request):
    purpose: Text | None = None
    approval: Line | None = None
    ends_on: Day | None = None
    model: Name | None = None


class Study(BaseModel):
    name: str
    purpose: str
    approval: str
    ends_on: date
    ended: bool
    model: str = Field(description="The id of the bundle that searches use now.")
    next_model: str | None = Field(description="The bundle that the gallery is being encoded with.")
    job: str | None = Field(description="The job that is encoding the gallery.")
    participants: int
    enrollments: int
    extractors: dict[str, int] = Field(description="Enrolments by the version of their extractor.")
    calibration: dict[str, Any] | None
    created_at: datetime


class Model(BaseModel):
    id: str
    name: str | None
    default: bool = Field(description="New studies get it.")
    network: str
    inputs: dict[str, Any]
    metric: str
    parts: int
    width: int
    takes_video: bool = Field(description="False if this service's extractor cannot give its inputs.")
    terms: str
    accuracy: dict[str, float]


class ModelAdd(Request):
    name: Name | None = Field(default=None, description="To choose it by, in place of its id.")


class KeyCreate(Request):
    holder: Line
    role: Role
    expires_on: Day


class Key(BaseModel):
    id: str
    holder: str
    role: Role
    study: str | None
    expires_on: date | None
    revoked: bool
    created_at: datetime


class NewKey(Key):
    key: str = Field(description="Shown this once.")


class Consent(Request):
    reference: Line
    expires_on: Day = Field(description="The last day on which it holds, in UTC.")
    scopes: list[Scope] = Field(default=[], max_length=8)


class ParticipantPut(Request):
    consent: Consent
    after_erasure: StrictBool | None = Field(
        default=None,
        description="For a pseudonym that was erased. True: the person has consented anew. False: refuse, as a "
        "roster does. Left out: accept only a consent reference that the person never had.",
    )


class Participant(BaseModel):
    pseudonym: str
    consent: Consent
    status: Literal["active", "expired"]
    erase_on: date | None = Field(description="The earliest day of erasure, once consent or the study has ended.")
    enrollments: int
    created_at: datetime


class ClipOptions(Request):
    target: Line | None = Field(default=None, description="SECONDS:X1,Y1,X2,Y2, a box around the person meant.")
    start: Seconds | None = None
    end: Seconds | None = None


class EnrollRequest(ClipOptions):
    participant: Pseudonym
    visit: Line | None = Field(default=None, description="The recording occasion.")
    tags: Tags = Field(default=[], description="Repeat the field, or separate tags by commas.")


class SearchRequest(ClipOptions):
    consent: Line | None = Field(default=None, description="The reference under which the clip was recorded.")
    enrollment: Name | None = Field(default=None, description="Search with this enrolment, against all the others.")
    top_k: int = Field(default=10, ge=1, le=MAX_TOP_K)
    tags: Tags = Field(default=[], description="Only enrolments that have all of these.")


class VerifyRequest(SearchRequest):
    participant: Pseudonym


class Enrollment(BaseModel):
    id: str
    participant: str
    visit: str | None
    tags: list[str]
    frames: int
    modalities: list[str]
    extractor: str | None
    quality: dict[str, Any]
    video_retained: bool
    searchable: bool = Field(description="False if the study's model cannot read it, after a change of extractor.")
    created_at: datetime


class Preview(BaseModel):
    """Up to four seconds of a walk, for drawing. Both arrays are base64."""

    frames: int
    fps: float
    silhouettes: str | None = Field(description="frames x 64 x 64 bits, row by row, the highest bit first.")
    keypoints: str | None = Field(description="frames x 33 x 3 bytes: x and y in a 256 square, and visibility.")


class ReextractionRequest(Request):
    model: Name | None = Field(default=None, description="Move to this bundle in the same step.")


class JobError(BaseModel):
    code: str
    detail: str
    context: dict[str, Any] = {}


class Job(BaseModel):
    id: str
    kind: str
    status: JobStatus
    progress: float
    result: dict[str, Any] | None = Field(description="By kind: `EnrollResult`, `SearchResult`, `Receipt` and so on.")
    error: JobError | None
    created_at: datetime
    finished_at: datetime | None
    expires_at: datetime | None = Field(description="When the result is deleted.")


class ClipResult(BaseModel):
    bundle: str
    extractor: str | None
    quality: dict[str, Any] = Field(description="For a sequence file, only `frames_used`, `frames_dropped`, `seconds`.")
    warnings: list[str] = []


class EnrollResult(ClipResult):
    enrollment: str
    participant: str
    duplicate: bool = Field(description="This walk was enrolled already.")


class Candidate(BaseModel):
    participant: str
    enrollment: str
    distance: float
    parts: dict[str, float] = Field(description="The distance split by part group: silhouette, body, hands.")


class Decided(ClipResult):
    decision: Decision
    confidence: Confidence
    preview: str | None = Field(default=None, description="The path of the probe's preview.")
    timings: dict[str, float] = Field(default={}, description="Seconds by stage.")


class SearchResult(Decided):
    candidates: list[Candidate]


class VerifyResult(Decided, Candidate):
    pass


class SwitchResult(BaseModel):
    bundle: str
    enrollments: int


class ReextractResult(SwitchResult):
    extractor: str
    extracted: int
    film_again: list[str] = Field(description="Participants with an older extractor's enrolment and no usable video.")


class IncludedExport(BaseModel):
    job: str
    kind: str
    holder: str
    created_at: datetime


class Receipt(BaseModel):
    """Proof of an erasure. It never holds the pseudonym."""

    id: str
    study: str
    scope: Literal["participant", "enrollment", "study", "videos"]
    reason: Literal["requested", "expired", "replayed"]
    requested_at: datetime
    erased_at: datetime
    participants: int
    enrollments: int
    videos: int
    job_results: int
    exports: list[IncludedExport] = Field(description="Copies that left the service. Ask their holders to erase them.")
    bundles: list[str] = Field(description="Models trained on this pseudonym. Erasure cannot untrain them.")
    audit_head: str


class AuditEntry(BaseModel):
    seq: int
    at: datetime
    study: str | None
    key: str | None
    holder: str | None
    action: str
    outcome: str = Field(description="`ok`, or the code of the refusal.")
    participants: list[str] = Field(description="Pseudonyms; `erased:ID` for someone who has been erased.")
    detail: dict[str, Any]
    hash: str


class AuditHead(BaseModel):
    head: str = Field(description="SEQ:HASH. Keep it outside the service, to notice a cut tail later.")
    entries: int


class AuditVerdict(AuditHead):
    ok: bool
    broken_at: int | None = None
    problem: str | None = None


class Health(BaseModel):
    status: Literal["ok", "unavailable"]
    parts: dict[str, bool] = {}
