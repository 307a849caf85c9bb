"""The reference files, and descriptors of made-up people."""

import numpy as np

from gaitway_models.descriptor import Distance
from gaitway_models.evaluation.labelled import DescriptorSet, Labels
from gaitway_models.evaluation.protocols import plan_for
from gaitway_models.evaluation.scoring import evaluate
from tests.support import ROOT

REFERENCE = ROOT / "tests/data/reference/evaluation"


def reference(protocol):
    partition = REFERENCE / f"{protocol}-partition.json"
    return DescriptorSet.load(REFERENCE / f"{protocol}.npz"), partition if partition.exists() else None


def run(protocol, data, partition=None):
    return evaluate(plan_for(protocol, data.labels, partition), data.descriptors, data.distance)


def population(seed, people, visits=2, walks=2, visit_spread=0.5, width=16):
    """The condition is the visit. A visit moves a descriptor further than a walk does."""
    random = np.random.default_rng(seed)
    values = (
        random.normal(size=(people, 1, 1, width)) * random.lognormal(0, 0.15, (people, 1, 1, 1))
        + visit_spread * random.normal(size=(people, visits, 1, width))
        + 0.2 * random.normal(size=(people, visits, walks, width))
    )
    names = ((f"{person:03}", f"day{visit}", f"walk{walk}") for person, visit, walk in np.ndindex(values.shape[:3]))
    descriptors = values.reshape(-1, 2, width // 2).astype(np.float32)
    return DescriptorSet(descriptors, Labels.of(names), Distance.equal("euclidean", 2))
