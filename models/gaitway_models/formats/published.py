"""Checkpoints that OpenGait publishes on Hugging Face."""

import os
from pathlib import Path
from typing import NamedTuple

from gaitway_models.errors import GaitwayError, needs_extra

REPOSITORY = "opengait/OpenGait"


class Published(NamedTuple):
    dataset: str
    file: str

    @property
    def terms(self) -> str:
        return (
            f"DeepGaitV2, trained on {self.dataset} and published by the OpenGait project ({REPOSITORY} on Hugging "
            f"Face). For academic use only, with no commercial use; the terms of {self.dataset} apply too."
        )

    def download(self) -> Path:
        """Into Hugging Face's cache. HF_ENDPOINT names a mirror, and HF_HUB_OFFLINE=1 uses only that cache."""
        # Both are read on import. Xet is a second downloader, in native code, with settings of its own.
        os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_XET="1")
        with needs_extra("train"):
            from huggingface_hub import hf_hub_download
        try:
            return Path(hf_hub_download(REPOSITORY, self.file))
        except Exception as error:  # Its own errors, its HTTP library's and the file system's.
            cause = str(error).partition("\n")[0] or type(error).__name__
            raise GaitwayError(
                "download_failed",
                f"{self.file} could not be fetched from {REPOSITORY} ({cause}). "
                "Check the connection, or fetch the file elsewhere and use gaitway model import.",
            ) from error


PUBLISHED = {
    "deepgaitv2-gait3d": Published("Gait3D", "Gait3D/DeepGaitV2/DeepGaitV2/checkpoints/DeepGaitV2-60000.pt"),
    "deepgaitv2-sustech1k": Published(
        "SUSTech1K", "SUSTech1K/DeepGaitV2/DeepGaitV2/checkpoints/DeepGaitV2_30_DA-50000.pt"
    ),
}
