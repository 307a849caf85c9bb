import numpy as np
import pytest
import torch

from gaitway_models.bundle import DEFAULT_BUNDLE, Bundle
from gaitway_models.mirroring import OPPOSITE_LANDMARK
from gaitway_models.networks.starter_contour import FEATURES, Contour
from gaitway_models.networks.starter_pose import joint_places, view_cosines
from gaitway_models.preprocessing import InputSpec, prepare
from gaitway_models.simulation import simulate_sequence
from gaitway_models.training.contrastive import ContrastiveLoss


def test_the_contour_finds_people_across_views_that_swamp_its_raw_features():
    generator = torch.Generator().manual_seed(0)

    def normal(*shape):
        return torch.randn(*shape, generator=generator)

    views = torch.tensor([0, 0, 0.6, -0.6]).repeat(300, 1)
    nuisance = 30 * torch.stack([views, views.abs()], dim=2) @ normal(2, FEATURES)
    features = normal(300, 1, 24) @ normal(24, FEATURES) + nuisance + 5 * normal(300, 4, 4) @ normal(4, FEATURES)

    def rank_1(values):
        side, _, oblique, _ = torch.nn.functional.normalize(values, dim=2).unbind(dim=1)
        return ((oblique @ side.T).argmax(dim=1) == torch.arange(100)).float().mean()

    contour = Contour(32)
    contour.fit(features[:200], views[:200])
    assert rank_1(features[200:]) < 0.3
    assert rank_1(contour(features[200:].flatten(0, 1)).unflatten(0, (100, 4))) > 0.95


@pytest.mark.parametrize("view", [0, 50, 90, -90, -130, 180])
def test_the_shoulders_tell_the_view(view):
    walk = prepare(simulate_sequence(5, 0, view=view), InputSpec(modalities=("keypoints",), mirror=True))
    assert view_cosines(torch.tensor(walk["keypoints"])[None]).item() == pytest.approx(
        np.cos(np.radians(view)), abs=0.2
    )


def test_the_pose_branch_ignores_mixed_up_legs():
    keypoints = torch.tensor(simulate_sequence(5, 0, view=90).keypoints)[None]
    mixed_up = keypoints.clone()
    mixed_up[:, ::3, 23:] = keypoints[:, ::3, OPPOSITE_LANDMARK[23:]]
    torch.testing.assert_close(joint_places(mixed_up), joint_places(keypoints))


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
