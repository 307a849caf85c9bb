"""A search's result. It is stored with ids, and gets its pseudonyms and its decision when it is read."""

from collections import defaultdict
from typing import Any

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from gaitway import clock
from gaitway.analysis.decisions import decide
from gaitway.gallery.base import Hit
from gaitway.jobs.work import Work
from gaitway.storage.tables import EnrollmentRow, JobRow, ParticipantRow, StudyRow
from gaitway.studies.census import Census
from gaitway.studies.clips import Walk, mixing_warnings
from gaitway_models.errors import GaitwayError

_LIVE = (
    select(EnrollmentRow.id)
    .join(ParticipantRow)
    .where(EnrollmentRow.id.in_(bindparam("ids", expanding=True)), ParticipantRow.expires_on >= bindparam("today"))
)


class Outdated(Exception):
    """The gallery named enrolments that the records no longer allow. Search again without them."""

    def __init__(self, strays: set[str]) -> None:
        self.strays = strays


def require_current(session: Session, hits: list[Hit]) -> None:
    found = [hit.enrollment for hit in hits]
    if strays := set(found) - set(session.connection().scalars(_LIVE, {"ids": found, "today": clock.today()})):
        raise Outdated(strays)


def result_of(work: Work, study: StudyRow, census: Census, walk: Walk, hits: list[Hit]) -> dict[str, Any]:
    verifying = work.job.kind == "verification"
    if verifying and not hits:
        raise GaitwayError(
            "not_enrolled", "This participant has no other enrolment with these tags. Enrol a walk first."
        )
    groups = work.service.bundles.get(study.model).manifest.part_groups
    size = {"people": census.people, "enrollments": census.enrollments}
    if verifying:
        size = {"people": 1, "enrollments": max(round(census.enrollments / max(census.people, 1)), 1)}
    result = {
        "bundle": study.model,
        "extractor": walk.sequence.extractor,
        "quality": walk.quality,
        "warnings": [*walk.quality.get("warnings", ()), *mixing_warnings(walk.sequence.extractor, census.extractors)],
        "timings": work.timings,
        "candidates": [_candidate(hit, groups) for hit in hits],
        "size": size,
        "probe": work.params["enrollment"],
        "walker": work.params.get("walker"),
    }
    return result | _decision(study, result)


def _candidate(hit: Hit, groups: tuple[str, ...]) -> dict[str, Any]:
    parts: defaultdict[str, float] = defaultdict(float)
    for group, share in zip(groups, hit.by_part, strict=True):
        parts[group] += share
    return {"participant": hit.participant, "enrollment": hit.enrollment, "distance": hit.distance, "parts": parts}


def _decision(study: StudyRow, result: dict[str, Any]) -> dict[str, Any]:
    nearest = result["candidates"][0]["distance"] if result["candidates"] else None
    decision, confidence = decide(study.calibration, result["bundle"], nearest, **result["size"])
    return {"decision": decision, "confidence": confidence.model_dump(mode="json")}


def keeping(study: StudyRow, result: dict[str, Any], candidates: list[dict[str, Any]]) -> dict[str, Any]:
    """The result with only these of its candidates. A `match` never passes to the next in line unjudged."""
    kept = {**result, "candidates": candidates}
    return kept if candidates[:1] == result["candidates"][:1] else kept | _decision(study, kept)


def present(study: StudyRow, job: JobRow, result: dict[str, Any], live: dict[str, ParticipantRow]) -> dict[str, Any]:
    shown = keeping(study, result, [each for each in result["candidates"] if each["participant"] in live])
    candidates = [{**each, "participant": live[each["participant"]].pseudonym} for each in shown.pop("candidates")]
    path, probe = f"/v1/studies/{study.name}", shown.pop("probe")
    del shown["size"], shown["walker"]
    shown["preview"] = probe and f"{path}/enrollments/{probe}/preview"
    if job.file_key:
        shown["preview"] = f"{path}/jobs/{job.id}/preview"
    return shown | (candidates[0] if job.kind == "verification" else {"candidates": candidates})
