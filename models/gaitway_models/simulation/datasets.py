"""Whole datasets of simulated people, made in parallel."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Literal

import numpy as np

from gaitway_models.dataset import entry_path, write_entry
from gaitway_models.errors import needs_extra
from gaitway_models.extraction.kinematics import inverse_kinematics
from gaitway_models.extraction.model_files import LANDMARKER, pose_models
from gaitway_models.parallel import parallel_map, use_one_thread
from gaitway_models.sequence import Sequence
from gaitway_models.simulation.observing import LandmarkNetwork, observe_by_extractor
from gaitway_models.simulation.scene import Camera, Scene
from gaitway_models.simulation.sequences import exact_sequence
from gaitway_models.simulation.video import write_video

Kind = Literal["exact", "extracted", "video"]


@dataclass(frozen=True)
class Plan:
    kind: Kind = "exact"
    walks: int = 6
    outfits: int = 3  # The first is worn on every walk that the others, with one walk each, leave over.
    frames: int = 30
    fps: float = 25
    views: tuple[float, ...] = ()  # Taken in turn; without them, every camera is drawn at random.
    mhr: bool = True
    device: str = "cpu"

    def outfit(self, walk: int) -> int:
        return max(0, walk - self.walks + min(self.outfits, self.walks))

    def camera(self, walk: int) -> Camera | None:
        return Camera(self.views[walk % len(self.views)]) if self.views else None

    def names(self, person: int, walk: int) -> tuple[str, str, str]:
        return f"sim{person:06d}", f"outfit{self.outfit(walk)}", f"walk{walk:02d}"


def simulate_dataset(out: Path, people: range, plan: Plan, workers: int | None = None) -> Iterator[int]:
    """Write the dataset; for each person, yield the number of walks written."""
    if plan.kind == "extracted":
        pose_models()  # Fetch once, before the workers need it.
    return parallel_map(partial(_write_person, out, plan), people, workers)


def _write_person(out: Path, plan: Plan, person: int) -> int:
    use_one_thread()
    if plan.kind == "video":
        return _write_videos(out, plan, person)
    seen = {walk: sequence for walk, sequence in enumerate(_sequences(plan, person)) if sequence is not None}
    for walk, sequence in seen.items():
        write_entry(out, *plan.names(person, walk), sequence)
    return len(seen)


def _write_videos(out: Path, plan: Plan, person: int) -> int:
    for walk in range(plan.walks):
        path = entry_path(out, *plan.names(person, walk)).with_suffix(".mp4")
        path.parent.mkdir(parents=True, exist_ok=True)
        camera = plan.camera(walk) or Camera.draw(np.random.default_rng([person, 4, walk]))
        write_video(
            path,
            person,
            walk,
            view=camera.view,
            elevation=camera.elevation,
            outfit=plan.outfit(walk),
            seconds=plan.frames / plan.fps,
            fps=plan.fps,
        )
    return plan.walks


def _sequences(plan: Plan, person: int) -> list[Sequence | None]:
    seconds = np.arange(plan.frames) / plan.fps
    scenes = [Scene.stage(person, walk, plan.outfit(walk), seconds, plan.camera(walk)) for walk in range(plan.walks)]
    if plan.kind == "exact":
        return [exact_sequence(scene, plan.fps) for scene in scenes]
    return [
        seen
        and Sequence(
            seen.silhouettes,
            inverse_kinematics(seen.world) if plan.mhr else None,
            None,
            seen.keypoints,
            plan.fps,
            "portable",
        )
        for seen in observe_by_extractor(scenes, _landmark_network(plan.device))
    ]


@cache
def _landmark_network(device: str) -> LandmarkNetwork:
    with needs_extra("train"):
        import torch

        from gaitway_models.simulation.batched_landmarks import BatchedLandmarks
    torch.set_num_threads(1)
    return BatchedLandmarks(pose_models() / LANDMARKER, device)
