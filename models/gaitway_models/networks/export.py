"""From a trained network to a bundle that is known to serve it, and back."""

import copy
import shutil
import tempfile
from collections import abc
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import safetensors.torch
import torch
from pydantic_core import to_jsonable_python

from gaitway_models import bundle as files
from gaitway_models.bundle import Bundle, Manifest, Precision, bad_bundle, checksum
from gaitway_models.errors import GaitwayError
from gaitway_models.networks.base import GaitNetwork
from gaitway_models.networks.forms import cpu_form, differs_on_gpu, gpu_form
from gaitway_models.networks.graphs import frame_graph, head_graph, save_graph
from gaitway_models.networks.quantisation import quantised
from gaitway_models.networks.registry import build_network
from gaitway_models.networks.verification import sample_clips, verify
from gaitway_models.runtime.pieces import Prepared
from gaitway_models.sequence import Sequence


def write_bundle(
    network: GaitNetwork,
    name: str,
    config: abc.Mapping[str, Any],
    out: Path | str,
    *,
    terms: str = "",
    training_subjects: abc.Iterable[str] = (),
    accuracy: abc.Mapping[str, float] | None = None,
    precision: Precision = "float32",
    check: abc.Sequence[Sequence] = (),
) -> Bundle:
    """Export, check the served descriptors against PyTorch, and only then put the bundle at `out`.

    `name` and `config` are what `build_network` takes. `check` holds typical sequences, from which int8 also takes
    its ranges; without them, simulated walkers stand in. A bundle at `out` is replaced; anything else is refused.
    """
    out = Path(out).resolve()
    require_bundle_place(out)
    network = copy.deepcopy(network).to("cpu", torch.float32).eval()
    clips = sample_clips(network.inputs, check, precision)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{out.name}-", dir=out.parent) as scratch:
        folder = Path(scratch) / "bundle"
        folder.mkdir()
        state = {key: tensor.contiguous().clone() for key, tensor in network.state_dict().items()}
        (folder / files.WEIGHTS).write_bytes(safetensors.torch.save(state))
        for file, graph in _graphs(network, clips, precision):
            save_graph(graph, folder / file, folder / files.WEIGHTS)
        manifest = Manifest(
            network=name,
            config=to_jsonable_python(dict(config)),
            inputs=network.inputs,
            distance=network.distance,
            part_groups=network.part_groups,
            width=network.width,
            poolings=network.poolings,
            context=network.context,
            precision=precision,
            training_subjects=tuple(sorted(set(training_subjects))),
            terms=terms,
            accuracy=dict(accuracy or {}),
            checksums={path.name: checksum(path) for path in sorted(folder.iterdir())},
        )
        (folder / files.MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")
        verify(Bundle.open(folder), network, clips)
        _put_in_place(folder, out)
    return Bundle(out, manifest)


def load_network(bundle: Bundle) -> GaitNetwork:
    """The bundle's network in evaluation mode. If it is named `package.module:Class`, that module is imported."""
    network = build_network(bundle.manifest.network, bundle.manifest.config)
    try:
        network.load_state_dict(safetensors.torch.load_file(bundle.path / files.WEIGHTS))
    except (RuntimeError, safetensors.SafetensorError) as error:
        raise bad_bundle(f"The weights do not fit the network {bundle.manifest.network}: {error}") from error
    network.inputs, network.distance = bundle.manifest.inputs, bundle.manifest.distance
    return network.eval()


def convert_bundle(bundle: Bundle, out: Path, precision: Precision, check: abc.Sequence[Sequence] = ()) -> Bundle:
    """The same network in another precision. Its accuracy has not been measured, so none is recorded."""
    manifest = bundle.manifest
    return write_bundle(
        load_network(bundle),
        manifest.network,
        manifest.config,
        out,
        terms=manifest.terms,
        training_subjects=manifest.training_subjects,
        precision=precision,
        check=check,
    )


def require_bundle_place(out: Path) -> None:
    """Call this before long work, to learn early that its bundle could not be written."""
    if not out.exists() or ((out / files.WEIGHTS).is_file() and (out / files.MANIFEST).is_file()):
        return
    if not out.is_dir() or any((out / name).exists() for name in files.FILES):
        raise GaitwayError("output_exists", f"{out} holds something that is not a bundle. Choose another path.")


def _put_in_place(folder: Path, out: Path) -> None:
    if not out.exists():
        folder.rename(out)
        return
    # File by file, so that a model card or a training run in the folder stays.
    for name in reversed(files.FILES):
        if (folder / name).exists():
            shutil.move(folder / name, out / name)
        else:
            (out / name).unlink(missing_ok=True)


def _graphs(
    network: GaitNetwork, clips: list[Prepared], precision: Precision
) -> abc.Iterator[tuple[str, onnx.ModelProto]]:
    frames = np.arange(3)
    example = {name: torch.from_numpy(array.take([frames] * 2, 0, mode="wrap")) for name, array in clips[0].items()}
    example |= {name: torch.ones(2, len(frames)) for name in ("mask", "counted")}
    try:
        yield files.HEAD_GRAPH, head_graph(network, example)
        on_cpu = frame_graph(cpu_form(network, precision), example, for_cpu=True)
        if precision == "int8":
            yield files.FRAME_GRAPH, quantised(on_cpu, clips, network.context)
            return
        yield files.FRAME_GRAPH, on_cpu
        if differs_on_gpu(network):
            yield files.GPU_FRAME_GRAPH, frame_graph(gpu_form(network), example)
    except torch.onnx.OnnxExporterError as error:
        raise GaitwayError("export_failed", f"The network cannot be written as an ONNX graph: {error}") from error
