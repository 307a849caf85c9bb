import itertools
import time

import pytest

from gaitway import clock
from gaitway_models.simulation import write_video
from tests.service.support import serving

_NAMES = (f"study-{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Shared by a file's tests, each of which has its own study."""
    with serving(tmp_path_factory.mktemp("service") / "data", sweep_seconds=3600) as running:
        yield running


@pytest.fixture
def study(server):
    return server.study(next(_NAMES))


@pytest.fixture
def travel(monkeypatch):
    """`travel(days)` moves the service's wall clock."""
    offset = 0

    def move(days):
        nonlocal offset
        offset += days * clock.DAY

    monkeypatch.setattr(clock, "now", lambda: time.time() + offset)
    return move


@pytest.fixture(scope="session")
def video(tmp_path_factory):
    """`video(person, walk)` gives a short clip's path."""
    folder = tmp_path_factory.mktemp("videos")

    def film(person, walk=0):
        if not (path := folder / f"{person}-{walk}.mp4").exists():
            write_video(path, person, walk, seconds=2.5, size=(320, 240))
        return path

    return film


@pytest.fixture
def own(tmp_path):
    """A service whose files and witnessed clock no other test has touched."""
    with serving(tmp_path / "data", sweep_seconds=3600) as server:
        yield server
