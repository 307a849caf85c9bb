"""Video as people save it, over HTTP."""

import pytest

from gaitway.client import ClipError
from tests.client.conftest import LAST_DAY

PEOPLE = ("01", "02", "03", "04", "05")


@pytest.fixture(scope="module")
def gallery(client, shared):
    """`clean.mp4` is person 03's first pass, so the gallery has the second."""
    study = client.create_study("real", purpose="A test", approval="none", ends_on=LAST_DAY, accept_terms=True)
    for person in PEOPLE:
        study.add_participant(person, consent="form", expires_on=LAST_DAY)
        study.enroll(person, shared / "walks" / person / "outdoor/pass2.mp4")
    return study


def test_a_walk_finds_the_same_participant_however_it_was_saved(gallery, shared):
    clips = [shared / "clips/clean.mp4", *sorted((shared / "clips/same").iterdir())]
    found = {clip.name: gallery.search(clip, consent="form").candidates[0].participant for clip in clips}
    assert len(found) > 10
    assert found == dict.fromkeys(found, "03")


def test_each_clip_to_refuse_gets_its_code(gallery, shared):
    clips = sorted((shared / "clips/refuse").iterdir())
    assert clips
    for clip in clips:
        with pytest.raises(ClipError) as caught:
            gallery.search(clip, consent="form")
        assert caught.value.code == clip.stem


def test_the_command_offers_targets_that_work(gallery, shared, cli):
    search = f"search {shared / 'clips/refuse/several_people.mp4'} --consent form --study real"
    choices = [line for line in cli(search, status=1).splitlines() if line.strip().startswith("--target")]
    assert len(choices) == 2
    assert "Nearest first" in cli(f"{search} {choices[0]}")
