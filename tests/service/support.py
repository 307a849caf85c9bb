"""A running service for any test, and short ways to fill it."""

import io
import os
import re
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from pathlib import Path

import httpx

from gaitway import clock
from gaitway_models.simulation import simulate_sequence
from tests.support import ROOT

ADMIN_KEY = "gw_admin_key_for_tests_only"


def day(days_from_now):
    return (clock.today() + timedelta(days_from_now)).isoformat()


def packed(sequence):
    file = io.BytesIO()
    sequence.save(file)
    return file.getvalue()


@cache
def walk(person, number=0, frames=30):
    """A simulated walk from the side, as the bytes of a sequence file."""
    return packed(simulate_sequence(person, number, frames, view=90))


def ok(response):
    assert response.is_success, response.text
    return response.json()


def refused(response):
    """The status and the code."""
    assert response.headers["content-type"] == "application/problem+json", response.text
    return response.status_code, response.json()["code"]


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


_SEARCH = """
import ast, pathlib, sys
from tests.gallery.traces import files_holding
folder, needles = pathlib.Path(sys.argv[1]), ast.literal_eval(sys.stdin.read())
named = [path for path in folder.rglob("*") if any(needle in path.name.encode() for needle in needles)]
for path in named + files_holding(folder, needles):
    print(path.relative_to(folder))
"""


def files_holding(folder, *needles):
    """The files below a folder in which, or in whose name, any of these texts or bytes occur."""
    wanted = repr([needle.encode() if isinstance(needle, str) else bytes(needle) for needle in needles])
    # Closing a database's file would drop this process's locks on it, so another process reads.
    command = [sys.executable, "-S", "-c", _SEARCH, str(Path(folder).resolve())]
    return subprocess.check_output(command, input=wanted, text=True, cwd=ROOT).splitlines()


class Study:
    """Calls with the admin key. Those that start a job wait for it, and return it."""

    def __init__(self, server, name):
        self.server, self.name, self.path = server, name, f"/v1/studies/{name}"
        self._references = {}

    def request(self, method, path="", key=None, **options):
        headers = (bearer(key) if key else {}) | options.pop("headers", {})
        return self.server.http.request(method, self.path + path, headers=headers, **options)

    def get(self, path="", key=None, **params):
        return self.request("GET", path, key, params=params)

    def reference(self, pseudonym):
        return self._references.setdefault(pseudonym, f"form-{len(self._references) + 1}")

    def add(self, pseudonym, reference=None, scopes=(), days=365):
        if reference:
            self._references[pseudonym] = reference
        consent = {"reference": self.reference(pseudonym), "expires_on": day(days), "scopes": list(scopes)}
        return ok(self.request("PUT", f"/participants/{pseudonym}", json={"consent": consent}))

    def key(self, role="researcher", holder="A. Holder", days=365):
        return ok(self.request("POST", "/keys", json={"holder": holder, "role": role, "expires_on": day(days)}))["key"]

    def send(self, route, clip=None, wait=120, key=None, headers=None, **fields):
        """The response itself."""
        files = None if clip is None else {"clip": ("clip", clip.read_bytes() if isinstance(clip, Path) else clip)}
        options = {"params": {"wait": wait}, "data": fields, "files": files, "headers": headers or {}}
        return self.request("POST", f"/{route}", key, **options)

    def enroll(self, pseudonym, clip, **fields):
        return ok(self.send("enrollments", clip, participant=pseudonym, **fields))

    def search(self, clip=None, **fields):
        if clip is not None:
            fields.setdefault("consent", "form-1")
        return ok(self.send("searches", clip, **fields))

    def ranking(self, clip=None, **fields):
        job = self.search(clip, **fields)
        assert job["status"] == "succeeded", job
        return [candidate["participant"] for candidate in job["result"]["candidates"]]

    def fill(self, *pseudonyms, **consent):
        """The first is simulated person 1, and so on, each with their walk 0. Returns the enrolments' ids."""
        for pseudonym in pseudonyms:
            self.add(pseudonym, **consent)
        jobs = [self.enroll(pseudonym, walk(person)) for person, pseudonym in enumerate(pseudonyms, 1)]
        return [job["result"]["enrollment"] for job in jobs]

    def run(self, route, key=None, **body):
        return ok(self.request("POST", f"/{route}", key, params={"wait": 120}, json=body))

    def wait(self, job_id):
        return ok(self.get(f"/jobs/{job_id}", wait=120))

    def withdraw(self, pseudonym):
        return ok(self.request("DELETE", f"/participants/{pseudonym}"))

    def audit(self, **filters):
        return ok(self.get("/audit", limit=1000, **filters))["items"]


class Running:
    key = ADMIN_KEY

    def connect(self, url):
        self.url = url
        self.http = httpx.Client(base_url=url, headers=bearer(self.key), timeout=180, trust_env=False, verify=False)

    def study(self, name="pilot", days=730, **fields):
        body = {"name": name, "purpose": "Tests", "approval": "EC-1", "ends_on": day(days), "accept_terms": True}
        ok(self.http.post("/v1/studies", json=body | fields))
        return Study(self, name)


@contextmanager
def serving(data, **settings):
    """The service on a free port, in threads of this process."""
    from gaitway.access.keys import first_admin_key
    from gaitway.api.server import Server, listen
    from gaitway.running import running
    from gaitway.settings import Settings

    chosen = Settings(**{"data": data, "admin_key": ADMIN_KEY, "encoder_threads": 1, **settings})
    with listen(chosen.host, 0) as listener, running(chosen) as service:
        _ = service.default_model
        first_admin_key(service)
        server = Server(service, listener, lambda _: None)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        handle = Running()
        handle.connect(server.url)
        try:
            eventually(lambda: server.started or not thread.is_alive())
            assert server.started
            handle.data, handle.service, handle.grpc_port = Path(data), service, server.grpc_port
            yield handle
        finally:
            handle.http.close()
            server.should_exit = True
            thread.join()


def environment(**settings):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("GAITWAY_")}
    kept = {name: value for name, value in os.environ.items() if name == "GAITWAY_POSE_MODELS"}
    return inherited | kept | {f"GAITWAY_{name.upper()}": str(value) for name, value in settings.items()}


class ServeProcess(Running):
    """`gaitway serve` as a child process, which can be killed and started again. `command` replaces `-m gaitway`."""

    def __init__(self, data, command=("-m", "gaitway"), **settings):
        self.data, self.log = Path(data), Path(f"{data}.log")
        self.command = command
        self.settings = {"port": 0, "admin_key": ADMIN_KEY, "encoder_threads": 1, **settings}

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        with self.log.open("ab") as log:
            begin = log.tell()
            command = [sys.executable, *self.command, "serve", "--data", str(self.data)]
            self.process = subprocess.Popen(command, env=environment(**self.settings), stdout=log, stderr=log)
        self.pid = self.process.pid

        def address():
            assert self.process.poll() is None, self.log.read_text()
            return re.search(rb"Serving on (\S+)\n", self.log.read_bytes()[begin:])

        try:
            self.connect(eventually(address, 120)[1].decode())
        except BaseException:
            self.process.kill()
            raise
        return self

    def stop(self):
        self.http.close()
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.http.close()
