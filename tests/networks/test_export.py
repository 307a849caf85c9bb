from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch

from gaitway_models.bundle import DEFAULT_BUNDLE, Bundle
from gaitway_models.errors import GaitwayError
from gaitway_models.networks.export import convert_bundle, load_network, write_bundle
from gaitway_models.networks.verification import part_error
from gaitway_models.preprocessing import prepare
from gaitway_models.runtime import Encoder
from gaitway_models.simulation import simulate_sequence
from tests.networks import custom
from tests.networks.bundles import TINY, VARIANTS, random_sequence, tiny_bundle, tiny_network
from tests.networks.reference import in_pytorch


def operators(bundle):
    return {node.op_type for node in onnx.load(bundle.path / "frames.onnx", load_external_data=False).graph.node}


@pytest.mark.parametrize(("name", "config"), [*VARIANTS, (custom.NAME, {})], ids=str)
def test_any_network_is_served_for_any_number_of_frames(name, config, tmp_path):
    tiny_bundle(tmp_path / "bundle", name, **config)
    bundle = Bundle.open(tmp_path / "bundle")
    network, encoder = load_network(bundle), Encoder(bundle, threads=1)
    for frames in (1, 2, 61):
        sequence = random_sequence(frames, frames, network.inputs.silhouette_size)
        assert part_error(encoder.encode(sequence), in_pytorch(network, sequence)) < 1e-4


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("int8", 0.05)])
def test_a_wide_network_is_served_whatever_its_frames_leave_empty(precision, tolerance, tmp_path):
    config = {"channels": [64, 8, 8, 128], "blocks": [2, 1, 1, 1], "width": 16}
    network, walk = tiny_network("deepgaitv2", **config), simulate_sequence(9_000_000, 0, frames=11, view=90)
    gaps = walk.silhouettes.copy()
    gaps[0], gaps[4], gaps[5] = 0, 255, 0
    clips = [walk, walk.take(slice(1)), replace(walk, silhouettes=gaps), random_sequence(frames=3)]
    bundle = write_bundle(network, "deepgaitv2", config, tmp_path / "bundle", precision=precision, check=clips)
    assert "NonZero" in operators(bundle)  # It picks the tiles to compute.
    made = Encoder(bundle, threads=1).encode_prepared([prepare(clip, network.inputs) for clip in clips])
    for descriptor, clip in zip(made, clips, strict=True):
        assert part_error(descriptor, in_pytorch(network, clip)) < tolerance


def test_the_default_bundle_serves_its_network_in_both_precisions(tmp_path):
    bundle = Bundle.open(DEFAULT_BUNDLE)
    assert sum(file.stat().st_size for file in bundle.files) <= 10e6
    assert "Einsum" in operators(bundle)  # It makes Winograd's weights.
    walk = simulate_sequence(9_000_000, 0, frames=200, view=90)
    exact = in_pytorch(load_network(bundle), walk)
    assert part_error(Encoder(bundle, threads=1).encode(walk), exact) < 1e-3
    int8 = convert_bundle(bundle, tmp_path / "int8", "int8")
    assert (int8.manifest.precision, int8.manifest.accuracy, int8.id == bundle.id) == ("int8", {}, False)
    assert part_error(Encoder(int8, threads=1).encode(walk), exact) < 0.1


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [("mask", "mask"), ("context", "context"), ("size", "size"), ("operator", "cannot be written")],
)
def test_a_network_that_would_be_served_wrongly_gives_no_bundle(mistake, advice, tmp_path):
    with pytest.raises(GaitwayError, match=f"export_failed.*{advice}"):
        tiny_bundle(tmp_path / "bundle", custom.NAME, mistake=mistake)
    assert list(tmp_path.iterdir()) == []


def test_int8_is_refused_where_it_would_change_nothing(tmp_path):
    with pytest.raises(GaitwayError, match="Use float32"):
        write_bundle(tiny_network("mhrgait"), "mhrgait", TINY["mhrgait"], tmp_path / "bundle", precision="int8")


def test_export_leaves_the_network_as_it_was(tmp_path):
    network = tiny_network("deepgaitv2").train()
    before = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    bundle = write_bundle(network, "deepgaitv2", TINY["deepgaitv2"], tmp_path / "bundle")
    assert network.training
    torch.testing.assert_close(network.state_dict(), before)
    torch.testing.assert_close(load_network(bundle).state_dict(), before)


def test_the_id_follows_only_what_determines_descriptors(tmp_path):
    def made(name, **changes):
        return tiny_bundle(tmp_path / name, "mhrgait", **changes).id

    first = made("first")
    assert made("described", terms="Other terms.", training_subjects=["x"], dropout=0.5) == first
    others = made("seed", seed=1), made("fps", fps=10), made("metric", metric="cosine"), made("pose", pose_source="x")
    assert len({first, *others}) == 5


def test_replacing_a_bundle_keeps_other_files_and_drops_stale_graphs(copied):
    (copied / "card.md").write_text("Mine.")
    made = tiny_bundle(copied, "mhrgait")
    assert Bundle.open(copied).id == made.id
    assert set(copied.iterdir()) == {*made.files, copied / "card.md"}


@pytest.mark.parametrize("inside", ["", "manifest.json"])
def test_what_is_not_a_bundle_is_never_replaced(inside, tmp_path):
    mine = tmp_path / "out" / inside
    mine.parent.mkdir(exist_ok=True)
    mine.write_text("Mine.")
    with pytest.raises(GaitwayError, match="output_exists"):
        tiny_bundle(tmp_path / "out", "mhrgait")
    assert mine.read_text() == "Mine."


def test_a_diverged_network_gives_no_bundle(tmp_path):
    network = tiny_network("mhrgait")
    network.parts.weight.data.fill_(np.nan)
    with pytest.raises(GaitwayError, match=r"export_failed.*diverged"):
        write_bundle(network, "mhrgait", TINY["mhrgait"], tmp_path / "bundle", check=[random_sequence()])
