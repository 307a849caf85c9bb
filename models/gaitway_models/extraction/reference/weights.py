"""The reference extractor's weights: a folder that the user brings, or a cache filled with the user's own token."""

import os
import sys
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from gaitway_models.errors import GaitwayError, needs_extra

SETTING = "GAITWAY_REFERENCE_WEIGHTS"
SAM3, SAM3D_BODY, ROMP, TORCH_HUB = "sam3", "sam-3d-body-dinov3", "ROMP.pkl", "torch-hub"
CHECKPOINT, RIG = f"{SAM3D_BODY}/model.ckpt", f"{SAM3D_BODY}/assets/mhr_model.pt"

_BACKBONE_CODE = f"{TORCH_HUB}/facebookresearch_dinov3_main/hubconf.py"  # SAM 3D Body loads it through torch.hub.
NEEDED = (
    f"{SAM3}/config.json",
    f"{SAM3}/model.safetensors",
    f"{SAM3D_BODY}/model_config.yaml",
    CHECKPOINT,
    RIG,
    ROMP,
    _BACKBONE_CODE,
)
_ROMP_URL = "https://github.com/Arthur151/ROMP/releases/download/V2.0/ROMP.pkl"


def reference_weights() -> Path:
    """The folder with every file. One that the setting names is only read."""
    if named := os.environ.get(SETTING):
        if missing := _missing(Path(named)):
            raise GaitwayError(
                "pose_models_missing",
                f"{named} lacks {', '.join(missing)}. With HF_TOKEN set, on a machine that is online, run "
                f"'python -m {__spec__.name} FOLDER' and copy that folder here.",
            )
        return Path(named)
    return fetch(user_cache_path("gaitway") / "reference-weights")


def fetch(folder: Path) -> Path:
    """Download what the folder lacks. Safe from many processes at once."""
    if _missing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):
            for name in _missing(folder):
                if not (folder / name).is_file():
                    _download(folder, name)
    return folder


def _download(folder: Path, name: str) -> None:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    with needs_extra("reference"):
        import torch
        from huggingface_hub import snapshot_download

    part = name.partition("/")[0]
    try:
        if part == ROMP:
            torch.hub.download_url_to_file(_ROMP_URL, str(folder / ROMP))
        elif part == TORCH_HUB:
            torch.hub.set_dir(folder / TORCH_HUB)
            torch.hub.list("facebookresearch/dinov3:main", trust_repo=True)
        else:  # sam3.pt holds the same weights again, for another library.
            snapshot_download(f"facebook/{part}", local_dir=folder / part, ignore_patterns=["sam3.pt"])
    except Exception as error:  # The two libraries' errors share no other base.
        gated = f"Ask for access to facebook/{part} on Hugging Face and set HF_TOKEN"
        cure = gated if part in (SAM3, SAM3D_BODY) else "Check that this machine reaches GitHub"
        detail = f"{name} could not be downloaded ({type(error).__name__}). {cure}, or set {SETTING} to a folder."
        raise GaitwayError("pose_models_missing", detail) from error


def _missing(folder: Path) -> list[str]:
    return [name for name in NEEDED if not (folder / name).is_file()]


if __name__ == "__main__":
    try:
        print(fetch(Path(sys.argv[1])) if sys.argv[1:] else reference_weights())
    except GaitwayError as fault:
        sys.exit(f"Error: {fault}")
