"""BlazePose's two model files: fetched once from Google's wheel, checked by hash and cached."""

import hashlib
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from gaitway_models.errors import GaitwayError

DETECTOR = "pose_detection.tflite"
LANDMARKER = "pose_landmark_full.tflite"
SETTING = "GAITWAY_POSE_MODELS"

# Later releases ship no models. The wheel is only unpacked, never installed, so any platform's will do.
_DOWNLOAD = (
    "download", "mediapipe==0.10.21", "--no-deps", "--only-binary=:all:", "--platform=manylinux_2_28_x86_64",
    "--python-version=3.11", "--quiet", "--disable-pip-version-check", "--no-input",
)  # fmt: skip
_DOWNLOAD_SECONDS = 600
_FILES = {  # The folder inside the wheel, and the SHA-256.
    DETECTOR: ("pose_detection", "9ba9dd3d42efaaba86b4ff0122b06f29c4122e756b329d89dca1e297fd8f866c"),
    LANDMARKER: ("pose_landmark", "e9a5c5cb17f736fafd4c2ec1da3b3d331d6edbe8a0d32395855aeb2cdfd64b9f"),
}


def cache_dir() -> Path:
    return user_cache_path("gaitway") / "pose-models"


def pose_models(folder: Path | None = None) -> Path:
    """The folder with both files. One that the user names is only read; otherwise the cache is filled if need be."""
    if named := folder or os.environ.get(SETTING):
        if faulty := _faulty(Path(named)):
            raise GaitwayError(
                "pose_models_missing",
                f"{' and '.join(faulty)} in {named}: missing or damaged. On a machine that is online, run "
                f"'python -m {__spec__.name} FOLDER' and copy that folder here, or unset {SETTING}.",
            )
        return Path(named)
    return fetch(cache_dir())


def fetch(folder: Path) -> Path:
    """Put both files in the folder, unless they are there. Safe from many processes at once."""
    if not _faulty(folder):
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"), tempfile.TemporaryDirectory(dir=folder) as scratch:
        if _faulty(folder):
            _download(Path(scratch))
            for name in _FILES:
                Path(scratch, name).replace(folder / name)
    return folder


def _download(scratch: Path) -> None:
    command = [sys.executable, "-m", "pip", *_DOWNLOAD, "--dest", str(scratch)]
    try:
        subprocess.run(command, check=True, capture_output=True, timeout=_DOWNLOAD_SECONDS)
        with zipfile.ZipFile(next(scratch.glob("*.whl"))) as wheel:
            for name, (module, _) in _FILES.items():
                (scratch / name).write_bytes(wheel.read(f"mediapipe/modules/{module}/{name}"))
    except (subprocess.SubprocessError, zipfile.BadZipFile, KeyError) as error:
        # Not pip's own words: they may hold an index's address with its password.
        raise GaitwayError(
            "pose_models_missing",
            "The pose models could not be fetched with 'pip download mediapipe==0.10.21'. Check that pip is installed "
            f"and can reach its index, or set {SETTING} to a folder that holds {' and '.join(_FILES)}.",
        ) from error
    if faulty := _faulty(scratch):
        raise GaitwayError("pose_models_missing", f"The download of {faulty[0]} has the wrong hash. Check pip's index.")


def _faulty(folder: Path) -> list[str]:
    return [
        name
        for name, (_, digest) in _FILES.items()
        if not (folder / name).is_file() or hashlib.sha256((folder / name).read_bytes()).hexdigest() != digest
    ]


if __name__ == "__main__":
    print(fetch(Path(sys.argv[1]) if sys.argv[1:] else cache_dir()))
