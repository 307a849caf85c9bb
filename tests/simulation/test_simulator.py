import json
import subprocess
import sys

import av
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from gaitway.cli.main import app
from gaitway_models.dataset import Dataset
from gaitway_models.extraction import landmarks
from gaitway_models.extraction.model_files import LANDMARKER, pose_models
from gaitway_models.simulation import simulate_sequence
from gaitway_models.simulation.batched_landmarks import BatchedLandmarks
from gaitway_models.simulation.observing import observe_by_extractor, observe_exactly
from gaitway_models.simulation.scene import Camera, Scene

people = st.integers(0, 10**6)


def simulate(out, *options):
    return CliRunner().invoke(app, ["data", "simulate", "--out", str(out), "--workers", "1", "--json", *options])


@settings(max_examples=10)
@given(people, st.integers(0, 9), st.integers(0, 3))
def test_the_numbers_alone_decide_a_walk(person, walk, outfit):
    digests = [simulate_sequence(each, walk, 4, outfit=outfit).digest() for each in (person, person + 1, person)]
    assert digests[0] == digests[2] != digests[1]


@given(people)
def test_everybody_walks_like_a_person(person):
    scene = Scene.stage(person, 0, 0, np.arange(75) / 25)
    legs, pelvis = scene.skeleton.legs, scene.skeleton.pelvis
    np.testing.assert_allclose(np.linalg.norm(legs[:, :, 1] - legs[:, :, 0], axis=-1), scene.person.bones[0])
    assert np.abs(legs[:, :, 3:, 1].min(axis=(1, 2))).max() < 0.03  # One foot is always on the ground.
    assert 1.3 < scene.skeleton.head[:, 1].max() + scene.person.head[1] < 2.15
    assert 0.6 < (pelvis[-1, 2] - pelvis[0, 2]) / 3 < 2.3
    lead = legs[:, 0, 2, 2] - legs[:, 1, 2, 2]
    assert 4 <= np.count_nonzero(np.diff(lead > 0)) <= 8  # Steps in three seconds.


def test_the_mean_silhouette_tells_people_apart_and_clothes_change_it():
    def means(walk, outfit):
        walks = [simulate_sequence(person, walk, 28, 90, outfit=outfit) for person in range(12)]
        return np.array([each.silhouettes.mean(axis=0).ravel() for each in walks])

    gallery = means(0, 0)
    same, changed = (np.linalg.norm(means(1, outfit)[:, None] - gallery, axis=2) for outfit in (0, 1))
    assert (same.argmin(axis=1) == np.arange(12)).mean() > 0.8
    assert changed.trace() > 1.3 * same.trace()


def test_the_batched_network_gives_what_litert_gives_and_finds_the_walker():
    file = pose_models() / LANDMARKER
    batched, seen = BatchedLandmarks(file, "cpu"), []

    def recording(crops):
        seen.extend([crops, batched(crops)])
        return seen[1]

    scenes = [Scene.stage(person, 0, 0, np.arange(2) / 5, Camera(90)) for person in range(20)]
    found = np.array([each.silhouettes for each in observe_by_extractor(scenes, recording)]) > 127
    drawn = np.array([observe_exactly(scene).silhouettes for scene in scenes]) > 127
    assert (found & drawn).sum() / (found | drawn).sum() > 0.8

    crops, outputs = seen
    litert = Interpreter(str(file))
    litert.allocate_tensors()
    litert.set_tensor(litert.get_input_details()[0]["index"], landmarks.network_input(crops[:1]))
    litert.invoke()
    expected = {each["name"]: litert.get_tensor(each["index"])[0] for each in litert.get_output_details()}
    np.testing.assert_allclose(outputs.points[0], expected["Identity"], atol=0.02)
    np.testing.assert_allclose(outputs.world[0], expected["Identity_4"], atol=1e-3)
    np.testing.assert_allclose(outputs.masks[0], landmarks.decode_mask(expected["Identity_2"]), atol=2e-3)


@pytest.mark.parametrize(("kind", "modalities"), [("exact", 4), ("extracted", 3)])
def test_the_command_writes_a_dataset(tmp_path, kind, modalities):
    options = "--people", "1", "--first", "3", "--walks", "2", "--frames", "10", "--view", "90", "--kind", kind
    assert json.loads(simulate(tmp_path, *options).stdout)["walks"] == 2
    entries = Dataset(tmp_path).entries
    assert [entry.name for entry in entries] == ["sim000003/outfit0/walk00", "sim000003/outfit1/walk01"]
    assert (len(entries[0].load()), len(entries[0].load().arrays)) == (10, modalities)
    assert "not empty" in str(simulate(tmp_path).exception)


def test_the_command_writes_video(tmp_path):
    assert simulate(tmp_path, "--people", "1", "--walks", "1", "--frames", "20", "--kind", "video").exit_code == 0
    with av.open(tmp_path / "sim000000/outfit0/walk00.mp4") as video:
        assert sum(1 for _ in video.decode()) == 20


def test_workers_start_after_opencv_has_run_its_own_threads(tmp_path):
    script = (
        "import sys, cv2, numpy, pathlib\n"
        "from gaitway_models.simulation.datasets import Plan, simulate_dataset\n"
        "cv2.setNumThreads(4)\n"
        "cv2.GaussianBlur(numpy.zeros((2000, 2000), 'u1'), (9, 9), 2)\n"
        "print(sum(simulate_dataset(pathlib.Path(sys.argv[1]), range(2), Plan(walks=1, frames=10), workers=2)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True, timeout=60).strip() == "2"
