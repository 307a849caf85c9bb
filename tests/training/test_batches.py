import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gaitway_models.dataset import Dataset, write_entry
from gaitway_models.errors import GaitwayError
from gaitway_models.preprocessing import InputSpec, conform, cut_sides, prepare
from gaitway_models.sequence import Sequence
from gaitway_models.training.augmentation import augment
from gaitway_models.training.batches import Batches, choose_frames, choose_sequences
from gaitway_models.training.pack import open_pack
from gaitway_models.training.recipe import Augment, Batch
from gaitway_models.training.subjects import Split
from tests.training.toy import toy_sequence, write_toy_dataset

SPEC = InputSpec(modalities=("silhouettes", "mhr"))
RNGS = st.integers(0, 10_000).map(np.random.default_rng)


@given(rng=RNGS, counts=st.lists(st.integers(1, 7), min_size=3, max_size=8))
def test_a_batch_has_p_people_and_repeats_a_sequence_only_when_it_must(rng, counts):
    people = np.split(np.arange(sum(counts)), np.cumsum(counts)[:-1])
    sequences, labels = choose_sequences(people, Batch(people=3, sequences=4), rng)
    assert np.unique(labels, return_counts=True)[1].tolist() == [4, 4, 4]
    for label in set(labels):
        own = set(sequences[labels == label])
        assert own <= set(people[label])
        assert len(own) == 4 or counts[label] < 4


@given(rng=RNGS, length=st.integers(6, 80))
def test_ordered_frames_are_30_of_a_window_of_34(rng, length):
    frames = choose_frames(length, Batch(), rng)
    strides = np.diff(frames) % length
    assert len(frames) == 30
    assert 0 <= frames.min() <= frames.max() < length
    assert strides.min() >= 1
    assert strides.sum() <= 33
    assert length < 34 or (np.diff(frames) > 0).all()


def test_every_frame_of_a_sequence_can_be_drawn():
    rng = np.random.default_rng(0)
    for length in (1, 33, 34, 40):
        assert {*np.concatenate([choose_frames(length, Batch(), rng) for _ in range(60)])} == {*range(length)}


@given(rng=RNGS, length=st.integers(1, 80))
def test_unordered_frames_repeat_only_in_a_short_sequence(rng, length):
    frames = choose_frames(length, Batch(ordered=False), rng)
    assert len(frames) == 30
    assert length < 30 or (len(set(frames)) == 30 and (np.diff(frames) < 0).any())


def augmented(frame, seed=0, **chances):
    frames = np.stack([frame, frame])
    augment(frames, Augment(**chances), np.random.default_rng(seed))
    np.testing.assert_array_equal(*frames)
    return frames[0]


def test_mirroring_happens_at_its_rate():
    frame = toy_sequence(0, 0).silhouettes[0]
    np.testing.assert_array_equal(augmented(frame, mirror=1), frame[:, ::-1])
    changed = [(augmented(frame, seed, mirror=0.2) != frame).any() for seed in range(3000)]
    assert np.mean(changed) == pytest.approx(0.2, abs=0.025)


def test_rotation_turns_the_cut_frame_about_the_authors_pivot():
    frame = np.zeros((64, 64), np.uint8)
    frame[:, :10] = cut_sides(frame)[22, 32] = 255
    for seed in range(5):
        turned = cut_sides(augmented(frame, seed, rotate=1))
        assert turned[22, 32] == 255
        assert not turned[:, :20].any()  # What the cut removed does not turn back in.
    assert cut_sides(augmented(frame, rotate=1, pivot="centre"))[22, 32] < 255


def test_perspective_widens_the_frame_by_up_to_its_margins():
    frame = np.zeros((64, 64), np.uint8)
    frame[:, 22:42] = 255
    widths = np.array([augmented(frame, seed, perspective=1)[[0, -2]].sum(axis=1) / 255 for seed in range(200)])
    assert widths.min() == pytest.approx(20 * 64 / 63, abs=1)
    assert widths.max() == pytest.approx(20 * 64 / 45, abs=1)


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    root = write_toy_dataset(tmp_path_factory.mktemp("data"), range(35), walks=2)  # More than one shard.
    entries = Dataset(root).entries
    pack = open_pack(entries, SPEC, root / ".packs")
    yield entries, pack
    pack.close()


@given(place=st.integers(0, 69), frames=st.lists(st.integers(0, 9), min_size=1, max_size=12))
def test_a_pack_gives_back_any_frames_of_any_sequence(packed, place, frames):
    entries, pack = packed
    records = pack.read(place, np.array(frames))
    for name, array in conform(entries[place].load(), SPEC).items():
        np.testing.assert_array_equal(records[name], array[frames])


def test_a_whole_sequence_reaches_the_network_as_it_does_when_served(tmp_path):
    spec = InputSpec(modalities=("silhouettes", "mhr"), mirror=True, fps=10)
    entries = [write_entry(tmp_path, str(n), "a", "b", toy_sequence(n, 0, 12, fps=20)) for n in range(2)]
    pack = open_pack(entries, spec, tmp_path / ".packs")
    batches = Batches(
        pack, Split(entries, []).people, Batch(people=2, sequences=1, frames=6, skip=0), Augment(), 0, range(2)
    )
    inputs, labels = next(batches.stream(0, torch.device("cpu"), 0))
    for name, array in prepare(entries[labels[0]].load(), spec).items():
        np.testing.assert_array_equal(inputs[name][0].numpy(), array, strict=True)


def test_batches_depend_on_their_number_and_not_on_who_loads_them(packed):
    entries, pack = packed
    chances = Augment(perspective=0.5, mirror=0.5, rotate=0.5)
    whole = Batches(pack, Split(entries, []).people, Batch(people=3, sequences=2, frames=5), chances, 1, range(6))
    cpu = torch.device("cpu")
    alone = whole.stream(0, cpu, 0)
    first, second = next(alone), next(alone)
    share, labels = next(pickle.loads(pickle.dumps(replace(whole, rows=range(2, 6)))).stream(1, cpu, 2))
    torch.testing.assert_close((share, labels), ({name: x[2:] for name, x in second[0].items()}, second[1]))
    assert not torch.equal(first[0]["mhr"], second[0]["mhr"])


def test_a_pack_is_reused_until_the_data_changes_and_then_deleted(tmp_path):
    entries, cache, built = Dataset(write_toy_dataset(tmp_path)).entries, tmp_path / ".packs", []
    first = open_pack(entries, SPEC, cache)
    assert open_pack(entries, SPEC, cache, lambda *done: built.append(done)).folder == first.folder
    assert not built
    without_one = open_pack(entries[3:], SPEC, cache)
    assert not first.folder.exists()
    toy_sequence(99, 0).save(entries[3].path)
    assert open_pack(entries[3:], SPEC, cache).digest != without_one.digest


def test_memory_does_not_grow_with_the_dataset(tmp_path):
    sequence = Sequence(silhouettes=np.full((50, 64, 64), 255, np.uint8))
    entries = [write_entry(tmp_path, str(n), "a", "b", sequence) for n in range(64)]
    tracemalloc.start()
    pack = open_pack(entries, InputSpec(modalities=("silhouettes",)), tmp_path / ".packs")
    batches = Batches(pack, Split(entries, []).people, Batch(people=2, sequences=1), Augment(), 0, range(2))
    assert all(batches[number][0]["silhouettes"].all() for number in range(100))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < len(entries) * sequence.silhouettes.nbytes / 5


def test_data_that_the_network_cannot_read_is_refused_by_name(tmp_path):
    entries = [write_entry(tmp_path, name, "a", "b", toy_sequence(0, 0, extractor=f"{name}/1")) for name in "xy"]
    with pytest.raises(GaitwayError, match="mixes pose from x and y"):
        open_pack(entries, SPEC, tmp_path / ".packs").trained_inputs(SPEC)
    replace(toy_sequence(0, 0), mhr=None).save(entries[1].path)
    with pytest.raises(GaitwayError, match=r"y/a/b\.npz.*needs mhr"):
        open_pack(entries, SPEC, tmp_path / ".packs")
