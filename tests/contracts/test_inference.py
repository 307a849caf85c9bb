"""The encoder in this process, and in a real Triton server."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import httpx
import numpy as np
import psutil
import pytest

from gaitway.inference.local import LocalInference
from gaitway.inference.repository import model_name
from gaitway.inference.triton import TritonInference
from gaitway_models.bundle import DEFAULT_BUNDLE, Bundle
from gaitway_models.formats.checkpoint import read_checkpoint
from gaitway_models.networks.export import write_bundle
from gaitway_models.networks.verification import part_error
from gaitway_models.runtime import Encoder
from gaitway_models.sequence import Sequence
from gaitway_models.simulation import simulate_sequence
from tests.contracts.parts import down, forms, once_reconnected, refused
from tests.networks import reference
from tests.networks.bundles import random_sequence, tiny_bundle
from tests.stack.servers import HOST, Triton


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """It reads SMPL and silhouettes of 128 pixels, which the other bundles here do not."""
    return tiny_bundle(tmp_path_factory.mktemp("tiny") / "bundle", "smplgait", silhouette_size=128, pose_source="a")


@pytest.fixture(scope="module")
def default():
    return Bundle.open(DEFAULT_BUNDLE)


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    folder = tmp_path_factory.mktemp("published")
    found = read_checkpoint(reference.save_checkpoint(reference.seeded_state("mhrgaitpp"), folder / "checkpoint.pt"))
    short = reference.sequence("sequence-30").take(slice(2))
    return write_bundle(found.network, found.name, found.config, folder / "bundle", check=[short])


@pytest.fixture
def remote(triton):
    with closing(TritonInference(triton.url)) as inference:
        once_reconnected(inference.check)
        yield inference


@pytest.fixture(params=forms("local", "triton"))
def inference(request):
    return LocalInference(threads=1) if request.param == "local" else request.getfixturevalue("remote")


def assert_as_alone(descriptors, bundle, sequences):
    encoder = Encoder(bundle, threads=1)
    for descriptor, sequence in zip(descriptors, sequences, strict=True):
        assert descriptor.dtype == np.float32
        assert part_error(descriptor, encoder.encode(sequence)) < 1e-4


def test_full_width_mhrgaitpp_matches_the_authors_descriptors(inference, published):
    made = inference.encode(published, map(reference.sequence, reference.SEQUENCES))
    for descriptor, name in zip(made, reference.SEQUENCES, strict=True):
        assert part_error(descriptor, reference.expected("mhrgaitpp", name)) < 1e-3


def test_bundles_are_served_side_by_side_and_no_clip_affects_another(inference, default, tiny):
    walks = [simulate_sequence(person, 0, frames, fps=25) for person, frames in enumerate((10, 61, 24, 130))]
    noise = [random_sequence(seed, 1 + 2 * seed, size=128) for seed in range(20)]
    inference.check()
    inference.load(default)
    assert inference.device(default) == "cpu"
    for bundle, sequences in ((default, walks), (tiny, noise), (default, walks[:1])):
        assert_as_alone(inference.encode(bundle, iter(sequences)), bundle, sequences)


def test_a_sequence_that_the_bundle_cannot_read_is_refused(inference, tiny):
    fitting = random_sequence(size=128)
    for sequence in (random_sequence(), Sequence(silhouettes=fitting.silhouettes), replace(fitting, extractor="b/1")):
        with refused("model_mismatch"):
            inference.encode(tiny, [fitting, sequence])


def test_a_clip_without_a_finite_descriptor_fails_alone(inference, published):
    good, bad = random_sequence(frames=2), random_sequence(frames=2)
    alone = inference.encode(published, [good])[0]
    bad.mhr[:] = np.nan  # Behind the validator's back; a model that overflows has the same effect.
    with ThreadPoolExecutor(8) as pool:
        calls = [pool.submit(inference.encode, published, [sequence]) for sequence in (good, bad) * 4]
    for call in calls[::2]:
        assert part_error(call.result()[0], alone) < 1e-4
    for call in calls[1::2]:
        with refused("bad_sequence", "finite"):
            call.result()


def counted(triton, bundle, metric):
    page = httpx.get(f"http://{HOST}:{triton.metrics_port}/metrics", trust_env=False, timeout=60).text
    return int(re.search(rf'{metric}{{model="{model_name(bundle)}".*}} (\d+)', page)[1])


@pytest.mark.stack
class TestTriton:
    @pytest.fixture
    def walk(self):
        return [simulate_sequence(1, 0, 20)]

    def test_clips_of_different_lengths_share_a_batch(self, triton, remote, default):
        remote.load(default)
        walks = [simulate_sequence(0, 0, 100).take(slice(100 - number)) for number in range(16)]
        before = counted(triton, default, "nv_inference_exec_count")
        assert_as_alone(remote.encode(default, walks), default, walks)
        assert counted(triton, default, "nv_inference_exec_count") - before < len(walks)

    def test_a_model_whose_process_died_is_loaded_again(self, triton, remote, default, walk):
        remote.load(default)
        [stub] = [each for each in psutil.Process(triton.process.pid).children() if default.id in str(each.cmdline())]
        stub.kill()
        assert_as_alone(remote.encode(default, walk), default, walk)

    def test_after_a_restart_all_workers_go_on(self, triton, remote, default, walk):
        remote.load(default)
        with down(triton):
            for use in (remote.check, lambda: remote.encode(default, walk)):
                with refused("encoder_unavailable", "GAITWAY_TRITON_URL"):
                    use()
        once_reconnected(remote.check)
        with closing(TritonInference(triton.url)) as other, ThreadPoolExecutor(4) as pool:
            for made in pool.map(lambda worker: worker.encode(default, walk), [remote, other] * 2):
                assert_as_alone(made, default, walk)

    def test_a_missing_gpu_is_an_error_and_no_fall_back(self, default):
        variables = {"GAITWAY_ENCODER_DEVICE": "cuda", "CUDA_VISIBLE_DEVICES": ""}
        with (
            Triton(variables=variables) as triton,
            closing(TritonInference(triton.url)) as remote,
            refused("encoder_unavailable", "cannot run on the GPU"),
        ):
            remote.load(default)
