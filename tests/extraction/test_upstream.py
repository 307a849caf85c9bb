"""Our calls against the makers' own classes, with random weights on the CPU.

They need the `reference` extra and ROMP, whose torchvision needs another build of PyTorch, so they run in an
environment of their own and skip elsewhere, also in CI.
"""

import importlib.util

import numpy as np
import pytest
import torch

from gaitway_models.extraction.reference import romp, sam3

CPU = torch.device("cpu")
SIZE = 112


@pytest.fixture(scope="module")
def tracker(tmp_path_factory):
    pytest.importorskip("torchvision", reason="needs an environment with the 'reference' extra")
    import transformers as t

    torch.manual_seed(0)
    backbone = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    vision = t.Sam3VisionConfig(backbone_config=t.Sam3ViTConfig(**backbone, image_size=SIZE, window_size=4))
    config = t.Sam3TrackerVideoConfig(vision_config=vision, memory_attention_num_layers=1, image_size=SIZE)
    network, folder = t.Sam3TrackerVideoModel(config), tmp_path_factory.mktemp("sam3")
    for weight in network.parameters():
        if weight.ndim > 1:
            torch.nn.init.normal_(weight, std=weight[0].numel() ** -0.5)
    torch.nn.init.constant_(network.mask_decoder.pred_obj_score_head.proj_out.bias, 10)  # Somebody is always there.
    network.save_pretrained(folder)
    size = {"height": SIZE, "width": SIZE}
    videos = t.Sam2VideoVideoProcessor(size=size, image_mean=[0.5] * 3, image_std=[0.5] * 3)
    t.Sam3TrackerVideoProcessor(t.Sam3ImageProcessor(size=size), videos).save_pretrained(folder)
    return sam3.Sam3Tracker(folder, CPU)


def frames(count):
    return np.random.default_rng(0).integers(0, 256, (count, SIZE, SIZE, 3), np.uint8)


@torch.no_grad()
def follow(tracker, pictures, box):
    tracker.forget()
    return np.array([tracker.follow(picture, box) for picture in pictures])


def test_streaming_gives_what_the_library_gives_for_a_whole_video(tracker):
    box, pictures = (20.0, 10.0, 80.0, 100.0), frames(17)
    masks = follow(tracker, pictures, box)
    session = tracker._processor.init_video_session(video=pictures, dtype=torch.float32)
    tracker._processor.add_inputs_to_inference_session(session, 0, 1, input_boxes=[[list(box)]])
    outputs = tracker.network.propagate_in_video_iterator(session, start_frame_idx=0)
    expected = np.array([output.pred_masks[0, 0].sigmoid().numpy() for output in outputs])
    assert masks.shape == (17, 32, 32)
    assert masks.std(axis=0).mean() > 0.005
    assert np.abs(masks - expected).max(axis=(1, 2)) == pytest.approx(0, abs=1e-3)
    assert np.abs(follow(tracker, pictures[:2], (0.0, 50.0, 30.0, 70.0)) - masks[:2]).max(axis=(1, 2)).min() > 1e-4


def test_a_long_walk_is_tracked_in_short_sessions(tracker, monkeypatch):
    monkeypatch.setattr(sam3, "SESSION_FRAMES", 3)
    masks = follow(tracker, [*frames(3)] * 3, (20.0, 10.0, 80.0, 100.0))
    assert tracker._session.num_frames == 3
    assert np.array_equal(masks[6:], masks[:3])


@pytest.mark.skipif(not importlib.util.find_spec("romp"), reason="needs an environment with simple_romp")
def test_romp_loads_without_a_download_and_gives_85_values(tmp_path, monkeypatch):
    monkeypatch.setattr("os.system", lambda command: pytest.fail(f"ROMP ran {command}"))
    torch.manual_seed(0)
    torch.save(romp._import_romp().model.ROMPv1().state_dict(), tmp_path / "ROMP.pkl")
    estimator = romp.Romp(tmp_path / "ROMP.pkl", CPU)
    estimator.network.centermap_parser.conf_thresh = -np.inf  # Random weights are sure of nobody.
    with torch.no_grad():
        smpl = estimator.estimate(frames(1)[0, :, :50])
    assert smpl.shape == (85,)
    assert not smpl[69:75].any()
    assert smpl[3:69].any()
