import json
import re
import stat
import subprocess

import pytest

from gaitway.settings import Settings
from gaitway_models.extraction.reference import weights
from tests.stack.compose import checkout, compose, set_up
from tests.support import ROOT

pytestmark = pytest.mark.stack
SECRETS = ("GAITWAY_ADMIN_KEY", "POSTGRES_PASSWORD", "REDIS_PASSWORD", "QDRANT_API_KEY", "GRAFANA_PASSWORD")
DOCKERFILE = (ROOT / "Dockerfile").read_text()


@pytest.fixture
def folder(tmp_path):
    return checkout(tmp_path)


@pytest.fixture(scope="module", params=["--cpu", "--gpu", "--reference"])
def services(request, tmp_path_factory):
    return set_up(checkout(tmp_path_factory.mktemp("compose")), request.param)


def dotenv(folder):
    return dict(line.split("=", 1) for line in (folder / ".env").read_text().splitlines())


def gpus(services):
    reserved = {
        name: each.get("deploy", {}).get("resources", {}).get("reservations") for name, each in services.items()
    }
    return {name: each["devices"] for name, each in reserved.items() if each}


def test_every_server_is_watched_restarted_and_unprivileged(services):
    servers = {name: each for name, each in services.items() if "profiles" not in each}
    assert set(servers) == {"api", "worker", "triton", "qdrant", "redis", "postgres", "prometheus", "grafana"}
    assert services["trainer"]["profiles"] == ["trainer"]
    assert not services["trainer"]["user"].startswith("0:")
    for server in servers.values():
        assert server["healthcheck"]["test"]
        assert (server["restart"], server["cap_drop"]) == ("unless-stopped", ["ALL"])


def test_images_are_pinned_or_built_here_without_root(services):
    assert re.search(r"^ARG BASE=python:\d+\.\d+\.\d+-", DOCKERFILE, re.MULTILINE)
    for service in services.values():
        if "build" in service:
            [stage] = re.findall(
                rf"^FROM \S+ AS {service['build']['target']}\n(.*?)(?=^FROM|\Z)", DOCKERFILE, re.M | re.S
            )
            assert re.findall(r"^USER (.*)", stage, re.MULTILINE)[-1] == "10001:10001"
        else:
            assert re.search(r":v?\d+\.\d+", service["image"])


def test_only_the_api_and_grafana_publish_ports_and_on_loopback(services):
    published = {(name, port["host_ip"]) for name, each in services.items() for port in each.get("ports", [])}
    assert published == {("api", "127.0.0.1"), ("grafana", "127.0.0.1")}


def test_each_service_shares_a_network_with_what_it_calls(services):
    parts = ["postgres", "redis", "qdrant", "triton"]
    calls = {"api": parts, "worker": parts, "prometheus": ["api", "worker", "triton"], "grafana": ["prometheus"]}
    for caller, called in (calls | {"trainer": ["api"]}).items():
        assert all(services[caller]["networks"].keys() & services[name]["networks"].keys() for name in called)
    assert not any("front" in services[name]["networks"] for name in (*parts, "worker", "prometheus"))


def test_telemetry_is_off(services):
    assert services["qdrant"]["environment"]["QDRANT__TELEMETRY_DISABLED"] == "true"
    analytics = {name: value for name, value in services["grafana"]["environment"].items() if "ANALYTICS" in name}
    assert "GF_ANALYTICS_REPORTING_ENABLED" in analytics
    assert set(analytics.values()) == {"false"}
    assert "ORT_DISABLE_TELEMETRY=1" in DOCKERFILE
    assert "HF_HUB_DISABLE_TELEMETRY=1" in DOCKERFILE


def test_every_variable_is_a_setting(services):
    """A misspelt one would be ignored, and its part would silently be the embedded one."""
    given = {name for service in ("api", "worker") for name in services[service]["environment"]}
    known = {f"GAITWAY_{name.upper()}" for name in Settings.model_fields} | {weights.SETTING}
    assert {name for name in given if name.startswith("GAITWAY_")} <= known


def test_gpus_are_reserved_only_when_asked_for(folder):
    assert set(gpus(gpu := set_up(folder, "--gpu"))) == {"triton", "trainer"}
    assert gpu["triton"]["environment"]["GAITWAY_ENCODER_DEVICE"] == "cuda"
    assert "GAITWAY_EXTRACTOR" not in gpu["worker"]["environment"]
    assert gpus(set_up(folder)) == gpus(gpu), "the choice is kept"

    assert set(gpus(reference := set_up(folder, "--reference"))) == {"triton", "trainer", "worker"}
    assert {reference[name]["environment"]["GAITWAY_EXTRACTOR"] for name in ("api", "worker")} == {"reference"}
    assert gpus(set_up(folder, "--cpu")) == {}


def test_the_reference_extractor_gets_one_worker_for_each_gpu(folder, monkeypatch):
    (folder / "nvidia-smi").write_text('#!/bin/sh\nfor n in 0 1 2; do echo "GPU $n: Some GPU (UUID: GPU-$n)"; done')
    (folder / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=":")
    assert set(gpus(set_up(folder))) == {"triton", "trainer"}, "a GPU is found, and the extractor stays portable"

    set_up(folder, "--reference")
    services = json.loads(compose(folder, "config", "--format=json").stdout)["services"]
    workers = {name: each for name, each in services.items() if each["command"] == ["worker"]}
    assert [each[0]["device_ids"] for each in gpus(workers).values()] == [["0"], ["1"], ["2"]]
    for worker in workers.values():
        assert all(worker[key] == workers["worker"][key] for key in ("environment", "volumes", "build", "depends_on"))
        assert worker["networks"]["metrics"]["aliases"] == ["worker"]


def test_secrets_are_random_private_and_kept(folder, tmp_path_factory):
    set_up(folder, "--cpu")
    set_up(other := checkout(tmp_path_factory.mktemp("other")), "--cpu")
    first = dotenv(folder)
    values = [each[name] for each in (first, dotenv(other)) for name in SECRETS]
    assert len(set(values)) == len(values)
    assert min(map(len, values)) >= 48
    assert stat.S_IMODE((folder / ".env").stat().st_mode) == 0o600
    set_up(folder, "--cpu")
    assert dotenv(folder) == first


@pytest.mark.parametrize("name", SECRETS)
def test_no_secret_has_a_default(folder, name):
    set_up(folder, "--cpu")
    (folder / ".env").write_text("".join(f"{key}={value}\n" for key, value in dotenv(folder).items() if key != name))
    refused = compose(folder, "config", "--quiet")
    assert refused.returncode != 0
    assert name in refused.stderr
    assert "run deploy/setup first" in refused.stderr


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.rstrip("\n"),
        lambda text: "".join(f"export {line}\n" for line in text.splitlines()),
        lambda text: text.replace("=", " = "),
    ],
    ids=["crlf", "bom", "no final newline", "export", "spaces"],
)
def test_an_edited_env_file_keeps_its_secrets(folder, save):
    """A new password would lock the service out of its own database."""
    before = set_up(folder, "--gpu")
    (folder / ".env").write_bytes(save((folder / ".env").read_text()).encode())
    assert set_up(folder) == before


def test_setup_refuses_an_unknown_option(folder):
    refused = subprocess.run([folder / "deploy" / "setup", "--tpu"], capture_output=True, text=True)
    assert (refused.returncode, refused.stderr.startswith("Usage")) == (2, True)
    assert not (folder / ".env").exists()
