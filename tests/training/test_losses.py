import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gaitway_models.training.losses import CrossEntropyLoss, Objective, TripletLoss
from gaitway_models.training.recipe import CrossEntropy, Losses, Triplet
from tests.support import ROOT

REFERENCE = {name: torch.tensor(array) for name, array in np.load(ROOT / "tests/data/reference/losses.npz").items()}


def plain_triplet(descriptors, labels):
    distances = (descriptors[:, None] - descriptors).norm(dim=-1)  # N x N x parts
    same = labels[:, None] == labels
    terms = (distances[:, :, None] + 0.2 - distances[:, None])[same[:, :, None] & ~same[:, None]].relu()
    return (terms.sum(0) / (terms > 0).sum(0).clamp(min=1)).mean()


def test_triplet_matches_the_authors():
    loss = TripletLoss(Triplet(), int((REFERENCE["labels"] == REFERENCE["labels"][0]).sum()))
    made = loss.by_part(REFERENCE["embeddings"], REFERENCE["labels"])
    torch.testing.assert_close(made, REFERENCE["triplet_per_part"], atol=1e-3, rtol=0)


def test_cross_entropy_matches_the_authors():
    made = CrossEntropyLoss(CrossEntropy(), 1, 1, 1).from_cosines(
        REFERENCE["logits"].transpose(0, 1), REFERENCE["labels"]
    )
    assert float(made) == pytest.approx(float(REFERENCE["cross_entropy"]), abs=1e-3)


@given(seed=st.integers(0, 1000), people=st.integers(2, 5), each=st.integers(1, 4), scale=st.sampled_from([0.1, 3]))
def test_triplet_and_its_gradient_equal_the_sum_over_all_triplets(seed, people, each, scale):
    torch.manual_seed(seed)
    labels = torch.arange(people).repeat(each)[torch.randperm(people * each)]
    descriptors = (scale * torch.randn(len(labels), 3, 5, dtype=torch.float64)).requires_grad_()
    ours, plain = TripletLoss(Triplet(), each)(descriptors, labels), plain_triplet(descriptors, labels)
    torch.testing.assert_close(ours, plain, atol=1e-5, rtol=0)
    torch.testing.assert_close(*(torch.autograd.grad(loss, descriptors) for loss in (ours, plain)))


def test_triplet_is_finite_at_zero_distance_and_zero_when_people_are_apart():
    loss, labels = TripletLoss(Triplet(), 2), torch.tensor([0, 0, 1, 1])
    alike = torch.ones(4, 2, 3, requires_grad=True)
    assert loss(alike, labels).item() == pytest.approx(0.2)
    assert torch.autograd.grad(loss(alike, labels), alike)[0].isfinite().all()
    assert loss(alike * labels[:, None, None], labels) == 0


def test_triplet_on_normalised_parts_ignores_their_lengths():
    loss, labels = TripletLoss(Triplet(normalise=True), 2), torch.tensor([0, 1, 0, 1])
    descriptors = torch.randn(4, 2, 3, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(loss(descriptors * torch.arange(1, 9).view(4, 2, 1), labels), loss(descriptors, labels))


def test_the_necks_have_the_authors_size_and_starting_values_and_take_cosines():
    torch.manual_seed(0)
    necks = CrossEntropyLoss(CrossEntropy(), 18, 256, 100)
    assert sum(weight.numel() for weight in necks.parameters()) == 11_203_274 - 10_733_258
    assert necks.classes.abs().max().item() == pytest.approx((6 / (100 * (256 + 18))) ** 0.5, rel=1e-3)
    assert necks.norm.weight.std().item() == pytest.approx(0.02, rel=0.1)
    descriptors, labels = torch.randn(4, 18, 256), torch.arange(4)
    normed = necks.norm(descriptors.flatten(1)).view(4, 18, 256, 1)
    cosines = torch.cosine_similarity(normed, necks.classes, dim=2).transpose(0, 1)
    torch.testing.assert_close(necks(descriptors, labels), necks.from_cosines(cosines, labels))


def test_losses_are_weighted_and_one_of_no_weight_is_not_built():
    descriptors, labels = torch.randn(4, 2, 3), torch.tensor([0, 0, 1, 1])
    both = Objective(Losses(cross_entropy={"weight": 0.1}), 2, 3, 2, 2)(descriptors, labels)
    torch.testing.assert_close(both["total"], both["triplet"] + 0.1 * both["cross_entropy"])
    assert not list(Objective(Losses(cross_entropy={"weight": 0}), 2, 3, 10**9, 2).parameters())
