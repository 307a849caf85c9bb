"""The calls within one study."""

from collections.abc import Iterable, Iterator
from datetime import date
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

from pydantic import RootModel

from gaitway.analysis.schemas import CalibrationResult, EvaluationResult, ExportResult, StudyDistances
from gaitway.api.schemas import (
    Enrollment,
    EnrollResult,
    Job,
    JobStatus,
    Participant,
    Preview,
    Receipt,
    ReextractResult,
    Scope,
    SearchResult,
    Study,
    SwitchResult,
    VerifyResult,
)
from gaitway.client.access import KeysAndAudit
from gaitway.client.clips import Clip, as_upload
from gaitway.client.connection import Answer, Connection, given, segment
from gaitway.client.errors import ConflictError, RequestError
from gaitway.client.jobs import QUIET_POLL_SECONDS, Pending, erase

ExportKind = Literal["sequences", "descriptors", "distances", "participant"]
ExportPurpose = Literal["training", "analysis"]


class Submission(TypedDict, total=False):
    idempotency_key: str | None  # To make a retry safe across runs of your program too.


class ClipOptions(Submission, total=False):
    target: str | None  # SECONDS:X1,Y1,X2,Y2
    start: float | None
    end: float | None
    tags: Iterable[str] | None


class EnrollOptions(ClipOptions, total=False):
    visit: str | None


class ProbeOptions(ClipOptions, total=False):
    consent: str | None  # The reference under which the clip was recorded.
    enrollment: str | None  # In place of a clip.


class SearchOptions(ProbeOptions, total=False):
    top_k: int | None


class Selection(TypedDict, total=False):
    participants: Iterable[str] | None
    tags: Iterable[str] | None
    visits: Iterable[str] | None


class MeasurementOptions(Submission, Selection, total=False):
    different_people: bool  # Pseudonyms that the model's training subjects have too are other people.


class EvaluationOptions(MeasurementOptions, total=False):
    gallery: Selection | None
    probes: Selection | None


class CalibrationOptions(MeasurementOptions, total=False):
    false_match_rate: float | None


class ExportOptions(Submission, Selection, total=False):
    purpose: ExportPurpose | None


class StudyClient(KeysAndAudit):
    """Each call that makes a job waits for its result. Its `submit_` twin returns a `Pending` after `wait` seconds."""

    def __init__(self, connection: Connection, name: str) -> None:
        super().__init__(connection, f"/v1/studies/{segment(name)}")
        self.name = name

    def __repr__(self) -> str:
        return f"<StudyClient {self.name} at {self._connection.url}>"

    def info(self) -> Study:
        return self._connection.call(Study, "GET", self._path)

    def update(
        self,
        *,
        purpose: str | None = None,
        approval: str | None = None,
        ends_on: date | str | None = None,
        model: str | None = None,
    ) -> Study:
        """After a new `model`, the study's `job` encodes the gallery again."""
        body = given(purpose=purpose, approval=approval, ends_on=ends_on, model=model)
        return self._connection.call(Study, "PATCH", self._path, json=body)

    def switch_model(self, model: str) -> Study:
        """Returns once searches use the new bundle."""
        if job := self.update(model=model).job:
            self.pending(job, SwitchResult).wait()
        return self.info()

    def delete(self) -> Receipt:
        """Erase the study with everybody in it."""
        return erase(self._connection, self._path, self._path)

    # Participants

    def add_participant(
        self,
        pseudonym: str,
        *,
        consent: str,
        expires_on: date | str,
        scopes: Iterable[Scope] = (),
        after_erasure: bool = False,
    ) -> Participant:
        """Never changes a stored consent. Someone who was erased returns only with `after_erasure`."""
        wanted = given(reference=consent, expires_on=expires_on, scopes=sorted(set(_listed(scopes))))
        request = {"json": {"consent": wanted, "after_erasure": after_erasure}, "headers": {"If-None-Match": "*"}}
        try:
            return self._connection.call(Participant, "PUT", self._participant(pseudonym), **request)
        except ConflictError:
            stored = self.participant(pseudonym)
        if wanted != {**stored.consent.model_dump(mode="json"), "scopes": sorted(stored.consent.scopes)}:
            detail = f"{pseudonym} has another consent already. To change it, use `gaitway participant update`."
            raise ConflictError("already_exists", detail)
        return stored

    def update_consent(
        self,
        pseudonym: str,
        *,
        consent: str | None = None,
        expires_on: date | str | None = None,
        scopes: Iterable[Scope] | None = None,
    ) -> Participant:
        """Renew or change a consent. What is not given stays."""
        changes = given(reference=consent, expires_on=expires_on, scopes=None if scopes is None else _listed(scopes))
        body = {
            "consent": self.participant(pseudonym).consent.model_dump(mode="json") | changes,
            "after_erasure": False,
        }
        return self._connection.call(Participant, "PUT", self._participant(pseudonym), json=body)

    def participant(self, pseudonym: str) -> Participant:
        return self._connection.call(Participant, "GET", self._participant(pseudonym))

    def participants(self, *, expires_before: date | str | None = None) -> Iterator[Participant]:
        return self._connection.pages(Participant, f"{self._path}/participants", expires_before=expires_before)

    def withdraw(self, pseudonym: str) -> Receipt:
        """Erase everything held about a participant."""
        return erase(self._connection, self._path, self._participant(pseudonym))

    # Enrolments

    def enroll(self, participant: str, clip: Clip, **options: Unpack[EnrollOptions]) -> EnrollResult:
        return self.submit_enroll(participant, clip, wait=QUIET_POLL_SECONDS, **options).wait()

    def submit_enroll(
        self, participant: str, clip: Clip, *, wait: float = 0, **options: Unpack[EnrollOptions]
    ) -> Pending[EnrollResult]:
        return self._submit_form("enrollments", EnrollResult, clip, wait, participant=participant, **options)

    def enrollment(self, enrollment: str) -> Enrollment:
        return self._connection.call(Enrollment, "GET", self._enrollment(enrollment))

    def enrollments(
        self, *, participant: str | None = None, visit: str | None = None, tag: str | None = None
    ) -> Iterator[Enrollment]:
        path = f"{self._path}/enrollments"
        return self._connection.pages(Enrollment, path, participant=participant, visit=visit, tag=tag)

    def enrollment_preview(self, enrollment: str) -> Preview:
        return self._connection.call(Preview, "GET", f"{self._enrollment(enrollment)}/preview")

    def delete_enrollment(self, enrollment: str) -> Receipt:
        return erase(self._connection, self._path, self._enrollment(enrollment))

    # Searches

    def search(self, clip: "Clip | None" = None, **options: Unpack[SearchOptions]) -> SearchResult:
        """Rank the participants by their distance from a `clip` with its `consent`, or from an `enrollment`."""
        return self.submit_search(clip, wait=QUIET_POLL_SECONDS, **options).wait()

    def submit_search(
        self, clip: "Clip | None" = None, *, wait: float = 0, **options: Unpack[SearchOptions]
    ) -> Pending[SearchResult]:
        return self._submit_form("searches", SearchResult, clip, wait, **options)

    def verify(self, participant: str, clip: "Clip | None" = None, **options: Unpack[ProbeOptions]) -> VerifyResult:
        """Compare a walk with one participant."""
        return self.submit_verify(participant, clip, wait=QUIET_POLL_SECONDS, **options).wait()

    def submit_verify(
        self, participant: str, clip: "Clip | None" = None, *, wait: float = 0, **options: Unpack[ProbeOptions]
    ) -> Pending[VerifyResult]:
        return self._submit_form("verifications", VerifyResult, clip, wait, participant=participant, **options)

    # Analysis

    def evaluate(self, **options: Unpack[EvaluationOptions]) -> EvaluationResult:
        return self.submit_evaluate(wait=QUIET_POLL_SECONDS, **options).wait()

    def submit_evaluate(self, *, wait: float = 0, **options: Unpack[EvaluationOptions]) -> Pending[EvaluationResult]:
        return self._submit_json("evaluations", EvaluationResult, wait, **options)

    def calibrate(self, **options: Unpack[CalibrationOptions]) -> CalibrationResult:
        return self.submit_calibrate(wait=QUIET_POLL_SECONDS, **options).wait()

    def submit_calibrate(self, *, wait: float = 0, **options: Unpack[CalibrationOptions]) -> Pending[CalibrationResult]:
        return self._submit_json("calibrations", CalibrationResult, wait, **options)

    def export(self, kind: ExportKind, out: Path | str, **options: Unpack[ExportOptions]) -> ExportResult:
        """Make an export and save it as `out`."""
        result = self.submit_export(kind, wait=QUIET_POLL_SECONDS, **options).wait()
        self.download(result.file, out)
        return result

    def submit_export(
        self, kind: ExportKind, *, wait: float = 0, **options: Unpack[ExportOptions]
    ) -> Pending[ExportResult]:
        return self._submit_json("exports", ExportResult, wait, kind=kind, **options)

    def distances(self) -> StudyDistances:
        """The same-person and different-person distances, and the current threshold."""
        return self._connection.call(StudyDistances, "GET", f"{self._path}/distances")

    def reextract(self, *, model: str | None = None) -> ReextractResult:
        """After a change of extractor: extract the retained videos again, and list who must be filmed anew."""
        return self.submit_reextract(model=model).wait()

    def submit_reextract(self, *, model: str | None = None) -> Pending[ReextractResult]:
        return self._submit_json("reextractions", ReextractResult, 0, model=model)

    def download(self, link: str, out: Path | str) -> Path:
        """Save a result's `report` or `file`."""
        if not link.startswith(f"{self._path}/"):  # The key goes wherever the link leads.
            raise RequestError("invalid_request", f"{link!r} is not the `report` or `file` of a result in {self.name}.")
        return self._connection.download(link, out)

    # Jobs

    def job(self, job: str) -> Job:
        return self._connection.call(Job, "GET", self._job(job))

    def jobs(self, *, kind: str | None = None, status: JobStatus | None = None) -> Iterator[Job]:
        """Newest first."""
        return self._connection.pages(Job, f"{self._path}/jobs", kind=kind, status=status)

    def pending(self, job: str, result: type[Answer]) -> Pending[Answer]:
        """Take up a job by its id, with the type of its result."""
        return Pending(self._connection, self._path, self.job(job), result)

    def wait(self, job: str, timeout: float | None = None) -> dict[str, Any]:
        """The result of a job of any kind."""
        return self.pending(job, AnyResult).wait(timeout).root

    def cancel(self, job: str) -> Job:
        return self._connection.call(Job, "DELETE", self._job(job))

    def download_job(self, job: str, out: Path | str) -> Path:
        """Save a job's report or export."""
        return self._connection.download(f"{self._job(job)}/file", out)

    def probe_preview(self, job: str) -> Preview:
        return self._connection.call(Preview, "GET", f"{self._job(job)}/preview")

    def _participant(self, pseudonym: str) -> str:
        return f"{self._path}/participants/{segment(pseudonym)}"

    def _enrollment(self, enrollment: str) -> str:
        return f"{self._path}/enrollments/{segment(enrollment)}"

    def _job(self, job: str) -> str:
        return f"{self._path}/jobs/{segment(job)}"

    def _submit_form(
        self, route: str, result: type[Answer], clip: "Clip | None", wait: float, **fields: Any
    ) -> Pending[Answer]:
        key = fields.pop("idempotency_key", None)
        with as_upload(clip) as files:
            return self._submit(route, result, wait, key, data=_body(fields), files=files)

    def _submit_json(self, route: str, result: type[Answer], wait: float, **fields: Any) -> Pending[Answer]:
        key = fields.pop("idempotency_key", None)
        return self._submit(route, result, wait, key, json=_body(fields))

    def _submit(self, route: str, result: type[Answer], wait: float, key: str | None, **body: Any) -> Pending[Answer]:
        response = self._connection.submit(f"{self._path}/{route}", wait, key, **body)
        return Pending(self._connection, self._path, self._connection.parse(Job, response), result)


class AnyResult(RootModel[dict[str, Any]]):
    """A result whose kind of job is not known beforehand."""


def _listed(names: Iterable[str]) -> list[str]:
    """One string is one name, not its letters."""
    return [names] if isinstance(names, str) else list(names)


def _body(fields: dict[str, Any]) -> dict[str, Any]:
    body = given(**fields)
    for name, value in body.items():
        if name in ("gallery", "probes"):
            body[name] = _body(value)
        elif name in ("participants", "tags", "visits"):
            body[name] = _listed(value)
            if not body[name] and name != "tags":  # To the service an empty list means everybody.
                raise RequestError("invalid_request", f"`{name}` is empty. Leave it out to choose all.")
    return body
