"""Makes the data folder that every later release must open: `python -m tests.service.release OUT`.

Run it once for each released format, and never again for that one.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from gaitway.storage.backup import back_up
from tests.networks.bundles import tiny_bundle
from tests.service.support import ok, serving, walk

FOR_EVER = 300_000  # Days.


def make(out):
    out.mkdir(parents=True)
    (out / "probe.npz").write_bytes(walk(2, 1, 12))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        tiny_bundle(folder / "bundle")
        with serving(folder / "data", model=folder / "bundle") as server:
            study = server.study(days=FOR_EVER)
            for person, pseudonym in enumerate(["007", "Zoë", "p3", "withdrawn"], 1):
                study.add(pseudonym, scopes=["train"], days=FOR_EVER)
                for number in (0, 2):
                    study.enroll(pseudonym, walk(person, number, 12), visit=f"visit {number}", tags="indoor")
            key = study.key(days=FOR_EVER)
            back_up(server.service, folder / "backup")
            study.withdraw("withdrawn")
            expected = {
                "key": key,
                "candidates": study.search(out / "probe.npz")["result"]["candidates"],
                "participants": ok(study.get("/participants"))["items"],
                "enrollments": ok(study.get("/enrollments"))["items"],
                "model": ok(study.get())["model"],
                "head": ok(study.get("/audit/head"))["head"],
            }
        (out / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
        # Qdrant's files are nearly all holes, which git would fill in.
        options = ["--sparse", "--owner=0", "--group=0", "--numeric-owner", "-C", folder]
        subprocess.run(["tar", "-czf", out / "folders.tar.gz", *options, "data", "backup"], check=True)


if __name__ == "__main__":
    make(Path(sys.argv[1]).resolve())
