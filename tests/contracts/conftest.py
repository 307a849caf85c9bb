"""One suite for each part, run against the embedded form and the stack's. The servers last for one file."""

from contextlib import ExitStack

import pytest

from gaitway.service import Service
from gaitway.settings import Settings
from tests.contracts.parts import forms
from tests.stack import servers


def _server(kind):
    @pytest.fixture(scope="module")
    def running():
        with kind() as server:
            yield server

    return running


postgres = _server(servers.Postgres)
redis = _server(servers.Redis)
triton = _server(servers.Triton)
qdrant = _server(servers.Qdrant)
seaweed = _server(servers.Seaweed)


@pytest.fixture(params=forms("embedded", "stack"))
def start(request, tmp_path):
    """Opens one more `Service` on the same records and queue."""
    parts = {}
    if request.param == "stack":
        postgres, redis = map(request.getfixturevalue, ("postgres", "redis"))
        redis.empty()
        parts = {"database_url": postgres.new_database(), "redis_url": redis.url}
    with ExitStack() as opened:

        def start(prepared=True):
            service = opened.enter_context(Service(Settings(data=tmp_path / "data", **parts)))
            if prepared:
                service.prepare_records()
            return service

        yield start
