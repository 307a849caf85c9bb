"""The kinds of job. Functions are named, not imported, so that a process loads only what it runs."""

from dataclasses import dataclass

from gaitway.clock import DAY


@dataclass(frozen=True)
class Kind:
    run: str  # `module:function`, which takes a `Work` and ends in its `finishing` block.
    keep: float | None  # Seconds for which the result stays; None is for good.
    present: str | None = None  # Makes the result public, from the study, the job and its people who are live.
    urgent: bool = False  # Goes before the study's other jobs in its lane.
    persistent: bool = False  # Cannot be cancelled and is never given up.


KINDS = {
    "enrollment": Kind("gaitway.studies.enrolling:run", 30 * DAY, "gaitway.studies.enrolling:present"),
    "search": Kind("gaitway.studies.searching:run", DAY, "gaitway.studies.ranking:present", urgent=True),
    "verification": Kind("gaitway.studies.searching:run", DAY, "gaitway.studies.ranking:present", urgent=True),
    "encoding": Kind("gaitway.studies.encoding:run", 30 * DAY, urgent=True),
    "reextraction": Kind("gaitway.studies.reextraction:run", 30 * DAY, "gaitway.studies.reextraction:present"),
    "evaluation": Kind("gaitway.analysis.jobs:evaluate", 30 * DAY),
    "calibration": Kind("gaitway.analysis.jobs:calibrate", 30 * DAY),
    "export": Kind("gaitway.analysis.jobs:export", 7 * DAY),
    "erasure": Kind("gaitway.access.purge:run", None, persistent=True),
}
