import json
import shlex
import sys
from itertools import count

import pytest

from gaitway import Client
from gaitway.cli.main import main
from tests.service.support import serving

LAST_DAY = "2099-12-31"
_numbers = count()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("data")) as server:
        yield server


@pytest.fixture(scope="module")
def client(server):
    with Client(server.url, server.key) as client:
        yield client


@pytest.fixture
def study(client):
    name = f"study-{next(_numbers)}"
    return client.create_study(name, purpose="A test", approval="none", ends_on=LAST_DAY, accept_terms=True)


@pytest.fixture
def cli(server, study, tmp_path, monkeypatch, capsys):
    """Runs a command line on `study`, in an empty folder. Gives what it printed, parsed if it has `--json`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GAITWAY_URL", server.url)
    monkeypatch.setenv("GAITWAY_KEY", server.key)
    monkeypatch.setenv("GAITWAY_STUDY", study.name)
    monkeypatch.setattr("gaitway.roster.journal.user_cache_path", lambda name: tmp_path / ".cache")

    def run(command, status=0):
        monkeypatch.setattr(sys, "argv", ["gaitway", *shlex.split(command)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        assert ended.value.code == status, out + err
        return json.loads(out) if "--json" in command else out + err

    return run
