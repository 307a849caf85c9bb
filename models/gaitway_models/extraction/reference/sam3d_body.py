"""SAM 3D Body on many frames at once.

Its `process_one_image` takes one picture a call. These are the same steps for `inference_type="body"`, with the frames
joined on the batch axis that the network already has.
"""

import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from gaitway_models.errors import GaitwayError
from gaitway_models.extraction import rig
from gaitway_models.extraction.base import Box
from gaitway_models.extraction.reference import weights

Prepared = dict[str, torch.Tensor]

_OUTPUTS = {  # The network's names for what the estimator returns.
    "global_rot": "global_rot",
    "body_pose_params": "body_pose",
    "hand_pose_params": "hand",
    "scale_params": "scale",
    "shape_params": "shape",
    "expr_params": "face",
}


class Sam3dBody:
    def __init__(self, folder: Path, device: torch.device) -> None:
        os.environ["MOMENTUM_ENABLED"] = "0"  # Any value keeps an installed `mhr` from replacing the checkpoint's rig.
        try:
            from sam_3d_body import SAM3DBodyEstimator, load_sam_3d_body
            from sam_3d_body.data.utils.prepare_batch import prepare_batch
        except ModuleNotFoundError as error:
            raise GaitwayError(
                "missing_extra",
                f"SAM 3D Body cannot be imported ({error.name} is missing). Install the 'reference' extra, clone "
                "facebookresearch/sam-3d-body, and put the clone on PYTHONPATH.",
            ) from error
        torch.hub.set_dir(folder / weights.TORCH_HUB)
        self.network, config = load_sam_3d_body(
            checkpoint_path=str(folder / weights.CHECKPOINT), device=str(device), mhr_path=str(folder / weights.RIG)
        )
        self._transform = SAM3DBodyEstimator(self.network, config).transform
        self._prepare_batch, self._device = prepare_batch, device

    def prepare(self, rgb: NDArray[np.uint8], box: Box, mask: NDArray[np.uint8]) -> Prepared:
        """The network's own crop of a whole picture, which can then be let go. The mask holds 0 and 255."""
        boxes, scores = np.array([box], np.float32), np.ones(1, np.float32)
        batch = self._prepare_batch(rgb, self._transform, boxes, mask[None, ..., None], scores)
        return {name: value for name, value in batch.items() if isinstance(value, torch.Tensor)}

    def estimate(self, frames: list[Prepared]) -> NDArray[np.float32]:
        """Frames x 389."""
        batch = {name: torch.cat([frame[name] for frame in frames]).to(self._device) for name in frames[0]}
        self.network._initialize_batch(batch)
        found = self.network.forward_step(batch, decoder_type="body")["mhr"]
        return pack_mhr({name: found[own].float().cpu().numpy() for name, own in _OUTPUTS.items()})


def pack_mhr(outputs: dict[str, NDArray[Any]]) -> NDArray[np.float32]:
    """The 389 values, unchanged, from the estimator's result for one frame or for many."""
    return np.concatenate([outputs[name] for name in rig.MHR_LAYOUT], axis=-1, dtype=np.float32)
