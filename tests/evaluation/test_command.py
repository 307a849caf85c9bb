import json
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from typer.testing import CliRunner

from gaitway.cli.evaluate import app
from gaitway_models.bundle import DEFAULT_BUNDLE, Bundle
from gaitway_models.dataset import Dataset, write_entry
from gaitway_models.errors import GaitwayError
from gaitway_models.evaluation.encoding import encode_entries
from gaitway_models.evaluation.labelled import DescriptorSet
from gaitway_models.runtime import Encoder
from gaitway_models.simulation import simulate_sequence
from tests.evaluation.samples import REFERENCE, population


def evaluate(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def custom(tmp_path, data, *more):
    data.save(tmp_path / "descriptors.npz")
    (tmp_path / "roles.csv").write_text("role,view\ngallery,walk0\nprobe,walk1\n")
    source = "--descriptors", tmp_path / "descriptors.npz"
    return evaluate(*source, "--protocol", "custom", "--partition", tmp_path / "roles.csv", *more)


def test_the_contract_without_pytorch():
    without_torch = "import sys; sys.modules['torch'] = None; from gaitway.cli.main import main; main()"
    command = [sys.executable, "-c", without_torch, "evaluate", "--protocol", "gait3d", "--json"]
    command += ["--descriptors", REFERENCE / "gait3d.npz", "--partition", REFERENCE / "gait3d-partition.json"]
    printed = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert printed["scores"] == json.loads((REFERENCE / "expected.json").read_text())["gait3d"]


def test_a_dataset_scores_as_its_descriptors_do(tmp_path):
    for person, walk in np.ndindex(6, 3):
        write_entry(tmp_path / "set", f"p{person}", "plain", f"walk{walk}", simulate_sequence(person, walk, 15, 90))
    data = encode_entries(Encoder(Bundle.open(DEFAULT_BUNDLE)), Dataset(tmp_path / "set").entries)
    wanted = json.loads(custom(tmp_path, data, "--json").stdout)
    (tmp_path / "set/p0/plain/walk2.npz").write_text("Not in the partition, so never read.")
    source = "--model", DEFAULT_BUNDLE, "--data", tmp_path / "set"
    found = evaluate(*source, "--protocol", "custom", "--partition", tmp_path / "roles.csv", "--json")
    assert json.loads(found.stdout) == wanted
    assert (wanted["sequences"], wanted["bundle"]) == (12, data.bundle)


def test_training_subjects_travel_with_the_descriptors(tmp_path):
    data = replace(population(0, 5), training_subjects=("003",))
    with pytest.raises(GaitwayError, match="trained on these test subjects: 003"):
        custom(tmp_path, data)
    assert "Rank-1" in custom(tmp_path, data, "--different-people").stdout


def test_the_report_stands_alone_and_keeps_text_as_text(tmp_path):
    data, hostile = population(0, 12), "<script>$\\x{$"
    conditions = np.where(data.labels.conditions == "day0", hostile, "_day1")
    custom(tmp_path, replace(data, labels=replace(data.labels, conditions=conditions)), "--report", tmp_path / "r.html")
    tags, addresses, texts = [], [], []

    class Page(HTMLParser):
        handle_data = texts.append

        def handle_starttag(self, tag, attributes):
            tags.append(tag)
            addresses.extend(value for name, value in attributes if name.endswith(("href", "src")))

    Page().feed((tmp_path / "r.html").read_text(encoding="utf-8"))
    assert "script" not in tags
    assert all(address.startswith("#") for address in addresses)
    assert tags.count("svg") == 6  # CMC, two DET plots, and view matrices of all probes and of each condition.
    assert texts.count(hostile) == texts.count("_day1") == 4  # Three legends and the table of ranks.


@pytest.mark.parametrize("source", [[], ["--data", "a", "--descriptors", "b"], ["--model", "a", "--descriptors", "b"]])
def test_one_source_is_needed(source):
    assert evaluate("--protocol", "ccpg", *source).exit_code == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"views": None}, "lacks views"),
        ({"views": np.array(["a"])}, "each need 423 names"),
        ({"views": np.array([{}] * 423)}, "without pickles"),
        ({"descriptors": np.full((423, 18, 3), np.nan)}, "not finite"),
        ({"descriptors": np.ones((423, 3, 18))}, "sequences x 18 parts x width"),
        ({"part_weights": np.ones(18)}, "sum to 1"),
    ],
)
def test_a_faulty_descriptor_file_is_refused(tmp_path, change, message):
    with np.load(REFERENCE / "ccpg.npz") as good:
        np.savez(tmp_path / "bad.npz", **{key: it for key, it in (dict(good) | change).items() if it is not None})
    with pytest.raises(GaitwayError, match=message):
        DescriptorSet.load(tmp_path / "bad.npz")
