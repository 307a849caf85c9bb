"""The `model.py` of each bundle in Triton's Python backend. Of this project, it needs only `gaitway_models` there."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as triton

from gaitway_models.bundle import Bundle
from gaitway_models.errors import GaitwayError
from gaitway_models.preprocessing import as_inputs
from gaitway_models.runtime import Encoder


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        # Triton places an instance on each GPU that it sees. The setting turns a missing GPU into an error.
        device = os.environ.get("GAITWAY_ENCODER_DEVICE", "")
        if args["model_instance_kind"] == "GPU" and device in ("", "cuda"):
            device = f"cuda:{args['model_instance_device_id']}"
        threads = int(os.environ.get("GAITWAY_ENCODER_THREADS") or 0) or None
        bundle = Bundle.open(Path(__file__).with_name("bundle"))
        self._encoder = Encoder(bundle, device or "cpu", threads)

    def execute(self, requests: list[Any]) -> list[Any]:
        """Each request is one clip, of any length. One without frames asks only for the device."""
        modalities = self._encoder.bundle.manifest.inputs.modalities
        clips = [
            as_inputs({name: triton.get_input_tensor_by_name(request, name).as_numpy()[0] for name in modalities})
            for request in requests
        ]
        device = triton.Tensor("device", np.array([[self._encoder.device.encode()]], object))
        real = [index for index, clip in enumerate(clips) if len(clip[modalities[0]])]
        responses = dict(zip(real, self._responses([clips[index] for index in real]), strict=True))
        return [responses.get(index) or triton.InferenceResponse([device]) for index in range(len(clips))]

    def _responses(self, clips: list[Any]) -> list[Any]:
        try:
            descriptors = self._encoder.encode_prepared(clips)
        except GaitwayError as error:
            if len(clips) > 1:  # A bad clip fails only its own request.
                return [response for clip in clips for response in self._responses([clip])]
            refusal = json.dumps({"code": error.code, "detail": error.detail})
            return [triton.InferenceResponse(error=triton.TritonError(refusal))]
        return [triton.InferenceResponse([triton.Tensor("descriptor", each[None])]) for each in descriptors]
