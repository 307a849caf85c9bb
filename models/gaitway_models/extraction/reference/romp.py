"""ROMP on a crop around one person, as for Gait3D: its camera values are relative to that crop."""

import os
import tempfile
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from numpy.typing import NDArray

from gaitway_models.errors import GaitwayError

_INPUT_SIZE = 512
_MIN_CONFIDENCE = "0.05"  # Far under ROMP's own, because the crop is known to hold someone.
_OFF_CENTRE = 0.15  # Of the crop's height. Anyone further to the side is a passer-by.


class Romp:
    def __init__(self, checkpoint: Path, device: torch.device) -> None:
        romp = _import_romp()
        gpu = str(device.index if device.type == "cuda" else -1)
        # Despite its name, --calc_smpl turns the mesh off, and with it the need for SMPL's licensed file.
        arguments = ["--model_path", str(checkpoint), "--GPU", gpu, "--center_thresh", _MIN_CONFIDENCE, "--calc_smpl"]
        self.network = romp.ROMP(romp.romp_settings(arguments))
        self.network.model = self.network.model.module  # Its DataParallel would take every GPU.

    def estimate(self, rgb: NDArray[np.uint8]) -> NDArray[np.float32] | None:
        """The 85 values of the person in the middle."""
        found = self.network(np.ascontiguousarray(rgb[..., ::-1]))
        return None if found is None else pack_smpl(found)


def pack_smpl(found: dict[str, NDArray[Any]]) -> NDArray[np.float32] | None:
    central = np.abs(found["center_preds"][:, 0] / _INPUT_SIZE - 0.5) <= _OFF_CENTRE
    if not central.any():
        return None
    person = np.argmax(found["center_confs"][:, 0] * central)
    return np.concatenate([found[name][person] for name in ("cam", "smpl_thetas", "smpl_betas")], dtype=np.float32)


def _import_romp() -> ModuleType:
    """Unless the home folder has ROMP's weights, importing it runs pip and downloads them. So show it one that has."""
    with tempfile.TemporaryDirectory() as home, patch.dict(os.environ, HOME=home, USERPROFILE=home):
        Path(home, ".romp").mkdir()
        Path(home, ".romp", "ROMP.pkl").touch()
        try:
            import romp
        except ModuleNotFoundError as error:
            raise GaitwayError(
                "missing_extra",
                f"ROMP cannot be imported ({error.name} is missing). After the 'reference' extra, run: "
                "pip install --no-deps --no-build-isolation simple_romp==1.1.4",
            ) from error
    module: ModuleType = romp
    return module
