"""The reference extractor. BlazePose chooses the walker and the frames, as in the portable one; the rest is redone."""

import sys
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, redirect_stdout
from dataclasses import dataclass
from itertools import compress, islice
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from gaitway_models.extraction.base import MODALITIES, VERSIONS, Box, Extraction, ExtractOptions, Progress
from gaitway_models.extraction.blazepose import BlazePose
from gaitway_models.extraction.body import Body, overlap
from gaitway_models.extraction.clip import Clip, Frame, read_ahead
from gaitway_models.extraction.finding import Finder, visible_box
from gaitway_models.extraction.picture import Crop, Picture
from gaitway_models.extraction.reference import gpu, weights
from gaitway_models.extraction.reference.romp import Romp
from gaitway_models.extraction.reference.sam3 import Sam3Tracker
from gaitway_models.extraction.reference.sam3d_body import Prepared, Sam3dBody
from gaitway_models.extraction.silhouette import mask_box, whole_silhouette
from gaitway_models.extraction.tracking import find_walk
from gaitway_models.extraction.video import open_clip
from gaitway_models.sequence import Sequence

BATCH_FRAMES = 16
_CHOOSING_SHARE = 0.15  # Of the progress.
_FLESH = np.array([-0.06, -0.02, 0.06, 0.02])  # What a body adds to the box of its landmarks, in heights.
_MIN_AGREEMENT = 0.4  # Overlap of the mask's box with the walker's. Under it, the tracker has slipped.


@dataclass(frozen=True)
class _Measured:
    tick: int
    silhouette: NDArray[np.uint8]
    keypoints: NDArray[np.float32]
    smpl: NDArray[np.float32]


class ReferenceExtractor:
    version = VERSIONS["reference"]
    modalities = MODALITIES["reference"]

    def __init__(self, models_dir: Path | None = None, device: str = "cuda") -> None:
        self._device = gpu.claim_gpu(device)
        folder = weights.reference_weights()
        self._pose = BlazePose(models_dir)
        with redirect_stdout(sys.stderr), gpu.inference():  # The makers' code prints as it goes.
            self._tracker = Sam3Tracker(folder / weights.SAM3, self._device)
            self._mhr = Sam3dBody(folder, self._device)
            self._smpl = Romp(folder / weights.ROMP, self._device)
        self._networks = {"SAM 3": self._tracker.network, "SAM 3D Body": self._mhr.network, "ROMP": self._smpl.network}
        for name, network in self._networks.items():
            gpu.require_on(self._device, name, network)

    def extract(
        self, path: Path | Clip, options: ExtractOptions | None = None, progress: Progress | None = None
    ) -> Extraction:
        options, report = options or ExtractOptions(), progress or (lambda share: None)
        clip = open_clip(path, options)
        walk = find_walk(self._pose, clip, options, lambda share: report(share * _CHOOSING_SHARE))

        def walking(frames: Iterable[Frame]) -> Iterator[tuple[Frame, Body]]:
            for done, frame in enumerate(frame for frame in frames if frame.tick in walk.bodies):
                report(_CHOOSING_SHARE + (1 - _CHOOSING_SHARE) * done / len(walk.bodies))
                yield frame, walk.bodies[frame.tick]

        with closing(read_ahead(clip.frames(range(min(walk.bodies), max(walk.bodies) + 1)))) as frames:
            measured, mhr = self._measure(walking(frames), options.silhouette_size, keep_all=False)
        ticks = [frame.tick for frame in measured]
        kept = walk.in_company(ticks)
        quality = walk.quality(list(compress(ticks, kept)))
        report(1.0)
        return Extraction(self._sequence(measured, mhr, walk.fps).take(kept), quality)

    def every_frame(self, pictures: Iterable[Picture], silhouette_size: int = 64) -> Sequence:
        guesses = enumerate(Finder(self._pose).best_guesses(pictures))
        seen = ((Frame(tick, picture), body) for tick, (picture, body) in guesses)
        return self._sequence(*self._measure(seen, silhouette_size, keep_all=True), None)

    def check(self) -> list[str]:
        self.every_frame([Picture.from_rgb(np.full((256, 128, 3), 128, np.uint8))] * BATCH_FRAMES)
        return ["BlazePose runs on the CPU.", *(f"{name} runs on {self._device}." for name in self._networks)]

    def _measure(
        self, seen: Iterable[tuple[Frame, Body]], size: int, keep_all: bool
    ) -> tuple[list[_Measured], list[NDArray[np.float32]]]:
        """No more than one batch of crops is held, however long the clip."""
        measured: list[_Measured] = []
        mhr: list[NDArray[np.float32]] = []
        with redirect_stdout(sys.stderr), gpu.inference(), closing(self._each(seen, size, keep_all)) as stream:
            while batch := list(islice(stream, BATCH_FRAMES)):
                measured += [frame for frame, _ in batch]
                mhr.extend(self._mhr.estimate([prepared for _, prepared in batch]))
        return measured, mhr

    def _each(
        self, seen: Iterable[tuple[Frame, Body]], size: int, keep_all: bool
    ) -> Generator[tuple[_Measured, Prepared]]:
        previous, smpl = None, np.zeros(85, np.float32)
        try:
            for (tick, picture), body in seen:
                if previous != tick - 1:
                    self._tracker.forget()
                previous = tick
                crop, expected = _whereabouts(picture, body)
                mask, box = self._mask(picture, crop, expected)
                silhouette = whole_silhouette(mask, crop, None if keep_all else visible_box(picture), size)
                if not keep_all and (box is None or silhouette is None):
                    continue
                rgb, box = picture.rgb(), box or expected
                found = self._smpl.estimate(_cut(rgb, box))
                if not keep_all and found is None:
                    continue
                smpl = smpl if found is None else found
                silhouette = np.zeros((size, size), np.uint8) if silhouette is None else silhouette
                prepared = self._mhr.prepare(rgb, box, _in_picture(mask, crop, rgb.shape))
                yield _Measured(tick, silhouette, body.keypoints, smpl), prepared
        finally:
            self._tracker.forget()

    def _mask(self, picture: Picture, crop: Crop, expected: Box) -> tuple[NDArray[np.float32], Box | None]:
        """The mask over the crop and, if it is the walker's, its box. A crop gives a small person a fine mask."""
        side = self._tracker.size
        rgb = picture.cut(crop, side)
        x1, y1, x2, y2 = (((np.reshape(expected, (2, 2)) - crop[:2]) / crop.side + 0.5) * side).clip(0, side).flat
        for _ in range(2):
            mask = self._tracker.follow(rgb, (float(x1), float(y1), float(x2), float(y2)))
            if (box := mask_box(mask, crop)) and overlap(box, expected) >= _MIN_AGREEMENT:
                return mask, box
            self._tracker.forget()
        return mask, None

    def _sequence(self, frames: list[_Measured], mhr: list[NDArray[np.float32]], fps: float | None) -> Sequence:
        return Sequence(
            silhouettes=np.array([frame.silhouette for frame in frames]),
            keypoints=np.array([frame.keypoints for frame in frames]),
            smpl=np.array([frame.smpl for frame in frames]),
            mhr=np.array(mhr),
            fps=fps,
            extractor=self.version,
        )


def _whereabouts(picture: Picture, body: Body) -> tuple[Crop, Box]:
    """Where BlazePose sees nobody, as in some frames of a benchmark, the person is taken to fill the picture."""
    if body.presence < 0.5 or body.height < 8:
        return picture.square, (0, 0, picture.width, picture.height)
    x1, y1, x2, y2 = (body.box + _FLESH * body.height).tolist()
    return body.crop, (x1, y1, x2, y2)


def _cut(rgb: NDArray[np.uint8], box: Box) -> NDArray[np.uint8]:
    x1, y1, x2, y2 = np.rint(box + _FLESH * (box[3] - box[1])).clip(0).astype(int)
    part = rgb[y1:y2, x1:x2]
    return part if part.size else rgb


def _in_picture(mask: NDArray[np.float32], crop: Crop, shape: tuple[int, ...]) -> NDArray[np.uint8]:
    step = crop.side / len(mask)
    left, top = (np.array(crop[:2]) - crop.side / 2 + step / 2 - 0.5).tolist()
    placed = cv2.warpAffine(mask, np.array([[step, 0, left], [0, step, top]]), shape[1::-1])
    return np.asarray((placed > 0.5) * np.uint8(255))
