import pytest

from benchmarks.training_recognition import QUICK, before_and_after
from gaitway_models.simulation.datasets import simulate_dataset


@pytest.fixture(scope="module")
def walkers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("walkers")
    sum(simulate_dataset(folder, range(QUICK.people), QUICK.plan, workers=2))
    return folder


@pytest.mark.parametrize("name", ["mhrgait", "smplgait", "mhrgaitpp"])
def test_a_published_network_learns_to_recognise_people_outside_its_training_set(walkers, name):
    before, after = before_and_after(name, walkers, QUICK)
    assert after > before + 10
