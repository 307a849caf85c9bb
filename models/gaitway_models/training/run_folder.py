"""What a run keeps on disk: its checkpoint, its full recipe and TensorBoard's logs."""

import os
import pickle
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from gaitway_models.dataset import written_whole
from gaitway_models.errors import GaitwayError
from gaitway_models.training.recipe import Recipe, flattened

_FREE_TO_CHANGE = ("run.", "bundle.", "schedule.steps", "network.finish_training", "network.keep_start")
_LOCK_WAIT_SECONDS = 8  # Loader workers outlive a killed trainer, and hold its lock, for up to five.


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoint = path / "checkpoint.pt"
        self.logs = path / "tensorboard"

    @contextmanager
    def claimed(self, restart: bool) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / "lock").acquire(_LOCK_WAIT_SECONDS)
        except Timeout as error:
            raise GaitwayError("run_in_use", f"Another trainer is using {self.path}. Choose another --out.") from error
        with lock:
            for partial in self.path.glob(".*.partial"):
                partial.unlink()
            if restart:
                self.checkpoint.unlink(missing_ok=True)
                shutil.rmtree(self.logs, ignore_errors=True)
            yield

    def save(self, state: dict[str, Any], identity: dict[str, Any]) -> None:
        with written_whole(self.checkpoint) as stream:
            torch.save({"state": state, "identity": identity}, stream)
            stream.flush()
            os.fsync(stream.fileno())  # It replaces the only other copy.

    def load(self, identity: dict[str, Any]) -> dict[str, Any] | None:
        """The saved state, if there is one. That of another experiment is refused."""
        if not self.checkpoint.exists():
            return None
        try:
            saved = torch.load(self.checkpoint, map_location="cpu", weights_only=True)
        except (RuntimeError, EOFError, OSError, pickle.UnpicklingError) as error:
            raise _cannot_resume(f"{self.checkpoint} is damaged.") from error
        before = saved["identity"]
        if changed := sorted(key for key in before.keys() | identity.keys() if before.get(key) != identity.get(key)):
            raise _cannot_resume(f"{self.path} holds a run that differs from this one in: {', '.join(changed)}.")
        return dict(saved["state"])


def run_identity(recipe: Recipe, data_digest: str, start_id: str | None) -> dict[str, Any]:
    """What must stay the same for a checkpoint to be continued."""
    settings = flattened(recipe.model_dump(mode="json"))
    fixed = {key: value for key, value in settings.items() if not key.startswith(_FREE_TO_CHANGE)}
    return fixed | {"the data": data_digest, "the starting bundle": start_id}


def _cannot_resume(reason: str) -> GaitwayError:
    return GaitwayError("cannot_resume", f"{reason} Choose another --out, or add --restart to begin again.")
