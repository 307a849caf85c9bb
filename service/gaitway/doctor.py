"""Checks of everything that a worker with these settings needs. They read no personal data and change no record."""

import os
import secrets
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from sqlalchemy import exc

from gaitway.service import Service
from gaitway.settings import MEGABYTE, Settings
from gaitway.storage.records import REVISION
from gaitway_models.bundle import DEFAULT_BUNDLE, Bundle
from gaitway_models.errors import GaitwayError
from gaitway_models.extraction import ExtractOptions, Extractor, Limits, load_extractor
from gaitway_models.runtime.sessions import gpu_index


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "failed", "skipped"]
    detail: str  # What was found, or what to do.
    code: str | None = None


def examine(settings: Settings, clip: Path | None = None) -> Iterator[Finding]:
    """Each check in turn. One that needs what has failed is skipped, and all the others still run."""
    with ExitStack() as closing:
        doctor = _Doctor(settings, clip, closing)
        checks: list[tuple[Callable[[], str], set[str]]] = [
            (doctor.data, set()),
            (doctor.records, {"data"}),
            (doctor.files, {"data"}),
            (doctor.gallery, {"data"}),
            (doctor.queue, {"data"}),
            (doctor.gpu, set()),
            (doctor.model, set()),
            (doctor.encoder, {"data", "model"}),
            (doctor.extractor, set()),
            (doctor.clip, {"encoder", "extractor"}),
        ]
        passed: set[str] = set()
        for check, needs in checks:
            name = check.__name__
            if missing := needs - passed:
                yield Finding(name, "skipped", f"It needs: {', '.join(sorted(missing))}.")
                continue
            try:
                yield Finding(name, "ok", check())
                passed.add(name)
            except GaitwayError as error:
                yield Finding(name, "failed", error.detail, error.code)
            except Exception as error:  # A broken library is just what this command is for.
                yield Finding(name, "failed", f"{type(error).__name__}: {error}", "internal_error")


class _Doctor:
    """Each method is a check: it says what it found, or raises with the cure."""

    _service: Service
    _scratch: Path
    _bundle: Bundle
    _extractor: Extractor

    def __init__(self, settings: Settings, clip: Path | None, closing: ExitStack) -> None:
        self._settings, self._clip, self._closing = settings, clip, closing

    def data(self) -> str:
        settings, folder = self._settings, self._settings.data.resolve()
        for setting, path in (("GAITWAY_DATA", folder), ("GAITWAY_LEDGER", settings.ledger)):
            if path and not _can_write(path):
                detail = f"This user cannot write to a folder at {path}. Change its owner, or {setting}."
                raise GaitwayError("bad_setting", detail)
        free = shutil.disk_usage(_nearest_existing(folder)).free // MEGABYTE
        if free < settings.min_free_mb:
            detail = f"{folder} has {free:,} MB free, and uploads stop below {settings.min_free_mb:,}. Free some space."
            raise GaitwayError("disk_full", detail)
        self._scratch = Path(self._closing.enter_context(tempfile.TemporaryDirectory(prefix="gaitway-doctor-")))
        if not (folder / "scratch").exists():  # No service has run there, and looking must leave nothing behind.
            settings = settings.model_copy(update={"data": self._scratch / "data"})
        try:
            self._service = self._closing.enter_context(Service(settings))
        except (exc.ArgumentError, ValueError) as error:
            detail = "GAITWAY_DATABASE_URL must look like postgresql://USER:PASSWORD@HOST:5432/DATABASE."
            raise GaitwayError("bad_setting", detail) from error
        return f"{folder}{'' if folder.exists() else ' will be made, and'} has {free / 1024:,.1f} GB free."

    def records(self) -> str:
        records = self._service.records
        name = "SQLite" if records.is_sqlite else "PostgreSQL"
        try:
            revision = records.revision()
        except exc.DBAPIError as error:
            cure = "Restore a backup." if records.is_sqlite else "Check that it runs, and GAITWAY_DATABASE_URL."
            cause = str(error.orig).partition("\n")[0]
            raise GaitwayError("records_unavailable", f"{name} fails: {cause}. {cure}") from error
        if revision and revision > REVISION:
            raise GaitwayError("newer_data", "A later release wrote these records. Upgrade Gaitway.")
        return f"{name} answers." + ("" if revision == REVISION else " `gaitway serve` will set up its tables.")

    def files(self) -> str:
        blobs, key = self._service.blobs, f"doctor-{secrets.token_hex(8)}"
        blobs.check()
        blobs.put(key, key.encode())
        try:
            if blobs.get(key) != key.encode():
                raise GaitwayError("storage_unavailable", "A file came back changed. Check the disk or the bucket.")
        finally:
            blobs.delete([key])
        return f"A file was written, read and deleted in {self._settings.s3_url or 'the data folder'}."

    def gallery(self) -> str:
        if self._settings.qdrant_url:
            try:
                self._service.galleries.check()
            except GaitwayError as error:
                if "GAITWAY_" not in error.detail:  # That text is for the service's clients.
                    error.detail = "Qdrant does not answer. Check that it runs, and GAITWAY_QDRANT_URL (port 6334)."
                raise
            return "The Qdrant server answers."
        from gaitway.gallery.edge import EdgeGalleries

        EdgeGalleries(self._scratch / "galleries").close()  # A running service holds the real ones.
        return "Qdrant Edge loads."

    def queue(self) -> str:
        self._service.waker.check()
        return "Redis answers." if self._settings.redis_url else "Workers read the jobs table."

    def gpu(self) -> str:
        settings = self._settings
        devices = {"GAITWAY_DEVICE": settings.device}
        if not settings.triton_url:  # Triton has a machine of its own, and the encoder's check asks it.
            devices["GAITWAY_ENCODER_DEVICE"] = settings.encoder_device
        cards = _cards()
        wanted = {name: index for name, device in devices.items() if (index := gpu_index(device)) is not None}
        for name, index in wanted.items():
            if index >= len(cards):
                raise GaitwayError(
                    "gpu_unavailable",
                    f"{name} is {devices[name]}, but nvidia-smi lists {len(cards)} GPUs. Install NVIDIA's driver "
                    "and, for a container, the NVIDIA Container Toolkit; or choose the device cpu.",
                )
        if not cards:
            return "This process sees none, and needs none."
        return "; ".join(cards) + ("." if wanted else ". No setting asks this process to use one.")

    def model(self) -> str:
        self._bundle = bundle = Bundle.open(self._settings.model or DEFAULT_BUNDLE)
        reads = " and ".join(bundle.manifest.inputs.modalities)
        return f"Bundle {bundle.id} ({bundle.manifest.network}) matches its checksums. It reads {reads}."

    def encoder(self) -> str:
        inference = self._service.inference
        inference.check()
        device, place = inference.device(self._bundle), "in Triton" if self._settings.triton_url else "in this process"
        if device == "cpu" and gpu_index(self._settings.encoder_device) is not None:
            raise GaitwayError(
                "gpu_unavailable",
                f"GAITWAY_ENCODER_DEVICE asks for the GPU, but the encoder runs on the CPU {place}. Give that "
                "process the GPU and onnxruntime-gpu; under compose, run deploy/setup --gpu and build again.",
            )
        return f"It runs on {device}, {place}."

    def extractor(self) -> str:
        settings = self._settings
        self._extractor = load_extractor(settings.extractor, settings.pose_models, settings.device)
        return " ".join([f"{self._extractor.version}.", *self._extractor.check()])

    def clip(self) -> str:
        settings, clip = self._settings, self._clip
        if clip is None:
            from gaitway_models.simulation import write_video

            write_video(clip := self._scratch / "walk.mp4", person=1, walk=1, seconds=3)
        limits = Limits(settings.max_clip_seconds, settings.max_clip_pixels)
        began = time.perf_counter()
        walk = self._extractor.extract(clip, ExtractOptions.for_model(self._bundle.manifest.inputs, limits=limits))
        extracted = time.perf_counter()
        descriptor = self._service.inference.encode(self._bundle, [walk.sequence])[0]
        if not (np.isfinite(descriptor).all() and descriptor.any()):
            raise GaitwayError("encoder_failed", "The descriptor is empty or not finite. Make the bundle again.")
        return (
            f"{walk.quality.frames_used} frames of {'the clip' if self._clip else 'a simulated walk'} were "
            f"extracted in {extracted - began:.1f} s and encoded in {time.perf_counter() - extracted:.2f} s."
        )


def _nearest_existing(path: Path) -> Path:
    return next(each for each in (path.resolve(), *path.resolve().parents) if os.path.lexists(each))


def _can_write(folder: Path) -> bool:
    existing = _nearest_existing(folder)
    return existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)


def _cards() -> list[str]:
    query = ["nvidia-smi", "--query-gpu=name,memory.total,driver_version", "--format=csv,noheader"]
    try:
        return subprocess.run(query, capture_output=True, check=True, text=True, timeout=30).stdout.splitlines()
    except (OSError, subprocess.SubprocessError):
        return []
