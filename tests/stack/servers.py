"""The stack's servers as plain processes on loopback, each with free ports and a folder of its own.

    with Postgres() as postgres:       # Started and ready. At the end it is killed, and its folder removed.
        os.environ.update(postgres.env)
        postgres.kill()                # kill -9, children too.
        postgres.start()               # The same ports and data.

Positional arguments are added to the server's command line, and `variables` to its environment.
"""

import atexit
import hashlib
import hmac
import json
import os
import pwd
import random
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import psycopg
import redis

from tests.support import ROOT, require

TOOLS = ROOT / ".tools"
HOST = "127.0.0.1"
_taken = set()


def free_port():
    """Below the ephemeral range, so that no outgoing connection takes it while its server is down."""
    while True:
        port = random.SystemRandom().randrange(10_000, 32_000)
        with socket.socket() as probe, suppress(OSError):
            probe.bind((HOST, port))
            if port not in _taken:
                _taken.add(port)
                return port


def answers(url):
    try:
        return httpx.get(url, timeout=2, trust_env=False).is_success
    except httpx.TransportError:
        return False


class Server:
    """A subclass gives `command()` and `ready()`, and `env`: the settings that point Gaitway at it."""

    stop_signal = signal.SIGTERM
    start_seconds = 180

    def __init__(self, *arguments, variables=None):
        self.arguments, self.variables = arguments, variables or {}
        self.port = free_port()
        self.home = Path(tempfile.mkdtemp(prefix=f"gaitway-{type(self).__name__.lower()}-"))
        self.data, self.log = self.home / "data", self.home / "log"
        self.data.mkdir(mode=0o700)
        self.account = {}  # Popen's arguments for running as another user.
        self.process = None
        atexit.register(self.close)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.close()

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def start(self, wait=True):
        if not self.running:
            with self.log.open("ab") as log:
                self.process = subprocess.Popen(
                    [str(word) for word in (*self.command(), *self.arguments)],
                    env=os.environ | self.variables,
                    cwd=self.home,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    **self.account,
                )
        deadline = time.monotonic() + self.start_seconds
        while wait and not self.ready():
            if not self.running or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"{type(self).__name__} did not start:\n{self.log.read_text()[-3000:]}")
            time.sleep(0.05)
        return self

    def kill(self):
        if self.running:
            self.process.send_signal(signal.SIGSTOP)  # So that it starts no further child.
            children = psutil.Process(self.process.pid).children(recursive=True)
            self.process.kill()
            for child in children:
                with suppress(psutil.NoSuchProcess):
                    child.kill()
            self.process.wait()
            while any(map(_alive, children)):
                time.sleep(0.01)

    def stop(self):
        """Let it shut down in order."""
        if self.running:
            self.process.send_signal(self.stop_signal)
            self.process.wait(self.start_seconds)

    def restart(self):
        """After kill -9."""
        self.kill()
        return self.start()

    def close(self):
        self.kill()
        shutil.rmtree(self.home, ignore_errors=True)
        atexit.unregister(self.close)


def _alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _installed(path, name):
    require(path and Path(path).exists(), f"{name} is not installed; run .ci/install-stack")
    return Path(path)


class Postgres(Server):
    stop_signal = signal.SIGINT

    def __init__(self, *arguments, variables=None):
        found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
        initdb = _installed(found, "PostgreSQL").resolve()
        super().__init__(*arguments, variables=variables)
        self._program, self._password = initdb.with_name("postgres"), secrets.token_hex(8)
        (self.home / "password").write_text(self._password)
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            self.account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (self.home, self.data, self.home / "password"):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        options = "--username=gaitway", "--pwfile=password", "--auth=password", "--encoding=UTF8", "--no-locale"
        subprocess.run(
            [initdb, *options, "--no-sync", self.data],
            cwd=self.home,
            check=True,
            stdout=subprocess.DEVNULL,
            **self.account,
        )
        self.url = self._url("postgres")
        self.env = {"GAITWAY_DATABASE_URL": self.url}

    def command(self):
        return [self._program, "-D", self.data, "-h", HOST, "-p", self.port, "-k", ""]

    def start(self, wait=True):
        if not self.running:  # It names a process that was killed, but which nobody may have waited for.
            (self.data / "postmaster.pid").unlink(missing_ok=True)
        return super().start(wait)

    def ready(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.url, connect_timeout=2):
            return True
        return False

    def new_database(self):
        """The URL of an empty database."""
        name = f"test_{secrets.token_hex(4)}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def _url(self, database):
        return f"postgresql://gaitway:{self._password}@{HOST}:{self.port}/{database}"


class Redis(Server):
    """It saves nothing, so a restart empties it."""

    def __init__(self, *arguments, variables=None):
        self._program = _installed(shutil.which("redis-server"), "Redis")
        super().__init__(*arguments, variables=variables)
        self._password = secrets.token_hex(8)
        self.url = f"redis://:{self._password}@{HOST}:{self.port}/0"
        self.env = {"GAITWAY_REDIS_URL": self.url}

    def command(self):
        address = "--bind", HOST, "--port", self.port
        return [self._program, *address, "--requirepass", self._password, "--dir", self.data, "--save", ""]

    def client(self):
        return redis.Redis.from_url(self.url, decode_responses=True, protocol=2, retry=None)

    def ready(self):
        with suppress(redis.RedisError), self.client() as client:
            return client.ping()
        return False

    def empty(self):
        with self.client() as client:
            client.flushall()


class Triton(Server):
    """With an empty repository: its clients send it their bundles."""

    def __init__(self, *arguments, variables=None):
        self._server = _installed(TOOLS / "triton" / "server", "Triton")
        super().__init__(*arguments)
        self.http_port, self.metrics_port = free_port(), free_port()
        self.url = f"{HOST}:{self.port}"
        self.env = {"GAITWAY_TRITON_URL": self.url}
        self.variables = {
            "PATH": f"{TOOLS / 'triton' / 'bin'}:{os.environ['PATH']}",  # It finds its Python by this alone.
            "LD_LIBRARY_PATH": f"{sys.base_prefix}/lib",
            "TMPDIR": str(self.home),
            "GAITWAY_ENCODER_THREADS": "1",
        } | (variables or {})

    def command(self):
        return [
            self._server / "bin" / "tritonserver",
            f"--backend-directory={self._server / 'backends'}",
            f"--model-repository={self.data}",
            "--model-control-mode=explicit",
            f"--backend-config=python,shm-region-prefix-name={self.home.name}-",
            *(f"--{name}-address={HOST}" for name in ("grpc", "http", "metrics")),
            f"--grpc-port={self.port}",
            f"--http-port={self.http_port}",
            f"--metrics-port={self.metrics_port}",
        ]

    def ready(self):
        return answers(f"http://{HOST}:{self.http_port}/v2/health/live")

    def kill(self):
        super().kill()
        for region in Path("/dev/shm").glob(f"{self.home.name}-*"):
            region.unlink()


class Qdrant(Server):
    """Not Qdrant's server, but the stand-in for it in qdrant_stand_in.py."""

    def __init__(self, *arguments, variables=None):
        super().__init__(*arguments, variables=variables)
        self.url, self.api_key = f"http://{HOST}:{self.port}", secrets.token_hex(8)
        self.env = {"GAITWAY_QDRANT_URL": self.url, "GAITWAY_QDRANT_API_KEY": self.api_key}

    def command(self):
        script = Path(__file__).with_name("qdrant_stand_in.py")
        return [sys.executable, "-P", script, f"{HOST}:{self.port}", self.data, self.api_key]

    def ready(self):
        with suppress(OSError), socket.create_connection((HOST, self.port), timeout=2):
            return True
        return False

    def wipe(self):
        """Lose every collection."""
        self.kill()
        shutil.rmtree(self.data)
        self.data.mkdir()
        self.start()


class Seaweed(Server):
    """SeaweedFS as an S3 server. `env` has the endpoint and both keys, so no client looks for any elsewhere."""

    def __init__(self, *arguments, variables=None):
        self._program = _installed(TOOLS / "conda" / "bin" / "weed", "SeaweedFS")
        super().__init__(*arguments, variables=variables)
        self.endpoint = f"http://{HOST}:{self.port}"
        self._ports = {f"{part}.port": free_port() for part in ("master", "volume", "filer")} | {"s3.port": self.port}
        self._ports |= {f"{name}.grpc": free_port() for name in self._ports}
        self._keys = {"accessKey": secrets.token_hex(8), "secretKey": secrets.token_hex(16)}
        identity = {"name": "gaitway", "credentials": [self._keys], "actions": ["Admin", "Read", "Write", "List"]}
        (self.home / "s3.json").write_text(json.dumps({"identities": [identity]}))
        self.env = {
            "GAITWAY_S3_URL": "s3://gaitway/files",
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": self._keys["accessKey"],
            "AWS_SECRET_ACCESS_KEY": self._keys["secretKey"],
        }

    def command(self):
        return [
            self._program,
            f"-logdir={self.home}",
            *("server", "-s3", "-s3.config=s3.json", f"-dir={self.data}", f"-ip={HOST}", f"-ip.bind={HOST}"),
            *(f"-{name}={port}" for name, port in self._ports.items()),
            *("-s3.port.iceberg=0", "-master.telemetry=false", "-master.peers=none", "-volume.preStopSeconds=0"),
            *("-master.volumeSizeLimitMB=64", "-volume.max=100"),
            *(f"-{part}.localSocket={self.home / part}.sock" for part in ("filer", "s3")),
        ]

    def ready(self):
        with suppress(httpx.TransportError):
            self.request("PUT", "/gaitway")
            return self.request("PUT", "/gaitway/ready", b"-").is_success
        return False

    def request(self, method, path, content=b"", query=""):
        """A signed call, for what the product's client cannot do: making and configuring buckets."""
        now, digest = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()), hashlib.sha256(content).hexdigest()
        headers = {"host": f"{HOST}:{self.port}", "x-amz-content-sha256": digest, "x-amz-date": now}
        names, scope = ";".join(headers), f"{now[:8]}/us-east-1/s3/aws4_request"
        canonical = "\n".join([method, path, query, *map(":".join, headers.items()), "", names, digest])
        text = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(canonical.encode()).hexdigest()}"
        signature = f"AWS4{self._keys['secretKey']}".encode()
        for part in (*scope.split("/"), text):
            signature = hmac.digest(signature, part.encode(), "sha256")
        credential = f"Credential={self._keys['accessKey']}/{scope}"
        headers["authorization"] = f"AWS4-HMAC-SHA256 {credential}, SignedHeaders={names}, Signature={signature.hex()}"
        url = f"{self.endpoint}{path}?{query}".rstrip("?")
        return httpx.request(method, url, content=content, headers=headers, timeout=5, trust_env=False)
