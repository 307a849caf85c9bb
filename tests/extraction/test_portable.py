"""The real networks on simulated scenes."""

import cv2
import numpy as np
import pytest

from gaitway_models.errors import GaitwayError
from gaitway_models.extraction import ExtractOptions, Target
from tests.extraction.scenes import FPS, as_clip, boxes, filmed, in_front, mattes

CYCLES = pytest.approx(2.8, abs=0.5)  # In 3.2 s, at the simulated people's strides of 1 to 1.4 s.


@pytest.fixture
def extract(portable):
    return lambda frames, **options: portable.extract(as_clip(frames), ExtractOptions(fps=FPS, **options))


def refusal(extract, frames, **options):
    with pytest.raises(GaitwayError) as caught:
        extract(frames, **options)
    return caught.value


def hips(extraction):
    return extraction.sequence.keypoints[:, 23:25, 0].mean(axis=1)


def empty(frames):
    return np.median(frames[::3], axis=0).astype(np.uint8)


def test_a_walk_gives_every_modality_in_step_and_its_quality(portable):
    frames, shares = filmed(1), []
    found = portable.extract(as_clip(frames), ExtractOptions(fps=FPS, silhouette_size=128), shares.append)
    sequence, quality, truth = found.sequence, found.quality, boxes(frames)
    assert (sequence.fps, sequence.extractor, sequence.silhouettes.shape[1]) == (FPS, portable.version, 128)
    assert quality.frames_used == len(sequence) >= 36
    assert quality.frames_used + quality.frames_dropped == len(frames)
    assert quality.height_px == pytest.approx(np.median(truth[:, 3] - truth[:, 1]), rel=0.08)
    assert (quality.view, quality.gait_cycles) == ("side", CYCLES)
    stride = [np.ptp(np.flatnonzero((each[112:] > 127).any(axis=0))) for each in sequence.silhouettes]
    assert np.corrcoef(stride, np.ptp(sequence.keypoints[:, 27:33, 0], axis=1))[0, 1] > 0.7
    assert np.ptp(sequence.mhr[:, [3 + 47, 3 + 56]]) > 0.5
    assert shares == sorted(shares)
    assert shares[-1] == 1


def test_the_same_clip_gives_the_same_bytes(extract):
    first = extract(filmed(1)[:20]).sequence.digest()
    extract(filmed(2)[:20])
    assert extract(filmed(1)[:20]).sequence.digest() == first


@pytest.mark.parametrize(("person", "degrees", "view"), [(1, 0, "front"), (2, 180, "rear")])
def test_a_walk_along_a_corridor(extract, person, degrees, view):
    quality = extract(filmed(person, view=degrees, size=(320, 320))).quality
    assert (quality.view, quality.gait_cycles) == (view, CYCLES)


def test_a_small_walker_in_a_wide_shot(extract):
    small = [cv2.resize(frame, (240, 120), interpolation=cv2.INTER_AREA) for frame in filmed(1)[:24]]
    found = extract([np.pad(frame, ((500, 100), (900, 140), (0, 0)), "edge") for frame in small])
    assert found.quality.frames_used >= 20
    assert hips(found).min() > 900
    assert "under 100 pixels" in found.quality.warnings[0]


def test_two_who_cross_are_listed_and_never_swapped(extract):
    crossing = in_front(filmed(2)[:, :, ::-1], filmed(1))
    error = refusal(extract, crossing)
    assert error.code == "several_people"
    listed = [Target.parse(person["target"]) for person in error.context["people"]]
    assert [str(target) in error.detail for target in listed] == [True, True]
    about_to_cross, directions = Target(15 / FPS, tuple(boxes(filmed(1))[15])), []
    for target in (*listed, about_to_cross):
        steps = np.diff(hips(extract(crossing, target=target)))
        assert len(steps) >= 25
        assert len(set(np.sign(steps))) == 1
        directions.append(np.sign(steps[0]))
    assert (sorted(directions[:2]), directions[2]) == ([-1, 1], 1)


def test_a_walker_is_followed_behind_someone_who_stands(extract):
    walked = hips(extract(np.where(mattes(filmed(2))[20, ..., None], filmed(2)[20], filmed(1))))
    assert np.diff(walked).min() > 3
    assert np.ptp(walked) > 300


def test_a_pause_is_dropped(extract):
    frames = filmed(1)
    quality = extract([*frames[:20], *[frames[20]] * 30, *frames[20:]]).quality
    assert 32 <= quality.frames_used <= 44
    assert quality.frames_dropped >= 26


def test_a_walker_who_turns_back(extract):
    frames = filmed(1)
    walked = hips(extract([*frames[:21], *frames[20:, :, ::-1]]))
    assert len(walked) >= 36
    assert 15 < walked.argmax() < 25


def test_who_comes_back_must_look_the_same(extract):
    frames = filmed(1)
    away = [*frames[:20], *[empty(frames)] * 22]
    assert extract([*away, *frames[20:]]).quality.frames_used >= 34
    stranger = [*away, *in_front(filmed(4)[:, :, ::-1], empty(frames))[:20]]
    assert refusal(extract, stranger).code == "several_people"
    assert extract(stranger, end=2.5).quality.frames_used <= 20


def test_nobody_is_followed_across_a_cut(extract):
    bright = np.linspace(0, 255, filmed(1).shape[2])[None, :, None] * np.ones_like(filmed(1)[0])
    assert refusal(extract, [*filmed(1)[:20], *in_front(filmed(2), bright.astype(np.uint8))[20:]]).code == (
        "several_people"
    )


def test_frames_at_the_border_are_dropped_also_behind_black_bars(extract):
    frames = filmed(1).copy()
    frames[:, :, :100] = frames[:, :, 380:] = 0
    found = extract(frames)
    assert found.quality.frames_dropped >= 4
    assert 130 < hips(found).min() < hips(found).max() < 350


def test_an_interval_and_the_frame_limit(extract):
    middle = boxes(filmed(1))[:, ::2].mean(axis=1)
    assert hips(extract(filmed(1), start=1.2, end=2.8))[[0, -1]] == pytest.approx(middle[[15, 35]], abs=25)
    assert len(extract(filmed(1), max_frames=15).sequence) == 15


@pytest.mark.parametrize(
    ("code", "scene", "options"),
    [
        ("no_person", lambda frames: [empty(frames)[:120, :160]] * 12, {}),
        ("no_person", lambda frames: frames, {"target": Target(0.2, (380, 30, 450, 210))}),
        ("not_walking", lambda frames: [frames[20]] * 20, {}),
        ("not_walking", lambda frames: [np.roll(frames[20], 8 * n - 80, axis=1) for n in range(20)], {}),
        ("too_few_frames", lambda frames: frames[:7], {}),
        ("too_few_frames", lambda frames: frames[:20, :175], {}),
        ("too_few_frames", lambda frames: frames[:20, 62:], {}),
        ("too_few_frames", lambda frames: frames, {"start": 9}),
        (
            "person_too_small",
            lambda frames: [cv2.resize(f, (88, 44), interpolation=cv2.INTER_AREA) for f in frames],
            {},
        ),
    ],
    ids=["empty", "missed target", "standing", "panning", "short", "no feet", "no head", "past the end", "tiny"],
)
def test_refusals(extract, code, scene, options):
    assert refusal(extract, scene(filmed(1)), **options).code == code


def test_progress_can_cancel_and_leaves_the_extractor_usable(portable, extract):
    def cancel(share):
        if share > 0.3:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        portable.extract(as_clip(filmed(1)), ExtractOptions(fps=FPS), cancel)
    assert portable.check() == ["BlazePose runs on the CPU, through LiteRT."]
