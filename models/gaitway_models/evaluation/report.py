"""One HTML file for an evaluation or a calibration. It has no script, fetches nothing and names no person."""

from collections.abc import Iterable
from html import escape

import numpy as np

from gaitway_models.evaluation import plots
from gaitway_models.evaluation.results import Calibration, DistanceProfile, OperatingPoint, Summary
from gaitway_models.evaluation.scoring import RESAMPLES, Evaluation

MAX_VIEW_MATRICES = 9
TABLE_RANKS = (1, 2, 3, 4, 5, 10, 20)

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 72rem; margin: auto; padding: 1.5rem }
h1 { margin-bottom: 0 } h2 { margin-top: 2rem; border-bottom: 1px solid #d8dde4 }
p { max-width: 50rem; overflow-wrap: anywhere } figcaption, p { color: #46505e }
.note { background: #fff6dd; color: #1c2430; border-left: 4px solid #d9a400; padding: .4rem .8rem }
.grid { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(21rem, 100%), 1fr)); gap: 1.5rem; align-items: start }
.table { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .7rem; text-align: right; border-bottom: 1px solid #e8ebef; white-space: nowrap }
tr > :first-child { text-align: left; padding-left: 0 }
figure { margin: 0; break-inside: avoid } svg { width: 100%; height: auto }
"""  # noqa: E501


def evaluation_report(evaluation: Evaluation) -> str:
    summary, curves = evaluation.summary, evaluation.curves
    verification = plots.det(
        {name: it.verification for name, it in curves.items()}, "False matches", "False non-matches"
    )
    open_set = plots.det({name: it.open_set for name, it in curves.items()}, "Strangers let in", "Not identified")
    matrices = [
        _figure(plots.view_matrix(it.view_matrix, evaluation.views), f"{name}: Rank-1 in percent. Grey is not scored.")
        for name, it in list(curves.items())[:MAX_VIEW_MATRICES]
        if it.view_matrix is not None and np.isfinite(it.view_matrix).any()
    ]
    ranks = ([name, *(f"{rates[rank - 1]:.2f}" for rank in TABLE_RANKS)] for name, rates in summary.cmc.items())
    return _page(
        f"Evaluation: {summary.protocol}",
        _text(f"{summary.people:,} people, {summary.sequences:,} sequences. {_model(summary.bundle)}"),
        *(f'<p class="note">{escape(note)}</p>' for note in summary.notes),
        "<h2>Scores</h2>",
        _grid(_scores("Protocol", summary.scores, summary), _scores("Further measures", summary.extras, summary)),
        _text(
            f"Intervals come from {RESAMPLES:,} resamples of people, each with all their probes, against the same "
            "gallery. They have no width where no error was seen, which with few people proves little. "
            "EER is the rate at which false matches and false non-matches between two sequences are equal. "
            "FNIR(10%) is the share of enrolled people's probes that are not identified, at the threshold that lets "
            "in 10% of strangers. For both, lower is better."
        ),
        "<h2>Curves</h2>",
        _grid(
            _figure(plots.cmc(summary.cmc), "CMC: how often the right person is among the nearest sequences."),
            _figure(verification, "DET for verification: one sequence against another."),
            _figure(open_set, "DET for open-set search: one probe against the whole gallery."),
        ),
        "<h2>Ranks</h2>",
        _table(["Condition", *(f"Rank-{rank}" for rank in TABLE_RANKS)], ranks),
        *(["<h2>View matrices</h2>", _grid(*matrices)] if matrices else []),
    )


def calibration_report(calibration: Calibration, profile: DistanceProfile, current: OperatingPoint | None) -> str:
    def row(point: OperatingPoint) -> list[str]:
        remark = " (now)" * (point == current) + " (estimated)" * point.extrapolated
        rates = (point.false_match_rate, point.miss_rate, point.wrong_person_rate)
        return [f"{point.people:,}{remark}", f"{point.threshold:.4g}", *(f"{rate:.1%}" for rate in rates)]

    points = calibration.points
    shown = [point for index, point in enumerate(points) if index % 5 == 0 or point in (current, points[-1])]
    return _page(
        "Calibration",
        _text(
            f"For {100 * calibration.false_match_rate:g}% false matches per search. {calibration.people:,} people, "
            f"{calibration.people_with_visits:,} of them with two visits or more; {calibration.enrollments:,} "
            f"enrolments. {_model(calibration.bundle)}"
        ),
        "<h2>Thresholds</h2>",
        _table(["People in the gallery", "Threshold", "False match", "Missed", "Wrong person"], map(row, shown)),
        _text(
            "False match: a stranger's search is answered with a match. Missed: an enrolled person, filmed at another "
            "visit, is not under the threshold. Wrong person: an enrolled person's search matches somebody else. "
            "Each rate is measured on people who had no part in setting their threshold. A gallery of one is a "
            "verification."
        ),
        "<h2>Plots</h2>",
        _grid(
            _figure(plots.distances(profile, current.threshold if current else None), "The study's distances."),
            _figure(plots.error_rates_by_size(calibration), "A larger gallery needs a stricter threshold."),
        ),
    )


def _model(bundle: str | None) -> str:
    return f"Model {bundle}." if bundle else ""


def _scores(title: str, figures: dict[str, float], summary: Summary) -> str:
    return _table([title, "%", "95% interval"], summary.rows(figures))


def _table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    head = "".join(f'<th scope="col">{escape(cell)}</th>' for cell in header)
    body = "".join("<tr>" + "".join(f"<td>{escape(cell)}</td>" for cell in row) + "</tr>" for row in rows)
    return f'<div class="table"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'


def _figure(svg: str, caption: str) -> str:
    return f"<figure>{svg}<figcaption>{escape(caption)}</figcaption></figure>"


def _grid(*items: str) -> str:
    return f'<div class="grid">{"".join(items)}</div>'


def _text(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def _page(title: str, *body: str) -> str:
    head = (
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
        f"<title>{escape(title)}</title><style>{_STYLE}</style>"
    )
    content = "\n".join(body)
    return (
        f'<!doctype html>\n<html lang="en"><head>{head}</head><body><h1>{escape(title)}</h1>\n{content}</body></html>\n'
    )
