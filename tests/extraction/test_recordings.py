"""Real video. The walks are development data."""

import numpy as np
import pytest

from gaitway_models import GaitwayError, Model

SAME = """1080p.mp4 60fps.mp4 audio-first.mkv black-lead-in.mp4 camcorder.MTS hevc-10bit.MOV mjpeg.avi no-duration.webm
non-square-pixels.mp4 rotation-tag.mov variable-rate.mp4"""
REFUSED = "no_person.mp4 not_walking.mp4 several_people.mp4 too_few_frames.mp4 unreadable_clip.m4a unreadable_clip.mp4"


@pytest.fixture(scope="module")
def model():
    return Model()


@pytest.fixture(scope="module")
def gallery(model, shared):
    others = [shared / f"walks/{person}/outdoor/pass1.mp4" for person in ("01", "04", "05", "06")]
    return [model.embed(path) for path in (shared / "clips/clean.mp4", *others)]


@pytest.mark.parametrize("name", SAME.split())
def test_a_walk_saved_another_way_gives_the_same_result(model, shared, gallery, name):
    distances = model.distances([model.embed(shared / "clips/same" / name)], gallery)[0]
    assert distances[0] < distances[1:].min() / 2


@pytest.mark.parametrize("name", REFUSED.split())
def test_each_refusal_gets_its_code(model, shared, name):
    with pytest.raises(GaitwayError) as caught:
        model.extract(shared / "clips/refuse" / name)
    assert caught.value.code == name.partition(".")[0]


def test_the_walker_is_followed_past_someone_who_jumps(model, shared):
    found = model.extract(shared / "clips/park.mp4")
    x, y = found.sequence.keypoints[:, 23:25, :2].mean(axis=1).T
    assert found.quality.seconds > 4.5
    assert (np.diff(x) < 0).all()
    assert y.min() > 600
    aimed = model.extract(shared / "clips/park.mp4", "2.33:1264,524,1388,930", end=3.5)
    assert aimed.sequence.keypoints[:, 23, 1].min() > 600


@pytest.mark.parametrize("name", ["04/clothes/pass4", "06/indoor/pass3", "12/diagonal/pass2"])
def test_a_coat_a_striped_sleeve_and_pale_legs_keep_their_track(model, shared, name):
    assert model.extract(shared / f"walks/{name}.mp4").quality.seconds > 1.1


def test_a_walker_who_enters_head_last_gives_no_headless_frame(model, shared):
    silhouettes = model.extract(shared / "walks/06/diagonal/pass1.mp4").sequence.silhouettes
    assert np.count_nonzero(silhouettes[:, :6] > 127, axis=2).max() <= 12
