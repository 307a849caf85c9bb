import json
import pickle

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from gaitway.cli.main import app
from gaitway_models.alignment import align_masks
from gaitway_models.dataset import Dataset
from gaitway_models.errors import GaitwayError
from gaitway_models.formats.importing import ImportOptions, import_trees

FRAMES = 12
RNG = np.random.default_rng(0)
MHR, SMPL = (RNG.normal(size=(FRAMES, width)).astype(np.float32) for width in (389, 85))


def raw_masks(height=120, width=160):
    masks = np.zeros((FRAMES, height, width), np.uint8)
    for number, mask in enumerate(masks):
        x = 30 + 2 * number
        cv2.ellipse(mask, (x, 45), (10, 28), 0, 0, 360, 255, -1)
        for side in (-1, 1):
            cv2.line(mask, (x, 60), (x + side * (2 + number), 100), 255, 7)
    return masks


RAW = raw_masks()
ALIGNED = align_masks(RAW)[0]


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "tree" / "007" / "nm-01" / "090").mkdir(parents=True)
    return path


def put(folder, **files):
    for name, content in files.items():
        (folder / f"{name}.pkl").write_bytes(pickle.dumps(content))


def put_images(folder, pictures, name="{:03}.png"):
    for number, picture in enumerate(pictures):
        cv2.imwrite(str(folder / name.format(number)), picture)


def imported(*folders, **options):
    """The one sequence, or None, and the reasons for all that was skipped, by name."""
    out = folders[0].parents[3] / "dataset"
    report = import_trees([folder.parents[2] for folder in folders], out, ImportOptions(**options), workers=1)
    reasons = {skip.path.name: skip.reason for skip in report.skipped_files + report.skipped_sequences}
    return Dataset(out).entries[0].load() if report.imported else None, reasons


@pytest.mark.parametrize("names", ["abc", "cab", "bca"])
def test_modalities_are_told_by_content_in_any_order(folder, names):
    put(folder, **dict(zip(names, (ALIGNED, MHR, SMPL.astype(np.float64)), strict=True)))
    sequence, reasons = imported(folder)
    np.testing.assert_array_equal(sequence.silhouettes, ALIGNED)
    np.testing.assert_array_equal(sequence.mhr, MHR)
    np.testing.assert_array_equal(sequence.smpl, SMPL)
    assert not reasons


def test_a_benchmarks_other_files_are_skipped_with_reasons(folder):
    put(
        folder,
        a_parsing=(ALIGNED > 0) * RNG.integers(1, 12, ALIGNED.shape, np.uint8),
        b_rgb=RNG.integers(0, 256, (FRAMES, 3, 32, 32), np.uint8),
        c_unaligned=raw_masks(128, 128),
        d_slower=ALIGNED[::3],
        e_ratios=np.ones(FRAMES),
        f_points=[np.ones((n + 1, 3)) for n in range(FRAMES)],
        g_joints=np.ones((FRAMES, 17, 3)),
        h_wanted=ALIGNED,
    )
    sequence, reasons = imported(folder)
    np.testing.assert_array_equal(sequence.silhouettes, ALIGNED)
    assert len(reasons) == 7
    assert "body parts" in reasons["a_parsing.pkl"]
    assert "gaitway extract" in reasons["b_rgb.pkl"]
    assert "another file" in reasons["c_unaligned.pkl"]
    assert "T x 17 x 3" in reasons["g_joints.pkl"]


def test_two_equally_good_files_are_not_chosen_between(folder):
    put(folder, one=ALIGNED, other=ALIGNED[::-1])
    sequence, reasons = imported(folder)
    assert sequence is None
    assert "both one.pkl and other.pkl" in reasons["090"]
    np.testing.assert_array_equal(imported(folder, ignore=("one*",))[0].silhouettes, ALIGNED[::-1])


@pytest.mark.parametrize(
    "stored",
    [RAW, RAW // 255, RAW > 0, RAW / 255, list(RAW), RAW[:, None], ALIGNED[..., 10:-10], ALIGNED / np.float32(255)],
    ids=["raw", "0 and 1", "bool", "float", "list", "one channel", "already cut", "aligned float"],
)
def test_pickled_masks_in_any_form_give_the_same_frames(folder, stored):
    put(folder, masks=stored)
    np.testing.assert_array_equal(imported(folder)[0].silhouettes[..., 10:-10], ALIGNED[..., 10:-10])


def coloured(*channels):
    return np.stack([np.broadcast_to(channel, RAW.shape) for channel in channels], axis=-1).astype(np.uint8)


@pytest.mark.parametrize(
    ("pictures", "name"),
    [
        (RAW, "{:03}.png"),
        (RAW // 255, "{:03}.png"),
        (RAW.astype(np.uint16) // 255, "{:03}.png"),
        (RAW.astype(np.uint16) * 257, "{:03}.tif"),
        (coloured(0, 0, RAW // 2), "{:03}.PNG"),
        (coloured(90, 20, 200, RAW), "{:03}.png"),
        (RAW, "frame {}.bmp"),
        (RAW, "{:03}.jpg"),
    ],
    ids=["plain", "0 and 1", "16-bit 0 and 1", "16-bit", "red", "cut-out", "unpadded numbers", "JPEG"],
)
def test_mask_images_in_any_form_give_the_same_frames(folder, pictures, name):
    put_images(folder, pictures, name)
    for litter in (".DS_Store", "._000.png", "Thumbs.db"):
        (folder / litter).write_text("litter")
    sequence, reasons = imported(folder)
    np.testing.assert_array_equal(sequence.silhouettes, ALIGNED)
    assert not reasons


@pytest.mark.parametrize(("pictures", "why"), [(255 - RAW, "background"), (RNG.integers(0, 256, RAW.shape), "photo")])
def test_pictures_that_are_not_masks_are_refused(folder, pictures, why):
    put_images(folder, pictures.astype(np.uint8))
    sequence, reasons = imported(folder)
    assert sequence is None
    assert why in reasons["*.png"]


def test_dropped_masks_drop_the_same_frames_of_pose(folder):
    put_images(folder, RAW * (np.arange(FRAMES) != 3)[:, None, None].astype(np.uint8))
    (folder / "005.png").write_bytes(b"cut short")
    put(folder, pose=MHR)
    sequence, reasons = imported(folder, size=128)
    np.testing.assert_array_equal(sequence.mhr, np.delete(MHR, [3, 5], axis=0))
    np.testing.assert_array_equal(sequence.silhouettes, np.delete(align_masks(RAW, 128)[0], [3, 5], axis=0))
    assert reasons.keys() == {"003.png", "005.png"}


def test_gait3d_smpl_files_are_joined_to_their_masks_by_frame_name(folder, tmp_path):
    put_images(folder, RAW, "human_crop_f{:05}.png")
    (smpl := tmp_path / "smpls" / "007" / "nm-01" / "090").mkdir(parents=True)
    for number, values in list(enumerate(SMPL))[1:]:
        first = {"betas": values[75:], "poses": values[3:75], "cam": values[:3], "verts": np.ones((5, 3))}
        people = [] if number == 7 else [first, {name: 0 * array for name, array in first.items()}]
        np.savez(smpl / f"human_crop_f{number:05}.npz", results=people)
    sequence, reasons = imported(folder, smpl)
    np.testing.assert_array_equal(sequence.smpl, np.delete(SMPL, [0, 7], axis=0))
    np.testing.assert_array_equal(sequence.silhouettes, np.delete(ALIGNED, [0, 7], axis=0))
    assert "nobody" in reasons["human_crop_f00007.npz"]


def test_a_raw_mhr_dictionary_is_packed_in_the_papers_order(folder):
    names = ("global_rot", "body_pose_params", "hand_pose_params", "scale_params", "shape_params", "expr_params")
    raw = dict(sorted(zip(names, np.split(MHR, [3, 136, 244, 272, 317], axis=1), strict=True)))
    put(folder, whole=raw | {"bbox": np.ones((FRAMES, 4))}, partial={"body_pose_params": MHR[:, 3:136], "x": 1})
    sequence, reasons = imported(folder, fps=30, pose_source="reference")
    np.testing.assert_array_equal(sequence.mhr, MHR)
    assert (sequence.fps, sequence.extractor) == (30, "reference")
    assert "global_rot" in reasons["partial.pkl"]


@pytest.mark.parametrize(("pose", "why"), [(MHR[1:], "mhr 11, silhouettes 12"), (MHR * np.nan, "finite")])
def test_pose_that_does_not_fit_refuses_the_sequence(folder, pose, why):
    put(folder, pose=pose, sils=ALIGNED)
    sequence, reasons = imported(folder)
    assert sequence is None
    assert why in reasons["090"]


def test_a_tree_given_at_the_wrong_level_is_refused(folder, tmp_path):
    put(folder, sils=ALIGNED)
    with pytest.raises(GaitwayError, match="folder of the subjects"):
        import_trees([folder.parents[1]], tmp_path / "out", ImportOptions())
    too_high = CliRunner().invoke(app, ["data", "import", str(tmp_path), "--out", str(tmp_path / "out")])
    assert too_high.exit_code
    assert "deeper" in too_high.output


def test_the_command_imports_in_parallel_reports_and_resumes(folder, tmp_path):
    put(folder, sils=ALIGNED)
    (other := folder.with_name("180")).mkdir()
    put(other, code=print)
    command = ["data", "import", str(tmp_path / "tree"), "--out", str(tmp_path / "out"), "--workers", "2"]
    first = json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)
    assert first["imported"] == {"silhouettes": 1}
    assert [skip["path"] for skip in first["skipped_sequences"]] == [str(other)]
    assert "builtins.print" in first["skipped_files"][0]["reason"]
    assert [entry.name for entry in Dataset(tmp_path / "out").entries] == ["007/nm-01/090"]
    assert "Kept 1" in CliRunner().invoke(app, command).output
