import socket
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gaitway_models.errors import GaitwayError
from gaitway_models.extraction import ExtractOptions, Limits, Target
from gaitway_models.extraction.clip import backwards
from gaitway_models.extraction.picture import Crop, Picture
from gaitway_models.extraction.video import Video
from tests.extraction.scenes import encode

COLOURS = np.array([[[220, 40, 40], [40, 220, 40]], [[40, 40, 220], [200, 200, 200]]], np.uint8)
QUARTERS = COLOURS.repeat(32, axis=0).repeat(48, axis=1)


def counting(count):
    """Frame n has the grey level 4 n."""
    return [np.full((48, 64, 3), 4 * number, np.uint8) for number in range(count)]


def numbers(frames):
    return [round(frame.picture.rgb().mean() / 4) for frame in frames]


def everything(path, fps=None, limits=None):
    video = Video(path, fps, limits)
    return list(video.frames(range(video.length)))


def assert_shows_quarters(path):
    rgb = everything(path)[0].picture.rgb()
    assert rgb.shape == QUARTERS.shape
    assert np.abs(rgb[16::32, 24::48].astype(int) - COLOURS).max() < 12


def refusal(path, limits=None):
    with pytest.raises(GaitwayError) as caught:
        everything(path, 25, limits)
    return caught.value.code


@pytest.fixture(scope="module")
def counted(tmp_path_factory):
    options = {"g": "12", "bf": "2", "crf": "8", "sc_threshold": "0"}
    return encode(tmp_path_factory.mktemp("video") / "count.mp4", counting(50), 25, options=options)


@pytest.mark.parametrize("quarter_turns", [0, 1, 2, 3])
def test_a_rotation_tag_is_honoured(tmp_path, quarter_turns):
    stored = np.rot90(QUARTERS, -quarter_turns)
    assert_shows_quarters(
        encode(tmp_path / "a.mov", [stored] * 2, prepare=lambda s: s.set_display_rotation(90 * quarter_turns))
    )


def test_the_pixel_shape_is_honoured(tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    assert_shows_quarters(encode(tmp_path / "a.mp4", [QUARTERS[:, ::2]] * 2, prepare=widen))


@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt"),
    [
        ("a.mkv", "libx264", "yuv420p10le"),
        ("a.mts", "libx264", "yuv422p"),
        ("a.avi", "mjpeg", "yuvj420p"),
        ("a.mov", "png", "rgb24"),
        ("a.webm", "libvpx-vp9", "yuv420p"),
    ],
)
def test_colours_survive_each_format(tmp_path, name, codec, pix_fmt):
    assert_shows_quarters(encode(tmp_path / name, [QUARTERS] * 30, 25, codec, pix_fmt))


@given(st.sampled_from([5, 10, 12.5, 25, 30]), st.integers(0, 60), st.integers(0, 20))
def test_any_ticks_show_the_nearest_frames(counted, fps, start, count):
    video = Video(counted, fps)
    ticks = range(start, min(start + count, video.length))
    assert numbers(video.frames(ticks)) == [min(49, int(tick * 25 / fps + 0.499)) for tick in ticks]


def test_backwards_gives_the_same_frames(counted):
    assert numbers(backwards(Video(counted, 25), range(3, 50))) == list(range(49, 2, -1))


def test_timestamps_count_and_a_gap_is_left_out(tmp_path):
    stamps = [500, 520, 540, 600, 690, 800, 2500, 2600]
    frames = everything(encode(tmp_path / "a.mkv", counting(8), 25, stamps=stamps), 10)
    shown = dict(zip((frame.tick for frame in frames), numbers(frames), strict=True))
    assert shown == {0: 0, 1: 3, 2: 4, 3: 5, 4: 5, 5: 5, 18: 6, 19: 6, 20: 6, 21: 7}


def test_a_recording_that_was_cut_off_is_good_up_to_there(tmp_path):
    whole = encode(tmp_path / "a.mts", counting(50), 25, options={"bf": "0", "crf": "8"}).read_bytes()
    (tmp_path / "cut.mts").write_bytes(whole[: len(whole) * 2 // 3])
    shown = numbers(everything(tmp_path / "cut.mts", 25))
    assert len(shown) > 20
    assert shown == list(range(len(shown)))


@pytest.mark.parametrize("limits", [Limits(max_seconds=1), Limits(max_pixels=3000)])
def test_a_clip_past_a_limit_is_refused_on_opening(counted, limits):
    with pytest.raises(GaitwayError, match="clip_too_large"):
        Video(counted, 25, limits)


def test_a_picture_far_past_the_limit_is_too_large_not_unreadable(tmp_path):
    for name, codec in (("a.mp4", "libx264"), ("a.mts", "libx264"), ("a.webm", "libvpx")):
        path = encode(tmp_path / name, [np.zeros((480, 640, 3), np.uint8)] * 30, codec=codec)
        assert refusal(path, Limits(max_pixels=10_000)) == "clip_too_large"


@pytest.mark.parametrize("content", [b"", b"not a video", bytes(range(256)) * 50])
def test_other_files_are_unreadable(tmp_path, content):
    (tmp_path / "a.mp4").write_bytes(content)
    assert refusal(tmp_path / "a.mp4") == "unreadable_clip"


@given(st.lists(st.tuples(st.floats(0, 0.999), st.integers(0, 255)), min_size=1, max_size=12))
def test_a_damaged_file_is_read_or_refused(counted, damage):
    content = bytearray(counted.read_bytes())
    for place, value in damage:
        content[int(place * len(content))] = value
    counted.with_name("damaged.mp4").write_bytes(content)
    try:
        ticks = [frame.tick for frame in everything(counted.with_name("damaged.mp4"), 5)]
    except GaitwayError as error:
        assert error.code in ("unreadable_clip", "clip_too_large")
    else:
        assert ticks == sorted(set(ticks))


def test_a_script_cannot_open_another_file(tmp_path):
    encode(tmp_path / "other.ts", counting(10), 25)
    scripts = {
        "a.ffconcat": "ffconcat version 1.0\nfile other.ts\n",
        "a.m3u8": "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.ts\n#EXT-X-ENDLIST\n",
    }
    for name, script in scripts.items():
        for path in (tmp_path / name, tmp_path / "a.mp4"):
            path.write_text(script)
            assert refusal(path) == "unreadable_clip"
        with av.open(tmp_path / name) as unguarded:  # So the script itself works.
            assert next(unguarded.decode(video=0))


def test_a_playlist_cannot_open_an_address(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/a.ts"
        (tmp_path / "a.m3u8").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{address}\n#EXT-X-ENDLIST\n")
        assert refusal(tmp_path / "a.m3u8") == "unreadable_clip"
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_file_name_is_never_a_protocol_or_a_pattern(tmp_path, counted):
    (path := tmp_path / "concat:walk %d.mp4").write_bytes(counted.read_bytes())
    assert len(everything(path)) == 50


@given(st.floats(-50, 150), st.floats(-50, 100), st.floats(4, 900))
def test_any_crop_shows_its_own_centre(x, y, side):
    rows, columns = np.mgrid[:128, :192]
    picture = Picture.from_rgb(np.dstack([columns, rows, rows]).astype(np.uint8))
    middle = picture.cut(Crop(x, y, side), 65)[32, 32, :2]
    assert middle == pytest.approx(np.clip((x, y), 0, (191, 127)), abs=1.5 + side / 65)


@given(st.integers(0, 10**5), st.lists(st.integers(-99, 9999), min_size=4, max_size=4, unique=True))
def test_a_target_survives_its_own_text(milliseconds, corners):
    target = Target(milliseconds / 1000, tuple(sorted(corners)))
    assert Target.parse(str(target)) == target


@pytest.mark.parametrize("text", ["", "1", "1:2,3,4", "-1:0,0,5,5", "1:5,0,4,9", "nan:0,0,5,5", "1:0,0,inf,5"])
def test_a_bad_target_is_explained(text):
    with pytest.raises(GaitwayError, match="SECONDS:X1,Y1,X2,Y2"):
        Target.parse(text)


@pytest.mark.parametrize(
    "options", [{"start": 2, "end": 1}, {"start": -1}, {"fps": 0}, {"end": 1, "target": Target(2, (0, 0, 1, 1))}]
)
def test_options_that_cannot_be_met_are_refused(options):
    with pytest.raises(GaitwayError, match="invalid_request"):
        ExtractOptions(**options)
