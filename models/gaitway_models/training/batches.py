"""Batches of P people x K sequences.

A batch depends on the seed and its number alone. So a resumed run needs no sampler state, and the batches are the
same however many processes and loader workers share them.
"""

import itertools
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from gaitway_models.parallel import use_one_thread
from gaitway_models.preprocessing import as_inputs
from gaitway_models.training.augmentation import augment
from gaitway_models.training.pack import Pack
from gaitway_models.training.recipe import Augment, Batch

Labelled = tuple[dict[str, Tensor], Tensor]


def choose_sequences(
    people: Sequence[NDArray[np.intp]], shape: Batch, rng: np.random.Generator
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Sequences and their labels, shuffled. `people[label]` lists that person's sequences."""
    labels, count = rng.choice(len(people), shape.people, replace=False), shape.sequences
    sequences = np.concatenate([rng.choice(people[one], count, replace=len(people[one]) < count) for one in labels])
    order = rng.permutation(shape.size)
    return sequences[order], labels.repeat(count)[order]


def choose_frames(length: int, shape: Batch, rng: np.random.Generator) -> NDArray[np.intp]:
    if not shape.ordered:
        return rng.choice(length, shape.frames, replace=length < shape.frames)
    window = shape.frames + shape.skip
    repeated = length * -(-window // length)  # A short sequence is repeated until the window fits.
    start = rng.integers(repeated - window + 1)
    return np.asarray((start + np.sort(rng.permutation(window)[: shape.frames])) % length)


@dataclass(frozen=True, eq=False)
class Batches(Dataset[Labelled]):
    """Item `n` is this process's rows of batch `n`, with uncut 8-bit silhouettes, and the whole batch's labels."""

    pack: Pack
    people: Sequence[NDArray[np.intp]]
    shape: Batch
    chances: Augment
    seed: int
    rows: range

    def __getitem__(self, number: int) -> Labelled:
        sequences, labels = choose_sequences(self.people, self.shape, self._rng(number))
        arrays = {name: self._empty(name) for name in self.pack.frame.names or ()}
        for place, row in enumerate(self.rows):
            rng, sequence = self._rng(number, row), sequences[row]
            records = self.pack.read(sequence, choose_frames(int(self.pack.lengths[sequence]), self.shape, rng))
            for name, array in arrays.items():
                array[place] = records[name]
            if "silhouettes" in arrays:
                augment(arrays["silhouettes"][place], self.chances, rng)
        return {name: torch.from_numpy(array) for name, array in arrays.items()}, torch.from_numpy(labels)

    def _rng(self, *place: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=place))

    def _empty(self, name: str) -> NDArray[Any]:
        return np.empty((len(self.rows), self.shape.frames), self.pack.frame[name])

    def stream(self, first: int, device: torch.device, workers: int) -> Generator[Labelled, None, None]:
        """Endless batches from number `first`, on the device and ready for a network."""
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=cast(Any, itertools.count(first)),
            num_workers=workers,
            pin_memory=device.type == "cuda",
            worker_init_fn=_start_worker,
        )
        for inputs, labels in loader:
            # A GPU is sent bytes and scales them itself. On a CPU, NumPy does that with one copy fewer than PyTorch.
            raw: Any = {
                name: x.numpy() if device.type == "cpu" else x.to(device, non_blocking=True)
                for name, x in inputs.items()
            }
            yield {name: torch.as_tensor(x) for name, x in as_inputs(raw).items()}, labels.to(device, non_blocking=True)


def _start_worker(_number: int) -> None:
    use_one_thread()
