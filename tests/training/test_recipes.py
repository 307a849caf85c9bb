import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gaitway_models.errors import GaitwayError
from gaitway_models.networks.registry import build_network
from gaitway_models.training.recipe import Schedule, load_recipe, recipe_names

SHORT, SGD = (60_000, (20_000, 40_000, 50_000)), ("sgd", 0.1)
SUSTECH1K, CCGR = (50_000, (20_000, 30_000, 40_000)), (80_000, (30_000, 55_000, 65_000))
DEEP = {"blocks": [1, 4, 4, 1]}
# People, sequences, ordered, augmented, schedule, optimiser, cross-entropy's weight, the network's options.
PUBLISHED = {
    "mhrgait-ccpg": (8, 16, True, False, SHORT, SGD, 1, {}),
    "mhrgait-casia-b": (8, 16, True, False, SHORT, SGD, 1, {}),
    "mhrgait-sustech1k": (8, 8, True, False, SUSTECH1K, SGD, 1, {}),
    "mhrgait-ccgr-mini": (8, 16, True, False, CCGR, SGD, 1, {}),
    "mhrgaitpp-ccpg": (8, 16, True, True, SHORT, SGD, 1, {}),
    "mhrgaitpp-casia-b": (8, 16, True, True, SHORT, SGD, 1, {}),
    "mhrgaitpp-sustech1k": (8, 8, True, True, SUSTECH1K, SGD, 1, {}),
    "mhrgaitpp-ccgr-mini": (8, 16, True, True, CCGR, SGD, 1, DEEP),
    "smplgait-gait3d": (32, 4, False, False, (180_000, (30_000, 90_000)), ("adam", 0.001), 0.1, {"metric": "cosine"}),
    "smplgait-gait3d-opengait": (32, 4, False, False, SHORT, SGD, 0.1, {"metric": "euclidean"}),
    "deepgaitv2-gait3d": (32, 4, True, True, SHORT, SGD, 1, DEEP),
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_published_recipe_has_the_papers_values(name):
    recipe = load_recipe(name)
    batch, chances, optimiser = recipe.batch, recipe.augment, recipe.optimiser
    assert name.startswith(f"{recipe.network.name}-{recipe.data.protocol}")
    assert {chances.perspective, chances.mirror, chances.rotate} in ({0}, {0.2})
    assert PUBLISHED[name] == (
        *(batch.people, batch.sequences, batch.ordered, chances.mirror > 0),
        (recipe.schedule.steps, recipe.schedule.milestones),
        (optimiser.name, optimiser.learning_rate),
        *(recipe.loss.cross_entropy.weight, recipe.network.options),
    )
    assert (batch.frames, batch.skip, optimiser.weight_decay, optimiser.momentum) == (30, 4, 5e-4, 0.9)
    assert (recipe.schedule.warm_up, optimiser.clip_norm, recipe.loss.triplet.weight) == (0, None, 1)


@pytest.mark.parametrize("name", sorted({*recipe_names()} - {"finetune"}))
def test_every_recipe_builds_its_network(name):
    network = load_recipe(name).network
    with torch.device("meta"):
        assert build_network(network.name, network.options).part_groups


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[batch]\npeeple = 3", r"unknown key batch.peeple \(did you mean batch.people\?"),
        ("steps = 3", "did you mean schedule.steps"),
        ("batch.people = 1", "batch.people: Input should be greater"),
        ("optimiser.learning_rate = nan", "finite"),
        ("augment.mirror = true", "augment.mirror: .*not true or false"),
        ("batch = 3", "batch: Input should be"),
        ("seed = 1\nseed = 2\n", "line 2"),
        ('extends = "own.toml"', "extends itself"),
        ('extends = "nothing"', "no recipe nothing.*mhrgaitpp-ccpg"),
        ("loss.triplet.weight = 0\nloss.cross_entropy.weight = 0", "at least one loss"),
        ("# é".encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_a_faulty_recipe_is_explained(tmp_path, text, message):
    (tmp_path / "own.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    with pytest.raises(GaitwayError, match=message):
        load_recipe(tmp_path / "own.toml")


def test_a_file_from_notepad_extends_a_recipe_and_overrides_come_last(tmp_path):
    text = 'extends = "mhrgaitpp-ccgr-mini"\r\nseed = 1\r\nbundle.terms = "Université"\r\n'
    (tmp_path / "own.toml").write_bytes(text.encode("utf-8-sig"))
    recipe = load_recipe(tmp_path / "own.toml", ["seed=2", "network.options.alpha = 0.25", "optimiser.name=adamw"])
    assert (recipe.seed, recipe.bundle.terms, recipe.optimiser.name) == (2, "Université", "adamw")
    assert recipe.network.options == DEEP | {"alpha": 0.25}
    assert load_recipe(tmp_path / "own.toml", ["network.name=my:Net"]).network.options == {}


@given(override=st.text() | st.tuples(st.sampled_from(["seed", "batch", "network.name.x"]), st.text()).map("=".join))
def test_any_override_is_applied_or_explained(override):
    try:
        assert load_recipe("mhrgait", [override]).network.name
    except GaitwayError as error:
        assert error.code == "bad_recipe"


def test_schedules():
    assert [Schedule().share_at(step) for step in (0, 19_999, 20_000, 59_999)] == pytest.approx([1, 1, 0.1, 0.001])
    cosine = Schedule(steps=110, decay="cosine", warm_up=10)
    assert [cosine.share_at(step) for step in (0, 9, 60, 109)] == pytest.approx([0.1, 1, 0.5, 0], abs=1e-3)
    assert load_recipe("mhrgait", steps=600).schedule == Schedule(steps=600, milestones=(200, 400, 500))
