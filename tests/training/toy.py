"""A dataset and recipes small enough to train on in a moment."""

import json

import numpy as np

from gaitway_models.dataset import write_entry
from gaitway_models.sequence import Sequence
from gaitway_models.training.recipe import load_recipe
from tests.networks.bundles import TINY


def toy_sequence(person, walk, frames=12, **fields):
    """A person's own pattern, plus noise for each frame."""
    own, noise = np.random.default_rng(person), np.random.default_rng([person, walk])

    def values(*shape):
        return (own.normal(size=shape) + noise.normal(size=(frames, *shape))).astype(np.float32)

    silhouettes = np.uint8(255) * (values(8, 8) > 0).repeat(8, axis=1).repeat(8, axis=2)
    return Sequence(silhouettes=silhouettes, mhr=values(389), smpl=values(85), keypoints=values(33, 3), **fields)


def write_toy_dataset(root, people=range(6), walks=3, **fields):
    for person in people:
        for walk in range(walks):
            write_entry(root, f"{person:03}", f"walk{walk}", "090", toy_sequence(person, walk, 10 + walk, **fields))
    return root


def small(network):
    """Overrides that shrink a recipe for this network."""
    options = [f"network.options.{key}={json.dumps(value)}" for key, value in TINY.get(network, {}).items()]
    return [
        *options,
        "batch.people=3",
        "batch.sequences=2",
        "batch.frames=4",
        "run.device=cpu",
        "run.precision=float32",
    ]


def small_recipe(name, *overrides, steps=3):
    return load_recipe(name, [*small(name.partition("-")[0]), *overrides], steps)


def as_flags(overrides):
    return [word for override in overrides for word in ("--set", override)]
