"""Every published network against the descriptors that the authors' code gave."""

import pytest
import torch

from benchmarks import authors
from benchmarks.encoder_gpu import gpu_encoder
from gaitway_models.networks.export import write_bundle
from gaitway_models.networks.verification import GPU_TOLERANCE, TOLERANCE, part_error
from gaitway_models.preprocessing import InputSpec, prepare
from gaitway_models.runtime import Encoder
from gaitway_models.runtime.pieces import Limits
from tests.networks import reference
from tests.networks.reference import SEQUENCES, SHAPES, expected, sequence

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize("name", SHAPES)
def test_pytorch_matches_the_reference(imported, name, device):
    network = imported(name).network.to(device)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        for clip in SEQUENCES:
            assert part_error(reference.in_pytorch(network, sequence(clip), device), expected(name, clip)) < 1e-4


@pytest.mark.parametrize("name", SHAPES)
def test_served_descriptors_match_the_reference(imported, name, tmp_path):
    found = imported(name)
    short = sequence(SEQUENCES[0]).take(slice(2))
    bundle = write_bundle(found.network, found.name, found.config, tmp_path / "bundle", check=[short])
    encoder = Encoder(bundle, threads=1)
    encoder.limits = Limits(piece_frames=32, batch_frames=64)  # Cuts the longer clip, and pads.
    made = encoder.encode_prepared([prepare(sequence(clip), bundle.manifest.inputs) for clip in SEQUENCES])
    for descriptor, clip in zip(made, SEQUENCES, strict=True):
        assert part_error(descriptor, expected(name, clip)) < 1e-3
    stored = {file.name: file.stat().st_size for file in bundle.files}
    assert sum(stored.values()) < 1.05 * stored["weights.safetensors"]
    if name == "deepgaitv2":
        in_half = Encoder(bundle, threads=1, gpu_graph=True).encode(sequence(SEQUENCES[0]))
        assert part_error(in_half, expected(name, SEQUENCES[0])) < GPU_TOLERANCE


@needs_gpu
def test_the_half_precision_form_matches_the_reference_on_cuda(imported, tmp_path):
    found = imported("mhrgaitpp")
    encoder, _ = gpu_encoder(write_bundle(found.network, found.name, found.config, tmp_path / "bundle"), "cuda")
    made = encoder.encode_prepared([prepare(sequence(clip), found.network.inputs) for clip in SEQUENCES])
    for descriptor, clip in zip(made, SEQUENCES, strict=True):
        assert part_error(descriptor, expected("mhrgaitpp", clip)) < GPU_TOLERANCE


def test_int8_stays_near_the_reference_whatever_shares_its_batch(imported, tmp_path):
    found = imported("mhrgaitpp")
    samples = [sequence("sequence-47").take(slice(8))]
    bundle = write_bundle(found.network, found.name, found.config, tmp_path / "int8", precision="int8", check=samples)
    assert (bundle.path / "frames.onnx").stat().st_size < 15e6  # No transformed kernels are stored.
    encoder = Encoder(bundle, threads=1)
    clip = prepare(sequence("sequence-30"), bundle.manifest.inputs)
    alone = encoder.encode_prepared([clip])[0]
    assert 1e-3 < part_error(alone, expected("mhrgaitpp", "sequence-30")) < TOLERANCE["int8"] / 2
    encoder.limits = Limits(piece_frames=24, batch_frames=48)
    batched = encoder.encode_prepared([clip, prepare(samples[0], bundle.manifest.inputs)])[0]
    assert part_error(batched, alone) < 1e-5


def test_the_benchmarks_other_side_matches_the_reference():
    inputs = prepare(sequence("sequence-30"), InputSpec(modalities=("silhouettes", "mhr")))
    with torch.no_grad():
        made = authors.seeded_network()(*(torch.tensor(array[None]) for array in inputs.values()))
    assert part_error(made[0].numpy(), expected("mhrgaitpp", "sequence-30")) < 1e-4
