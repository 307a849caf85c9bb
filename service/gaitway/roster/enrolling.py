"""Carry out a plan: consents first, then the clips, several at a time."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from multiprocessing.pool import ThreadPool
from typing import Any, Literal

from gaitway.api.schemas import Enrollment
from gaitway.client import AccessError, BusyError, NotFoundError, StudyClient, UnavailableError
from gaitway.roster.consents import record_consent, refuse_misspelt
from gaitway.roster.journal import Journal, fingerprint
from gaitway.roster.plan import Plan, StatedConsent, Walk
from gaitway_models.errors import GaitwayError

Status = Literal["enrolled", "already_enrolled", "refused"]
OnProgress = Callable[[str, int, int], None]  # The stage, how many are done, and of how many.

# These would refuse every other clip too.
ENDS_THE_RUN = (AccessError, BusyError, NotFoundError, UnavailableError)


@dataclass(frozen=True, slots=True)
class Outcome:
    """Of one clip or, without `clip`, of a consent that was refused."""

    participant: str
    status: Status
    clip: str | None = None
    line: int | None = None
    enrollment: str | None = None
    code: str | None = None
    detail: str | None = None
    context: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


@dataclass
class Report:
    outcomes: list[Outcome] = field(default_factory=list)  # In the plan's order.
    participants_added: list[str] = field(default_factory=list)
    consents_changed: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    stopped: str | None = None  # Why the run ended before the last clip.

    @property
    def counts(self) -> Counter[Status]:
        return Counter(outcome.status for outcome in self.outcomes)

    @property
    def refused(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.status == "refused"]


def enroll_all(
    study: StudyClient,
    plan: Plan,
    *,
    for_newcomers: StatedConsent | None = None,
    update_consent: bool = False,
    jobs: int = 4,
    progress: OnProgress = lambda stage, done, total: None,
) -> Report:
    """Safe to run again: it goes on where it stopped. `for_newcomers` fills in the consent of people not yet added."""
    run = _Run(study, plan, jobs, progress)
    try:
        run.record_consents(for_newcomers or StatedConsent(), update_consent)
        run.send_walks()
    except ENDS_THE_RUN as error:
        run.report.stopped = str(error)
    except KeyboardInterrupt:
        run.report.stopped = "Interrupted."
    run.report.outcomes += [run.sent[index] for index in sorted(run.sent)]
    return run.report


class _Run:
    def __init__(self, study: StudyClient, plan: Plan, jobs: int, progress: OnProgress) -> None:
        info = study.info()
        if info.ended:
            raise GaitwayError("study_ended", f"The study ended on {info.ends_on}. An admin can extend it.")
        self.report = Report(notes=list(plan.notes))
        self.sent: dict[int, Outcome] = {}
        self._study = study
        self._plan = plan
        self._jobs = jobs
        self._progress = progress
        self._journal = Journal(info)
        self._barred: dict[str, GaitwayError] = {}
        self._enrollments: dict[str, Enrollment] = {}

    def record_consents(self, for_newcomers: StatedConsent, update: bool) -> None:
        people = self._plan.people
        try:
            stored = {participant.pseudonym: participant for participant in self._study.participants()}
        except AccessError:
            # A researcher enrols people whom a steward has added, and can neither see nor record their consent.
            if update or for_newcomers.stated or not self._plan.walks:
                raise
            if any(consent.stated for consent in people.values()):
                self.report.notes.append(
                    "The roster's consents were not recorded or checked: that needs a steward's key."
                )
            return
        refuse_misspelt(people, stored)
        with_walks = {walk.request.participant for walk in self._plan.walks}

        def record(pseudonym: str) -> None:
            try:
                done, changes = record_consent(
                    self._study, pseudonym, people[pseudonym], stored.get(pseudonym), for_newcomers, update
                )
            except ENDS_THE_RUN:
                raise
            except GaitwayError as error:
                self._barred[pseudonym] = error
                if pseudonym not in with_walks:
                    self.report.outcomes.append(Outcome(pseudonym, "refused", code=error.code, detail=error.detail))
                return
            if done == "added":
                self.report.participants_added.append(pseudonym)
            elif done == "changed":
                self.report.consents_changed[pseudonym] = changes

        for done, pseudonym in enumerate(people):
            self._progress("Consents", done, len(people))
            record(pseudonym)

    def send_walks(self) -> None:
        walks = self._plan.walks
        if not walks:
            return
        self._progress("Clips", 0, len(walks))
        self._enrollments = {enrollment.id: enrollment for enrollment in self._study.enrollments()}
        for index, outcome in self._concurrently(walks):
            self.sent[index] = outcome
            self._progress("Clips", len(self.sent), len(walks))

    def _concurrently(self, walks: list[Walk]) -> Iterator[tuple[int, Outcome]]:
        # Unlike an executor's, this pool's threads do not hold up the exit after Ctrl-C.
        with ThreadPool(self._jobs) as pool:
            yield from pool.imap_unordered(lambda index: (index, self._outcome(walks[index])), range(len(walks)))

    def _outcome(self, walk: Walk) -> Outcome:
        where: dict[str, Any] = {"participant": walk.request.participant, "clip": str(walk.clip), "line": walk.line}
        try:
            status, enrollment, warnings = self._enroll(walk)
        except ENDS_THE_RUN:
            raise
        except GaitwayError as error:
            return Outcome(status="refused", code=error.code, detail=error.detail, context=error.context, **where)
        except OSError as error:
            hint = " A roster's paths start from its own folder." if walk.line else ""
            return Outcome(status="refused", code="unreadable_file", detail=f"{error.strerror}.{hint}", **where)
        return Outcome(status=status, enrollment=enrollment, warnings=warnings, **where)

    def _enroll(self, walk: Walk) -> tuple[Status, str, list[str]]:
        request = walk.request
        if barred := self._barred.get(request.participant):
            raise GaitwayError(barred.code, barred.detail)
        mark = fingerprint(walk)
        earlier = self._enrollments.get(self._journal.enrollment(mark) or "")
        if earlier is None or earlier.participant != request.participant:
            result = self._study.enroll(clip=walk.clip, **request.model_dump())
            self._journal.record(mark, result.enrollment)
            if not result.duplicate:
                return (
                    "enrolled",
                    result.enrollment,
                    list(dict.fromkeys([*result.warnings, *result.quality.get("warnings", ())])),
                )
            earlier = self._enrollments.get(result.enrollment) or self._study.enrollment(result.enrollment)
        if (earlier.visit, sorted(earlier.tags)) != (request.visit, request.tags):
            labels = f"visit '{earlier.visit or ''}' and tags '{','.join(earlier.tags)}'"
            raise GaitwayError(
                "labels_differ",
                f"This walk is enrolled already, with {labels}. "
                f"To change those, run `gaitway enrollment delete {earlier.id}` and enrol it again.",
            )
        return "already_enrolled", earlier.id, []
