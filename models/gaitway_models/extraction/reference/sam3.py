"""SAM 3's tracker, through transformers, on a stream of square crops around one person."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from gaitway_models.errors import needs_extra
from gaitway_models.extraction.base import Box

SESSION_FRAMES = 48  # A session keeps every frame and its features, so a long walk is tracked in several.


class Sam3Tracker:
    def __init__(self, folder: Path, device: torch.device) -> None:
        with needs_extra("reference"):
            import torchvision  # noqa: F401  The processor needs it, and would say so only when called.
            from transformers import Sam3TrackerVideoModel, Sam3TrackerVideoProcessor

        self._device = device
        self._dtype = torch.bfloat16 if device.type == "cuda" else torch.float32
        self.network = Sam3TrackerVideoModel.from_pretrained(folder, dtype=self._dtype).to(device).eval()
        self._processor = Sam3TrackerVideoProcessor.from_pretrained(folder)
        self.size: int = self._processor.target_size
        self._session: Any = None

    def forget(self) -> None:
        """The next frame starts anew, from its box."""
        self._session = None

    def follow(self, rgb: NDArray[np.uint8], box: Box) -> NDArray[np.float32]:
        """The person's probabilities over a crop of `size` x `size`. The box is read only where a session starts."""
        if self._session is None or self._session.num_frames >= SESSION_FRAMES:
            self._session = self._processor.init_video_session(inference_device=self._device, dtype=self._dtype)
            self._processor.add_inputs_to_inference_session(
                self._session, frame_idx=0, obj_ids=1, input_boxes=[[list(box)]], original_size=rgb.shape[:2]
            )
        frame = self._processor(images=rgb, device=self._device, return_tensors="pt")["pixel_values"][0]
        logits = self.network(inference_session=self._session, frame=frame).pred_masks
        return np.asarray(logits[0, 0].float().sigmoid().cpu().numpy())
