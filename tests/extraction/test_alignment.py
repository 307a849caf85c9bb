import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gaitway_models.alignment import align_mask, align_masks, align_soft
from gaitway_models.extraction.picture import Crop
from gaitway_models.extraction.silhouette import mask_box, whole_silhouette
from tests.support import ROOT


def figure(x=128.0, top=40.0, height=170.0, head=True):
    """A soft mask of 256 x 256, drawn four times as large."""
    canvas = np.zeros((1024, 1024), np.float32)
    for left, upper, right, lower in [(-0.05, 0, 0.05, 0.15)] * head + [(-0.13, 0.15, 0.13, 0.55), (-0.1, 0.55, 0, 1)]:
        corners = np.rint(4 * (np.array([[left, upper], [right, lower]]) * height + (x, top))).astype(int)
        canvas[corners[0, 1] : corners[1, 1], corners[0, 0] : corners[1, 0]] = 1
    return cv2.resize(canvas, (256, 256), interpolation=cv2.INTER_AREA)


@pytest.mark.parametrize("size", [64, 128])
def test_masks_are_aligned_exactly_as_by_the_authors(size):
    expected = np.load(ROOT / "tests/data/reference/alignment.npz")
    aligned, kept = align_masks(expected["masks"], size)
    assert kept.tolist() == expected["kept"].tolist()
    assert np.array_equal(aligned, expected[f"aligned_{size}"])


def test_ccpg_keeps_the_smallest_masks():
    mask = np.zeros((40, 40), np.uint8)
    mask[10:20, 18:21] = 255
    assert align_mask(mask) is None
    assert align_mask(mask, variant="ccpg").shape == (64, 64)


@given(st.floats(80, 170), st.floats(5, 50), st.floats(120, 200))
def test_soft_alignment_ignores_place_and_size(x, top, height):
    difference = np.abs(align_soft(figure(x, top, height)).astype(int) - align_soft(figure()))
    assert difference.mean() < 2.5


def test_soft_alignment_ignores_a_stray_blob_and_refuses_an_empty_mask():
    stray = figure()
    stray[2:12, 230:245] = 1
    assert np.array_equal(align_soft(stray), align_soft(figure()))
    assert align_soft(np.zeros((256, 256), np.float32)) is None


@pytest.mark.parametrize(
    ("head", "visible", "kept"),
    [
        (True, (0, 39, 256, 211), True),
        (True, (0, 55, 256, 256), False),
        (True, (0, 0, 256, 195), False),
        (False, (0, 60, 256, 256), False),
        (False, None, True),
    ],
)
def test_a_mask_shows_a_body_that_is_cut_off(head, visible, kept):
    assert (whole_silhouette(figure(head=head), Crop(128, 128, 256), visible, 64) is not None) == kept


def test_a_masks_box_is_in_pixels_of_the_picture():
    assert mask_box(figure(), Crop(500, 300, 512)) == pytest.approx((456, 124, 544, 464), abs=2)
