"""The real pip, against a folder of wheels in place of an index."""

import shutil
import zipfile

import pytest

from gaitway_models.errors import GaitwayError
from gaitway_models.extraction import model_files
from gaitway_models.extraction.model_files import DETECTOR, LANDMARKER, SETTING, fetch, pose_models


@pytest.fixture(scope="module")
def real():
    return pose_models()


@pytest.fixture
def index(tmp_path, monkeypatch, real):
    (folder := tmp_path / "index").mkdir()
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    monkeypatch.delenv(SETTING, raising=False)
    monkeypatch.setattr(model_files, "cache_dir", lambda: tmp_path / "cache")
    return folder


def publish(index, detector, landmarker):
    with zipfile.ZipFile(index / "mediapipe-0.10.21-py3-none-any.whl", "w") as wheel:
        wheel.writestr(
            "mediapipe-0.10.21.dist-info/METADATA", "Metadata-Version: 2.1\nName: mediapipe\nVersion: 0.10.21"
        )
        wheel.writestr("mediapipe-0.10.21.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any")
        wheel.writestr(f"mediapipe/modules/pose_detection/{DETECTOR}", detector)
        wheel.writestr(f"mediapipe/modules/pose_landmark/{LANDMARKER}", landmarker)


def test_a_damaged_cache_is_fetched_once_and_then_needs_no_index(index, real, tmp_path):
    publish(index, (real / DETECTOR).read_bytes(), (real / LANDMARKER).read_bytes())
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / DETECTOR).write_bytes(b"half a file")
    assert (pose_models() / DETECTOR).read_bytes() == (real / DETECTOR).read_bytes()
    shutil.rmtree(index)
    assert pose_models() == tmp_path / "cache"


def test_a_download_with_the_wrong_hash_is_not_kept(index, tmp_path):
    publish(index, b"other", b"models")
    with pytest.raises(GaitwayError, match="wrong hash"):
        fetch(tmp_path / "cache")
    assert not list((tmp_path / "cache").rglob("*.tflite"))


def test_offline_the_error_names_the_setting_and_its_folder_is_only_read(index, real, tmp_path, monkeypatch):
    with pytest.raises(GaitwayError, match=SETTING):
        pose_models()
    (offline := tmp_path / "offline").mkdir()
    shutil.copy(real / DETECTOR, offline)
    monkeypatch.setenv(SETTING, str(offline))
    with pytest.raises(GaitwayError, match=f"{LANDMARKER} in .* missing or damaged"):
        pose_models()
    shutil.copy(real / LANDMARKER, offline)
    assert pose_models() == offline
    assert len(list(offline.iterdir())) == 2
