"""The values that the authors' code gave, and the seeded checkpoints that it gave them for."""

import json

import numpy as np
import torch

from benchmarks.authors import seeded_tensor
from gaitway_models.preprocessing import prepare
from gaitway_models.sequence import Sequence
from tests.support import ROOT

FOLDER = ROOT / "tests" / "data" / "reference"
SHAPES = json.loads((FOLDER / "tensors.json").read_text())
SEQUENCES = ("sequence-30", "sequence-47")
METRICS = {"smplgait": "cosine"}


def seeded_state(network):
    """The necks, which are large and are not imported, hold two classes."""
    shapes = SHAPES[network] | {"BNNecks.fc_bin": [*SHAPES[network]["BNNecks.fc_bin"][:2], 2]}
    return {name: seeded_tensor(name, tuple(shape)) for name, shape in shapes.items()}


def save_checkpoint(state, path):
    torch.save({"model": state, "optimizer": {}, "scheduler": {}, "iteration": 60000}, path)
    return path


def sequence(name):
    return Sequence.load(FOLDER / f"{name}.npz")


def expected(network, name):
    with np.load(FOLDER / "descriptors.npz") as descriptors:
        return descriptors[f"{network}/{name}"]


def in_pytorch(network, sequence, device="cpu"):
    inputs = {
        name: torch.tensor(array[None], device=device) for name, array in prepare(sequence, network.inputs).items()
    }
    with torch.no_grad():
        return network(inputs)[0].cpu().numpy()
