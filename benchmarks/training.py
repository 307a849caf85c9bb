"""Training: a step of full-width MHRGait++ against the authors' form, and the loader alone.

Where there is a GPU, the step is timed on it, at the papers' batch of 8 x 16.
"""

import itertools
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks import authors
from benchmarks.harness import Result, run_stage, side_by_side
from gaitway_models.dataset import write_entry
from gaitway_models.networks.registry import build_network
from gaitway_models.preprocessing import InputSpec
from gaitway_models.simulation import simulate_sequence
from gaitway_models.training.batches import Batches
from gaitway_models.training.learner import Learner
from gaitway_models.training.machine import Machine
from gaitway_models.training.pack import open_pack
from gaitway_models.training.recipe import load_recipe

CLASSES, PARTS, WIDTH = 100, 18, 256


class AuthorsTraining(nn.Module):
    """The plain network with the losses as they are specified; on a GPU, in float16 with a loss scale."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.network = authors.MHRGaitPlusPlus()
        self.norm = nn.BatchNorm1d(PARTS * WIDTH)
        self.classes = nn.Parameter(nn.init.xavier_uniform_(torch.empty(PARTS, WIDTH, CLASSES)))
        self.to(device)
        self.optimiser = torch.optim.SGD(self.parameters(), lr=0.1, momentum=0.9, weight_decay=5e-4)
        self.scaler = torch.amp.GradScaler(enabled=device.type == "cuda")

    def learn(self, inputs: dict[str, Tensor], labels: Tensor) -> None:
        with torch.autocast(labels.device.type, torch.float16, enabled=self.scaler.is_enabled()):
            descriptors = self.network(**inputs)
        parts, same = descriptors.float().transpose(0, 1), labels[:, None] == labels
        distances = torch.cdist(parts, parts)
        positive, negative = (distances[:, pairs].view(PARTS, len(labels), -1) for pairs in (same, ~same))
        terms = (positive[..., None] - negative[:, :, None] + 0.2).relu().flatten(1)
        triplet = (terms.sum(1) / (terms > 0).sum(1).clamp(min=1)).mean()
        necks = self.norm(descriptors.float().flatten(1)).view_as(descriptors).transpose(0, 1)
        logits = 16 * functional.normalize(necks, dim=2) @ functional.normalize(self.classes, dim=1)
        loss = triplet + functional.cross_entropy(logits.flatten(0, 1), labels.repeat(PARTS), label_smoothing=0.1)
        self.optimiser.zero_grad()
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.scaler.get_scale()  # Whether the step counts.


def step(people: int, sequences: int, frames: int, *settings: str) -> Iterator[Result]:
    """Ours as the recipe runs by default and, on a CPU whose default is bfloat16, in float32 as well."""
    shape = [f"batch.people={people}", f"batch.sequences={sequences}", *settings]
    recipe = load_recipe("mhrgaitpp", shape)
    machine = Machine.choose(recipe.run)
    on_gpu = machine.device.type == "cuda"
    machines = [machine] if on_gpu else list(dict.fromkeys([machine, replace(machine, precision="float32")]))
    sides = [AuthorsTraining(machine.device)]
    sides += [Learner(build_network("mhrgaitpp", {}), CLASSES, recipe, each) for each in machines]
    with machine.device:
        silhouettes = (torch.rand(recipe.batch.size, frames, 64, 44) > 0.7).float()
        inputs = {"silhouettes": silhouettes, "mhr": torch.randn(recipe.batch.size, frames, 389)}
        labels = torch.arange(people).repeat(sequences)
    steps = 5 if on_gpu else 1

    def run(learn: Callable[[dict[str, Tensor], Tensor], object]) -> None:
        for _ in range(steps):
            learn(inputs, labels)
        if on_gpu:
            torch.cuda.synchronize()

    theirs, *ours = side_by_side(*(partial(run, side.learn) for side in sides), repeats=3 if on_gpu else 2)
    where = torch.cuda.get_device_name() if on_gpu else f"{torch.get_num_threads()} thread(s)"
    for each, seconds in zip(machines, ours, strict=True):
        work = f"Training step, MHRGait++, {people} x {sequences} x {frames} frames, {where}"
        note = f"{each.precision} against {'float16' if on_gpu else 'float32'}"
        yield Result.ratio(work, seconds / steps, theirs / steps, 1.5, ", ".join([note, *settings]))


def loader(people: int) -> Iterator[Result]:
    """In one process, with the conversion to float32 that a GPU would take over."""
    walks = [simulate_sequence(person, 0, frames=100) for person in range(4)]
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as folder:
        written = [write_entry(folder, "person", "walk", str(n), walk) for n, walk in enumerate(walks)]
        entries = list(itertools.islice(itertools.cycle(written), 16 * people))
        pack = open_pack(entries, InputSpec(modalities=("silhouettes", "mhr")), Path(folder, ".packs"))
        places = np.arange(len(entries)).reshape(people, 16)
        for name, target in (("mhrgait", 10), ("mhrgaitpp", None)):
            recipe = load_recipe(name)
            batches = Batches(pack, list(places), recipe.batch, recipe.augment, 0, range(recipe.batch.size))
            start = time.process_time()
            count = sum(1 for _ in itertools.islice(batches.stream(0, torch.device("cpu"), 0), 40))
            rate = count / (time.process_time() - start)
            work = f"Loader, 128 x 30 frames from {len(entries):,} sequences, {'plain' if target else 'augmented'}"
            yield Result(work, f"{rate:.0f} batches a second per core", str(target or ""), target and rate >= target)
        pack.close()
    torch.set_num_threads(threads)


def measure(quick: bool) -> Iterator[Result]:
    """A training step against the authors' form, and the loader alone."""
    if torch.cuda.is_available():
        yield from step(8, 16, 30)
        if not quick:
            yield from step(8, 16, 30, "run.compile=true")
        return
    yield from step(2, 2, 8)
    if not quick:
        yield from step(4, 2, 30)
    yield from loader(8 if quick else 100)


if __name__ == "__main__":
    run_stage(measure)
