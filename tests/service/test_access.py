"""Keys and roles. The routes come from the OpenAPI document, so that a new one cannot be forgotten."""

import logging
import re
import subprocess
import sys

import httpx
import pytest

from tests.service.support import ADMIN_KEY, ServeProcess, bearer, day, environment, files_holding, ok, refused, walk

OPEN = {"/healthz", "/readyz", "/metrics"}
RESEARCHER = """GET /v1/me, GET /v1/models, GET /v1/studies, GET S, POST S/enrollments, GET S/enrollments,
    GET S/enrollments/{id}, GET S/enrollments/{id}/preview, POST S/searches, POST S/verifications, POST S/evaluations,
    GET S/distances, GET S/jobs, GET S/jobs/{id}, DELETE S/jobs/{id}, GET S/jobs/{id}/preview, GET S/jobs/{id}/file"""


def routes(server):
    for path, methods in ok(server.http.get("/openapi.json"))["paths"].items():
        if path not in OPEN:
            yield from ((method.upper(), path) for method in methods)


def needed_role(method, path):
    """Written apart from the code: anything new in a study is a steward's, and anything else an admin's."""
    short = path.replace("/v1/studies/{study}", "S")
    if f"{method} {short}" in re.split(r",\s+", RESEARCHER):
        return "researcher"
    return "steward" if short.startswith("S/") else "admin"


def test_every_route_refuses_every_wrong_key_and_audits_it(server, study, travel):
    keys = {role: study.key(role) for role in ("researcher", "steward")}
    stranger, revoked, expired = (
        server.study("other").key("steward"),
        study.key("steward"),
        study.key("steward", days=0),
    )
    ok(study.request("DELETE", f"/keys/{ok(server.http.get('/v1/me', headers=bearer(revoked)))['id']}"))
    travel(1)
    walked = list(routes(server))
    assert len(walked) > 40
    before, refusals = ok(server.http.get("/v1/audit/head"))["entries"], []
    with httpx.Client(base_url=server.url, trust_env=False) as http:
        for method, path in walked:
            role = needed_role(method, path)
            cases = [(key, 401) for key in (None, "gw_wrong", revoked, expired)]
            cases += [(keys[low], 403) for low in {"researcher": [], "steward": ["researcher"]}.get(role, keys)]
            cases += [(stranger, 404)] * ("{study}" in path)
            url = path.format(study=study.name, id="abc", pseudonym="abc")
            for key, status in cases:
                refusals.append(refused(http.request(method, url, headers=bearer(key) if key else {})))
                assert refusals[-1][0] == status, (method, path)
        entries = ok(server.http.get("/v1/audit", params={"after": before, "limit": 1000}))["items"]
        assert [entry["outcome"] for entry in entries] == [code for _, code in refusals]
        for method, path in walked:
            if key := keys.get(needed_role(method, path)):
                url = path.format(study=study.name, id="abc", pseudonym="abc")
                assert http.request(method, url, headers=bearer(key)).status_code not in (401, 403, 500), (method, path)
        assert [http.get(path).status_code for path in OPEN] == [200] * 3


def test_a_key_sees_only_its_own_study(server, study):
    server.study("hidden")
    key = study.key(holder="Ada")
    assert [it["name"] for it in ok(server.http.get("/v1/studies", headers=bearer(key)))["items"]] == [study.name]
    me = ok(server.http.get("/v1/me", headers=bearer(key)))
    assert (me["holder"], me["role"], me["study"]) == ("Ada", "researcher", study.name)
    assert "key" not in ok(study.get("/keys"))["items"][0]


def test_a_steward_reaches_no_admin_key(server, study):
    steward, admin = study.key("steward"), ok(server.http.get("/v1/me"))["id"]
    body = {"holder": "Me", "role": "admin", "expires_on": day(1)}
    assert refused(study.request("POST", "/keys", steward, json=body)) == (403, "forbidden")
    assert refused(study.request("DELETE", f"/keys/{admin}", steward)) == (404, "not_found")
    second = ok(server.http.post("/v1/keys", json=body))
    assert server.http.get("/v1/keys", headers=bearer(second["key"])).status_code == 200


@pytest.mark.parametrize("body", [{"accept_terms": False}, {"accept_terms": "yes"}, {"name": "a/b"}, {"name": ".."}])
def test_a_study_needs_its_terms_and_a_plain_name(server, body):
    good = {"name": "new", "purpose": "Tests", "approval": "EC-1", "ends_on": day(9), "accept_terms": True}
    assert refused(server.http.post("/v1/studies", json=good | body)) == (422, "invalid_request")


def test_json_under_another_content_type_is_told_so(server):
    assert "Content-Type" in server.http.post("/v1/studies", content="{}", headers={"Content-Type": "text/plain"}).text


def test_logs_and_metrics_name_no_person_file_or_key(server, study, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG, "gaitway")
    key = study.key("steward")
    study.add("Quentin", reference="form-quentin")
    files = {"clip": ("Quentin walking.npz", walk(1))}
    ok(study.request("POST", "/enrollments?wait=60", key, data={"participant": "Quentin"}, files=files))
    study.get("/enrollments", key, participant="Quentin")
    study.get("/Quentin/Quentin", key)
    study.request("PATCH", "/participants/Quentin", key)
    monkeypatch.setattr(server.service.inference, "encode", lambda *_: {}["".join(["Quen", "tin"])])
    assert study.search(walk(1), consent="form-quentin")["error"]["code"] == "internal_error"
    metrics = server.http.get("/metrics").text
    for text in (metrics, caplog.text):
        assert "/v1/studies/{study}/participants/{pseudonym}" in text
        assert not any(secret in text.lower() for secret in ("quentin", key, ADMIN_KEY, study.name))
    assert 'gaitway_refusals_total{code="internal_error"} 1.0' in metrics
    assert files_holding(server.data, key, ADMIN_KEY, "walking.npz") == []


def test_the_first_admin_key_is_shown_once_and_the_shell_can_replace_it(tmp_path):
    with ServeProcess(tmp_path / "data", admin_key="") as server:
        assert server.url.startswith("http://127.0.0.1:")
        first = re.search(r"gw_\w+", server.log.read_text())[0]
        assert ok(server.http.get("/v1/me", headers=bearer(first)))["role"] == "admin"
        command = [sys.executable, "-m", "gaitway", "serve", "--data", str(server.data)]
        shell = subprocess.run([*command, "--new-admin-key"], env=environment(), capture_output=True, text=True)
        keys = first, shell.stdout.strip()
        assert [server.http.get("/v1/me", headers=bearer(key)).status_code for key in keys] == [401, 200]
        second = subprocess.run([*command, "--port", "0"], env=environment(), capture_output=True, text=True)
        assert (second.returncode, "Another process" in second.stderr) == (1, True)
        assert server.stop() == 0
        server.start()
    assert len(re.findall(r"gw_\w+", server.log.read_text())) == 1
    assert "Traceback" not in server.log.read_text()
