"""Stand-ins for the gated networks, behind the makers' own signatures, so that all of our code around them runs.

Their values come from the pixels that they are given: they differ between people, and show frames out of step.
"""

import os
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import cv2
import numpy as np
import torch

from gaitway_models.extraction.blazepose import BlazePose
from gaitway_models.extraction.landmarks import decode_mask
from gaitway_models.extraction.picture import Picture
from gaitway_models.extraction.reference import extractor, gpu, weights

WIDTHS = {"global_rot": 3, "body_pose": 133, "hand": 108, "scale": 28, "shape": 45, "face": 72}


class Tracker:
    """In place of `Sam3Tracker`: BlazePose's mask of the crop."""

    size = 256

    def __init__(self, folder, device):
        self.network, self._pose = torch.nn.Linear(1, 1), BlazePose()

    def forget(self):
        pass

    def follow(self, rgb, box):
        picture, masks = Picture.from_rgb(rgb), self._pose._masks
        self._pose.look(picture, picture.square)
        masks.run([self._pose._landmarks.output(name) for name in masks.inputs])
        return decode_mask(masks.output("Identity_2")[0])


class BodyNetwork(torch.nn.Linear):
    batches = None

    def _initialize_batch(self, batch):
        self.batches = [*(self.batches or []), len(batch["img"])]

    def forward_step(self, batch, decoder_type="body"):
        assert batch["mask"].shape[1:] == (1, 1, 20, 20)
        assert batch["cam_int"].shape == (len(batch["img"]), 3, 3)
        values = batch["mask"].flatten(1)[:, :389] / 255
        values[:, :2] = batch["bbox_center"][:, 0] / 1000
        return {"mhr": dict(zip(WIDTHS, values.split(list(WIDTHS.values()), dim=1), strict=True))}


def load_sam_3d_body(checkpoint_path="", device="cuda", mhr_path=""):
    print("Loading SAM 3D Body model...")
    assert Path(checkpoint_path).is_file()
    assert Path(mhr_path).is_file()
    return BodyNetwork(1, 1), {}


def prepare_batch(img, transform, boxes, masks=None, masks_score=None, cam_int=None):
    assert (boxes.shape, masks.shape, masks.dtype) == ((1, 4), (1, *img.shape[:2], 1), np.uint8)
    x1, y1, x2, y2 = boxes[0].clip(0).astype(int)
    image, mask = (cv2.resize(each[y1 : y2 + 1, x1 : x2 + 1], (20, 20)) for each in (img, masks[0]))
    return {
        "img": torch.tensor(image).permute(2, 0, 1)[None, None] / 255,
        "mask": torch.tensor(mask)[None, None, None].float(),
        "bbox_center": torch.tensor(boxes.reshape(1, 1, 2, 2).mean(axis=2)),
        "cam_int": torch.eye(3)[None],
        "bbox_format": ["xyxy"],
    }


class Romp(torch.nn.Module):
    def __init__(self, romp_settings):
        super().__init__()
        self.model = torch.nn.Module()
        self.model.module = torch.nn.Linear(1, 1)

    def forward(self, image):
        values = cv2.resize(image[..., 0], (5, 17)).reshape(1, 85) / np.float32(255)
        centre = {"center_preds": np.array([[256, 200]]), "center_confs": np.array([[0.9]])}
        return {"cam": values[:, :3], "smpl_thetas": values[:, 3:75], "smpl_betas": values[:, 75:], **centre}


def fill_weights(folder):
    for name in weights.NEEDED:
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).touch()


@contextmanager
def gated_networks():
    """Within it, the `reference` extractor runs in this process, on the CPU."""
    modules = {
        "sam_3d_body": SimpleNamespace(
            load_sam_3d_body=load_sam_3d_body, SAM3DBodyEstimator=lambda model, config: SimpleNamespace(transform=None)
        ),
        "sam_3d_body.data.utils.prepare_batch": SimpleNamespace(prepare_batch=prepare_batch),
        "romp": SimpleNamespace(ROMP=Romp, romp_settings=lambda input_args: input_args),
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.dict(os.environ, {weights.SETTING: folder}),
        patch.object(gpu, "claim_gpu", lambda device: torch.device("cpu")),
        patch.object(extractor, "Sam3Tracker", Tracker),
    ):
        fill_weights(folder)
        sys.modules.update(modules)
        try:
            yield
        finally:
            for name in modules:
                del sys.modules[name]
