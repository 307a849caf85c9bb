"""`gaitway extract`."""

import json
import os
import pickle
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from gaitway.cli.main import app
from gaitway_models.alignment import align_mask
from gaitway_models.bundle import DEFAULT_BUNDLE, Bundle
from gaitway_models.dataset import Dataset
from gaitway_models.errors import GaitwayError
from gaitway_models.extraction import workers
from gaitway_models.extraction.sources import find_sources
from gaitway_models.extraction.trees import TreeOptions, extract_tree
from gaitway_models.sequence import Sequence
from tests.extraction.scenes import FPS, boxes, encode, filmed, mattes


@pytest.fixture(autouse=True)
def loaded_once(portable, monkeypatch):
    monkeypatch.setattr(workers, "load_extractor", lambda name, device: portable)


def run(*arguments, workers=1):
    command = ["extract", *map(str, arguments), "--workers", str(workers), "--json"]
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def write_images(folder, images, numbers=None):
    folder.mkdir(parents=True)
    for number, image in zip(numbers or range(len(images)), images, strict=True):
        cv2.imwrite(folder / f"frame{number}.png", image[..., ::-1] if image.ndim == 3 else image)


def write_pickles(folder, **arrays):
    folder.mkdir(parents=True)
    for name, array in arrays.items():
        (folder / f"{name}.pkl").write_bytes(pickle.dumps(array))


def cut_outs(count):
    """Frames and masks as benchmarks hold them: around the person, and each of its own size."""
    frames = filmed(1)
    windows = [np.s_[y1 - 6 : y2 + 6, max(0, x1 - 15) : x2 + 15] for x1, y1, x2, y2 in boxes(frames).astype(int)]
    both = [(f[w], m[w] * np.uint8(255)) for f, m, w in zip(frames, mattes(frames), windows, strict=True)]
    return map(list, zip(*both[:count], strict=True))


def test_one_video_to_suit_a_model(tmp_path):
    video = encode(tmp_path / "walk.mp4", filmed(1))
    result = run(video, "--out", tmp_path / "walk.npz", "--model", DEFAULT_BUNDLE, "--end", 1.6)
    sequence = Sequence.load(tmp_path / "walk.npz")
    assert sequence.fps == Bundle.open(DEFAULT_BUNDLE).manifest.inputs.fps
    assert result["quality"]["frames_used"] == len(sequence) <= 1.6 * sequence.fps + 1


def test_a_refused_video_leaves_the_old_file(tmp_path):
    (tmp_path / "walk.mp4").write_text("no video")
    (tmp_path / "walk.npz").write_text("old")
    with pytest.raises(GaitwayError, match="unreadable_clip"):
        run(tmp_path / "walk.mp4", "--out", tmp_path / "walk.npz")
    assert (tmp_path / "walk.npz").read_text() == "old"


def test_a_mixed_tree_in_parallel_then_resumed(tmp_path):
    tree, out, frames = tmp_path / "tree", tmp_path / "out", filmed(1)[:18]
    video = encode(tree / "a/plain/pass.1.MP4", frames)
    write_images(tree / "b/plain/frames", frames)
    write_pickles(tree / "c/plain/pickled", masks=frames[..., 0], colour=frames.transpose(0, 3, 1, 2))
    for junk in ("a/plain/broken.mov", "a/plain/._pass.1.MP4", "a/plain/thumbnail.jpg", "notes.txt"):
        (tree / junk).write_text("junk")
    arguments = tree, "--out", out, "--fps", FPS, "--source-fps", FPS

    report = run(*arguments, workers=2)
    assert [(Path(each["path"]).name, each["code"]) for each in report["refused"]] == [
        ("broken.mov", "unreadable_clip")
    ]
    made = {entry.name: entry.load() for entry in Dataset(out).entries}
    assert list(made) == ["a/plain/pass.1", "b/plain/frames", "c/plain/pickled"]
    assert made["b/plain/frames"].digest() == made["c/plain/pickled"].digest()
    assert {sequence.fps for sequence in made.values()} == {FPS}

    (out / "b/plain/frames.npz").unlink()
    os.utime(out / "a/plain/pass.1.npz", (0, video.stat().st_mtime - 5))
    report = run(*arguments)
    assert (report["extracted"], report["already_there"]) == (2, 1)
    assert Sequence.load(out / "b/plain/frames.npz").digest() == made["b/plain/frames"].digest()
    with pytest.raises(GaitwayError, match=r"extracted with fps 12\.5"):
        run(tree, "--out", out, "--source-fps", FPS)


def test_shards_cover_a_tree_once(tmp_path):
    for number in range(12):
        (tmp_path / f"{number}.mp4").touch()
    shards = [extract_tree(tmp_path, tmp_path / "out", TreeOptions(shard=(n, 3), workers=1)) for n in (1, 2, 3)]
    assert all(report.refused for report in shards)
    assert sorted(int(refusal.path.stem) for report in shards for refusal in report.refused) == list(range(12))


def test_a_process_that_dies_fails_only_its_own_task():
    tasks = [Exits(), "version", "version"]
    assert sorted(str(got) for _, got in workers.extract_each(getattr, tasks, "portable", ["cpu"] * 2)) == [
        "None",
        *["portable/1"] * 2,
    ]


class Exits:
    def __reduce__(self):
        return os._exit, (1,)


def test_benchmark_mode_keeps_every_frame(tmp_path):
    frames, _ = cut_outs(4)
    write_images(tmp_path / "frames", [*frames[:2], np.zeros((9, 4, 3), np.uint8), *frames[2:]])
    run(tmp_path / "frames", "--out", tmp_path / "out", "--benchmark")
    sequence = Sequence.load(tmp_path / "out/frames.npz")
    assert (len(sequence), sequence.fps) == (5, None)
    assert (sequence.silhouettes[[0, 1, 3, 4]] > 127).mean(axis=(1, 2)).min() > 0.08


def test_official_masks_are_paired_by_name_and_an_empty_one_drops_its_frame(tmp_path):
    frames, masks = cut_outs(5)
    write_images(tmp_path / "rgb/1/nm/090", frames, [8, 9, 10, 11, 12])
    write_images(tmp_path / "masks/1/nm/090", [masks[0], masks[2] * 0, masks[3], masks[4]], [8, 10, 11, 12])
    run(tmp_path / "rgb", "--out", tmp_path / "own", "--benchmark")
    run(tmp_path / "rgb", "--out", tmp_path / "paired", "--benchmark", "--silhouettes", tmp_path / "masks")
    own, paired = (Sequence.load(tmp_path / name / "1/nm/090.npz") for name in ("own", "paired"))
    assert np.array_equal(paired.mhr, own.mhr[[0, 3, 4]])
    assert np.array_equal(paired.silhouettes, [align_mask(masks[number]) for number in (0, 3, 4)])


def test_stretched_pickles_are_paired_with_the_silhouettes_beside_them(tmp_path):
    frames, masks = cut_outs(3)
    stretched = np.array([cv2.resize(frame, (128, 128)) for frame in frames]).transpose(0, 3, 1, 2)
    ratios = np.array([frame.shape[1] / frame.shape[0] for frame in frames])
    official = np.array([align_mask(mask) for mask in masks])
    write_pickles(tmp_path / "tree/1/nm/090", rgbs=stretched, ratios=ratios, sils=official)
    write_pickles(tmp_path / "tree/1/nm/180", rgbs=stretched, sils=official[:2])
    report = run(tmp_path / "tree", "--out", tmp_path / "out", "--benchmark", "--silhouettes", tmp_path / "tree")
    sequence = Sequence.load(tmp_path / "out/1/nm/090.npz")
    assert np.array_equal(sequence.silhouettes, official)
    assert (sequence.keypoints[:, 23, 0] < 128 * ratios * 0.75).all()
    assert "2 official silhouettes cannot be put in step with 3 frames" in report["refused"][0]["detail"]


def test_a_pickle_runs_no_code(tmp_path):
    write_pickles(tmp_path / "tree/1", rgb=Exits())
    assert [each.code for each in extract_tree(tmp_path / "tree", tmp_path / "out", TreeOptions()).refused] == [
        "bad_pickle"
    ]


def test_trees_that_cannot_work_are_refused_at_once(tmp_path):
    (tree := tmp_path / "tree").mkdir()
    with pytest.raises(GaitwayError, match="no folder that holds videos"):
        run(tree, "--out", tmp_path / "out")
    (tree / "walk.mp4").touch()
    (tree / "loop").symlink_to(tree)
    assert [source.name for source in find_sources(tree)] == ["walk"]
    with pytest.raises(GaitwayError, match="<subject>/<condition>/<view>"):
        extract_tree(tree, tmp_path / "out", TreeOptions(dataset=True))
    with pytest.raises(GaitwayError, match="Every recording was refused"):
        run(tree, "--out", tmp_path / "out")
    shutil.copy(tree / "walk.mp4", tree / "walk.mov")
    with pytest.raises(GaitwayError, match="would give the same file"):
        run(tree, "--out", tmp_path / "out")


@pytest.mark.parametrize(
    "options", [{"benchmark": True, "fps": 10}, {"silhouettes": Path()}, {"devices": ("cuda",)}, {"shard": (0, 2)}]
)
def test_options_that_contradict_each_other_are_refused(options):
    with pytest.raises(GaitwayError, match="invalid_request"):
        TreeOptions(**options)
