"""`match`, `no_match` or `uncalibrated`, with the measured error rate of that answer."""

import math
from collections.abc import Mapping
from typing import Any

from gaitway.analysis.schemas import Confidence
from gaitway.api.schemas import Decision
from gaitway_models.evaluation.results import Calibration, Interval


def valid_calibration(stored: Mapping[str, Any] | None, bundle: str) -> Calibration | None:
    """A calibration is void under any bundle but its own."""
    return Calibration.model_validate(stored) if stored and stored["bundle"] == bundle else None


def decide(
    stored: Mapping[str, Any] | None, bundle: str, distance: float | None, *, people: int, enrollments: int
) -> tuple[Decision, Confidence]:
    """Judge the nearest `distance` in a gallery of this size. A verification's gallery is one person."""
    calibration = valid_calibration(stored, bundle)
    if calibration is None:
        return _uncalibrated("The study's model has changed" if stored else "The study has no threshold")
    point = calibration.at(people, enrollments)
    if point is None:
        return _uncalibrated(f"The gallery has outgrown the calibration on {calibration.people} people")
    decision: Decision
    if distance is not None and distance < point.threshold:
        decision, rate, trials = "match", point.false_match_rate, calibration.people
        finding, errors = "Under the threshold", "of strangers also get a match"
        if people > 1:
            errors += f", and {point.wrong_person_rate:.1%} of searches for an enrolled person match somebody else"
    else:
        decision, rate, trials = "no_match", point.miss_rate, calibration.people_with_visits
        finding = "Nobody is under the threshold"
        errors = "of walks by an enrolled person at another visit are missed too"
    low, high = _wilson(rate, trials)
    basis = "Estimated for this larger gallery from" if point.extrapolated else "Measured on"
    return decision, Confidence(
        explanation=f"{finding}. {rate:.1%} (95% interval: {low:.0%} to {high:.0%}) {errors}. "
        f"{basis} {trials} held-out people.",
        threshold=point.threshold,
        error_rate=rate,
        error_interval=(low, high),
    )


def _uncalibrated(reason: str) -> tuple[Decision, Confidence]:
    explanation = f"{reason}, so distances only rank people and identify nobody. Run a calibration."
    return "uncalibrated", Confidence(explanation=explanation)


def _wilson(rate: float, trials: int, z: float = 1.96) -> Interval:
    """Unlike a bootstrap, it does not claim certainty when no error was seen."""
    centre = rate + z**2 / (2 * trials)
    half = z * math.sqrt(rate * (1 - rate) / trials + (z / (2 * trials)) ** 2)
    scale = 1 + z**2 / trials
    return round(max((centre - half) / scale, 0), 4), round(min((centre + half) / scale, 1), 4)
