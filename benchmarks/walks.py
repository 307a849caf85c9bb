"""The walks protocol, through the HTTP API.

The folder holds `PERSON/CONDITION/passN.mp4`. The gallery is `outdoor` passes 1 and 2, and every other pass is a probe.
A refused probe is a miss. The baseline is the nearest mean silhouette, from the previews of the same extractions.
"""

import argparse
import base64
import statistics
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from benchmarks.harness import Result, report
from benchmarks.running import CONSENT, new_study, running_service
from gaitway.api.schemas import Preview
from gaitway.client import Client, ClipError, StudyClient
from gaitway_models.evaluation.open_set import identified
from gaitway_models.mirroring import face_right

WALKS = Path(__file__).parents[2] / "shared" / "walks"
GALLERY = ("outdoor/pass1.mp4", "outdoor/pass2.mp4")
QUICK_PEOPLE = 3
RESAMPLES = 2000
STRANGERS_LET_IN = 0.1
TARGETS = {"Mean Rank-1": 85, "Open-set score": 55}
ACCEPTED_TARGET = 97


@dataclass
class Probe:
    """Its distances are to each person's nearest gallery walk, and empty if it was refused."""

    person: str
    condition: str
    model: dict[str, float] = field(default_factory=dict)
    baseline: dict[str, float] = field(default_factory=dict)


def measure(quick: bool, walks: Path = WALKS, url: str | None = None, model: Path | None = None) -> Iterator[Result]:
    clips = sorted(walks.glob("*/*/pass*.mp4"))
    if not clips:
        yield Result("The walks protocol", f"not run: {walks} holds no PERSON/CONDITION/passN.mp4", "", None)
        return
    people = sorted({clip.parts[-3] for clip in clips})[: QUICK_PEOPLE if quick else None]
    if quick:
        clips = [clip for clip in clips if clip.parts[-3] in people and (_in_gallery(clip) or clip.stem == "pass3")]
    with ExitStack() as stack:
        client = stack.enter_context(Client(url)) if url else stack.enter_context(running_service(model=model)).client
        study = new_study(client, people)
        stack.callback(study.delete)
        probes, seconds, refusals = _run(study, clips)

    ours, baseline = (_scores(probes, side) for side in ("model", "baseline"))
    counts = Counter(probe.condition for probe in probes)
    for name, values in ours.items():
        work = f"Rank-1, {name}, {counts[name]} probes" if name in counts else f"{name}, {len(people)} people"
        judged = name in TARGETS and not quick
        yield Result(
            f"Walks: {work}",
            f"{_with_interval(values)} against the mean silhouette's {_with_interval(baseline[name])}",
            f"{TARGETS[name]}" if judged else "",
            bool(values[0] >= TARGETS[name]) if judged else None,
        )
    accepted = 100 * len(seconds) / len(clips)
    refused = "".join(f"; {count} {code}" for code, count in refusals.items())
    work = f"Walks: accepted, of {len(clips)} clips"
    yield Result(work, f"{accepted:.1f}%{refused}", f"{ACCEPTED_TARGET}%", accepted >= ACCEPTED_TARGET)
    timing = f"median {statistics.median(seconds):.2f} s, mean {statistics.mean(seconds):.2f} s"
    yield Result("Walks: from upload to result, one clip at a time", timing, "", None)


def _in_gallery(clip: Path) -> bool:
    return "/".join(clip.parts[-2:]) in GALLERY


def _run(study: StudyClient, clips: list[Path]) -> tuple[list[Probe], list[float], Counter[str]]:
    """The probes, each accepted clip's seconds, and the refusals' codes."""
    probes, seconds, refusals = [], [], Counter[str]()
    gallery: dict[str, list[np.ndarray]] = {}
    for clip in sorted(clips, key=_in_gallery, reverse=True):
        person, condition = clip.parts[-3:-1]
        started = time.perf_counter()
        try:
            if _in_gallery(clip):
                enrollment = study.enroll(person, clip).enrollment
                seconds.append(time.perf_counter() - started)
                gallery.setdefault(person, []).append(_mean_silhouette(study.enrollment_preview(enrollment)))
                continue
            probes.append(probe := Probe(person, condition))
            search = study.submit_search(clip, consent=CONSENT, top_k=len(gallery), wait=60)
            probe.model = {candidate.participant: candidate.distance for candidate in search.wait().candidates}
            seconds.append(time.perf_counter() - started)
            mean = _mean_silhouette(study.probe_preview(search.id))
            probe.baseline = {name: np.linalg.norm(means - mean, axis=1).min() for name, means in gallery.items()}
        except ClipError as error:
            refusals[error.code] += 1
    return probes, seconds, refusals


def _mean_silhouette(preview: Preview) -> np.ndarray:
    """Turned to face one way, as the default model's input is."""
    bits, points = (np.frombuffer(base64.b64decode(it), np.uint8) for it in (preview.silhouettes, preview.keypoints))
    frames = {"silhouettes": np.unpackbits(bits).reshape(-1, 64, 64), "keypoints": points.reshape(-1, 33, 3) * 1.0}
    return face_right(frames)["silhouettes"].mean(axis=0).ravel()


def _scores(probes: list[Probe], side: str) -> dict[str, np.ndarray]:
    """In percent: first as measured, then for each resample of the people, who bring all their probes."""
    distances = [(probe.person, getattr(probe, side)) for probe in probes]
    own = np.array([to.get(person, np.inf) for person, to in distances])
    other = np.array([min((to[name] for name in to.keys() - {person}), default=np.inf) for person, to in distances])
    people, person = np.unique([probe.person for probe in probes], return_inverse=True)
    draws = np.random.default_rng(0).multinomial(len(people), np.full(len(people), 1 / len(people)), RESAMPLES)
    taken = np.vstack([np.ones(len(people), int), draws])[:, person]
    conditions = np.array([probe.condition for probe in probes])
    with np.errstate(invalid="ignore"):  # A resample may hold nobody who walked in some condition.
        scores = {
            str(name): 100 * (taken @ (chosen & (own < other))) / (taken @ chosen)
            for name in np.unique(conditions)
            for chosen in [conditions == name]
        }
    return scores | {
        "Mean Rank-1": np.mean(list(scores.values()), axis=0),
        "Open-set score": 100 * identified(own, other, taken, STRANGERS_LET_IN) / taken.sum(axis=1),
    }


def _with_interval(values: np.ndarray) -> str:
    low, high = np.nanpercentile(values[1:], [2.5, 97.5])
    return f"{values[0]:.1f} ({low:.0f} to {high:.0f})"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--walks", type=Path, default=WALKS, help="the folder of recordings")
    parser.add_argument("--quick", action="store_true", help=f"{QUICK_PEOPLE} people, one probe in each condition")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--url", help="a running service, with an admin's GAITWAY_KEY; by default one is started")
    where.add_argument("--model", type=Path, help="the bundle for the service that is started")
    report(measure(**vars(parser.parse_args())))
