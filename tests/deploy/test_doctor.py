import json
import os
import shutil

import pytest
from typer.testing import CliRunner

from gaitway.cli.main import app
from gaitway.inference.local import LocalInference
from gaitway_models.bundle import DEFAULT_BUNDLE, WEIGHTS
from tests.stack.servers import HOST, free_port


@pytest.fixture(autouse=True)
def clean_shell(tmp_path, monkeypatch):
    """No settings and no nvidia-smi."""
    for name in [name for name in os.environ if name.startswith("GAITWAY_") and name != "GAITWAY_POSE_MODELS"]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def not_a_video(tmp_path):
    """It also spares the tests of other checks the time of an extraction."""
    (tmp_path / "notes.mp4").write_text("not a video")
    return "--clip", "notes.mp4"


def doctor(*arguments, **settings):
    variables = {f"GAITWAY_{name.upper()}": value for name, value in settings.items()}
    result = CliRunner().invoke(app, ["doctor", "--json", *arguments], env=variables, catch_exceptions=False)
    report = json.loads(result.stdout)
    assert result.exit_code == (0 if report["ok"] else 1)
    return {finding.pop("check"): finding for finding in report["checks"]}


def faults(findings):
    return {name: each["code"] or each["status"] for name, each in findings.items() if each["status"] != "ok"}


def test_a_fresh_installation_passes_and_nothing_is_left_behind(tmp_path):
    result = CliRunner().invoke(app, ["doctor"])
    assert result.exit_code == 0, result.output
    assert [line.split()[0] for line in result.stdout.splitlines()] == ["ok"] * 10
    assert "frames of a simulated walk were extracted" in result.stdout
    assert list(tmp_path.iterdir()) == []


def test_each_part_that_is_down_is_named_with_its_setting():
    nobody = f"{HOST}:{free_port()}"
    findings = doctor(
        database_url=f"postgresql://gaitway:hunter2@{nobody}/gaitway",
        redis_url=f"redis://:hunter2@{nobody}/0",
        qdrant_url=f"http://{nobody}",
        triton_url=nobody,
    )
    assert faults(findings) == {
        "records": "records_unavailable",
        "gallery": "gallery_unavailable",
        "queue": "queue_unavailable",
        "encoder": "encoder_unavailable",
        "clip": "skipped",
    }
    for check, setting in {"records": "DATABASE", "gallery": "QDRANT", "queue": "REDIS", "encoder": "TRITON"}.items():
        assert f"GAITWAY_{setting}_URL" in findings[check]["detail"]
    assert "hunter2" not in json.dumps(findings)


def test_a_missing_gpu_fails():
    found = faults(doctor(encoder_device="cuda"))
    assert found == {"gpu": "gpu_unavailable", "encoder": "gpu_unavailable", "clip": "skipped"}


def test_a_silent_fall_back_to_the_cpu_fails(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'Some GPU, 24000 MiB, 580.1'")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setattr(LocalInference, "device", lambda *_: "cpu")
    findings = doctor(encoder_device="cuda")
    assert faults(findings) == {"encoder": "gpu_unavailable", "clip": "skipped"}
    assert "Some GPU" in findings["gpu"]["detail"]
    assert "gpu" in faults(doctor(encoder_device="cuda:1"))


def test_damaged_and_missing_weights_are_found(tmp_path):
    with (shutil.copytree(DEFAULT_BUNDLE, tmp_path / "bundle") / WEIGHTS).open("ab") as weights:
        weights.write(b"\0")
    found = faults(doctor("--model", "bundle", pose_models=str(tmp_path)))
    assert found == {"model": "bad_bundle", "encoder": "skipped", "extractor": "pose_models_missing", "clip": "skipped"}


def test_the_users_clip_gets_the_services_refusal(not_a_video):
    assert faults(doctor(*not_a_video)) == {"clip": "unreadable_clip"}


@pytest.mark.parametrize(
    ("setting", "code"),
    [
        ({"data": "notes.mp4"}, "bad_setting"),
        ({"ledger": "notes.mp4/ledger"}, "bad_setting"),
        ({"database_url": "postgres at home"}, "bad_setting"),
        ({"min_free_mb": str(10**12)}, "disk_full"),
    ],
)
def test_an_unusable_store_is_found(not_a_video, setting, code):
    assert faults(doctor(*not_a_video, **setting))["data"] == code


def test_damaged_records_are_found(tmp_path, not_a_video):
    (tmp_path / "scratch").mkdir()
    (tmp_path / "records.db").write_bytes(b"garbage" * 1000)
    assert faults(doctor("--data", ".", *not_a_video))["records"] == "records_unavailable"
