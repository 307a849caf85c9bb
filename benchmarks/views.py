"""The default model from the front, the side and behind, on simulated people rendered as video and extracted."""

import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.harness import Result, run_stage
from gaitway_models import Model
from gaitway_models.errors import GaitwayError
from gaitway_models.parallel import parallel_map
from gaitway_models.simulation import write_video

FIRST_PERSON = 800_000  # Far from those on whom the default bundle was trained.
VIEWS = {"front": (0, 12), "side": (90, 6), "rear": (180, 12)}  # Degrees around and above; corridor cameras hang high.
OUTFITS = (0, 0, 1)  # Of the enrolled walk and the two probes.
_model = cache(Model)


def _descriptors(person: int) -> np.ndarray:
    """Views x walks x parts x width; NaN for a refused clip."""
    manifest = _model().bundle.manifest
    found = np.full((len(VIEWS), len(OUTFITS), manifest.parts, manifest.width), np.nan, np.float32)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "walk.mp4")
        for number, (view, walk) in enumerate(np.ndindex(found.shape[:2])):
            around, above = list(VIEWS.values())[view]
            write_video(path, person, number, view=around, elevation=above, seconds=3, outfit=OUTFITS[walk], fps=12.5)
            try:
                found[view, walk] = _model().embed(path)
            except GaitwayError:
                continue
    return found


def measure(quick: bool) -> Iterator[Result]:
    """Rank-1 for each pair of views. A refused clip is a miss."""
    people = 4 if quick else 25
    found = np.array(list(parallel_map(_descriptors, range(FIRST_PERSON, FIRST_PERSON + people))))
    refused = np.isnan(found).any(axis=(3, 4))

    def rank_1(gallery: int, probe: int, walk: int) -> float:
        distances = _model().distances(*np.nan_to_num([found[:, probe, walk], found[:, gallery, 0]], nan=1))
        distances[:, refused[:, gallery, 0]] = np.inf
        return 100 * np.mean((distances.argmin(axis=1) == np.arange(people)) & ~refused[:, probe, walk])

    for gallery, enrolled in enumerate(VIEWS):
        scores = (
            f"{name} {rank_1(gallery, at, 1):.0f} / {rank_1(gallery, at, 2):.0f}" for at, name in enumerate(VIEWS)
        )
        work = f"Views: Rank-1 among {people}, same / other clothes, enrolled from the {enrolled}"
        yield Result(work, ", ".join(scores), "", None)
    yield Result(f"Views: refused, of {refused.size} clips", str(refused.sum()), "", None)


if __name__ == "__main__":
    run_stage(measure)
