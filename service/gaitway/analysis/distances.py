"""The study's same-person and different-person distances, against which one search's distances can be read."""

from datetime import date
from weakref import WeakKeyDictionary

from sqlalchemy import distinct, func, select

from gaitway import clock
from gaitway.access.consent import is_live
from gaitway.analysis.choosing import people_and_visits, whole_people
from gaitway.analysis.decisions import valid_calibration
from gaitway.analysis.schemas import Selection, StudyDistances
from gaitway.service import Service
from gaitway.storage.tables import EnrollmentRow, ParticipantRow, StudyRow
from gaitway.studies.data import StudyData
from gaitway_models.evaluation.calibration import Nearest
from gaitway_models.evaluation.results import Calibration, DistanceProfile, OperatingPoint

MAX_ENROLLMENTS = 1500  # Plenty for a histogram, and quick enough to answer without a job.

_profiles: WeakKeyDictionary[Service, dict[str, tuple[tuple[int, str, date], DistanceProfile]]] = WeakKeyDictionary()


def study_distances(service: Service, study: StudyRow) -> StudyDistances:
    known = _profiles.setdefault(service, {})
    state = (study.revision, study.model, clock.today())  # Consents expire without a new revision.
    if study.id not in known or known[study.id][0] != state:
        known[study.id] = state, _profile(StudyData(service, study))
    calibration = valid_calibration(study.calibration, study.model)
    return StudyDistances(
        **known[study.id][1].model_dump(),
        bundle=study.model,
        current=calibration and current_point(service, study, calibration),
        calibration=calibration,
    )


def current_point(service: Service, study: StudyRow, calibration: Calibration) -> OperatingPoint | None:
    """For a search of the whole gallery as it is now."""
    counts = select(func.count(distinct(EnrollmentRow.participant_id)), func.count()).join(ParticipantRow)
    with service.records.read() as session:
        people, enrollments = session.execute(counts.where(is_live(study), EnrollmentRow.state != "unreadable")).one()
    return calibration.at(people, enrollments)


def _profile(data: StudyData) -> DistanceProfile:
    chosen = whole_people(data.select(Selection()), MAX_ENROLLMENTS)
    if len(chosen) < 2:
        count = len(chosen)
        return DistanceProfile(
            edges=[], same_person=[], same_visit=[], different_person=[], people=count, enrollments=count
        )
    distance = data.bundle.manifest.distance
    return Nearest.measure(data.descriptors(chosen), distance, *people_and_visits(chosen)).profile()
