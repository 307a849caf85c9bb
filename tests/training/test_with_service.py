import json
import shutil

import pytest
from typer.testing import CliRunner

from gaitway.cli.main import app
from gaitway_models.bundle import Bundle
from gaitway_models.errors import GaitwayError
from gaitway_models.simulation import write_video
from tests.extraction.standins import gated_networks
from tests.service.support import ok, serving, walk
from tests.training.toy import as_flags


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with serving(tmp_path / "service") as running:
        monkeypatch.setenv("GAITWAY_URL", running.url)
        monkeypatch.setenv("GAITWAY_KEY", running.key)
        yield running


def gaitway(*words):
    result = CliRunner().invoke(app, words, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def train(recipe, *flags):
    return gaitway("train", recipe, "--videos", "videos", "--data", "sequences", "--out", "lab-model", *flags)


def test_one_command_extracts_with_reference_trains_the_full_network_and_adds_it(server, tmp_path):
    for person in range(2):
        (tmp_path / f"videos/p{person}/monday").mkdir(parents=True)
        write_video(tmp_path / f"videos/p{person}/monday/side.mp4", 2 * person, 0, seconds=2, fps=10)
    (tmp_path / "videos/p1/monday/cut.mp4").write_bytes(b"not a video")
    brief = as_flags(["batch.people=2", "batch.sequences=1", "batch.frames=3", "network.options.fps=10"])
    with gated_networks():
        result = train("mhrgaitpp", "--extractor", "reference", "--add", "--steps", "1", "--json", *brief)
    assert "cut.mp4: unreadable_clip" in result.stderr
    manifest = Bundle.open("lab-model").manifest
    assert (manifest.inputs.pose_source, manifest.training_subjects) == ("reference", ("p0", "p1"))
    assert (manifest.parts, manifest.width) == (18, 256)

    study = server.study(model=json.loads(result.stdout)["id"])
    walks = {name: tmp_path / f"sequences/{name}/monday/side.npz" for name in ("p0", "p1")}
    for name, file in walks.items():
        study.add(name)
        assert study.enroll(name, file)["status"] == "succeeded"
    assert study.ranking(walks["p1"]) == ["p1", "p0"]


def test_what_would_fail_at_the_end_is_refused_before_any_video_is_read(server, tmp_path, monkeypatch):
    with pytest.raises(GaitwayError, match="reads smpl, which the 'portable' extractor does not give"):
        train("smplgait")
    monkeypatch.setenv("GAITWAY_KEY", server.study().key("steward"))
    with pytest.raises(GaitwayError, match="needs an admin's key"):
        train("mhrgaitpp", "--add")
    (tmp_path / "lab-model").touch()
    with pytest.raises(GaitwayError, match="output_exists"):
        train("mhrgaitpp")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(GaitwayError, match="Under torchrun"):
        train("mhrgaitpp", "--out", "other")
    assert not (tmp_path / "sequences").exists()
    assert len(ok(server.http.get("/v1/models"))["items"]) == 1


def test_a_studys_export_fine_tunes_the_default_model_on_those_who_consented(server):
    study = server.study()
    for person in range(4):
        study.add(f"p{person}", scopes=["train"] if person else [])
        for number in range(2):
            study.enroll(f"p{person}", walk(person, number), visit=f"Visit {number}/2")
    gaitway("export", "sequences", "--study", study.name, "--out", "study.zip")
    shutil.unpack_archive("study.zip", "study")
    brief = ["--steps", "2", *as_flags(["batch.people=3", "batch.frames=4"])]
    gaitway("train", "finetune", "--from", "default", "--data", "study", "--out", "tuned", "--add", *brief)
    tuned = Bundle.open("tuned")
    assert set(tuned.manifest.training_subjects) & {"p0", "p1", "p2", "p3"} == {"p1", "p2", "p3"}
    assert [model["id"] for model in ok(server.http.get("/v1/models"))["items"] if not model["default"]] == [tuned.id]
