"""From a plan and descriptors to figures, their intervals and the curves of the report."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gaitway_models.descriptor import Descriptors, Distance
from gaitway_models.errors import GaitwayError
from gaitway_models.evaluation.labelled import numbered
from gaitway_models.evaluation.open_set import equal_error_rate, identified, open_set_curve
from gaitway_models.evaluation.plan import Averaging, Figure, Plan
from gaitway_models.evaluation.ranking import Floats, Numbers, Outcome, search_all
from gaitway_models.evaluation.results import Summary

RESAMPLES = 1000
CMC_RANKS = 20


@dataclass(frozen=True, eq=False)
class Curves:
    """One condition's plots. A pair holds false matches and misses, from 0 to 1."""

    verification: tuple[Floats, Floats]
    open_set: tuple[Floats, Floats]
    view_matrix: Floats | None  # Rank-1 in percent, probe views x gallery views; NaN where it is not scored.


@dataclass(frozen=True, eq=False)
class Evaluation:
    summary: Summary
    curves: dict[str, Curves]
    views: list[str]


def evaluate(plan: Plan, descriptors: Descriptors, distance: Distance, bundle: str | None = None) -> Evaluation:
    """`descriptors` has a row for each of the plan's labels."""
    used = plan.used
    views = None
    if plan.views is not None:  # Sequences that are not used add no view.
        views = numbered(np.where(used, plan.views, plan.views[used][0]))
    people = numbered(np.where(used, plan.labels.subjects, plan.labels.subjects[used][0]))
    outcomes = _search(plan, descriptors, distance, people, views)
    # Row 0 takes everybody once and gives the figure itself. The others take people with replacement, with all their
    # probes, since one person's walks are not independent. The gallery stays, as its size sets the difficulty.
    count = int(people.max()) + 1
    draws = np.random.default_rng(0).integers(count, size=(RESAMPLES, count))
    resamples = np.array([np.ones(count), *(np.bincount(draw, minlength=count) for draw in draws)], np.float32)
    scorers = {name: _Scorer(outcome, people, views, resamples) for name, outcome in outcomes.items()}
    figures = plan.scores | plan.extras
    with np.errstate(invalid="ignore", divide="ignore"):
        values = {
            key: 100 * np.mean([scorers[name].measure(figure) for name in figure.conditions], axis=0)
            for key, figure in figures.items()
        }
        if unscored := [key for key in plan.scores if np.isnan(values[key][0])]:
            raise GaitwayError(
                "nothing_to_evaluate",
                f"{', '.join(unscored)} cannot be scored. The gallery needs two people or more, "
                "and some probe needs another sequence of its own person there.",
            )
        over = next(iter(plan.scores.values())).over
        scorers = {name: scorer for name, scorer in scorers.items() if scorer.enrolled.any()}
        cmc = {name: scorer.cmc(over) for name, scorer in scorers.items()}
        curves = {name: scorer.curves() for name, scorer in scorers.items()}
    values = {key: value.astype(float) for key, value in values.items() if not np.isnan(value[0])}
    summary = Summary(
        protocol=plan.protocol,
        bundle=bundle,
        people=count,
        sequences=int(used.sum()),
        scores={key: round(values[key][0], 3) for key in plan.scores},
        extras={key: round(values[key][0], 3) for key in plan.extras if key in values},
        intervals={key: tuple(np.nanpercentile(value[1:], (2.5, 97.5)).round(3)) for key, value in values.items()},
        cmc=cmc,
        notes=plan.notes + _notes(outcomes, views, over),
    )
    return Evaluation(summary, curves, [] if plan.views is None else np.unique(plan.views[used]).tolist())


def _search(
    plan: Plan, descriptors: Descriptors, distance: Distance, people: Numbers, views: Numbers | None
) -> dict[str, Outcome]:
    """Conditions that share a gallery are searched together, so no distance is computed twice."""
    occasions = None if plan.occasions is None else numbered(plan.occasions)
    sharing = defaultdict(list)
    for name, condition in plan.conditions.items():
        sharing[condition.gallery.tobytes()].append(name)
    outcomes: dict[str, Outcome] = {}
    for names in sharing.values():
        gallery = plan.conditions[names[0]].gallery
        if len(np.unique(people[gallery])) < 2:
            raise GaitwayError("nothing_to_evaluate", "The gallery needs two people or more.")
        probes = np.any([plan.conditions[name].probes for name in names], axis=0)
        outcome = search_all(descriptors, distance, np.asarray(probes), gallery, people, occasions, views)
        outcomes |= {name: outcome.take(plan.conditions[name].probes[outcome.probe]) for name in names}
    return {name: outcomes[name] for name in plan.conditions}


class _Scorer:
    """One condition's measures, each for every resample of people at once."""

    def __init__(self, outcome: Outcome, people: Numbers, views: Numbers | None, resamples: Floats) -> None:
        self.outcome = outcome
        self.enrolled = np.isfinite(outcome.rank)
        self.views = None if views is None else views[outcome.probe]
        self.people = people[outcome.probe]
        self.resamples = resamples

    def measure(self, figure: Figure) -> Floats:
        outcome = self.outcome
        match figure.measure:
            case "EER":
                return equal_error_rate(*self._pair_errors(self.resamples))
            case "FNIR":
                found = [
                    identified(outcome.own, outcome.other, rows.astype(np.int16)[:, self.people], figure.at)
                    for rows in np.array_split(self.resamples, 20)
                ]
                return 1 - np.concatenate(found) / self._totals(self.enrolled[:, None], self.resamples)[:, 0]
            case "rank":
                return self._rank(figure.at, figure.over, self.resamples)
            case "mAP" | "mINP":
                values = outcome.precision if figure.measure == "mAP" else outcome.penalty
                return self._list_mean(values, figure.over, self.resamples)

    def cmc(self, over: Averaging) -> list[float]:
        return [round(100 * float(self._rank(k, over, self.resamples[:1])[0]), 3) for k in range(1, CMC_RANKS + 1)]

    def curves(self) -> Curves:
        everybody = self.resamples[:1]
        false_match, false_non_match = self._pair_errors(everybody)
        matrix = None if self.views is None else 100 * self._view_matrix(1, everybody)[0]
        if matrix is not None:  # As on the diagonal of a cross-view protocol, nobody could have been found there.
            findable = self._totals(np.isfinite(self.outcome.view_ranks), everybody, by_view=True)
            matrix[findable.reshape(matrix.shape) == 0] = np.nan
        return Curves(
            (false_match[0], false_non_match[0]), open_set_curve(self.outcome.own, self.outcome.other), matrix
        )

    def _rank(self, k: float, over: Averaging, resamples: Floats) -> Floats:
        if over == "view pairs":
            cells = self._view_matrix(k, resamples)
            return _mean_of_cells(cells[:, ~np.eye(cells.shape[1], dtype=bool)])
        return self._list_mean(self.outcome.rank <= k, over, resamples)

    def _list_mean(self, values: NDArray[Any], over: Averaging, resamples: Floats) -> Floats:
        """Probes whose person is not in the gallery are left out."""
        totals = self._totals(np.column_stack([values, self.enrolled]), resamples, by_view=over == "views")
        return _mean_of_cells(totals[:, 0::2] / totals[:, 1::2])

    def _view_matrix(self, k: float, resamples: Floats) -> Floats:
        """Here those probes are misses, and cells are rounded to a hundredth of a percent, as in the papers."""
        ranks = self.outcome.view_ranks
        totals = self._totals(np.column_stack([ranks <= k, ~np.isnan(ranks)]), resamples, by_view=True)
        hits, tries = np.split(totals.reshape(len(resamples), ranks.shape[1], -1), 2, axis=2)
        return np.round(hits / tries, 4)

    def _pair_errors(self, resamples: Floats) -> tuple[Floats, Floats]:
        same = self._totals(self.outcome.same_under, resamples)
        different = self._totals(self.outcome.different_under, resamples)
        return different / different[:, -1:], 1 - same / same[:, -1:]

    def _totals(self, values: NDArray[Any], resamples: Floats, by_view: bool = False) -> Floats:
        """Sums over each resample's probes: resamples x columns, or resamples x (views * columns)."""
        groups, views = self.people, 1
        if by_view and self.views is not None:
            views = self.outcome.view_ranks.shape[1]
            groups = self.people * views + self.views
        order = np.argsort(groups, kind="stable")
        present, starts = np.unique(groups[order], return_index=True)
        sums = np.zeros((resamples.shape[1] * views, values.shape[1]), np.float32)
        sums[present] = np.add.reduceat(values[order].astype(np.float32), starts)
        return np.asarray(resamples @ sums.reshape(resamples.shape[1], -1), float)


def _mean_of_cells(cells: Floats) -> Floats:
    return np.asarray(np.nansum(cells, axis=1) / np.isfinite(cells).sum(axis=1))


def _notes(outcomes: dict[str, Outcome], views: Numbers | None, over: Averaging) -> list[str]:
    notes = []
    if absent := {probe for it in outcomes.values() for probe in it.probe[np.isinf(it.rank)].tolist()}:
        effect = "count as misses in the view matrix" if over == "view pairs" else "count only as strangers"
        notes.append(f"Probes with no sequence of their own person to find: {len(absent):,}. They {effect}.")
    if over == "view pairs" and views is not None:
        for name, outcome in outcomes.items():
            with_gallery = ~np.isnan(outcome.view_ranks[0])
            if lacking := len(with_gallery) - with_gallery[np.unique(views[outcome.probe])].sum():
                notes.append(f"{name}: views without probes or without a gallery: {lacking}. Their cells are left out.")
    return notes
