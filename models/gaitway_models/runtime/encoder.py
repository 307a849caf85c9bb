"""From sequences to descriptors."""

from collections import abc
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gaitway_models.bundle import FRAME_GRAPH, GPU_FRAME_GRAPH, HEAD_GRAPH, Bundle, bad_bundle
from gaitway_models.descriptor import Descriptors
from gaitway_models.errors import GaitwayError
from gaitway_models.preprocessing import prepare
from gaitway_models.runtime.pieces import Feed, Limits, Piece, Prepared, batches, length_of
from gaitway_models.runtime.sessions import gpu_index, open_session
from gaitway_models.sequence import Sequence

Outputs = list[NDArray[np.float32]]

CPU_LIMITS = Limits(piece_frames=48, batch_frames=48)
# ONNX Runtime plans each convolution on a GPU anew whenever its shape changes, which takes longer than the work.
GPU_LIMITS = Limits(piece_frames=64, batch_frames=768, one_shape=True)
_CLIPS_AT_ONCE = 32  # Their pooled features are held until the head has run.


class Encoder:
    """Safe to share between threads. `device` is cpu, cuda or cuda:N; a GPU that cannot be used is an error."""

    def __init__(
        self, bundle: Bundle, device: str = "cpu", threads: int | None = None, *, gpu_graph: bool = False
    ) -> None:
        """`gpu_graph` runs the GPU's graph on a CPU too, which is slow; it is how that graph is checked."""
        self.bundle = bundle
        self.device = device
        gpu = gpu_index(device)
        self.limits = CPU_LIMITS if gpu is None else GPU_LIMITS
        own_graph = (gpu_graph or gpu is not None) and GPU_FRAME_GRAPH in bundle.manifest.checksums
        self._frames = open_session(bundle.path / (GPU_FRAME_GRAPH if own_graph else FRAME_GRAPH), gpu, threads)
        self._head = open_session(bundle.path / HEAD_GRAPH, None, 1)  # Small, and its batches vary.

    def encode(self, sequence: Sequence) -> Descriptors:
        """The descriptor, parts x width."""
        return np.asarray(self.encode_prepared([prepare(sequence, self.bundle.manifest.inputs)])[0])

    def encode_prepared(self, clips: abc.Sequence[Prepared]) -> Descriptors:
        """Descriptors (N x parts x width) of `prepare`'s results, which may differ in length."""
        manifest = self.bundle.manifest
        descriptors = np.empty((len(clips), manifest.parts, manifest.width), np.float32)
        for start in range(0, len(clips), _CLIPS_AT_ONCE):
            wanted = descriptors[start : start + _CLIPS_AT_ONCE]
            pooled = self._pooled(clips[start : start + _CLIPS_AT_ONCE])
            made = _run(self._head, {f"pooled_{index}": each for index, each in enumerate(pooled)})[0]
            if made.shape != wanted.shape:
                raise bad_bundle(f"The graph gives descriptors of {made.shape[1:]}, not the manifest's shape.")
            wanted[:] = made
        if not np.isfinite(descriptors).all():
            raise GaitwayError("bad_sequence", "The model gives no finite descriptor for this clip. Check its values.")
        return descriptors

    def _pooled(self, clips: abc.Sequence[Prepared]) -> Outputs:
        """The graph gives each piece's maximum or sum over time; join them into each clip's maximum or mean."""
        manifest = self.bundle.manifest
        pooled: Outputs = []
        for pieces, outputs in self._run_batches(clips):
            pooled = pooled or [
                np.full((len(clips), *output.shape[1:]), -np.inf if how == "max" else 0, np.float32)
                for output, how in zip(outputs, manifest.poolings, strict=True)
            ]
            for total, output, how in zip(pooled, outputs, manifest.poolings, strict=True):
                for piece, features in zip(pieces, output, strict=False):
                    row = total[piece.clip : piece.clip + 1]
                    if how == "max":
                        np.maximum(row, features, out=row)
                    else:
                        row += features / length_of(clips[piece.clip])
        return pooled

    def _run_batches(self, clips: abc.Sequence[Prepared]) -> abc.Iterator[tuple[list[Piece], Outputs]]:
        todo = batches(clips, self.bundle.manifest.context, self.limits)
        if self.device == "cpu":
            yield from map(self._run_batch, todo)
            return
        with ThreadPoolExecutor(1) as gpu:  # The GPU works on one batch while this thread pads or joins others.
            yield from gpu.map(self._run_batch, todo)

    def _run_batch(self, batch: tuple[list[Piece], Feed]) -> tuple[list[Piece], Outputs]:
        pieces, feed = batch
        outputs = _run(self._frames, feed)
        if [output.shape[:1] for output in outputs] != [feed["mask"].shape[:1]] * len(self.bundle.manifest.poolings):
            raise bad_bundle("The frame graph's results do not match the manifest's poolings.")
        return pieces, outputs


def _run(session: Any, feed: Feed) -> Outputs:
    try:
        # Export drops an input that the network never reads.
        return list(session.run(None, {each.name: feed[each.name] for each in session.get_inputs()}))
    except Exception as error:  # ONNX Runtime's exceptions share no other base.
        raise GaitwayError("encoder_failed", f"The model's graph failed to run: {error}") from error
