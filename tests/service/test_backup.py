"""Backup and restore, through their commands."""

import json
import shutil

import pytest
from typer.testing import CliRunner

from gaitway.cli.main import app
from gaitway.storage import backup
from gaitway_models.errors import GaitwayError
from tests.service.steering import traces
from tests.service.support import Study, bearer, day, files_holding, ok, refused, serving, walk


def gaitway(*arguments):
    return json.loads(CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False).stdout)


def code_of(*arguments):
    with pytest.raises(GaitwayError) as caught:
        gaitway(*arguments)
    return caught.value.code


@pytest.fixture(scope="module")
def past(tmp_path_factory):
    """A service, its backup, and all that was erased and revoked after the backup."""
    folder = tmp_path_factory.mktemp("past")
    with serving(folder / "data") as server:
        study, doomed = server.study(), server.study("doomed")
        study.fill("stays", "Wilhelmina-77", "narrows", scopes=["train"])
        extra = study.enroll("stays", walk(5))["result"]["enrollment"]
        doomed.add("Doomed-person")
        key, search = study.key(), study.search(walk(1, 1))
        summary = gaitway("backup", folder / "backup", "--data", server.data)
        study.add("Late-person")
        for pseudonym in ("Wilhelmina-77", "Late-person"):
            study.withdraw(pseudonym)
        study.add("narrows", days=3)
        ok(study.request("DELETE", f"/enrollments/{extra}"))
        ok(study.request("DELETE", f"/keys/{ok(server.http.get('/v1/me', headers=bearer(key)))['id']}"))
        ok(doomed.request("DELETE"))
        expected = study.search(walk(1, 1))["result"]["candidates"]
    return folder, summary, key, search["id"], expected


def test_a_restore_replays_what_came_after_the_backup(past, tmp_path):
    folder, summary, key, search, expected = past
    assert (summary["participants"], summary["enrollments"]) == (4, 4)
    assert not [path for path in (folder / "backup").rglob("*") if "probes" in path.parts]

    restored = gaitway("restore", folder / "backup", "--data", tmp_path, "--ledger", folder / "data/ledger")

    assert (restored["participants"], restored["enrollments"], restored["replayed"]) == (2, 2, 6)
    assert files_holding(tmp_path, "Wilhelmina-77", "Doomed-person", *traces(walk(2)), *traces(walk(5))) == []
    with serving(tmp_path, study_workers=0) as server:
        study = Study(server, "pilot")
        found = study.search(walk(1, 1))["result"]["candidates"]
        assert [it["enrollment"] for it in found] == [it["enrollment"] for it in expected]
        assert [it["distance"] for it in found] == pytest.approx([it["distance"] for it in expected], abs=1e-5)
        assert study.get(key=key).status_code == 401
        assert Study(server, "doomed").get().status_code == 404
        assert refused(study.get(f"/jobs/{search}")) == (410, "result_expired")
        narrowed = ok(study.get("/participants/narrows"))["consent"]
        assert (narrowed["scopes"], narrowed["expires_on"]) == ([], day(3))
        for pseudonym in ("Wilhelmina-77", "Late-person"):
            assert refused(study.get(f"/participants/{pseudonym}")) == (409, "participant_withdrawn")
        assert ok(study.get("/audit/verify", head=summary["audit_head"]))["ok"]
        assert code_of("restore", folder / "backup", "--data", tmp_path, "--replace") == "gallery_unavailable"
    assert code_of("restore", folder / "backup", "--data", tmp_path) == "already_exists"
    assert gaitway("restore", folder / "backup", "--data", tmp_path, "--replace")["participants"] == 2


def test_a_restore_without_a_ledger_must_be_told_that_none_exists(past, tmp_path):
    source = past[0] / "backup"
    assert code_of("restore", source, "--data", tmp_path / "data") == "ledger_missing"
    assert code_of("restore", source, "--data", tmp_path / "data", "--ledger", tmp_path) == "ledger_missing"
    assert files_holding(tmp_path, "Wilhelmina-77") == []
    assert gaitway("restore", source, "--data", tmp_path / "data", "--no-ledger")["participants"] == 4
    # The ledger that began just now knows nothing of the time after the backup.
    assert code_of("restore", source, "--data", tmp_path / "data", "--replace") == "ledger_missing"


def test_a_damaged_backup_or_a_wrong_folder_is_refused(past, tmp_path):
    shutil.copytree(past[0] / "backup", tmp_path / "copy")
    next((tmp_path / "copy").rglob("*.npz")).write_bytes(b"damaged")
    assert code_of("restore", tmp_path / "copy", "--data", tmp_path / "data", "--no-ledger") == "bad_backup"
    assert code_of("backup", tmp_path / "new", "--data", tmp_path / "mistyped") == "no_data"
    assert code_of("backup", tmp_path / "copy", "--data", past[0] / "data") == "already_exists"


def test_a_withdrawal_during_a_backup_leaves_it_consistent(tmp_path, monkeypatch):
    with serving(tmp_path / "data") as server:
        study = server.study()
        study.fill("stays", "Wilhelmina-77")
        copy_file, leaving = backup._copy_file, ["Wilhelmina-77"]

        def withdraw_first(*args):
            if leaving:
                study.withdraw(leaving.pop())
            return copy_file(*args)

        monkeypatch.setattr(backup, "_copy_file", withdraw_first)
        assert gaitway("backup", tmp_path / "backup", "--data", server.data)["enrollments"] == 1
    assert files_holding(tmp_path / "backup", "Wilhelmina-77", *traces(walk(2))) == []
