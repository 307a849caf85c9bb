import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gaitway_models.errors import GaitwayError
from gaitway_models.networks.verification import part_error
from gaitway_models.preprocessing import prepare
from gaitway_models.runtime import Encoder, sessions
from gaitway_models.runtime.encoder import GPU_LIMITS
from gaitway_models.runtime.pieces import Limits, batches
from tests.networks import custom
from tests.networks.bundles import random_sequence, tiny_bundle

limits = st.builds(Limits, st.integers(1, 40), st.integers(1, 100), st.booleans())
lengths = st.lists(st.integers(1, 90), min_size=1, max_size=4)


@given(lengths, st.integers(0, 9), limits)
def test_each_frame_is_counted_once_with_its_context_in_batches_of_bounded_size(lengths, context, limits):
    counted, shapes = [[] for _ in lengths], set()
    for pieces, feed in batches([{"frame": np.arange(n, dtype=np.float32)} for n in lengths], context, limits):
        shapes.add(feed["mask"].shape)
        assert feed["mask"].size <= max(limits.batch_frames, limits.piece_frames, 6 * context)
        for row, piece in enumerate(pieces):
            seen, own = (feed["frame"][row][feed[name][row] == 1].tolist() for name in ("mask", "counted"))
            assert seen == [
                frame for frame in range(lengths[piece.clip]) if own[0] - context <= frame <= own[-1] + context
            ]
            counted[piece.clip] += own
    assert [sorted(each) for each in counted] == [list(range(length)) for length in lengths]
    assert len(shapes) == 1 or not limits.one_shape


def test_cutting_and_batching_change_no_descriptor(tmp_path):
    encoder = Encoder(tiny_bundle(tmp_path / "bundle", custom.NAME), threads=1)

    @given(lengths, limits)
    def check(lengths, limits):
        clips = [prepare(random_sequence(n, n), encoder.bundle.manifest.inputs) for n in lengths]
        encoder.limits = Limits(1000, 1)
        whole = encoder.encode_prepared(clips)
        encoder.limits = limits
        assert part_error(encoder.encode_prepared(clips), whole) < 1e-5

    check()


def test_the_gpus_way_of_batching_gives_the_same_descriptors(bundle):
    encoder = Encoder(bundle, threads=1)
    clips = [prepare(random_sequence(n, n), bundle.manifest.inputs) for n in (1, 150, 64, 65)]
    expected = encoder.encode_prepared(clips)
    encoder.device, encoder.limits = "cuda", replace(GPU_LIMITS, batch_frames=256)
    assert part_error(encoder.encode_prepared(clips), expected) < 1e-5


def test_any_number_of_clips_keeps_its_order_also_from_many_threads(bundle):
    encoder, sequences = Encoder(bundle, threads=1), [random_sequence(seed, 1 + seed % 5) for seed in range(40)]
    with ThreadPoolExecutor(4) as pool:
        singly = np.stack(list(pool.map(encoder.encode, sequences)))
    assert (
        part_error(encoder.encode_prepared([prepare(each, bundle.manifest.inputs) for each in sequences]), singly)
        < 1e-5
    )
    assert encoder.encode_prepared([]).shape == (0, 18, 16)


def test_only_the_first_720_frames_count(tmp_path):
    encoder, long = Encoder(tiny_bundle(tmp_path / "bundle", "mhrgait"), threads=1), random_sequence(frames=800)
    assert (encoder.encode(long) == encoder.encode(long.take(slice(720)))).all()


def test_pose_from_another_extractor_is_refused(bundle):
    with pytest.raises(GaitwayError, match="model_mismatch"):
        Encoder(bundle).encode(random_sequence(extractor="portable/1"))


@pytest.mark.parametrize("device", ["gpu", "cuda:", "cpu:0", ""])
def test_an_unknown_device_is_refused(bundle, device):
    with pytest.raises(GaitwayError, match="bad_device"):
        Encoder(bundle, device)


@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.parametrize("claims_cuda", [False, True])
def test_falling_back_to_the_cpu_is_an_error(bundle, monkeypatch, claims_cuda):
    if claims_cuda:  # As onnxruntime-gpu does without a driver: it lists CUDA, then runs on the CPU.
        onnxruntime = sessions.import_onnxruntime()
        monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    with pytest.raises(GaitwayError, match="gpu_unavailable"):
        Encoder(bundle, "cuda:99")


def test_embedding_needs_no_pytorch_and_starts_no_telemetry(bundle, tmp_path):
    """ONNX Runtime's telemetry first writes a device id and a queue of events under the home folder."""
    home = tmp_path / "home"
    home.mkdir()
    random_sequence().save(tmp_path / "walk.npz")
    program = "import sys; sys.modules['torch'] = None; from gaitway.cli.main import main; main()"
    command = "embed", tmp_path / "walk.npz", "--model", bundle.path, "--out", tmp_path / "walk.npy"
    subprocess.run([sys.executable, "-c", program, *command], env={"HOME": str(home), "PATH": os.defpath}, check=True)
    assert part_error(np.load(tmp_path / "walk.npy"), Encoder(bundle).encode(random_sequence())) < 1e-5
    assert list(home.iterdir()) == []
