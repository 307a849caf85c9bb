"""The wheel, installed in an environment that holds only what it declares."""

import subprocess
import sys
import sysconfig
import venv
import zipfile
from importlib.metadata import Distribution, distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from gaitway_models.extraction.model_files import pose_models
from gaitway_models.simulation import write_video
from tests.service.support import ServeProcess, environment
from tests.support import ROOT


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True)
    (built,) = folder.glob("*.whl")
    return built


def needed_by(package, extras=()):
    for needed in map(Requirement, package.requires or ()):
        if not needed.marker or any(needed.marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            yield (found := distribution(needed.name))
            yield from needed_by(found, needed.extras)


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    """The folder of its programs. Its dependencies are links to ours, so nothing is downloaded."""
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", folder, "install", "--no-index", "--no-deps", "--no-compile"]
    subprocess.run([*pip, wheel], check=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    (ours,) = Distribution.discover(path=[str(packages)])
    for package in {each.name: each for each in needed_by(ours)}.values():
        for name in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (packages / name).exists():
                (packages / name).symlink_to(package.locate_file(name))
    return folder / "bin"


def test_the_wheel_holds_both_packages_whole_with_the_licence_and_nothing_else(wheel):
    sources = {
        path.relative_to(ROOT / top).as_posix()
        for top in ("service", "models")
        for path in (ROOT / top).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    about = {name for name in names if ".dist-info/" in name}
    assert names - about == sources
    assert {"LICENSE", "NOTICE.md"} <= {Path(name).name for name in about}


def test_it_serves_the_console_and_searches_video_without_any_extra(installed, tmp_path, monkeypatch):
    for person in (1, 2):
        write_video(tmp_path / f"{person}.mp4", person, 0, seconds=2.5, size=(320, 240))
    models = pose_models()
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setattr(sys, "executable", str(installed / "python"))
    with ServeProcess(tmp_path / "data", pose_models=models, grpc_port=0) as server:
        assert "<title>Gaitway" in server.http.get("/").text
        study = server.study()
        for person in ("1", "2"):
            study.add(person)
            study.enroll(person, tmp_path / f"{person}.mp4")
        assert study.ranking(tmp_path / "2.mp4") == ["2", "1"]


@pytest.mark.parametrize(
    ("extra", "command", "settings"),
    [
        ("train", "train finetune --data . --out bundle", {}),
        ("train", "model import clip.mp4 --out bundle", {}),
        ("reference", "extract clip.mp4 --extractor reference --out walk.npz", {}),
        ("stack", "serve --port 0", {"database_url": "postgresql:///gaitway?host=/nonexistent"}),
    ],
)
def test_a_missing_extra_is_named(installed, tmp_path, extra, command, settings):
    (tmp_path / "clip.mp4").write_bytes(b"-")
    arguments = [installed / "gaitway", *command.split()]
    ended = subprocess.run(arguments, cwd=tmp_path, env=environment(**settings), capture_output=True, text=True)
    assert ended.returncode == 1
    assert f'{installed / "python"} -m pip install "gaitway[{extra}]"' in ended.stderr
    assert "Traceback" not in ended.stderr
