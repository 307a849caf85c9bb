"""Schemathesis on every route, with a key that may do everything."""

import subprocess
import sys

from tests.service.support import serving, walk

CONFIG = """
seed = 1
continue-on-failure = true

[generation]
max-examples = 12
database = "none"

# Real names, so that requests get past the look-ups. Deleting them comes in a run of its own.
[parameters]
"path.study" = "pilot"

[phases.stateful]
enabled = false
"""


def test_no_request_gets_a_server_error(tmp_path):
    (tmp_path / "schemathesis.toml").write_text(CONFIG)
    with serving(tmp_path / "data", video_workers=0, max_queued_jobs=3, erasure_wait_seconds=0) as server:
        study = server.study()
        study.fill("0", "a", "b")
        study.search(walk(1, 1))
        server.service.watch.close()  # No request waits for its job.
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
        command += ["--header", f"Authorization: Bearer {server.key}", "--no-color"]
        command += ["--checks", "not_a_server_error,response_schema_conformance"]
        for choice in ("--exclude-operation-id", "--include-operation-id"):
            run = subprocess.run([*command, choice, "study_erase"], cwd=tmp_path, capture_output=True, text=True)
            assert run.returncode == 0, run.stdout + run.stderr
        metrics = server.http.get("/metrics").text
    assert 'code="internal_error"' not in metrics
    assert 'route="/v1/studies/{study}/participants/{pseudonym}",status="200"' in metrics
