"""The portable extractor: BlazePose and inverse kinematics, on any processor."""

from collections.abc import Iterable
from itertools import compress
from pathlib import Path

import numpy as np

from gaitway_models.extraction.base import MODALITIES, VERSIONS, Extraction, ExtractOptions, Progress
from gaitway_models.extraction.blazepose import BlazePose
from gaitway_models.extraction.body import Body
from gaitway_models.extraction.clip import Clip
from gaitway_models.extraction.finding import Finder
from gaitway_models.extraction.kinematics import inverse_kinematics
from gaitway_models.extraction.picture import Crop, Picture
from gaitway_models.extraction.tracking import find_walk
from gaitway_models.extraction.video import open_clip
from gaitway_models.sequence import Sequence


class PortableExtractor:
    version = VERSIONS["portable"]
    modalities = MODALITIES["portable"]

    def __init__(self, models_dir: Path | None = None) -> None:
        self._pose = BlazePose(models_dir)

    def extract(
        self, path: Path | Clip, options: ExtractOptions | None = None, progress: Progress | None = None
    ) -> Extraction:
        options = options or ExtractOptions()
        walk = find_walk(self._pose, open_clip(path, options), options, progress, options.silhouette_size)
        ticks = [tick for tick, body in walk.bodies.items() if body.silhouette and body.silhouette.result() is not None]
        ticks = list(compress(ticks, walk.in_company(ticks)))
        quality = walk.quality(ticks)
        sequence = self._sequence([walk.bodies[tick] for tick in ticks], options.silhouette_size, walk.fps)
        if progress:
            progress(1.0)
        return Extraction(sequence, quality)

    def every_frame(self, pictures: Iterable[Picture], silhouette_size: int = 64) -> Sequence:
        bodies: list[Body] = []
        for _, body in Finder(self._pose).best_guesses(pictures):
            body.silhouette = self._pose.silhouette(silhouette_size)
            bodies.append(body)
        return self._sequence(bodies, silhouette_size, None)

    def check(self) -> list[str]:
        picture, crop = Picture.from_rgb(np.full((64, 64, 3), 128, np.uint8)), Crop(32, 32, 64)
        self._pose.detect(picture, crop)
        self.every_frame([picture])
        return ["BlazePose runs on the CPU, through LiteRT."]

    def _sequence(self, bodies: list[Body], size: int, fps: float | None) -> Sequence:
        drawn = (body.silhouette and body.silhouette.result() for body in bodies)
        return Sequence(
            silhouettes=np.array([np.zeros((size, size), np.uint8) if each is None else each for each in drawn]),
            keypoints=np.array([body.keypoints for body in bodies]),
            mhr=inverse_kinematics(np.array([body.world for body in bodies])),
            fps=fps,
            extractor=self.version,
        )
