"""BlazePose's detector and landmark network, run through LiteRT."""

from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import flatbuffers  # type: ignore[import-untyped, unused-ignore]
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

from gaitway_models.extraction import landmarks, model_files
from gaitway_models.extraction.base import Box
from gaitway_models.extraction.body import Body
from gaitway_models.extraction.picture import Crop, Picture
from gaitway_models.extraction.silhouette import Silhouette, whole_silhouette

_DETECTOR_SIZE = 224
_ANCHORS = np.concatenate(
    [
        (np.mgrid[:cells, :cells][::-1].reshape(2, -1).T.repeat(per_cell, axis=0) + 0.5) * _DETECTOR_SIZE / cells
        for cells, per_cell in ((28, 2), (14, 2), (7, 6))
    ]
)
_MIN_DETECTION = 0.4
_MAX_DETECTIONS = 4
_MAX_WAITING_MASKS = 6
_POINTS, _PRESENCE, _MASK, _WORLD = "Identity", "Identity_1", "Identity_2", "Identity_4"


class BlazePose:
    """The landmark network is cut in two. Only the half that finds landmarks must run frame after frame; the half
    that draws the mask takes nearly as long, so it runs on a second thread, and only for frames that may be used.
    """

    def __init__(self, models_dir: Path | None = None) -> None:
        folder = model_files.pose_models(models_dir)
        self._detector = _Graph((folder / model_files.DETECTOR).read_bytes())
        self._landmarks, self._masks = map(_Graph, _split((folder / model_files.LANDMARKER).read_bytes()))
        self._mask_thread = ThreadPoolExecutor(1, "masks")
        self._waiting: deque[Future[Silhouette]] = deque()
        self._last_crop = Crop(0, 0, 1)

    def detect(self, picture: Picture, tile: Crop) -> list[Crop]:
        """A crop for each person who fills a good part of the tile, the surest first."""
        self._detector.run([landmarks.network_input(picture.cut(tile, _DETECTOR_SIZE))[None] * 2 - 1])
        scores = landmarks.sigmoid(self._detector.output("Identity_1")[0, :, 0])
        sure = np.flatnonzero(scores > _MIN_DETECTION)
        points = self._detector.output("Identity")[0, sure, 4:8].reshape(-1, 2, 2) + _ANCHORS[sure, None]
        points = (points / _DETECTOR_SIZE - 0.5) * tile.side + tile[:2]
        crops, scores = landmarks.crop_around(points[:, 0], points[:, 1]), scores[sure]
        people: list[Crop] = []
        while len(crops) and len(people) < _MAX_DETECTIONS:
            best = crops[scores.argmax()]
            same = np.linalg.norm(crops[:, :2] - best[:2], axis=1) <= 0.15 * best[2]
            people.append(Crop(*np.average(crops[same], axis=0, weights=scores[same]).tolist()))
            crops, scores = crops[~same], scores[~same]
        return people

    def look(self, picture: Picture, crop: Crop) -> Body:
        """The body in the crop. Its `presence` says whether there is one."""
        rgb, self._last_crop = picture.cut(crop, landmarks.INPUT_SIZE), crop
        self._landmarks.run([landmarks.network_input(rgb)[None]])
        points, presence, world = (self._landmarks.output(name)[0] for name in (_POINTS, _PRESENCE, _WORLD))
        return Body.seen(landmarks.decode_landmarks(points, world, np.array(crop)), float(presence[0]), rgb, crop)

    def silhouette(self, size: int, visible: Box | None = None) -> Future[Silhouette]:
        """The aligned silhouette of the body that was looked at last, unless `visible` cuts it off."""
        while len(self._waiting) >= _MAX_WAITING_MASKS:
            self._waiting.popleft().exception()
        features = [self._landmarks.output(name) for name in self._masks.inputs]
        self._waiting.append(self._mask_thread.submit(self._draw, features, self._last_crop, visible, size))
        return self._waiting[-1]

    def _draw(self, features: list[NDArray[Any]], crop: Crop, visible: Box | None, size: int) -> Silhouette:
        self._masks.run(features)
        return whole_silhouette(landmarks.decode_mask(self._masks.output(_MASK)[0]), crop, visible, size)


class _Graph:
    def __init__(self, model: bytes) -> None:
        self._interpreter = Interpreter(model_content=model, num_threads=1)
        self._interpreter.allocate_tensors()
        self.inputs = {each["name"]: each["index"] for each in self._interpreter.get_input_details()}
        self._outputs = {each["name"]: each["index"] for each in self._interpreter.get_output_details()}

    def run(self, inputs: Iterable[NDArray[Any]]) -> None:
        for index, array in zip(self.inputs.values(), inputs, strict=True):
            self._interpreter.set_tensor(index, array)
        self._interpreter.invoke()

    def output(self, name: str) -> NDArray[np.float32]:
        return np.asarray(self._interpreter.get_tensor(self._outputs[name]))


def _split(packed: bytes) -> tuple[bytes, bytes]:
    """Two models that together compute what the landmark model does, less the heat map that nothing reads."""
    model = schema.ModelT.InitFromPackedBuf(packed, 0)
    graph = model.subgraphs[0]
    operators, outputs = graph.operators, {graph.tensors[index].name.decode(): index for index in graph.outputs}

    def computing(wanted: list[int], given: set[int]) -> list[Any]:
        needed, chosen = set(wanted), []
        for operator in reversed(operators):
            if needed.intersection(operator.outputs) - given:
                chosen.append(operator)
                needed.update(operator.inputs)
        return chosen[::-1]

    def pack(inputs: list[int], wanted: list[int]) -> bytes:
        graph.operators, graph.inputs, graph.outputs = computing(wanted, set(inputs)), inputs, wanted
        used = {graph.tensors[index].buffer for operator in graph.operators for index in operator.inputs}
        model.buffers = [buffer if number in used else schema.BufferT() for number, buffer in enumerate(buffers)]
        builder = flatbuffers.Builder(len(packed))
        builder.Finish(model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    buffers, image, model.metadata = model.buffers, list(graph.inputs), []
    pose = [outputs[name] for name in (_POINTS, _PRESENCE, _WORLD)]
    features = set(image)
    for operator in computing(pose, set()):
        if features.intersection(operator.inputs):  # Weights, which are unpacked by operators too, are no features.
            features.update(operator.outputs)
    shared = sorted(features & {index for each in computing([outputs[_MASK]], features) for index in each.inputs})
    return pack(image, pose + shared), pack(shared, [outputs[_MASK]])
