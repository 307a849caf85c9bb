"""A network's accuracy on people who were kept out of training."""

from collections.abc import Sequence

import numpy as np
import torch

from gaitway_models.dataset import Entry
from gaitway_models.networks.base import GaitNetwork
from gaitway_models.preprocessing import prepare


def held_out_accuracy(network: GaitNetwork, entries: Sequence[Entry], device: torch.device) -> dict[str, float]:
    """Each person's first sequence is in the gallery, and the others are probes. Percent."""
    if not entries:
        return {}
    descriptors = np.stack([_describe(network, entry, device) for entry in entries])
    subjects = np.array([entry.subject for entry in entries])
    gallery = np.zeros(len(entries), bool)
    gallery[np.unique(subjects, return_index=True)[1]] = True
    nearest = network.distance.matrix(descriptors[~gallery], descriptors[gallery]).argmin(axis=1)
    rank_1 = 100 * float(np.mean(subjects[gallery][nearest] == subjects[~gallery]))
    return {f"Rank-1 among {gallery.sum()} held-out people": round(rank_1, 2)}


@torch.no_grad()
def _describe(network: GaitNetwork, entry: Entry, device: torch.device) -> np.ndarray:
    sequence = entry.load()
    with entry.named_in_errors():
        inputs = prepare(sequence, network.inputs)
    descriptor = network({name: torch.from_numpy(array)[None].to(device) for name, array in inputs.items()})
    return np.asarray(descriptor[0].cpu())
