"""OpenGait's checkpoints: read without running their code, recognised by their tensors, and renamed to ours."""

import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from gaitway_models.descriptor import Metric
from gaitway_models.errors import GaitwayError
from gaitway_models.networks.base import GaitNetwork
from gaitway_models.networks.options import PAPER_POSE_SOURCE
from gaitway_models.networks.registry import build_network

State = dict[str, Tensor]

_SMPL_CONVOLUTION = "Backbone.forward_block.feature.{}.conv.weight"


@dataclass(frozen=True)
class Checkpoint:
    name: str
    config: dict[str, Any]
    network: GaitNetwork


def read_checkpoint(
    path: Path, *, metric: Metric | None = None, pose_source: str | None = None, fps: float | None = None
) -> Checkpoint:
    """A checkpoint holds no metric, pose source or frame rate: they are the paper's unless given."""
    state = _tensors(path)
    try:
        name, config = _recognise(state)
    except (KeyError, IndexError) as error:
        raise _bad(f"It is incomplete, or a variant that Gaitway does not have: {error} is missing.") from error
    if name == "smplgait" and metric is None:
        raise GaitwayError(
            "metric_required",
            "SMPLGait was published with both metrics, and a checkpoint does not say which. "
            "Pass --metric cosine for the Gait3D authors' recipe, or --metric euclidean for OpenGait's.",
        )
    config |= {"metric": metric or "euclidean", "fps": fps}
    if name != "deepgaitv2" and config.get("smpl", True):
        config["pose_source"] = pose_source or PAPER_POSE_SOURCE
    try:
        network = build_network(name, config)
    except GaitwayError as error:
        raise _bad(error.detail) from error
    network.load_state_dict(_fitted(state, name, config, network.state_dict()))
    return Checkpoint(name, config, network.eval())


def _bad(detail: str) -> GaitwayError:
    return GaitwayError("bad_checkpoint", f"The checkpoint cannot be imported. {detail}")


def _tensors(path: Path) -> State:
    with path.open("rb") as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # A foreign pickle draws a warning before its refusal.
        try:
            saved = torch.load(stream, map_location="cpu", weights_only=True)
        except Exception as error:  # A damaged pickle can raise almost anything.
            raise _bad("It is damaged, is not a PyTorch file, or holds code, which Gaitway never runs.") from error
    state = saved.get("model", saved) if isinstance(saved, dict) else None
    if not isinstance(state, dict) or not all(isinstance(k, str) and isinstance(v, Tensor) for k, v in state.items()):
        raise _bad("It has no dictionary of tensors under 'model'.")
    state = {name.removeprefix("module."): tensor for name, tensor in state.items()}
    # The necks serve only the training loss.
    state = {name: tensor for name, tensor in state.items() if not name.startswith("BNNecks.")}
    for name, tensor in state.items():
        if not tensor.isfinite().all():
            raise _bad(f"{name} holds values that are not finite; its training diverged.")
    return state


def _recognise(state: State) -> tuple[str, dict[str, Any]]:
    if "sil_FCs.fc_bin" in state:
        return "mhrgaitpp", _mixer_config(state, "mhr.") | _resnet_config(state, "sil_FCs.fc_bin")
    if "body_mixer.hub_embed" in state:
        return "mhrgait", _mixer_config(state, "")
    if "layer0.forward_block.0.weight" in state:
        return "deepgaitv2", _resnet_config(state, "FCs.fc_bin")
    if _SMPL_CONVOLUTION.format(0) in state:
        return "smplgait", _smplgait_config(state)
    raise _bad("Its tensors are not those of MHRGait, MHRGait++, DeepGaitV2 (P3D) or SMPLGait.")


def _count(state: State, prefix: str) -> int:
    """How many numbered blocks there are under a prefix."""
    return len({name.removeprefix(prefix).partition(".")[0] for name in state if name.startswith(prefix)})


def _mixer_config(state: State, prefix: str) -> dict[str, Any]:
    parts = state[f"{prefix}FCs.fc_bin"].shape
    return {"hidden": parts[1], "depth": _count(state, f"{prefix}body_mixer.mixer_blocks."), "width": parts[2]}


def _resnet_config(state: State, parts_name: str) -> dict[str, Any]:
    firsts = ["layer0", *(f"layer{stage}.0.conv1" for stage in (2, 3, 4))]
    parts = state[parts_name].shape
    return {
        "channels": [state[f"{first}.forward_block.0.weight"].shape[0] for first in firsts],
        "blocks": [_count(state, prefix) for prefix in ("layer1.forward_block.", "layer2.", "layer3.", "layer4.")],
        "strips": parts[0],
        "width": parts[2],
    }


def _smplgait_config(state: State) -> dict[str, Any]:
    config = {
        "channels": [state[_SMPL_CONVOLUTION.format(index)].shape[0] for index in (0, 5, 10)],
        "width": state["FCs.fc_bin"].shape[2],
        "smpl": "fc1.weight" in state,
    }
    if config["smpl"]:
        config["hidden"] = [state[f"fc{index}.weight"].shape[0] for index in (1, 2)]
        config["silhouette_size"] = 128 if state["fc3.weight"].shape[0] == 32 * 32 else 64
    return config


def _fitted(state: State, name: str, config: dict[str, Any], wanted: State) -> State:
    """The tensors under our names and in our shapes. Every one must be used, and none may be missing."""
    fitted = {key: tensor for key, tensor in wanted.items() if key.endswith("num_batches_tracked")}
    for theirs, tensor in state.items():
        ours = _our_name(theirs, name, config)
        if ours not in wanted:
            raise _bad(f"It looks like {name}, but that has no {theirs}.")
        # 3D kernels and the hub differ from ours only in axes of length 1.
        if tensor.squeeze().shape != wanted[ours].squeeze().shape:
            raise _bad(f"It looks like {name}, but {theirs} has the unexpected shape {tuple(tensor.shape)}.")
        fitted[ours] = tensor.reshape(wanted[ours].shape)
    if missing := sorted(wanted.keys() - fitted.keys()):
        raise _bad(f"It looks like {name}, but lacks {len(missing)} of its tensors, such as that for {missing[0]}.")
    return fitted


_MIXER_NAMES = (
    (r"^body_mixer", "encoder.0"),
    (r"^hand_mixer", "encoder.1"),
    (r"\.temporal(_norm)?\.", r".conv\1."),
    (r"^body_temporal", "temporal.0"),
    (r"^hand_temporal", "temporal.1"),
    (r"node_projs", "tokens.layers"),
    (r"hub_embed", "hub"),
    (r"field_embed\.weight", "stream_embedding"),
    (r"node_embed\.weight", "token_embedding"),
    (r"mixer_blocks\.(\d+)\.(token|channel)_", r"\2_mixing.\1."),
    (r"frame_proj\.0", "readout.norm"),
    (r"frame_proj\.1", "readout.linear"),
)
_RESNET_NAMES = (
    (r"^layer0", "backbone.stem"),
    (r"conv1\.forward_block", "first.forward_block"),
    (r"conv2\.forward_block", "second.forward_block"),
    (r"downsample", "shortcut.forward_block"),
    (r"forward_block\.0", "conv"),
    (r"forward_block\.1", "norm"),
    (r"conv1", "first.conv"),
    (r"bn1", "first.norm"),
    (r"conv2", "second.conv"),
    (r"bn2", "second.norm"),
    (r"shortcut3d", "temporal.conv"),
    (r"sbn", "temporal.norm"),
)
_SMPLGAIT_NAMES = (
    (r"^Backbone\.forward_block\.feature\.(\d+)\.conv", r"backbone.\1"),
    *((rf"^fc{layer + 1}\.", f"transform.{4 * layer}.") for layer in range(3)),
    *((rf"^bn{layer + 1}\.", f"transform.{4 * layer + 2}.") for layer in range(3)),
)


def _our_name(theirs: str, network: str, config: dict[str, Any]) -> str:
    if network == "mhrgaitpp":
        if theirs.startswith("mhr."):
            return "pose." + _our_name(theirs.removeprefix("mhr."), "mhrgait", config)
        return "silhouettes." + _our_name(theirs.removeprefix("sil_"), "deepgaitv2", config)
    name = theirs.replace("FCs.fc_bin", "parts.weight")
    if block := re.match(r"layer([1-4])(?:\.forward_block)?\.(\d{1,4})", name):
        earlier = sum(config.get("blocks", ())[: int(block[1]) - 1])
        name = f"backbone.blocks.{earlier + int(block[2])}{name[block.end() :]}"
    for pattern, ours in {"mhrgait": _MIXER_NAMES, "deepgaitv2": _RESNET_NAMES, "smplgait": _SMPLGAIT_NAMES}[network]:
        name = re.sub(pattern, ours, name)
    return name
