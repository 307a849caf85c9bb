import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from typer.testing import CliRunner

from gaitway.cli.main import app
from gaitway_models.bundle import DEFAULT_BUNDLE, Bundle
from gaitway_models.errors import GaitwayError
from gaitway_models.networks.export import load_network
from gaitway_models.networks.verification import part_error
from gaitway_models.preprocessing import prepare
from gaitway_models.runtime import Encoder
from gaitway_models.training.learner import Learner
from gaitway_models.training.machine import Machine
from gaitway_models.training.recipe import load_recipe
from gaitway_models.training.trainer import train
from tests.networks.bundles import tiny_bundle, tiny_network
from tests.training.toy import as_flags, small, small_recipe, toy_sequence, write_toy_dataset


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_toy_dataset(tmp_path_factory.mktemp("data"), range(8), fps=25, extractor="portable/1")


def command(recipe, data, out, steps, *overrides):
    flags = as_flags([*small(recipe), *overrides])
    return ["-m", "gaitway", "train", recipe, "--data", str(data), "--out", str(out), "--steps", str(steps), *flags]


def saved_state(out):
    return torch.load(out.with_name(f"{out.name}.run") / "checkpoint.pt", weights_only=True)["state"]


def test_training_ends_with_a_bundle_that_serves_the_network_and_records_its_data(data, tmp_path):
    partition = tmp_path / "split.json"
    partition.write_text(json.dumps({"TRAIN_SET": ["000", "001", "002", "003", "005"], "TEST_SET": ["006"]}))
    recipe = small_recipe(
        "mhrgaitpp-sustech1k", "data.hold_out=2", "bundle.terms=Lab use.", "network.options.alpha=0.2"
    )
    trained = train(recipe, data, tmp_path / "bundle", partition=partition)
    manifest = Bundle.open(tmp_path / "bundle").manifest
    assert len(manifest.training_subjects) == 3
    assert set(manifest.training_subjects) < {"000", "001", "002", "003", "005"}
    assert (manifest.inputs.pose_source, manifest.inputs.fps, manifest.terms) == ("portable", 25, "Lab use.")
    assert manifest.distance.part_weights[-2:] == (0.1, 0.1)
    assert list(manifest.accuracy) == ["Rank-1 among 2 held-out people"]
    walk = toy_sequence(50, 0)
    with torch.no_grad():
        expected = trained.network({name: torch.tensor(x[None]) for name, x in prepare(walk, manifest.inputs).items()})
    assert part_error(Encoder(trained.bundle).encode(walk), expected[0].numpy()) < 1e-3


def test_a_benchmarks_test_subjects_are_never_trained_on(tmp_path):
    data = write_toy_dataset(tmp_path / "data", [73, 74, 75, 1, 100], walks=1)
    bundle = train(small_recipe("mhrgait-casia-b"), data, tmp_path / "bundle").bundle
    assert bundle.manifest.training_subjects == ("001", "073", "074")
    with pytest.raises(GaitwayError, match="needs --partition"):
        train(small_recipe("smplgait-gait3d"), data)
    (tmp_path / "split.json").write_text('{"TRAIN_SET": ["001", "002", "073", "9"]}')
    with pytest.raises(GaitwayError, match="missing from the data: 002, 9"):
        train(small_recipe("smplgait-gait3d"), data, partition=tmp_path / "split.json")


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("mhrgait", ["run.precision=bfloat16"]),
        ("mhrgait", ["run.precision=float16", "optimiser.clip_norm=1"]),
        ("mhrgait", ["network.options.encoder=mlp", "optimiser.name=adamw", "schedule.decay=cosine"]),
        ("mhrgait", ["network.options.encoder=ungrouped"]),
        ("mhrgait", ["network.options.encoder=graph"]),
        ("smplgait", ["network.options.smpl=false"]),
    ],
)
def test_the_loss_falls_in_each_precision_and_ablation(data, name, overrides):
    common = ["optimiser.name=adam", "optimiser.learning_rate=0.02", "batch.people=8", "run.log_every=2", *overrides]
    first, last = (train(small_recipe(name, *common, steps=steps), data).losses["total"] for steps in (1, 24))
    assert last < 0.8 * first


def test_a_batch_at_which_the_loss_scale_changes_is_not_a_step():
    recipe = small_recipe("mhrgait", "run.precision=float16")
    learner = Learner(tiny_network("mhrgait"), 3, recipe, Machine.choose(recipe.run))
    before = {name: weight.clone() for name, weight in learner.weights().items()}
    learner.learn({"mhr": torch.full((6, 4, 389), 1e6)}, torch.arange(3).repeat(2))
    assert (learner.batches, learner.steps) == (1, 0)
    torch.testing.assert_close(learner.weights(), before)


def test_a_killed_run_continues_exactly(data, tmp_path):
    settings = ["run.checkpoint_seconds=0", "run.workers=1", "run.log_every=1", "optimiser.name=adam"]
    settings.append("optimiser.learning_rate=0.01")
    threads = {"OMP_NUM_THREADS": str(torch.get_num_threads())}  # The order of a sum depends on them.
    killed = psutil.Popen([sys.executable, *command("mhrgaitpp", data, tmp_path / "a", 20, *settings)], env=threads)
    while not (tmp_path / "a.run/checkpoint.pt").exists():
        assert killed.poll() is None
        time.sleep(0.02)
    killed.kill()
    killed.wait()
    assert 0 < saved_state(tmp_path / "a")["steps"] < 20
    time.sleep(1)  # TensorBoard orders its files by the second in which each began.
    recipe = small_recipe("mhrgaitpp", *settings, "run.workers=0", "run.checkpoint_seconds=300", steps=20)
    resumed, unbroken = (train(recipe, data, tmp_path / name) for name in "ab")
    assert resumed.bundle.id == unbroken.bundle.id
    torch.testing.assert_close(saved_state(tmp_path / "a"), saved_state(tmp_path / "b"), atol=0, rtol=0)
    logged = EventAccumulator(str(tmp_path / "a.run/tensorboard")).Reload().Scalars("loss/triplet")
    assert [event.step for event in logged][-3:] == [18, 19, 20]


def test_two_processes_train_as_one_does(data, tmp_path):
    settings = ["network.options.dropout=0", "batch.sequences=3"]  # Nine rows, so the shares are unequal.
    settings.append("optimiser.learning_rate=1e-5")  # Larger steps let rounding flip a ReLU, and the runs drift apart.
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    subprocess.run(
        [*torchrun, "--nproc-per-node=2", *command("mhrgaitpp", data, tmp_path / "two", 3, *settings)], check=True
    )
    train(small_recipe("mhrgaitpp", *settings), data, tmp_path / "one")
    one, two = (saved_state(tmp_path / name) for name in ("one", "two"))
    torch.testing.assert_close(two["weights"], one["weights"], atol=2e-6, rtol=1e-5)
    for index, moments in one["optimiser"].items():  # Each weight's gradients, summed over the steps.
        expected, made = moments["momentum_buffer"], two["optimiser"][index]["momentum_buffer"]
        assert (made - expected).norm() <= 0.01 * expected.norm() + 1e-5
    assert Bundle.open(tmp_path / "two").manifest.training_subjects


def test_a_run_continues_only_as_the_same_experiment_and_replaces_nothing_unasked(data, tmp_path):
    out, done = tmp_path / "bundle", []
    train(small_recipe("mhrgait", "schedule.steps=2", steps=None), data, out)
    train(small_recipe("mhrgait", "schedule.steps=4", steps=None), data, out, report=lambda *at: done.append(at[:2]))
    assert [step for stage, step in done if stage == "Training"] == [2, 3, 4]
    fewer = write_toy_dataset(tmp_path / "fewer", range(4))
    with pytest.raises(GaitwayError, match="differs from this one in: seed, the data"):
        train(small_recipe("mhrgait", "seed=1", steps=None), fewer, out)
    (tmp_path / "bundle.run/checkpoint.pt").write_bytes(b"cut")
    with pytest.raises(GaitwayError, match="damaged"):
        train(small_recipe("mhrgait"), data, out)
    shutil.rmtree(tmp_path / "bundle.run")
    with pytest.raises(GaitwayError, match="--restart to replace"):
        train(small_recipe("mhrgait"), data, out)
    assert len(train(small_recipe("mhrgait"), fewer, out, restart=True).bundle.manifest.training_subjects) == 4


def test_fine_tuning_starts_from_the_bundle_and_inherits_its_subjects_and_terms(data, tmp_path):
    start = tiny_bundle(tmp_path / "start", "mhrgait", training_subjects=["earlier"], terms="Academic use.")
    flags = ["--data", data, "--out", tmp_path / "tuned", "--from", start.path, "--steps", 2, "--json"]
    result = CliRunner().invoke(app, ["train", "finetune", *map(str, flags)], catch_exceptions=False)
    tuned = Bundle.open(tmp_path / "tuned")
    assert json.loads(result.stdout)["id"] == tuned.id != start.id
    assert tuned.manifest.training_subjects == (*(f"00{n}" for n in range(8)), "earlier")
    assert tuned.manifest.terms == "Academic use."
    torch.testing.assert_close(load_network(tuned).state_dict(), load_network(start).state_dict(), atol=1e-3, rtol=0)
    with pytest.raises(GaitwayError, match="the bundle holds mhrgait"):
        train(small_recipe("smplgait"), data, start=start)
    with pytest.raises(GaitwayError, match=r"do not fit these network\.options: width"):
        train(load_recipe("finetune", ["network.options.width=4"]), data, start=start)


def test_fine_tuning_can_keep_the_norms_and_a_share_of_the_starting_weights(data):
    start, changes = Bundle.open(DEFAULT_BUNDLE), ["batch.people=3", "batch.frames=3", "data.hold_out=3"]
    changes.append("network.freeze_norms=true")
    whole, part = (
        train(load_recipe("finetune", [*changes, f"network.keep_start={keep}"], 2), data, start=start)
        for keep in (0, 0.75)
    )
    network, moved = load_network(start), whole.network.state_dict()
    torch.testing.assert_close(dict(whole.network.named_buffers()), dict(network.named_buffers()), atol=0, rtol=0)
    assert max((moved[name] - weight).abs().max() for name, weight in network.named_parameters()) > 1e-5
    for name, weight in network.named_parameters():
        expected = 0.75 * weight + 0.25 * moved[name]
        torch.testing.assert_close(part.network.get_parameter(name), expected, atol=2e-7, rtol=1e-6)
    assert part.accuracy_before == whole.accuracy_before
    assert part.accuracy_before.keys() == part.accuracy.keys() == {"Rank-1 among 3 held-out people"}


def test_a_users_network_and_loss_beside_the_recipe_are_trained_and_served(data, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    shutil.copy(Path(__file__).with_name("own_parts.py"), tmp_path / "my_lab.py")
    (tmp_path / "own.toml").write_text(
        'network = { name = "my_lab:Knees", options.width = 5 }\n'
        'loss.custom.centres = { name = "my_lab:Centres", weight = 0.5, options.power = 2 }\n'
    )
    flags = [tmp_path / "own.toml", "--data", data, "--out", tmp_path / "own", "--steps", 3, "--json"]
    losses = json.loads(CliRunner().invoke(app, ["train", *map(str, flags)], catch_exceptions=False).stdout)["losses"]
    assert losses["total"] == pytest.approx(losses["triplet"] + losses["cross_entropy"] + losses["centres"] / 2)
    encoder = Encoder(Bundle.open(tmp_path / "own"))
    served = np.stack([encoder.encode(toy_sequence(person, 0)) for person in range(8)])
    assert served.shape == (8, 1, 5)
    assert np.abs(served.mean(axis=0)).max() < served.std() / 2  # Centred by `finish_training`.


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("batch.people=9", "too_few_people.*has 8"),
        ("data.hold_out=9", "too_few_people"),
        ("data.hold_out=7", "has 1 to train on.*data.hold_out, which keeps 7 out"),
        ("network.options.depht=1", "bad_network.*depht"),
        ("loss.custom.x.name=nowhere:Loss", "nowhere:Loss cannot be built"),
        ("optimiser.learning_rate=1e30", "training_diverged"),
    ],
)
def test_a_run_that_cannot_work_says_why_and_writes_no_bundle(data, tmp_path, override, message):
    with pytest.raises(GaitwayError, match=message):
        train(small_recipe("mhrgait", override), data, tmp_path / "bundle")
    assert not (tmp_path / "bundle").exists()
    assert not (tmp_path / "bundle.run/checkpoint.pt").exists()
