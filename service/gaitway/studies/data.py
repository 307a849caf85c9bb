"""A study's data as evaluations, calibrations and exports read it: only what consent allows, and always on record."""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from sqlalchemy import select

from gaitway.access.audit import all_entries
from gaitway.access.consent import find_participant, is_live, require_open
from gaitway.analysis.schemas import Selection
from gaitway.api.schemas import AuditEntry
from gaitway.gallery.base import GalleryLost
from gaitway.jobs.work import Work
from gaitway.service import Service
from gaitway.storage.tables import EnrollmentRow, JobRow, ModelRow, ParticipantRow, StudyRow
from gaitway.studies.indexing import read_gallery
from gaitway_models.descriptor import Descriptors
from gaitway_models.errors import GaitwayError
from gaitway_models.sequence import Sequence


@dataclass(frozen=True)
class Held:
    enrollment: EnrollmentRow
    participant: ParticipantRow

    def matches(self, selection: Selection) -> bool:
        return (
            (not selection.participants or self.participant.pseudonym in selection.participants)
            and (not selection.visits or self.enrollment.visit in selection.visits)
            and set(selection.tags) <= set(self.enrollment.tags)
        )


class StudyData:
    """With `work`, everybody who is handed out is linked to that job first, so that their erasure reaches it."""

    def __init__(self, service: Service, study: StudyRow, work: Work | None = None) -> None:
        self.service, self.study, self._work = service, study, work
        self.bundle = service.bundles.get(study.model)

    @classmethod
    def of(cls, work: Work) -> "StudyData":
        with work.service.records.read() as session:
            _, study = work.access(session)
        return cls(work.service, study, work)

    @property
    def file_path(self) -> str:
        """Where the job's file will be served."""
        return f"/v1/studies/{self.study.name}/jobs/{self._work.job.id if self._work else ''}/file"

    def select(self, selection: Selection, keep: Callable[[Held], bool] | None = None) -> list[Held]:
        """The chosen enrolments of people with live consent, oldest first. `keep` narrows them before the link."""
        require_open(self.study)
        query = select(EnrollmentRow, ParticipantRow).join(ParticipantRow).where(is_live(self.study))
        with self.service.records.read() as session:
            rows = session.execute(query.where(EnrollmentRow.state != "unreadable").order_by(EnrollmentRow.id))
            found = [held for row in rows if (held := Held(*row)).matches(selection) and (not keep or keep(held))]
        if self._work is None:
            return found
        with self._work.step() as step:
            left = set(step.session.scalars(select(EnrollmentRow.id).filter_by(study_id=self.study.id)))
            found = [held for held in found if held.enrollment.id in left]
            step.include(held.participant.id for held in found)
        return found

    def everything_about(self, pseudonym: str) -> tuple[ParticipantRow, list[Held], list[JobRow], list[AuditEntry]]:
        """For the person's right of access, which holds after consent has expired too."""
        with self.service.records.read() as session:  # The request has linked the job to the person.
            person = find_participant(self.service, session, self.study, pseudonym)
            rows = session.scalars(select(EnrollmentRow).filter_by(participant_id=person.id).order_by(EnrollmentRow.id))
            held = [Held(row, person) for row in rows]
            including = select(JobRow).filter_by(study_id=self.study.id).where(JobRow.subjects.contains(person.id))
            jobs = list(session.scalars(including))
        entries = [
            entry.model_copy(update={"participants": [pseudonym]})
            for page in all_entries(self.service.records, self.study.id, person.id)
            for entry in page
        ]
        return person, held, jobs, entries

    def descriptors(self, chosen: list[Held]) -> Descriptors:
        """N x parts x width, in order. An enrolment that the gallery does not hold is encoded now."""
        manifest = self.bundle.manifest
        result = np.empty((len(chosen), manifest.parts, manifest.width), np.float32)
        for start in range(0, len(chosen), 2000):
            batch = chosen[start : start + 2000]
            try:
                gallery = read_gallery(self.service, self.study)
                stored = gallery.descriptors([held.enrollment.id for held in batch])
            except GalleryLost:
                stored = {}
            for place, held in enumerate(batch, start):
                known = stored.get(held.enrollment.id)
                result[place] = (
                    self.service.inference.encode(self.bundle, [self.sequence(held)])[0] if known is None else known
                )
        return result

    def sequence_bytes(self, held: Held) -> bytes:
        """The stored `.npz`."""
        try:
            return self.service.blobs.get(held.enrollment.sequence_key)
        except FileNotFoundError:
            raise GaitwayError("conflict", "An enrolment was erased or replaced meanwhile. Ask again.") from None

    def sequence(self, held: Held) -> Sequence:
        return Sequence.load(io.BytesIO(self.sequence_bytes(held)), max_bytes=2**40)

    def video(self, held: Held) -> Iterator[bytes] | None:
        return self.service.blobs.stream(held.enrollment.video_key) if held.enrollment.video_key else None

    def trained_on(self, people: list[ParticipantRow]) -> list[ParticipantRow]:
        """Those whose id or pseudonym is among the bundle's training subjects, which are stored only as hashes."""
        with self.service.records.read() as session:
            subjects = set(session.get_one(ModelRow, self.study.model).subjects)
        hashed = self.service.bundles.subject_hash
        return [person for person in people if subjects & {hashed(person.id), hashed(person.pseudonym)}]
