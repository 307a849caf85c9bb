import numpy as np
import torch

from gaitway_models.bundle import DEFAULT_BUNDLE, Bundle
from gaitway_models.networks.starter_whitening import Whitening
from gaitway_models.training.contrastive import ContrastiveLoss


def test_whitening_makes_a_small_steady_difference_outweigh_a_large_unsteady_one():
    generator = torch.Generator().manual_seed(0)
    labels = torch.arange(200).repeat_interleave(4)
    own = torch.randn(200, 1, 8, generator=generator)[labels]
    parts = 5 + own + torch.randn(800, 1, 8, generator=generator) * torch.tensor([10.0] * 2 + [0.1] * 6)

    def rank_1(values):
        return (torch.cdist(values[1::4, 0], values[::4, 0]).argmin(dim=1) == torch.arange(200)).float().mean()

    whitening = Whitening(1, 8, 8)
    whitening.fit(parts, labels, shrinkage=0.001)
    assert rank_1(parts) < 0.2
    assert rank_1(whitening(parts)) > 0.95


def test_the_contrastive_loss_follows_its_formula():
    descriptors = torch.randn(6, 2, 5, generator=torch.Generator().manual_seed(0))
    labels = [0, 1, 0, 2, 1, 2]
    unit = torch.nn.functional.normalize(descriptors[:, 1], dim=1).numpy()
    weights = np.exp(unit @ unit.T / 0.2)
    pairs = [(a, b) for a in range(6) for b in range(6) if a != b and labels[a] == labels[b]]
    others = [weights[a, np.not_equal(labels, labels[a])].sum() for a in range(6)]
    expected = np.mean([-np.log(weights[a, b] / (weights[a, b] + others[a])) for a, b in pairs])
    loss = ContrastiveLoss(2, 5, 3, temperature=0.2, skip_parts=1)(descriptors, torch.tensor(labels))
    np.testing.assert_allclose(loss, 2 * expected, rtol=1e-5)  # The one part, and the mean of the parts.


def test_the_default_bundle_is_small_and_trained_on_simulation_alone():
    assert sum(file.stat().st_size for file in DEFAULT_BUNDLE.iterdir()) <= 10**7
    subjects = Bundle.open(DEFAULT_BUNDLE).manifest.training_subjects
    assert subjects
    assert all(subject.startswith("sim") for subject in subjects)
