"""Holding a job at a chosen point, and other bundles, for the service's own tests."""

import io
import json
import shutil
import threading
import zipfile
from contextlib import contextmanager

from gaitway_models.bundle import DEFAULT_BUNDLE, MANIFEST, Bundle
from gaitway_models.runtime import Encoder
from gaitway_models.sequence import Sequence
from tests.service.support import ok

# For `python -c`: the command line, killed as soon as the function in its first argument has returned.
KILLED_AFTER = """
import os, pkgutil, sys
from gaitway.cli.main import main
owner, _, name = sys.argv.pop(1).rpartition(".")
original = getattr(pkgutil.resolve_name(owner), name)
def then_die(*args, **kwargs):
    original(*args, **kwargs)
    os.kill(os.getpid(), 9)
setattr(pkgutil.resolve_name(owner), name, then_die)
main()
"""


def traces(clip):
    """Bytes of the file, which is stored as it was packed, and of its descriptor."""
    descriptor = Encoder(Bundle.open(DEFAULT_BUNDLE), threads=1).encode(Sequence.load(io.BytesIO(clip)))
    return [clip[400:464], descriptor.tobytes()[:64]]


@contextmanager
def paused(owner, name, when=lambda *_, **__: True):
    """The first such call of `owner.name` waits until the block ends. Yields a function that waits for that call."""
    original, reached, released = getattr(owner, name), threading.Event(), threading.Event()

    def waiting(*args, **kwargs):
        if not reached.is_set() and when(*args, **kwargs):
            reached.set()
            released.wait(120)
        return original(*args, **kwargs)

    def arrived():
        assert reached.wait(60)

    setattr(owner, name, waiting)
    try:
        yield arrived
    finally:
        released.set()
        setattr(owner, name, original)


def variant_bundle(folder, *, inputs=None, **changes):
    """The default network under the Euclidean distance, and so under another id."""
    shutil.copytree(DEFAULT_BUNDLE, folder)
    manifest = json.loads((folder / MANIFEST).read_text())
    manifest["distance"]["metric"] = "euclidean"
    manifest["inputs"] |= inputs or {}
    (folder / MANIFEST).write_text(json.dumps(manifest | changes))
    return Bundle.open(folder)


def add_model(server, bundle, **fields):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for file in bundle.files:
            archive.write(file, file.name)
    return ok(server.http.post("/v1/models", data=fields, files={"bundle": packed.getvalue()}))
