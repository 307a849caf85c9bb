"""Pair extracted pose with a dataset's official silhouettes, frame for frame."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gaitway_models.alignment import Variant, align_mask
from gaitway_models.dataset import SUFFIX
from gaitway_models.errors import GaitwayError
from gaitway_models.extraction.sources import Source, files_in
from gaitway_models.formats.masks import IMAGE_SUFFIXES, as_mask, mask_fault, read_picture
from gaitway_models.formats.opengait import SequenceReader
from gaitway_models.sequence import Sequence


@dataclass(frozen=True)
class Official:
    silhouettes: NDArray[np.uint8]
    frames: NDArray[np.intp]  # The recording's frame for each.

    def paired_with(self, sequence: Sequence) -> Sequence:
        return replace(sequence.take(self.frames), silhouettes=self.silhouettes)


def find_official(tree: Path, source: Source, length: int, size: int, variant: Variant) -> Official:
    """From the same place in another tree: a sequence file, or a folder of mask images or pickles."""
    folder, file = tree / source.name, tree / f"{source.name}{SUFFIX}"
    files = files_in(folder, ()) if folder.is_dir() else []
    if images := [path for path in files if path.suffix.lower() in IMAGE_SUFFIXES]:
        return _from_images(images, source, length, size, variant)
    if not files and not file.is_file():
        raise GaitwayError("bad_dataset", f"{tree} has no silhouettes for {source.name}.")
    silhouettes = (SequenceReader(size, variant).read(files) if files else Sequence.load(file)).silhouettes
    if silhouettes is None:
        raise GaitwayError("bad_dataset", f"{folder if files else file} holds no silhouettes.")
    _check_lengths(len(silhouettes), length)
    return Official(silhouettes, np.arange(length))


def _from_images(images: list[Path], source: Source, length: int, size: int, variant: Variant) -> Official:
    """By name where frames and masks share names, else in order. A frame whose mask is empty is left out."""
    numbers = {path.stem: number for number, path in enumerate(source.files)} if source.kind == "frames" else {}
    if all(path.stem in numbers for path in images):
        paths = {numbers[path.stem]: path for path in images}
    else:
        _check_lengths(len(images), length)
        paths = dict(enumerate(images))
    kept = {}
    faults: list[str] = []
    for number, path in paths.items():
        mask = as_mask(read_picture(path))
        faults += filter(None, [mask_fault(mask)])
        if (aligned := align_mask(mask, size, variant)) is not None:
            kept[number] = aligned
    if not kept or len(faults) > len(paths) / 2:
        raise GaitwayError("bad_dataset", f"{images[0].parent}: {faults[0] if faults else 'every mask is empty'}.")
    return Official(np.array(list(kept.values())), np.array(list(kept)))


def _check_lengths(silhouettes: int, frames: int) -> None:
    if silhouettes != frames:
        detail = f"{silhouettes} official silhouettes cannot be put in step with {frames} frames."
        raise GaitwayError("bad_dataset", f"{detail} Give the raw masks, one for each frame or named like the frames.")
