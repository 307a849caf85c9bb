from contextlib import contextmanager

import grpc
import pytest

from tests.grpc.support import Caller
from tests.service.support import serving


@pytest.fixture(scope="session")
def start(tmp_path_factory):
    """A service with three enrolled people, as its study over REST and as a caller over gRPC."""

    @contextmanager
    def started(**settings):
        with (
            serving(tmp_path_factory.mktemp("grpc") / "data", grpc_port=0, **settings) as server,
            grpc.insecure_channel(f"127.0.0.1:{server.grpc_port}") as channel,
        ):
            study = server.study()
            study.fill("007", "Zoë", "c")
            yield study, Caller(channel, study.key(), study.name)

    return started


@pytest.fixture(scope="module")
def running(start):
    """It has no video worker, so that a video's job stays queued."""
    with start(video_workers=0, max_upload_mb=8) as pair:
        yield pair


@pytest.fixture
def study(running):
    return running[0]


@pytest.fixture
def caller(running):
    return running[1]
