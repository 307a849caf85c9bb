import functools
import shutil

import pytest

from gaitway_models.formats.checkpoint import read_checkpoint
from tests.networks import reference
from tests.networks.bundles import tiny_bundle


@pytest.fixture(scope="session")
def checkpoint_of(tmp_path_factory):
    """The seeded checkpoint file of a published network."""
    folder = tmp_path_factory.mktemp("checkpoints")
    return functools.cache(lambda name: reference.save_checkpoint(reference.seeded_state(name), folder / f"{name}.pt"))


@pytest.fixture(scope="session")
def imported(checkpoint_of):
    return lambda name: read_checkpoint(checkpoint_of(name), metric=reference.METRICS.get(name))


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    return tiny_bundle(tmp_path_factory.mktemp("tiny") / "bundle", training_subjects=["b", "a"])


@pytest.fixture
def copied(bundle, tmp_path):
    """A copy of the tiny bundle's folder, to damage."""
    return shutil.copytree(bundle.path, tmp_path / "copy")
