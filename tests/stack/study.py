"""One study of simulated people on a running stack, and the search of the stack's stores for bytes."""

import io
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache

from gaitway_models.simulation import simulate_sequence
from tests.gallery.traces import files_holding

NAME = "pilot"
PATH = f"/v1/studies/{NAME}"
CONSENT = "form-1"
NEXT_YEAR = str(datetime.now(UTC).date() + timedelta(365))


@cache
def walk(person, number):
    simulate_sequence(person, number).save(file := io.BytesIO())
    return file.getvalue()


def open_study(http, enrolled, others=()):
    """The nth of `enrolled` is simulated person n."""
    study = {"name": NAME, "purpose": "Testing", "approval": "none needed", "ends_on": NEXT_YEAR, "accept_terms": True}
    http.post("/v1/studies", json=study).raise_for_status()
    for pseudonym in (*enrolled, *others):
        add(http, pseudonym)
    for person, pseudonym in enumerate(enrolled):
        run_job(http, "enrollments", walk(person, 0), participant=pseudonym)


def add(http, pseudonym, reference=CONSENT, scopes=()):
    consent = {"reference": reference, "expires_on": NEXT_YEAR, "scopes": scopes}
    http.put(f"{PATH}/participants/{pseudonym}", json={"consent": consent}).raise_for_status()


def run_job(http, route, clip, **fields):
    job = http.post(f"{PATH}/{route}?wait=170", data=fields, files={"clip": clip}).json()
    assert job["status"] == "succeeded", job
    return job["result"]


def items(http, route):
    query = {"limit": 1000}
    while True:
        page = http.get(f"{PATH}/{route}", params=query).raise_for_status().json()
        yield from page["items"]
        if page["next"] is None:
            return
        query["after"] = page["next"]


def traces(stack, needles):
    """The files of the volumes and of every process, logs and temporary files too, that hold any of these bytes."""
    folders = [stack.volumes, *(process.home for group in stack.replicas.values() for process in group)]
    with stack.redis.client() as redis:
        redis.save()  # What it holds in memory.
    while True:
        with suppress(FileNotFoundError):  # The servers are running.
            return [path for folder in folders for path in files_holding(folder, needles)]
