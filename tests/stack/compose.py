"""docker-compose.yml without Docker: its own commands, settings and health checks, as plain processes.

Only host names, ports and the paths of volumes are changed, to ones on this machine. Qdrant is its stand-in.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import httpx
import psycopg
import yaml
from psycopg import sql

from tests.stack.servers import HOST, TOOLS, Postgres, Qdrant, Redis, Server, Triton, answers, free_port
from tests.support import ROOT, require

PATH = f"{Path(sys.executable).parent}:{os.environ['PATH']}"


def checkout(folder):
    """The deployment's files, so that no test touches the real .env."""
    shutil.copy(ROOT / "docker-compose.yml", folder)
    shutil.copytree(ROOT / "deploy", folder / "deploy", ignore=shutil.ignore_patterns("settings.env"))
    return folder


def compose(folder, *arguments):
    program = TOOLS / "conda" / "bin" / "docker-compose"
    require(program.exists(), "docker-compose is not installed; run .ci/install-stack")
    return subprocess.run([program, *arguments], cwd=folder, env={"PATH": PATH}, capture_output=True, text=True)


def set_up(folder, *options):
    """The services, with the trainer, as compose reads them after deploy/setup."""
    subprocess.run([folder / "deploy" / "setup", *options], check=True, capture_output=True)
    done = compose(folder, "--profile=trainer", "config", "--format=json")
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return json.loads(done.stdout)["services"]


class Program(Server):
    """Ready when `probe`, a URL, answers."""

    probe = None

    def command(self):
        return []

    def ready(self):
        return answers(self.probe)


class Stack:
    """`settings` are what a user would put in deploy/settings.env."""

    def __init__(self, apis=1, workers=1, **settings):
        self._counts, self._settings = {"api": apis, "worker": workers}, settings
        self._closing = ExitStack()
        self.replicas = {}  # By service.
        self._ports = {}  # By process: its port here, for each port in its container.

    def __enter__(self):
        with self._closing:
            self.home = Path(self._closing.enter_context(tempfile.TemporaryDirectory(prefix="gaitway-stack-")))
            lines = [f"GAITWAY_{name.upper()}={value}\n" for name, value in self._settings.items()]
            (checkout(self.home) / "deploy" / "settings.env").write_text("".join(lines))
            self.services = set_up(self.home, "--cpu")
            self.key = self.services["api"]["environment"]["GAITWAY_ADMIN_KEY"]
            self.volumes = self.home / "volumes"
            self._start_parts()
            self.apis = [self._gaitway("api", 8000, "/readyz") for _ in range(self._counts["api"])]
            self.workers = [self._gaitway("worker", 9100, "/metrics") for _ in range(self._counts["worker"])]
            self._add("trainer", Program(), {})  # Only for `execute`.
            for process in self.apis + self.workers:
                process.start(wait=False)  # Together, as compose does, so that they race to set up the records.
            for process in self.apis + self.workers:
                process.start()
            self._closing = self._closing.pop_all()
        return self

    def __exit__(self, *_):
        self._closing.close()

    def client(self, api=0, **options):
        headers = {"Authorization": f"Bearer {self.key}"}
        url = f"http://{HOST}:{self.apis[api].port}"
        return httpx.Client(base_url=url, headers=headers, trust_env=False, **{"timeout": 180} | options)

    def grpc_address(self, api=0):
        return f"{HOST}:{self._ports[self.apis[api]][50051]}"

    def execute(self, service, *command):
        """As `docker compose exec`."""
        process = self.replicas[service][0]
        path = f"{Path(self.postgres.command()[0]).parent}:{PATH}"
        variables = os.environ | process.variables | {"PATH": path}
        words = self._localise(service, process, command)
        return subprocess.run(words, env=variables, cwd=process.home, capture_output=True, text=True)

    def check_health(self, service):
        form, *words = self.services[service]["healthcheck"]["test"]
        return self.execute(service, *(words if form == "CMD" else ["sh", "-c", *words]))

    def logs(self, *services):
        processes = [process for service in services for process in self.replicas[service]]
        return "\n".join(process.log.read_text(errors="replace") for process in processes)

    def start_prometheus(self):
        """It scrapes each second, and is told the addresses that Docker's DNS would give it."""
        require(shutil.which("prometheus"), "Prometheus is not installed; run .ci/install-stack")
        process = Program()
        self._add("prometheus", process, {9090: process.port}, program=["prometheus"])
        process.probe = f"http://{HOST}:{process.port}/-/ready"
        file = self.home / "deploy" / "prometheus" / "prometheus.yml"
        config = yaml.safe_load(file.read_text())
        config["global"] = dict.fromkeys(config["global"], "1s")
        for job in config["scrape_configs"]:
            job["static_configs"] = [
                {"targets": [f"{HOST}:{self._ports[replica][found['port']]}"]}
                for found in job.pop("dns_sd_configs")
                for name in found["names"]
                for replica in self.replicas[name]
            ]
        file.write_text(yaml.safe_dump(config))
        return process.start()

    def _start_parts(self):
        self.triton = triton = Triton()
        ports = {8000: triton.http_port, 8001: triton.port, 8002: triton.metrics_port}
        self._add("triton", triton, ports, paths={"/models": triton.data}).start(wait=False)

        self.qdrant = qdrant = Qdrant()
        qdrant.api_key = self.services["qdrant"]["environment"]["QDRANT__SERVICE__API_KEY"]
        self._add("qdrant", qdrant, {6334: qdrant.port}).start(wait=False)

        self.redis = redis = Redis()
        self._add("redis", redis, {6379: redis.port}, skip=1)
        redis.url = f"redis://:{redis.variables['REDISCLI_AUTH']}@{HOST}:{redis.port}/0"

        self.postgres = postgres = Postgres()
        self._add("postgres", postgres, {5432: postgres.port}, skip=1).start()
        user, password, name = (postgres.variables[f"POSTGRES_{each}"] for each in ("USER", "PASSWORD", "DB"))
        with psycopg.connect(postgres.url, autocommit=True) as connection:  # What the image's entry point does.
            connection.execute(sql.SQL("ALTER ROLE {} PASSWORD {}").format(sql.Identifier(user), password))
            connection.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(name)))
        postgres.url = f"postgresql://{user}:{password}@{HOST}:{postgres.port}/{name}"
        for server in (redis, qdrant, triton):
            server.start()

    def _gaitway(self, service, port, probe):
        process = Program()
        process.probe = f"http://{HOST}:{process.port}{probe}"
        inherited = {name: "" for name in os.environ if name.startswith("GAITWAY_") and name != "GAITWAY_POSE_MODELS"}
        process.variables = inherited | {"TMPDIR": str(process.data), "OMP_NUM_THREADS": "1"}
        ports = {port: process.port, 50051: free_port()}
        return self._add(service, process, ports, program=[sys.executable, "-m", "gaitway"])

    def _add(self, service, process, ports, program=(), skip=0, paths=None):
        """`skip` drops the program's name from compose's command, where the server's class has its own."""
        self._closing.callback(process.close)
        self.replicas.setdefault(service, []).append(process)
        self._ports[process] = ports
        spec = self.services[service]
        process.arguments = [*program, *self._localise(service, process, (spec["command"] or [])[skip:], paths)]
        variables = spec.get("environment", {})
        process.variables |= zip(variables, self._localise(service, process, variables.values()), strict=True)
        return process

    def _localise(self, service, process, words, paths=None):
        names = {"0.0.0.0": HOST, **self._ports[process], **(paths or {})}
        for other, (first, *_) in self.replicas.items():
            names |= {f"{other}:{port}": f"{HOST}:{here}" for port, here in self._ports[first].items()}
        for volume in self.services[service].get("volumes", []):
            names[volume["target"]] = self.volumes / volume["source"]  # A bind mount's source is absolute.
            names[volume["target"]].mkdir(parents=True, exist_ok=True)
        names = {str(name): str(here) for name, here in names.items()}
        pattern = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        return [re.sub(rf"(?<!\w)({pattern})(?!\w)", lambda found: names[found[0]], word) for word in words]
