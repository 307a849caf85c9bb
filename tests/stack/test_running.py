"""One stack, started as compose would start it, used as a lab would use it."""

import json
import math
import re
import shutil
import time

import httpx
import psycopg
import pytest
import yaml

from gaitway.gallery.server import ServerGalleries
from gaitway_models.bundle import DEFAULT_BUNDLE, MANIFEST, Bundle
from gaitway_models.simulation import write_video
from tests.grpc.support import grpcurl_search
from tests.stack.compose import Stack
from tests.stack.servers import HOST
from tests.stack.study import CONSENT, NAME, PATH, add, open_study, run_job, traces, walk
from tests.support import ROOT

pytestmark = pytest.mark.stack
PEOPLE = ["walker-a", "walker-b", "walker-c"]
PANELS = json.loads((ROOT / "deploy/grafana/dashboards/gaitway.json").read_text())["panels"]
RULES = yaml.safe_load((ROOT / "deploy/prometheus/alerts.yml").read_text())["groups"][0]["rules"]


@pytest.fixture(scope="module")
def stack():
    with Stack() as running:
        with running.client() as http:
            open_study(http, PEOPLE)
        yield running


@pytest.fixture(scope="module")
def http(stack):
    with stack.client() as client:
        yield client


@pytest.fixture(scope="module")
def prometheus(stack):
    with httpx.Client(base_url=f"http://{HOST}:{stack.start_prometheus().port}/api/v1", trust_env=False) as client:
        yield lambda path, **params: client.get(path, params=params, timeout=60).raise_for_status().json()["data"]


def until_empty(look, seconds=120):
    deadline = time.monotonic() + seconds
    while (left := look()) and time.monotonic() < deadline:
        time.sleep(0.5)
    return left


def values(prometheus, query):
    found = prometheus("query", query=query.replace("$__rate_interval", "5m"))["result"]
    return [value for each in found if math.isfinite(value := float(each["value"][1]))]


@pytest.mark.parametrize("service", ["api", "worker", "triton", "qdrant", "redis", "postgres"])
def test_the_health_checks_pass(stack, service):
    done = stack.check_health(service)
    assert done.returncode == 0, done.stdout + done.stderr


def test_doctor_passes_in_a_worker_and_notices_an_encoder_on_the_cpu(stack):
    done = stack.execute("worker", "gaitway", "doctor")
    assert done.returncode == 0, done.stdout + done.stderr
    assert all(part in done.stdout for part in ("PostgreSQL", "Redis", "Qdrant server", "in Triton"))

    done = stack.execute("worker", "env", "GAITWAY_ENCODER_DEVICE=cuda", "gaitway", "doctor")
    assert done.returncode == 1
    assert re.search(r"failed +encoder .* runs on the CPU in Triton", done.stdout)


def test_grpcurl_completes_a_search(stack):
    result = grpcurl_search(stack.grpc_address(), stack.key, NAME, CONSENT, walk(1, 0))
    assert result["candidates"][0]["participant"] == PEOPLE[1]
    assert {each["participant"] for each in result["candidates"]} >= set(PEOPLE)


def test_the_embedded_parts_are_not_used(stack):
    assert not [path for name in ("records.db", "galleries") for path in stack.volumes.rglob(name)]


def test_a_bundle_from_the_trainer_reaches_triton(stack, http):
    folder = shutil.copytree(DEFAULT_BUNDLE, stack.home / "workspace" / "lab-model")
    manifest = json.loads((folder / MANIFEST).read_text())
    manifest["inputs"]["fps"] = 20  # That makes it another bundle.
    (folder / MANIFEST).write_text(json.dumps(manifest))
    done = stack.execute("trainer", "gaitway", "model", "add", "/workspace/lab-model")
    assert done.returncode == 0, done.stderr

    bundle = Bundle.open(folder).id
    job = http.patch(PATH, json={"model": bundle}).raise_for_status().json()["job"]
    assert http.get(f"{PATH}/jobs/{job}?wait=170").json()["status"] == "succeeded"
    assert run_job(http, "searches", walk(0, 0), consent=CONSENT)["bundle"] == bundle
    assert bundle in httpx.get(f"http://{HOST}:{stack.triton.metrics_port}/metrics", trust_env=False).text


def test_a_withdrawal_leaves_no_byte_in_any_store(stack, http, tmp_path):
    pseudonym, reference, visit = "0-quillon-7391", "0-form-zephyr-5528", "0-visit-marlow-8810"
    add(http, pseudonym, reference, ["retain_video"])
    write_video(video := tmp_path / "walk.mp4", 77, 0, seconds=3)
    clips = video.read_bytes(), walk(77, 1)
    ids = [run_job(http, "enrollments", clip, participant=pseudonym, visit=visit)["enrollment"] for clip in clips]
    assert run_job(http, "searches", walk(77, 1), consent=reference)["candidates"][0]["participant"] == pseudonym

    with psycopg.connect(stack.postgres.url, autocommit=True) as records:
        records.execute("ANALYZE")  # As autovacuum does. It samples values into a table of its own.
        records.execute("CHECKPOINT")
        [gallery] = records.execute("SELECT gallery FROM studies").fetchone()
        keys = records.execute("SELECT sequence_key FROM enrollments WHERE id = ANY(%s)", [ids]).fetchall()
    galleries = ServerGalleries(stack.qdrant.url, stack.qdrant.api_key)
    descriptors = galleries.open(gallery).descriptors(ids).values()
    galleries.close()
    files = [clips[0], *((stack.volumes / "data" / "files" / key).read_bytes() for [key] in keys)]
    needles = [
        *(text.encode() for text in (pseudonym, reference, visit)),
        *(content[len(content) // 2 :][:32] for content in files),
        *(descriptor.tobytes()[:32] for descriptor in descriptors),
    ]
    assert [bool(traces(stack, [needle])) for needle in needles] == [True] * 8, "the search must be able to find them"

    receipt = http.delete(f"{PATH}/participants/{pseudonym}").raise_for_status().json()
    if "status" in receipt:
        receipt = http.get(f"{PATH}/jobs/{receipt['id']}?wait=170").json()["result"]
    assert (receipt["enrollments"], receipt["videos"]) == (2, 1)
    assert traces(stack, needles) == []
    left = run_job(http, "searches", walk(77, 1), consent=CONSENT)["candidates"]
    assert {each["participant"] for each in left} == set(PEOPLE)
    assert http.get("/v1/audit/verify").json()["ok"]


def test_every_panel_has_data(stack, http, prometheus):
    queries = [(panel["title"], target["expr"]) for panel in PANELS for target in panel["targets"]]

    def use_and_look():
        run_job(http, "searches", walk(0, 1), consent=CONSENT)
        assert http.get("/v1/studies/absent").status_code == 404
        return [title for title, query in queries if not values(prometheus, query)]

    assert until_empty(use_and_look) == []
    assert values(prometheus, dict(queries)["Enrolments"]) == [len(PEOPLE)]
    assert values(prometheus, dict(queries)["Processes"]) == [1, 1, 1]
    assert stack.check_health("prometheus").returncode == 0


def test_the_rules_read_metrics_that_exist_and_no_label_is_personal(stack, http, prometheus):
    assert http.get("/v1/studies/absent").status_code == 404
    read = {name for rule in RULES for name in re.findall(r"gaitway_\w+", rule["expr"])}
    assert until_empty(lambda: read - set(prometheus("label/__name__/values"))) == set()
    series = json.dumps(prometheus("series", **{"match[]": '{job=~".+"}'}))
    assert not [word for word in (*PEOPLE, NAME, CONSENT, stack.key) if word in series + stack.logs("api", "worker")]


def test_a_backup_restores_without_someone_who_withdrew_since(stack, http):
    add(http, "later-gone", "form-2")
    run_job(http, "enrollments", walk(78, 0), participant="later-gone")
    done = stack.execute("worker", "gaitway", "backup", "/backups/monday")
    assert done.returncode == 0, done.stderr
    http.delete(f"{PATH}/participants/later-gone").raise_for_status()

    for process in stack.apis + stack.workers:
        process.stop()
    assert [process.process.returncode for process in stack.apis + stack.workers] == [0, 0]
    done = stack.execute("worker", "gaitway", "restore", "/backups/monday", "--replace")
    for process in stack.apis + stack.workers:
        process.start()
    assert done.returncode == 0, done.stderr
    found = run_job(http, "searches", walk(78, 0), consent=CONSENT)["candidates"]
    assert {each["participant"] for each in found} == set(PEOPLE)
    assert {path.parent.name for path in traces(stack, [b"later-gone"])} == {"monday"}


def test_a_dead_part_raises_its_alert(stack, prometheus):
    def alerts():
        found = prometheus("alerts")["alerts"]
        return {(each["labels"]["alertname"], each["labels"].get("part", each["labels"].get("job"))) for each in found}

    assert until_empty(alerts) == set()
    stack.triton.kill()
    try:
        assert until_empty(lambda: {("ServiceDown", "triton"), ("PartDown", "encoder")} - alerts()) == set()
        assert stack.check_health("triton").returncode != 0
    finally:
        stack.triton.start()
