import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gaitway_models.errors import GaitwayError
from gaitway_models.networks.pose_encoders import BODY, HANDS
from gaitway_models.networks.quantisation import rounded_keeping_sums
from gaitway_models.networks.registry import build_network
from gaitway_models.preprocessing import prepare
from tests.networks.bundles import VARIANTS, random_sequence, tiny_network

variants = pytest.mark.parametrize(("name", "config"), VARIANTS, ids=str)


def inputs_for(network, clips=2, frames=8):
    size = network.inputs.silhouette_size
    prepared = [prepare(random_sequence(seed, frames, size), network.inputs) for seed in range(clips)]
    return {name: torch.stack([torch.tensor(each[name]) for each in prepared]) for name in prepared[0]}


@pytest.mark.parametrize(
    ("name", "config", "count"),
    [
        ("mhrgait", {}, 2_705_162),
        ("mhrgaitpp", {}, 10_733_258),
        ("mhrgaitpp", {"blocks": [1, 4, 4, 1]}, 15_901_130),
        ("smplgait", {}, 3_287_104),
    ],
)
def test_parameter_counts_are_the_published_ones(name, config, count):
    assert sum(each.numel() for each in build_network(name, config).parameters()) == count


@variants
def test_every_parameter_is_trained(name, config):
    network = tiny_network(name, **config).train()
    descriptors = network(inputs_for(network))
    assert descriptors.shape == (2, len(network.distance.part_weights), network.width)
    descriptors.square().sum().backward()
    assert [key for key, each in network.named_parameters() if each.grad is None] == []


@variants
@torch.no_grad()
def test_padding_changes_no_descriptor(name, config):
    network = tiny_network(name, **config)
    inputs = inputs_for(network)
    padded = network(inputs, torch.tensor([[1.0] * 8, [1.0] * 3 + [0.0] * 5]))
    torch.testing.assert_close(padded[1], network({key: each[1:, :3] for key, each in inputs.items()})[0])


@pytest.mark.parametrize("encoder", ["mixer", "ungrouped", "mlp", "graph"])
@pytest.mark.parametrize("hands", [True, False])
def test_each_encoder_reads_the_same_values(encoder, hands):
    network = tiny_network("mhrgait", encoder=encoder, hands=hands)
    mhr = inputs_for(network)["mhr"].requires_grad_()
    network({"mhr": mhr}).square().sum().backward()
    read = mhr.grad.abs().sum(dim=(0, 1)).nonzero().flatten().tolist()
    assert read == sorted(index for group in BODY + HANDS * hands for index in group)
    assert len(read) == (184 if hands else 76)


def test_alpha_is_the_pose_parts_share_of_the_distance():
    assert tiny_network().distance.part_weights == (1 / 32,) * 16 + (1 / 4,) * 2
    without_hands = tiny_network(alpha=0.2, hands=False)
    assert without_hands.distance.part_weights == pytest.approx((0.05,) * 16 + (0.2,))
    assert without_hands.part_groups[-2:] == ("silhouette", "body")


def test_initialisation_follows_the_authors():
    torch.manual_seed(0)
    state = build_network("mhrgaitpp", {}).state_dict()
    bounds = {
        "silhouettes.parts.weight": 6 / (256 * (512 + 16)),
        "silhouettes.backbone.blocks.3.temporal.conv.weight": 6 / (2 * 3 * 512),
        "pose.encoder.0.pool_score.weight": 6 / 257,
    }
    for name, squared in bounds.items():
        assert 0.95 < state[name].abs().max() / math.sqrt(squared) <= 1
    scales = state["silhouettes.backbone.blocks.3.second.norm.weight"]
    assert (scales.mean(), scales.std()) == pytest.approx((1, 0.02), abs=0.004)
    assert state["pose.encoder.0.token_embedding"].std() == pytest.approx(1, abs=0.1)
    assert not any(each.any() for name, each in state.items() if name.endswith(("bias", "hub", "up_norm.weight")))
    assert state["pose.temporal.0.down_norm.weight"].eq(1).all()


@pytest.mark.parametrize(
    ("name", "config", "named"),
    [
        ("gaitset", {}, "mhrgaitpp"),
        ("no_such_package:Network", {}, "cannot be imported"),
        ("pathlib:Path", {}, "not a subclass"),
        ("mhrgait", {"hiden": 8}, "hiden"),
        ("mhrgait", {"encoder": "transformer"}, "encoder"),
        ("mhrgait", {"fps": 0}, "fps"),
        ("mhrgaitpp", {"alpha": 1.5}, "alpha"),
        ("deepgaitv2", {"channels": [8, 8]}, "channels"),
    ],
)
def test_a_bad_name_or_configuration_is_named(name, config, named):
    with pytest.raises(GaitwayError, match=f"bad_network.*{named}"):
        build_network(name, config)


@given(st.lists(st.floats(-64, 64, width=32), min_size=1, max_size=25))
def test_int8_rounding_keeps_a_kernels_sum(values):
    kernel = np.array(values, np.float32)
    rounded = rounded_keeping_sums(kernel)
    assert ((rounded == np.floor(kernel)) | (rounded == np.ceil(kernel))).all()
    assert abs(rounded.sum() - sum(values)) < 0.501
