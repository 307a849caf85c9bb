import pytest

from tests.service.support import serving


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("analysis") / "data") as server:
        yield server
