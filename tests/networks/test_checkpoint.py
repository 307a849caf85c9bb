import pickle
from pathlib import Path

import pytest
import torch

from benchmarks import authors
from gaitway_models.errors import GaitwayError
from gaitway_models.formats.checkpoint import read_checkpoint
from tests.networks.reference import save_checkpoint, seeded_state


def slim_authors():
    return authors.MHRGaitPlusPlus(channels=(4, 8, 8, 12), blocks=(2, 1, 3, 2), hidden=16, width=6).eval()


@torch.no_grad()
def test_widths_and_depths_are_found_from_the_tensors(tmp_path):
    theirs = slim_authors()
    state = {f"module.{name}": tensor for name, tensor in theirs.state_dict().items()}
    torch.save(state, tmp_path / "bare.pt", _use_new_zipfile_serialization=False)
    found = read_checkpoint(tmp_path / "bare.pt", pose_source="portable", fps=12.5, metric="cosine")
    assert (found.name, found.config["channels"], found.config["blocks"]) == ("mhrgaitpp", [4, 8, 8, 12], [2, 1, 3, 2])
    inputs = found.network.inputs
    assert (inputs.pose_source, inputs.fps, found.network.distance.metric) == ("portable", 12.5, "cosine")
    clip = {"silhouettes": torch.rand(1, 5, 64, 44), "mhr": torch.randn(1, 5, 389)}
    torch.testing.assert_close(found.network(clip), theirs(**clip))


def test_the_paper_fills_in_what_a_checkpoint_lacks(imported):
    assert imported("mhrgait").network.inputs.pose_source == "reference"
    assert imported("mhrgait").network.distance.metric == "euclidean"
    assert imported("deepgaitv2").network.inputs.pose_source is None


def test_smplgait_needs_a_metric(checkpoint_of):
    with pytest.raises(GaitwayError, match=r"metric_required.*--metric"):
        read_checkpoint(checkpoint_of("smplgait"))


def test_smplgait_variants_are_told_apart(tmp_path):
    state = seeded_state("smplgait")
    plain = {name: tensor for name, tensor in state.items() if not name.startswith(("fc", "bn"))}
    found = read_checkpoint(save_checkpoint(plain, tmp_path / "plain.pt"), metric="cosine")
    assert found.network.inputs.modalities == ("silhouettes",)
    state |= {name: torch.cat([each] * 4) for name, each in state.items() if name[:3] in ("fc3", "bn3") and each.ndim}
    found = read_checkpoint(save_checkpoint(state, tmp_path / "large.pt"), metric="cosine")
    assert found.network.inputs.silhouette_size == 128


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"layer2.0.sbn.bias": None}, "lacks 1 of its tensors"),
        ({"mhr.FCs.fc_bin": None}, "mhr.FCs.fc_bin.* is missing"),
        ({"attention.weight": torch.zeros(2)}, "has no attention.weight"),
        ({"layer2.0.sbn.bias": torch.zeros(3)}, "unexpected shape"),
        ({"layer2.0.sbn.bias": torch.full((8,), torch.nan)}, "diverged"),
        ({"sil_FCs.fc_bin": torch.zeros(5, 12, 6)}, "strips"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_named(changes, cause, tmp_path):
    state = {name: tensor for name, tensor in (slim_authors().state_dict() | changes).items() if tensor is not None}
    with pytest.raises(GaitwayError, match=f"bad_checkpoint.*{cause}"):
        read_checkpoint(save_checkpoint(state, tmp_path / "odd.pt"))


@pytest.mark.parametrize("saved", [[1], {"model": {"a": 1}}, {"model": {"conv.weight": torch.zeros(1)}}])
def test_other_pytorch_files_are_refused(saved, tmp_path):
    torch.save(saved, tmp_path / "other.pt")
    with pytest.raises(GaitwayError, match="bad_checkpoint"):
        read_checkpoint(tmp_path / "other.pt")


@pytest.mark.parametrize("kept", [0, 3, 5000])
def test_a_cut_download_is_refused(kept, tmp_path):
    path = save_checkpoint(slim_authors().state_dict(), tmp_path / "cut.pt")
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(GaitwayError, match=r"bad_checkpoint.*damaged"):
        read_checkpoint(path)


@pytest.mark.parametrize("dump", [torch.save, pickle.dump])
def test_code_in_a_checkpoint_is_not_run(dump, tmp_path):
    class Code:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    with (tmp_path / "code.pt").open("wb") as stream:
        dump({"model": Code()}, stream)
    with pytest.raises(GaitwayError, match="bad_checkpoint"):
        read_checkpoint(tmp_path / "code.pt")
    assert not (tmp_path / "ran").exists()
