"""Reading enrolments. Those of people without live consent are left out."""

import json

from sqlalchemy import Text, cast, select
from sqlalchemy.orm import Session

from gaitway import clock, faults
from gaitway.access import consent
from gaitway.access.guard import Call, use_case
from gaitway.api.schemas import Enrollment, Page, Preview
from gaitway.storage.paging import Paging
from gaitway.storage.tables import EnrollmentRow, ParticipantRow
from gaitway.studies.clips import stored_sequence
from gaitway.studies.previews import preview_of


def _view(row: EnrollmentRow, person: ParticipantRow) -> Enrollment:
    return Enrollment(
        **{name: getattr(row, name) for name in ("id", "visit", "tags", "frames", "extractor", "quality")},
        participant=person.pseudonym,
        modalities=row.modalities.split(),
        video_retained=row.video_key is not None,
        searchable=row.state != "unreadable",
        created_at=clock.moment(row.created_at),
    )


def _find(call: Call, session: Session, enrollment_id: str) -> tuple[EnrollmentRow, ParticipantRow]:
    row = session.get(EnrollmentRow, enrollment_id)
    if row is None or row.study_id != call.study.id:
        raise faults.not_found("enrolment")
    call.subjects = [row.participant_id]
    return row, consent.require_live(call.study, session.get(ParticipantRow, row.participant_id))


@use_case("enrollment.show", "researcher")
def show_enrollment(call: Call, enrollment_id: str) -> Enrollment:
    with call.service.records.read() as session:
        row, person = _find(call, session, enrollment_id)
    call.audit_read([person.id], enrollment=row.id)
    return _view(row, person)


@use_case("enrollment.preview", "researcher")
def show_preview(call: Call, enrollment_id: str) -> Preview:
    with call.service.records.read() as session:
        row, person = _find(call, session, enrollment_id)
    try:
        sequence = stored_sequence(call.service, row.sequence_key)
    except FileNotFoundError:
        raise faults.not_found("enrolment") from None
    call.audit_read([person.id], enrollment=row.id)
    return preview_of(sequence)


@use_case("enrollment.list", "researcher")
def list_enrollments(
    call: Call, paging: Paging, participant: str | None = None, visit: str | None = None, tag: str | None = None
) -> Page[Enrollment]:
    row, study = EnrollmentRow, call.study
    if consent.has_ended(study):
        return Page(items=[], next=None)
    lapsed = select(ParticipantRow.id).filter_by(study_id=study.id).where(ParticipantRow.expires_on < clock.today())
    query = select(row).where(row.participant_id.not_in(lapsed))
    with call.service.records.read() as session:
        if participant is None:
            query = query.where(row.study_id == study.id)
        else:
            person = consent.find_participant(call.service, session, study, participant)
            query = query.where(row.participant_id == person.id)
        if visit is not None:
            query = query.where(row.visit == visit)
        if tag is not None:
            query = query.where(cast(row.tags, Text).contains(json.dumps(tag), autoescape=True))
        rows, cursor = paging.fetch(session, query, row.id)
        live = consent.live_among(session, study, {each.participant_id for each in rows})
    rows = [each for each in rows if each.participant_id in live and tag in (None, *each.tags)]  # LIKE is loose.
    if rows:
        call.audit_read(each.participant_id for each in rows)
    return Page(items=[_view(each, live[each.participant_id]) for each in rows], next=cursor)
