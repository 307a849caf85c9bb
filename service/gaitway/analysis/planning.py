"""An evaluation's plan for a study's own enrolments. Conditions are visits, and a tag `view:NAME` gives the view."""

from dataclasses import replace

import numpy as np

from gaitway.analysis.choosing import NO_VISIT, people_and_visits, refuse_unmatched
from gaitway.analysis.schemas import EvaluationRequest, Selection
from gaitway.studies.data import Held
from gaitway_models.errors import GaitwayError
from gaitway_models.evaluation.labelled import Labels, Mask, Names
from gaitway_models.evaluation.plan import Plan
from gaitway_models.evaluation.protocols import list_plan

PROTOCOL = "study"
VIEW_TAG = "view:"


def study_plan(chosen: list[Held], request: EvaluationRequest) -> Plan:
    labels = Labels.of((held.participant.pseudonym, held.enrollment.visit or NO_VISIT, _view(held)) for held in chosen)
    people, visits = people_and_visits(chosen)
    each_alone = np.array([held.enrollment.id for held in chosen], str)
    if request.gallery is None and request.probes is None:
        probes = gallery = np.ones(len(chosen), bool)
        occasions, notes = _occasions(people, visits, each_alone)
    else:
        probes, gallery = _roles(chosen, request)
        occasions, notes = each_alone, _shared_visits(people, visits, probes, gallery)
    for role, its in {"gallery": gallery, "probes": probes}.items():
        if not its.any():
            raise GaitwayError("nothing_to_evaluate", f"No enrolment is left for the {role}. Enrol or select more.")
    return replace(list_plan(PROTOCOL, labels, probes, gallery, occasions), notes=notes)


def _view(held: Held) -> str:
    return next((tag.removeprefix(VIEW_TAG) for tag in held.enrollment.tags if tag.startswith(VIEW_TAG)), "no view")


def _roles(chosen: list[Held], request: EvaluationRequest) -> tuple[Mask, Mask]:
    def selected(selection: Selection | None) -> Mask:
        if selection is None:
            return np.zeros(len(chosen), bool)
        matches = [held.matches(selection) for held in chosen]
        refuse_unmatched(selection, [held for held, match in zip(chosen, matches, strict=True) if match])
        return np.array(matches, bool)

    probes, gallery = selected(request.probes), selected(request.gallery)
    return ~gallery if request.probes is None else probes, ~probes if request.gallery is None else gallery


def _occasions(people: Names, visits: Names, each_alone: Names) -> tuple[Names, list[str]]:
    """Walks of one visit share their clothes and light, so finding one by another says little."""
    if len(set(zip(people.tolist(), visits.tolist(), strict=True))) == len(set(people.tolist())):
        return each_alone, [
            "Nobody has two visits, so each walk was searched for among walks of its own visit. "
            "Expect lower scores on another day."
        ]
    if unnamed := int((visits == "").sum()):
        return visits, [f"Enrolments without a visit: {unnamed:,}. Each person's are taken as one further visit."]
    return visits, []


def _shared_visits(people: Names, visits: Names, probes: Mask, gallery: Mask) -> list[str]:
    enrolled = set(zip(people[gallery].tolist(), visits[gallery].tolist(), strict=True))
    shared = sum(pair in enrolled for pair in zip(people[probes].tolist(), visits[probes].tolist(), strict=True))
    return [f"Probes whose own visit is in the gallery: {shared:,}. They are easier than another day's."] * bool(shared)
