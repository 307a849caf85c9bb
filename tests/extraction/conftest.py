import pytest

from gaitway_models.extraction import load_extractor


@pytest.fixture(scope="session")
def portable():
    return load_extractor("portable")
