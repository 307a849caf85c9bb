"""`gaitway model` and `gaitway embed`."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from typer.testing import CliRunner

from benchmarks import authors
from gaitway.cli.main import app
from gaitway_models.bundle import DEFAULT_BUNDLE, Bundle
from gaitway_models.dataset import write_entry
from gaitway_models.evaluation.labelled import DescriptorSet
from gaitway_models.formats.published import PUBLISHED, REPOSITORY
from gaitway_models.networks.verification import part_error
from gaitway_models.runtime import Encoder
from tests.networks import reference
from tests.networks.bundles import random_sequence


def run(*arguments):
    return CliRunner().invoke(app, [str(each) for each in arguments])


def test_import_then_embed_gives_the_reference_descriptor(checkpoint_of, tmp_path):
    command = "model", "import", checkpoint_of("mhrgait"), "--out", tmp_path / "bundle"
    imported = run(*command, "--json")
    assert "Assuming the paper's pose source" in imported.stderr
    walk = reference.FOLDER / "sequence-47.npz"
    embedded = run("embed", walk, "--model", tmp_path / "bundle", "--out", tmp_path / "new" / "walk.npy", "--json")
    assert json.loads(embedded.stdout)["bundle"] == json.loads(imported.stdout)["id"]
    assert part_error(np.load(tmp_path / "new" / "walk.npy"), reference.expected("mhrgait", "sequence-47")) < 1e-3

    assert run(*command).exception.code == "output_exists"
    again = run(*command, "--replace", "--pose-source", "portable", "--fps", 10)
    assert "Assuming" not in again.stderr
    assert "10 fps" in again.stdout
    assert Bundle.open(tmp_path / "bundle").manifest.inputs.pose_source == "portable"


def test_show_describes_a_bundle(bundle):
    shown = run("model", "show", bundle.path).stdout
    for fact in (bundle.id, "18 parts x 16", "silhouette 50%, body 25%, hands 25%", "2 subjects", "For tests."):
        assert fact in shown
    assert json.loads(run("model", "show", "--json").stdout)["id"] == Bundle.open(DEFAULT_BUNDLE).id


@pytest.fixture
def dataset(tmp_path):
    for seed in range(3):
        write_entry(tmp_path / "data", f"person{seed}", "normal", "090", random_sequence(seed, 4 + seed))
    return tmp_path / "data"


def test_convert_takes_its_ranges_from_samples(bundle, dataset, tmp_path):
    run("model", "convert", bundle.path, "--out", tmp_path / "int8", "--precision", "int8", "--samples", dataset)
    int8 = Bundle.open(tmp_path / "int8")
    assert (int8.manifest.terms, int8.manifest.training_subjects) == ("For tests.", ("a", "b"))
    assert 0 < part_error(Encoder(int8).encode(random_sequence()), Encoder(bundle).encode(random_sequence())) < 0.15


def test_a_dataset_is_embedded_with_its_names(bundle, dataset, tmp_path):
    assert run("embed", dataset, "--model", bundle.path, "--out", tmp_path / "all.npz").exit_code == 0
    made = DescriptorSet.load(tmp_path / "all.npz")
    assert (made.labels.subjects[2], made.bundle, made.distance) == ("person2", bundle.id, bundle.manifest.distance)
    assert part_error(made.descriptors[2], Encoder(bundle).encode(random_sequence(2, 6))) < 1e-5


def test_embed_overwrites_no_sequence_and_leaves_nothing_after_a_fault(bundle, dataset, tmp_path):
    walk = dataset / "person0" / "normal" / "090.npz"
    before = walk.read_bytes()
    for source in (walk, dataset):
        assert run("embed", source, "--model", bundle.path, "--out", walk).exit_code == 2
    assert walk.read_bytes() == before
    walk.write_bytes(b"not a sequence")
    failed = run("embed", dataset, "--model", bundle.path, "--out", tmp_path / "all.npz")
    assert str(walk) in failed.exception.detail
    assert list(tmp_path.iterdir()) == [dataset]


@pytest.fixture
def hub(tmp_path):
    """A local stand-in for Hugging Face that holds one slim DeepGaitV2 checkpoint, and a way to pull from it."""
    state = authors.MHRGaitPlusPlus(channels=(4, 4, 8, 8), hidden=4, width=8).state_dict()
    state = {name.removeprefix("sil_"): tensor for name, tensor in state.items() if not name.startswith("mhr.")}
    body = reference.save_checkpoint(state, tmp_path / "published.pt").read_bytes()
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            requests.append((self.path, self.headers["User-Agent"]))
            known = self.path == f"/{REPOSITORY}/resolve/main/{PUBLISHED['deepgaitv2-gait3d'].file}"
            self.send_response(200 if known else 404)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
            self.send_header("Content-Length", str(len(body) * known))
            self.end_headers()
            if known and self.command == "GET":
                self.wfile.write(body)

        do_GET = do_HEAD

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HOME": str(tmp_path), "PATH": os.defpath}

        def pull(*arguments):
            command = [sys.executable, "-m", "gaitway", "model", "pull", *arguments]
            return subprocess.run(command, env=env, cwd=tmp_path, input="", capture_output=True, text=True)

        yield pull, requests
        server.shutdown()


def test_pull_fetches_only_once_the_terms_are_accepted(hub, tmp_path):
    pull, requests = hub
    refused = pull("deepgaitv2-gait3d")
    assert (refused.returncode, requests) == (1, [])
    assert "academic use" in " ".join(refused.stderr.split())
    assert "--accept-terms" in refused.stderr

    pulled = pull("deepgaitv2-gait3d", "--accept-terms")
    assert pulled.returncode == 0, pulled.stderr
    bundle = Bundle.open(tmp_path / "deepgaitv2-gait3d")
    assert "academic use" in bundle.manifest.terms
    assert Encoder(bundle).encode(random_sequence(extractor="portable/1")).shape == (16, 8)
    assert all(path.startswith(f"/{REPOSITORY}/") and "torch/" not in agent for path, agent in requests)


def test_a_failed_pull_says_what_to_do(hub, tmp_path):
    failed = hub[0]("deepgaitv2-sustech1k", "--accept-terms")
    assert "download_failed" in failed.stderr
    assert "Traceback" not in failed.stderr
    assert not (tmp_path / "deepgaitv2-sustech1k").exists()
    assert "deepgaitv2-gait3d" in run("model", "pull", "gaitset").stderr
