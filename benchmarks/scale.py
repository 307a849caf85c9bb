"""Every other command, on a usual study and on one ten times as large. None may grow faster than its input."""

import io
import json
import os
import pickle
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

from benchmarks.harness import Result, run_stage, side_by_side
from benchmarks.running import CONSENT, LAST_DAY, new_study, running_service
from gaitway.cli.main import app
from gaitway_models.bundle import DEFAULT_BUNDLE, MANIFEST
from gaitway_models.simulation import simulate_sequence

USUAL_PEOPLE, QUICK_PEOPLE, WALKS = 25, 10, 4
FACTOR = 10
ALLOWED_GROWTH = 12  # Ten, and a fifth for noise.
FELT_SECONDS = 1  # Below this, growth is not judged.

# In this order, on one study. `{enrollment}` is any of its enrolments.
COMMANDS = (
    "enroll roster.csv --dry-run",
    "enroll roster.csv",
    "enroll roster.csv # again, to resume",
    "search clips/0000-0.npz --consent " + CONSENT,
    "verify --participant 0001 --enrollment {enrollment}",
    "study show",
    "participant list",
    "enrollment list",
    "job list --limit 0",
    "audit list --limit 0",
    "audit list --participant 0001",
    "audit verify",
    "audit export --out audit.csv",
    "study distances",
    "study evaluate --report report.html",
    "calibrate --false-match-rate 0.1",
    "export sequences --out sequences.zip",
    "export descriptors --out descriptors.npz",
    "export distances --out distances.csv",
    "export participant --participant 0001 --out one.zip",
    "data import opengait --out imported",
    "backup backup",
    "study update {study} --model other",
    "enrollment delete {enrollment} --yes",
    "participant withdraw 0002 --yes",
    "restore backup --data restored --ledger {data}/ledger",
    "study delete {study} --yes",
)
QUADRATIC = ("export distances",)  # Their output is.


def measure(quick: bool) -> Iterator[Result]:
    """Commands at ten times their usual size."""
    with running_service() as service, patch.dict(os.environ, GAITWAY_URL=service.client.url, GAITWAY_KEY=service.key):
        (start,) = side_by_side(lambda: _in_new_process("key", "show"), repeats=3)
    yield Result("`gaitway key show` as a process; the rows below leave this start out", f"{start:.2f} s", "", None)
    people = QUICK_PEOPLE if quick else USUAL_PEOPLE
    large, usual = _time_commands(FACTOR * people), _time_commands(people)  # The first run pays for the imports.
    for command, small, big in zip(COMMANDS, usual, large, strict=True):
        allowed = ALLOWED_GROWTH * (FACTOR if command.startswith(QUADRATIC) else 1)
        yield Result(
            f"`gaitway {command}`: {people * WALKS:,} and {FACTOR * people * WALKS:,} walks",
            f"{small:.2f} s and {big:.2f} s: {big / small:.1f}x",
            f"{allowed}x, or {FELT_SECONDS} s",
            big <= max(allowed * small, FELT_SECONDS),
        )


def _in_new_process(*words: str) -> None:
    subprocess.run([sys.executable, "-m", "gaitway", *words], check=True, capture_output=True)


def _time_commands(people: int) -> list[float]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder), running_service() as service:
        _write_inputs(people)
        service.client.add_model(_another_model(), "other")
        study = new_study(service.client)
        variables = {"GAITWAY_URL": service.client.url, "GAITWAY_KEY": service.key, "GAITWAY_STUDY": study.name}
        seconds = []
        with patch.dict(os.environ, variables, GAITWAY_DATA=str(service.data), XDG_CACHE_HOME=f"{folder}/cache"):
            for command in COMMANDS:
                enrollment = next(study.enrollments(participant="0000")).id if "{enrollment}" in command else ""
                seconds.append(_time(command.format(study=study.name, enrollment=enrollment, data=service.data)))
        return seconds


def _time(command: str) -> float:
    printed = io.StringIO()
    started = time.perf_counter()
    with redirect_stdout(printed), redirect_stderr(printed):
        status = app(shlex.split(command, comments=True), standalone_mode=False)
    if status:
        raise RuntimeError(f"gaitway {command} failed:\n{printed.getvalue()[-2000:]}")
    return time.perf_counter() - started


def _write_inputs(people: int) -> None:
    """A roster of sequence files, and the same walks as OpenGait keeps them."""
    Path("clips").mkdir()
    rows = ["participant,consent,expires_on,scopes,clip,visit"]
    for person in range(people):
        for walk in range(WALKS):
            sequence, clip = simulate_sequence(person, walk), f"clips/{person:04d}-{walk}.npz"
            sequence.save(clip)
            rows.append(f"{person:04d},{CONSENT},{LAST_DAY},train,{clip},visit-{walk // 2}")
            (view := Path(f"opengait/{person:04d}/walk{walk}/090")).mkdir(parents=True)
            (view / "090.pkl").write_bytes(pickle.dumps(sequence.silhouettes))
    Path("roster.csv").write_text("\n".join(rows))


def _another_model() -> Path:
    """The default one at another frame rate, which makes it another bundle."""
    folder = Path(shutil.copytree(DEFAULT_BUNDLE, "other"))
    manifest = json.loads((folder / MANIFEST).read_text())
    manifest["inputs"]["fps"] += 1
    (folder / MANIFEST).write_text(json.dumps(manifest))
    return folder


if __name__ == "__main__":
    run_stage(measure)
