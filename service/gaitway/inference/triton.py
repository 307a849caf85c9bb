"""The encoder in a Triton server, over gRPC. Triton is sent each bundle that it lacks, also after a restart."""

import json
import re
import threading
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tritonclient.grpc import InferenceServerClient, InferInput
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from gaitway.inference.repository import MAX_BATCH, empty_clip, model_config, model_files, model_name
from gaitway_models.bundle import Bundle
from gaitway_models.descriptor import Descriptors
from gaitway_models.errors import GaitwayError
from gaitway_models.preprocessing import MAX_FRAMES, conform
from gaitway_models.sequence import Modality, Sequence

Clip = dict[Modality, NDArray[Any]]
CHECK_SECONDS = 5
WORK_SECONDS = 600  # A full batch of the longest clips, on a CPU.


class TritonInference:
    def __init__(self, url: str) -> None:
        options = [
            ("grpc.max_send_message_length", -1),
            ("grpc.max_receive_message_length", -1),
            ("grpc.max_reconnect_backoff_ms", 1000),
        ]
        scheme, _, address = url.rstrip("/").rpartition("://")
        self._client = InferenceServerClient(address, ssl=scheme == "https", channel_args=options)
        self._senders = ThreadPoolExecutor(MAX_BATCH, "triton")
        self._loading = threading.Lock()
        self._loads: Counter[str] = Counter()

    def load(self, bundle: Bundle) -> None:
        self.device(bundle)

    def encode(self, bundle: Bundle, sequences: Iterable[Sequence]) -> Descriptors:
        clips = [conform(sequence, bundle.manifest.inputs, MAX_FRAMES) for sequence in sequences]
        send = map if len(clips) == 1 else self._senders.map  # Together, so that Triton can batch them.
        return np.stack(list(send(lambda clip: self._infer(bundle, clip, "descriptor"), clips)))

    def device(self, bundle: Bundle) -> str:
        return str(self._infer(bundle, empty_clip(bundle), "device")[0].decode().partition(":")[0])

    def check(self) -> None:
        try:
            if not self._client.is_server_live(client_timeout=CHECK_SECONDS):
                raise _unavailable()
        except InferenceServerException as error:
            raise _unavailable() from error

    def close(self) -> None:
        self._senders.shutdown(wait=False, cancel_futures=True)
        self._client.close()

    def _infer(self, bundle: Bundle, clip: Clip, output: str) -> NDArray[Any]:
        name = model_name(bundle)
        inputs = [
            InferInput(modality, [1, *array.shape], np_to_triton_dtype(array.dtype)).set_data_from_numpy(array[None])
            for modality, array in clip.items()
        ]
        for may_load in (True, False):
            loads = self._loads[name]
            try:
                result = self._client.infer(name, inputs, client_timeout=WORK_SECONDS)
            except InferenceServerException as error:
                if refusal := re.fullmatch(r'\{"code": .*\}', error.message() or ""):
                    raise GaitwayError(**json.loads(refusal[0])) from error
                if error.status() == "StatusCode.DEADLINE_EXCEEDED":
                    raise _unavailable() from error
                self.check()
                if not may_load:
                    raise _failed("run", error) from error
                self._send_model(bundle, loads)  # It is unknown there, or its process has died.
            else:
                break
        try:
            return np.asarray(result.as_numpy(output)[0])
        except (ValueError, IndexError, TypeError) as error:
            detail = "Triton returns empty tensors. Install 'numpy<2' in the environment of its Python backend."
            raise GaitwayError("encoder_failed", detail) from error

    def _send_model(self, bundle: Bundle, loads: int) -> None:
        name = model_name(bundle)
        with self._loading:
            if self._loads[name] != loads:
                return  # Another thread has just done it.
            files = {f"file:{path}": content for path, content in model_files(bundle).items()}
            try:
                config = json.dumps(model_config(bundle))
                self._client.load_model(name, config=config, files=files, client_timeout=WORK_SECONDS)
            except InferenceServerException as error:
                raise _failed("load", error) from error
            self._loads[name] += 1


def _failed(step: str, error: InferenceServerException) -> GaitwayError:
    cause = (error.message() or "").partition("\n")[0][:400]
    return GaitwayError("encoder_unavailable", f"Triton could not {step} the model: {cause}")


def _unavailable() -> GaitwayError:
    return GaitwayError("encoder_unavailable", "Triton does not answer. Check that it runs, and GAITWAY_TRITON_URL.")
