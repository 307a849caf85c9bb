"""The report's plots, as SVG to place inside a page."""

import io
import threading
from collections.abc import Callable, Mapping
from statistics import NormalDist
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter, StrMethodFormatter

from gaitway_models.evaluation.ranking import Floats
from gaitway_models.evaluation.results import Calibration, DistanceProfile

_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "gaitway",
    "text.parse_math": False,  # A condition may be named with dollar signs.
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.alpha": 0.3,
    "legend.frameon": False,
}
_STYLE_LOCK = threading.Lock()  # Matplotlib's settings are global, and jobs run in threads.
_DET_PERCENTS = (0.1, 1, 5, 20, 50, 80, 95)
_LABEL_LENGTH = 24


def cmc(curves: Mapping[str, list[float]]) -> str:
    def draw(axes: Axes) -> None:
        _lines(axes, {name: (np.arange(1.0, len(rates) + 1), np.array(rates)) for name, rates in curves.items()})
        axes.set(xlabel="Rank", ylabel="Found within this rank (%)", xticks=[1, 5, 10, 15, 20], ylim=(0, 102))

    return _svg(draw)


def det(curves: Mapping[str, tuple[Floats, Floats]], across: str, up: str) -> str:
    """On the normal deviate scale. Rates beyond the axes lie on their edges."""
    deviate = np.vectorize(NormalDist().inv_cdf)
    low, high = 0.0005, 0.99

    def draw(axes: Axes) -> None:
        scaled = {name: tuple(deviate(np.clip(rates, low, high)) for rates in pair) for name, pair in curves.items()}
        _lines(axes, scaled)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_ticks(deviate(np.array(_DET_PERCENTS) / 100), [f"{percent:g}" for percent in _DET_PERCENTS])
        limits = tuple(deviate([low, high]) * 1.02)
        axes.set(xlabel=f"{across} (%)", ylabel=f"{up} (%)", xlim=limits, ylim=limits)

    return _svg(draw)


def view_matrix(cells: Floats, views: list[str]) -> str:
    def draw(axes: Axes) -> None:
        colours = matplotlib.colormaps["Blues"].with_extremes(bad="#eeeeee")
        axes.pcolormesh(np.ma.masked_invalid(cells), cmap=colours, vmin=0, vmax=100, edgecolors="white", linewidth=0.5)
        for row, column in np.argwhere(np.isfinite(cells)):
            colour = "white" if cells[row, column] > 60 else "black"
            style: Any = {"ha": "center", "va": "center", "color": colour, "size": min(9, 100 / len(views))}
            axes.text(column + 0.5, row + 0.5, f"{cells[row, column]:.0f}", **style)
        centres, names = np.arange(len(views)) + 0.5, [_short(view) for view in views]
        axes.set_xticks(centres, names, rotation=90 if len(views) * max(map(len, names)) > 45 else 0)
        axes.set_yticks(centres, names)
        axes.set(xlabel="Gallery view", ylabel="Probe view", ylim=(len(views), 0))
        axes.spines[:].set_visible(False)

    return _svg(draw)


def distances(profile: DistanceProfile, threshold: float | None) -> str:
    groups = {
        "Same person, another visit": profile.same_person,
        "Same person, same visit": profile.same_visit,
        "Another person": profile.different_person,
    }

    def draw(axes: Axes) -> None:
        for name, counts in groups.items():
            if total := sum(counts):
                axes.stairs(100 * np.array(counts) / total, profile.edges, fill=True, alpha=0.5, label=name)
        if threshold is not None:
            axes.axvline(threshold, color="black", linestyle="--", linewidth=1, label="Threshold")
        axes.set(xlabel="Distance to a person's nearest walk", ylabel="Share (%)")
        axes.figure.legend(loc="outside lower center", ncols=2)

    return _svg(draw)


def error_rates_by_size(calibration: Calibration) -> str:
    sizes = np.array([point.people for point in calibration.points], float)
    rates = {"Missed": "miss_rate", "False match": "false_match_rate", "Wrong person": "wrong_person_rate"}

    def draw(axes: Axes) -> None:
        points = calibration.points
        _lines(axes, {name: (sizes, np.array([getattr(it, key) for it in points])) for name, key in rates.items()})
        axes.axvspan(calibration.people, sizes[-1], color="black", alpha=0.06, linewidth=0)
        axes.set(xscale="log", xlabel="People in the gallery (shaded: estimated)", ylabel="Searches", ylim=(0, 1.02))
        axes.xaxis.set(major_formatter=StrMethodFormatter("{x:,.0f}"), minor_locator=NullLocator())
        axes.yaxis.set_major_formatter(PercentFormatter(1))

    return _svg(draw)


def _lines(axes: Axes, curves: Mapping[str, tuple[Floats, ...]]) -> None:
    # Ten colours, so later lines differ by their dashes.
    lines = [axes.plot(*pair, linestyle=("-", "--", ":")[n // 10 % 3])[0] for n, pair in enumerate(curves.values())]
    axes.grid()
    if len(lines) > 1:
        names = [_short(name) for name in curves]
        axes.figure.legend(
            lines, names, loc="outside lower center", ncols=max(2, min(4, 60 // (max(map(len, names)) + 6)))
        )


def _short(name: str) -> str:
    return name if len(name) <= _LABEL_LENGTH else f"{name[: _LABEL_LENGTH - 1]}…"


def _svg(draw: Callable[[Axes], None]) -> str:
    text = io.StringIO()
    with _STYLE_LOCK, matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(4.6, 3.9), layout="constrained")
        draw(figure.add_subplot())
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return "<svg" + text.getvalue().partition("<svg")[2]
