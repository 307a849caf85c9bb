import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gaitway.api import schemas
from gaitway.v1 import gait_pb2 as pb
from gaitway_models.extraction import Quality
from tests.support import ROOT, require

CALL_FIELDS = {"study", "wait", "clip_size"}


def test_buf_lint_passes():
    buf = shutil.which("buf", path=Path(sys.executable).parent)
    require(buf, "buf is not installed; install the dev extra")
    done = subprocess.run([buf, "lint"], cwd=ROOT / "proto", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_generated_code_is_current(tmp_path):
    subprocess.run([ROOT / "proto" / "generate", tmp_path], check=True)
    fresh = {path.name: path.read_text() for path in tmp_path.glob("gaitway/v1/*")}
    stored = {path.name: path.read_text() for path in (ROOT / "service/gaitway/v1").glob("*_pb2*")}
    assert fresh == stored, "run proto/generate"


@pytest.mark.parametrize(
    ("message", "model", "apart"),
    [
        (pb.EnrollHeader, schemas.EnrollRequest, CALL_FIELDS),
        (pb.SearchHeader, schemas.SearchRequest, CALL_FIELDS),
        (pb.VerifyHeader, schemas.VerifyRequest, CALL_FIELDS | {"top_k"}),
        (pb.Job, schemas.Job, {"result", "enroll", "search", "verify", "other"}),
        (pb.JobError, schemas.JobError, set()),
        (pb.EnrollResult, schemas.EnrollResult, set()),
        (pb.SearchResult, schemas.SearchResult, set()),
        (pb.VerifyResult, schemas.VerifyResult, set()),
        (pb.Candidate, schemas.Candidate, set()),
        (pb.Confidence, schemas.Confidence, set()),
        (pb.Quality, Quality, set()),
    ],
)
def test_messages_have_the_fields_of_rest(message, model, apart):
    assert set(message.DESCRIPTOR.fields_by_name) - apart == set(model.model_fields) - apart
