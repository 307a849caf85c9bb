"""The manual's commands and programs, run as they stand."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.docs.pages import blocks
from tests.service.support import serving


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs a program beside a service that stands for the reader's `gaitway serve`."""
    folder = tmp_path_factory.mktemp("reader")
    with serving(folder / "gaitway-data") as server:
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        variables = os.environ | {"GAITWAY_URL": server.url, "GAITWAY_KEY": server.key, "PATH": path}

        def run(*command):
            done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
            return done.stdout

        run.folder = folder
        yield run


def test_a_first_study_and_the_commands_that_build_on_it(run):
    serve, sign_in, *steps = blocks("first-study.md", "sh")
    assert serve == "gaitway serve\n"
    assert sign_in.startswith("export GAITWAY_URL")

    printed = run("bash", "-euxc", "".join([*steps, *blocks("cli.md", "sh"), blocks("api.md", "sh")[0]]))

    for promised in ("18 enrolled", "UNCALIBRATED", "Calibrated.", "MATCH", "Erased.", "intact", '"succeeded"'):
        assert promised in printed
    assert "<svg" in (run.folder / "report.html").read_text("utf-8")
    assert json.loads((run.folder / "ranking.json").read_text())["candidates"][0]["participant"] == "007"
    with zipfile.ZipFile(run.folder / "training.zip") as export:
        assert len([name for name in export.namelist() if name.endswith(".npz")]) == 2
    assert any((run.folder / "first-backup").iterdir())


def test_the_python_client_examples(run):
    examples = [code for code in blocks("python.md", "python") if "from gaitway_models import" not in code]
    printed = run(sys.executable, "-c", "\n".join(examples)).splitlines()
    assert printed[0] == "uncalibrated"
    assert printed[1].startswith("p1 ")
    assert any(line.startswith("unreadable_clip") for line in printed)


def test_the_example_without_a_server(run):
    (example,) = [code for code in blocks("python.md", "python") if "from gaitway_models import" in code]
    check = "\nimport sys; assert 'torch' not in sys.modules and 'gaitway' not in sys.modules"
    same, other = map(float, run(sys.executable, "-c", example + check).splitlines()[-1].split())
    assert 0 < same < other
