"""Our side of the reference extractor. `test_upstream.py` meets the makers' own classes."""

import sys
import tracemalloc

import numpy as np
import pytest
import torch

from gaitway_models.errors import GaitwayError
from gaitway_models.extraction import ExtractOptions, load_extractor
from gaitway_models.extraction.picture import Picture
from gaitway_models.extraction.reference import extractor, gpu, weights
from gaitway_models.extraction.reference.romp import pack_smpl
from gaitway_models.extraction.reference.sam3d_body import pack_mhr
from gaitway_models.formats.pickles import load_arrays
from tests.extraction import standins
from tests.extraction.scenes import FPS, as_clip, filmed

OPTIONS = ExtractOptions(fps=FPS)


@pytest.fixture
def reference():
    with standins.gated_networks():
        yield load_extractor("reference", device="cuda")


def hips(sequence):
    return sequence.keypoints[:, 23:25, 0].mean(axis=1)


def test_it_takes_the_portable_extractors_frames_and_batches_them(reference, portable, capsys):
    clip, shares = as_clip(filmed(1)[:22]), []
    found, expected = reference.extract(clip, OPTIONS, shares.append), portable.extract(clip, OPTIONS)
    sequence = found.sequence
    assert found.quality == expected.quality
    assert (set(sequence.arrays), sequence.extractor) == (reference.modalities, "reference/1")
    assert np.abs(sequence.silhouettes.astype(int) - expected.sequence.silhouettes).mean() < 6
    assert sequence.mhr[:, 0] * 1000 == pytest.approx(hips(sequence), abs=20)
    assert reference._mhr.network.batches == [extractor.BATCH_FRAMES, len(sequence) - extractor.BATCH_FRAMES]
    assert shares == sorted(shares)
    assert not capsys.readouterr().out


def test_a_tracker_that_slips_is_prompted_again_and_its_frames_are_dropped_in_step(reference, monkeypatch):
    follow, calls = reference._tracker.follow, []

    def slipping(rgb, box):
        calls.append(box)
        mask = follow(rgb, box)
        return np.roll(mask, 100, axis=1) if len(calls) in (4, 10, 11) else mask

    monkeypatch.setattr(reference._tracker, "follow", slipping)
    sequence = reference.extract(as_clip(filmed(1)[:18]), OPTIONS).sequence
    assert len(sequence) == len(calls) - 3
    assert sequence.mhr[:, 0] * 1000 == pytest.approx(hips(sequence), abs=20)


def test_benchmark_mode_keeps_frames_without_anybody_in_flat_memory(reference, monkeypatch):
    monkeypatch.setattr(extractor, "BATCH_FRAMES", 2)
    monkeypatch.setattr(reference._smpl, "estimate", lambda rgb: None)
    peaks = []
    for count in (3, 12):
        tracemalloc.start()
        sequence = reference.every_frame(Picture.from_rgb(np.zeros((720, 720, 3), np.uint8)) for _ in range(count))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert len(sequence) == count
    assert peaks[1] < 1.2 * peaks[0]


def test_check_runs_every_network_and_names_its_device(reference):
    assert "SAM 3D Body runs on cpu." in reference.check()
    assert reference._mhr.network.batches == [extractor.BATCH_FRAMES]


def test_real_mhr_outputs_are_packed_in_the_papers_order(shared):
    for path in shared.glob("extraction/samples/sam3d-body-*.npz"):
        sample = dict(np.load(path))
        mhr = pack_mhr(sample)
        assert mhr.shape == (389,)
        assert np.array_equal(mhr[:65], sample["mhr_model_params"][3:68])
        assert np.array_equal(mhr[136:244], sample["hand_pose_params"])
        assert np.array_equal(mhr[272:317], sample["shape_params"])
        assert not mhr[317:].any()


def test_a_real_romp_output_is_packed_in_gait3ds_order_for_the_person_in_the_middle(shared):
    found = load_arrays(shared / "extraction/samples/romp.npz")["results"].item()
    smpl = pack_smpl(found)
    parts = (found[name][0] for name in ("cam", "global_orient", "body_pose", "smpl_betas"))
    assert smpl == pytest.approx(np.concatenate(list(parts)), abs=1e-5)
    passer_by = {name: value + 150 for name, value in found.items()}
    assert np.array_equal(pack_smpl({name: np.concatenate([passer_by[name], found[name]]) for name in found}), smpl)
    assert pack_smpl(passer_by) is None


@pytest.mark.parametrize("device", ["cpu", "cuda:99"])
def test_nothing_falls_back_to_the_cpu(device):
    with pytest.raises(GaitwayError, match="gpu_unavailable"):
        load_extractor("reference", device=device)
    with pytest.raises(GaitwayError, match="found ROMP on cpu"):
        gpu.require_on(torch.device("cuda", 0), "ROMP", torch.nn.Linear(1, 1))


@pytest.mark.parametrize(("module", "cure"), [("romp", "simple_romp==1.1.4"), ("sam_3d_body", "PYTHONPATH")])
def test_missing_code_is_named_with_its_cure(module, cure):
    with standins.gated_networks(), pytest.raises(GaitwayError, match=cure):
        sys.modules[module] = None
        load_extractor("reference", device="cuda")


def test_a_folder_of_weights_is_checked_and_a_refused_download_names_the_token(tmp_path, monkeypatch):
    standins.fill_weights(tmp_path)
    monkeypatch.setenv(weights.SETTING, str(tmp_path))
    assert weights.reference_weights() == weights.fetch(tmp_path) == tmp_path
    (tmp_path / weights.RIG).unlink()
    with pytest.raises(GaitwayError, match=f"lacks {weights.RIG}"):
        weights.reference_weights()

    def refuse(repository, **options):
        raise PermissionError

    monkeypatch.setattr("huggingface_hub.snapshot_download", refuse)
    with pytest.raises(GaitwayError, match="facebook/sam-3d-body-dinov3 on Hugging Face and set HF_TOKEN"):
        weights.fetch(tmp_path)
