"""Tiny seeded bundles and sequences, for any test that needs a model."""

import numpy as np
import torch

from gaitway_models.networks.export import write_bundle
from gaitway_models.networks.registry import build_network
from gaitway_models.sequence import Sequence

TINY = {
    "mhrgait": {"hidden": 16, "depth": 1, "width": 16},
    "mhrgaitpp": {"channels": [4, 4, 8, 8], "hidden": 16, "depth": 1, "width": 16},
    "deepgaitv2": {"channels": [4, 4, 8, 8], "width": 16},
    "smplgait": {"channels": [4, 4, 8], "hidden": [8, 8], "width": 16},
}
VARIANTS = [
    *((name, {}) for name in TINY),
    *(("mhrgait", {"encoder": encoder}) for encoder in ("mlp", "ungrouped", "graph")),
    ("mhrgaitpp", {"hands": False, "encoder": "graph", "blocks": [2, 2, 3, 1], "strips": 4, "mirror": True}),
    ("deepgaitv2", {"silhouette_size": 128}),
    ("smplgait", {"silhouette_size": 128}),
    ("smplgait", {"smpl": False}),
]


def random_sequence(seed=0, frames=12, size=64, **fields):
    """Noise in all four modalities."""
    rng = np.random.default_rng(seed)
    blocks = rng.integers(0, 256, (frames, 8, 8), dtype=np.uint8)
    return Sequence(
        silhouettes=blocks.repeat(size // 8, axis=1).repeat(size // 8, axis=2),
        mhr=rng.normal(size=(frames, 389)).astype(np.float32),
        smpl=rng.normal(size=(frames, 85)).astype(np.float32),
        keypoints=rng.uniform(0, 1, (frames, 33, 3)).astype(np.float32),
        **fields,
    )


def tiny_network(name="mhrgaitpp", seed=0, **config):
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(seed)
        network = build_network(name, TINY.get(name, {}) | config)
        for parameter in network.parameters():  # Wake the branches that start at zero.
            if not parameter.any():
                parameter.normal_(0, 0.1)
    return network.eval()


def tiny_bundle(out, name="mhrgaitpp", seed=0, *, terms="For tests.", training_subjects=(), **config):
    """Write an untrained bundle at `out`. `config` takes the network's keys, such as `pose_source`, `fps`, `metric`."""
    network = tiny_network(name, seed, **config)
    check = [random_sequence(size=network.inputs.silhouette_size)]
    config = TINY.get(name, {}) | config
    return write_bundle(network, name, config, out, terms=terms, training_subjects=training_subjects, check=check)
