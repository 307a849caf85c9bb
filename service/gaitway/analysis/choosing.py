"""Which of a study's enrolments a job works on, and what they are called in its files."""

import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from gaitway.analysis.schemas import Selection
from gaitway.studies.data import Held, StudyData
from gaitway_models.errors import GaitwayError
from gaitway_models.evaluation.labelled import Names

NO_VISIT = "no visit"
NAMES_SHOWN = 20


def choose(data: StudyData, selection: Selection) -> list[Held]:
    chosen = data.select(selection)
    refuse_unmatched(selection, chosen)
    return chosen


def refuse_unmatched(selection: Selection, chosen: list[Held]) -> None:
    """A misspelt name would otherwise narrow the result unnoticed."""
    unmatched = {
        "the participant": set(selection.participants) - {held.participant.pseudonym for held in chosen},
        "the visit": set(selection.visits) - {held.enrollment.visit for held in chosen},
        "all of the tags": set() if chosen else set(selection.tags),
    }
    for level, names in unmatched.items():
        if names:
            raise GaitwayError(
                "nothing_selected",
                f"No selected enrolment has {level} {', '.join(sorted(names)[:NAMES_SHOWN])}. "
                "Check the spelling, the other filters, and that consent is live.",
            )


def refuse_more_than(limit: int, chosen: list[Held], work: str, advice: str) -> None:
    if len(chosen) > limit:
        detail = f"{work} takes up to {limit:,} enrolments, and {len(chosen):,} are selected. {advice}"
        raise GaitwayError("request_too_large", detail)


def whole_people(chosen: list[Held], limit: int) -> list[Held]:
    """At most `limit` enrolments: all those of a seeded sample of people."""
    if len(chosen) <= limit:
        return chosen
    by_person = defaultdict(list)
    for held in chosen:
        by_person[held.participant.id].append(held)
    groups = list(by_person.values())
    return [held for place in np.random.default_rng(0).permutation(len(groups)) for held in groups[place]][:limit]


def trained_on(data: StudyData, chosen: Iterable[Held]) -> set[str]:
    """The pseudonyms of those whom the study's model has seen in training."""
    people = {held.participant.id: held.participant for held in chosen}
    return {person.pseudonym for person in data.trained_on(list(people.values()))}


def people_and_visits(chosen: list[Held]) -> tuple[Names, Names]:
    """A visit without a name is ''."""
    people = np.array([held.participant.id for held in chosen], str)
    return people, np.array([held.enrollment.visit or "" for held in chosen], str)


def extractors_of(chosen: Iterable[Held]) -> list[str]:
    return sorted({held.enrollment.extractor for held in chosen if held.enrollment.extractor})


def entry_name(held: Held) -> tuple[str, str, str]:
    """Subject, condition and view in an export. A visit is free text, so it is made safe as a folder's name."""
    visit = re.sub(r"[^\w .+-]", "_", held.enrollment.visit or "")[:60].strip(" .")
    return held.participant.pseudonym, visit or NO_VISIT, held.enrollment.id
