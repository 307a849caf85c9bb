import pytest

from gaitway.roster import read_tree
from gaitway_models.errors import GaitwayError


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def labels(plan):
    return [(walk.request.participant, walk.request.visit, walk.request.tags) for walk in plan.walks]


def test_folders_give_participant_visit_and_tags(tmp_path):
    plan = read_tree(make(tmp_path, "007/a.MOV", "007/day1/b.mp4", "010/day2/coat/left/c.npz"), tags=["lab"])
    assert labels(plan) == [("007", None, ["lab"]), ("007", "day1", ["lab"]), ("010", "day2", ["coat", "lab", "left"])]


def test_an_option_stands_in_for_its_level(tmp_path):
    make(tmp_path, "x/y/a.mp4")
    assert labels(read_tree(tmp_path, participant="p1")) == [("p1", "x", ["y"])]
    assert labels(read_tree(tmp_path, visit="v")) == [("x", "v", ["y"])]


def test_litter_is_skipped_and_other_files_are_counted(tmp_path):
    plan = read_tree(make(tmp_path, "p/a.mp4", "p/._a.mp4", "__MACOSX/p/a.mp4", ".DS_Store", "notes.txt", "p/a.jpg"))
    assert [walk.clip for walk in plan.walks] == [tmp_path / "p/a.mp4"]
    assert plan.notes == ["Files that are not clips were left out: 1 .txt, 1 .jpg."]


def test_links_are_followed_but_not_in_a_circle(tmp_path):
    make(tmp_path, "disk/a.mp4", "study/p1/b.mp4")
    (tmp_path / "study/p2").symlink_to(tmp_path / "disk")
    (tmp_path / "study/p1/again").symlink_to(tmp_path / "study")
    assert labels(read_tree(tmp_path / "study")) == [("p1", None, []), ("p2", None, [])]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["a.mp4"], "no participant's folder"),
        (["007/a.mp4", "7/a.mp4"], "one person's"),
        (["p (old)/a.mp4"], "a pseudonym has"),
        (["p/notes.txt"], "holds no video"),
    ],
)
def test_an_unclear_tree_is_refused(tmp_path, names, cause):
    with pytest.raises(GaitwayError, match=cause):
        read_tree(make(tmp_path, *names))
