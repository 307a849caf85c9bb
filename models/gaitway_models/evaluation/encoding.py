"""A dataset's descriptors, by the serving runtime."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from gaitway_models.dataset import Entry
from gaitway_models.evaluation.labelled import DescriptorSet, Labels
from gaitway_models.preprocessing import prepare
from gaitway_models.runtime import Encoder
from gaitway_models.runtime.pieces import Prepared

BATCH = 16


def labels_of(entries: Sequence[Entry]) -> Labels:
    return Labels.of((entry.subject, entry.condition, entry.view) for entry in entries)


def encode_entries(
    encoder: Encoder, entries: Sequence[Entry], advance: Callable[[int], object] = lambda _: None
) -> DescriptorSet:
    """`advance` is told how many more are done. The next batch is read while one is being encoded."""
    manifest = encoder.bundle.manifest

    def read(start: int) -> list[Prepared]:
        clips: list[Prepared] = []
        for entry in entries[start : start + BATCH]:
            sequence = entry.load()
            with entry.named_in_errors():
                clips.append(prepare(sequence, manifest.inputs))
        return clips

    descriptors = np.empty((len(entries), manifest.parts, manifest.width), np.float32)
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(read, 0)
        for start in range(0, len(entries), BATCH):
            clips, coming = coming.result(), reader.submit(read, start + BATCH)
            descriptors[start : start + BATCH] = encoder.encode_prepared(clips)
            advance(len(clips))
    bundle = encoder.bundle.id
    return DescriptorSet(descriptors, labels_of(entries), manifest.distance, bundle, manifest.training_subjects)
