"""What a release has stored opens whole in this one, under its own model whatever the shipped default is."""

import inspect
import json
import tarfile

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from pydantic_core import to_jsonable_python

from gaitway.service import Service
from gaitway.settings import Settings
from gaitway.storage.backup import restore
from gaitway.storage.records import Records
from gaitway.storage.tables import Table
from gaitway_models.errors import GaitwayError
from gaitway_models.networks.registry import network_class
from tests.service.support import Study, ok, refused, serving, walk
from tests.support import ROOT

RELEASES = sorted((ROOT / "tests/data/released").iterdir())


@pytest.mark.parametrize("source", ["data", "backup"])
@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_released_data_folder_and_its_backup_open_whole(tmp_path, release, source):
    expected = json.loads((release / "expected.json").read_text())
    with tarfile.open(release / "folders.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    data = tmp_path / "data"
    if source == "backup":
        with Service(Settings(data=(data := tmp_path / "restored"))) as service:
            restore(service, tmp_path / "backup", tmp_path / "data/ledger", no_ledger=False, replace=False)
    with serving(data) as server:
        study = Study(server, "pilot")
        assert ok(study.get())["model"] == expected["model"] != server.service.default_model
        for name in ("participants", "enrollments"):
            assert ok(study.get(f"/{name}"))["items"] == expected[name]
        found = study.search(release / "probe.npz", key=expected["key"])["result"]["candidates"]
        assert {it["enrollment"]: it["distance"] for it in found} == pytest.approx(
            {it["enrollment"]: it["distance"] for it in expected["candidates"]}, rel=1e-2, abs=1e-5
        )
        assert refused(study.get("/participants/withdrawn")) == (409, "participant_withdrawn")
        assert ok(study.get("/audit/verify", **{"head": expected["head"]} if source == "data" else {}))["ok"]
        assert study.enroll("007", walk(1, 5))["status"] == "succeeded"
        assert study.withdraw("Zoë")["enrollments"] == 2


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_the_networks_keep_the_defaults_on_which_released_bundles_rely(release):
    for name, released in json.loads((release / "network-defaults.json").read_text()).items():
        parameters = inspect.signature(network_class(name)).parameters
        assert to_jsonable_python({key: parameters[key].default for key in released}) == released


def test_the_migrations_give_the_tables_and_later_records_are_refused(tmp_path):
    records = Records(None, tmp_path)
    records.migrate()
    with records.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Table.metadata) == []
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(GaitwayError, match="later release"):
        records.migrate()
    records.engine.dispose()


def test_the_settings_page_names_every_setting():
    page = (ROOT / "docs/settings.md").read_text()
    assert [name for name in Settings.model_fields if f"`GAITWAY_{name.upper()}`" not in page] == []
