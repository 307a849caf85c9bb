import csv
import hashlib
import io
import json
import zipfile

import numpy as np
import pytest

from gaitway import clock
from gaitway.analysis import exports
from gaitway_models.bundle import DEFAULT_BUNDLE, Bundle
from gaitway_models.dataset import Dataset
from gaitway_models.evaluation.encoding import encode_entries
from gaitway_models.evaluation.labelled import DescriptorSet
from gaitway_models.runtime import Encoder
from gaitway_models.sequence import Sequence
from gaitway_models.simulation import write_video
from tests.analysis.support import filled, move_to_a_model_trained_on, result_of
from tests.service.support import walk

VISITS = ("=1+1", "../día 2")


@pytest.fixture(scope="module")
def study(server):
    return filled(server, "exported", 3, VISITS, train=lambda person: person != 2)


def download(server, study, folder, **request):
    result = result_of(study, "exports", **request)
    content = server.http.get(result["file"]).raise_for_status().content
    assert (len(content), hashlib.sha256(content).hexdigest()) == (result["bytes"], result["sha256"])
    (folder / result["filename"]).write_bytes(content)
    return result, folder / result["filename"]


def dataset_in(path):
    with zipfile.ZipFile(path) as archive:
        archive.extractall(path.with_suffix(""))
    return Dataset(path.with_suffix(""))


def rows_of(path):
    return list(csv.reader(io.StringIO(path.read_text(encoding="utf-8-sig"))))


def test_sequences_are_a_dataset_of_those_who_consent_to_training(server, study, tmp_path):
    result, path = download(server, study, tmp_path)
    assert (result["participants"], result["enrollments"], result["without_train_scope"]) == (2, 4, 1)
    dataset = dataset_in(path)
    assert dataset.subjects == ["001", "003"]
    assert [entry.condition for entry in dataset.entries[:2]] == ["_1+1", "_día 2"]
    sent = Sequence.load(io.BytesIO(walk(1, 0)))
    np.testing.assert_array_equal(dataset.entries[0].load().silhouettes, sent.silhouettes)
    listed = rows_of(dataset.root / "enrollments.csv")[1:]
    assert sorted(row[0] for row in listed) == [entry.name for entry in dataset.entries]
    assert listed[0][3] == "'=1+1"


def test_nobody_with_the_train_scope(study):
    for kind in ("sequences", "descriptors"):
        error = study.run("exports", kind=kind, purpose="training", participants=["002"])["error"]
        assert error["code"] == "consent_required"


def test_descriptors_and_distances_are_those_of_the_sequences(server, study, tmp_path, monkeypatch):
    monkeypatch.setattr(exports, "BLOCK", 4)
    dataset = dataset_in(download(server, study, tmp_path, purpose="analysis")[1])
    expected = encode_entries(Encoder(Bundle.open(DEFAULT_BUNDLE), threads=1), dataset.entries)
    exported = DescriptorSet.load(download(server, study, tmp_path, kind="descriptors")[1])
    assert exported.labels.joined("/") == expected.labels.joined("/")
    assert (exported.bundle, exported.distance) == (expected.bundle, expected.distance)
    np.testing.assert_allclose(exported.descriptors, expected.descriptors, atol=1e-3 * expected.descriptors.max())

    header, *rows = rows_of(download(server, study, tmp_path, kind="distances")[1])
    assert header[3:] == [row[2] for row in rows] == exported.labels.views.tolist()
    assert rows[0][:2] == ["001", "'=1+1"]
    matrix = exported.distance.matrix(exported.descriptors, exported.descriptors)
    np.testing.assert_allclose(np.array([row[3:] for row in rows], float), matrix, atol=1e-5)


def test_a_matrix_past_the_limit_is_refused(study, monkeypatch):
    monkeypatch.setattr(exports, "MAX_MATRIX_ENROLLMENTS", 5)
    assert study.run("exports", kind="distances")["error"]["code"] == "request_too_large"


def test_everything_about_one_person_and_nothing_about_others(server, study, tmp_path):
    study.search(walk(2, 2), consent=study.reference("002"))
    result, path = download(server, study, tmp_path, kind="participant", participants=["002"])
    assert "002" not in result["filename"]
    with zipfile.ZipFile(path) as archive:
        facts, audit = json.loads(archive.read("participant.json")), archive.read("audit.csv").decode()
        assert all(Sequence.load(io.BytesIO(archive.read(it["sequence"]))) for it in facts["enrollments"])
        assert np.load(io.BytesIO(archive.read("descriptors.npz")))["subjects"].tolist() == ["002", "002"]
    assert (facts["pseudonym"], facts["consent"]["reference"]) == ("002", study.reference("002"))
    assert [it["visit"] for it in facts["enrollments"]] == list(VISITS)
    assert {"enrollment", "search"} <= {job["kind"] for job in facts["jobs"]}
    assert "enrollment" in audit
    assert not any(f'"{other}"' in audit + json.dumps(facts) for other in ("001", "003"))


def test_a_receipt_names_the_exports_and_the_model_trained_from_them(server, tmp_path):
    study = filled(server, "withdrawn", 3, train=lambda person: person != 2)
    training = study.run("exports")
    matrix = study.run("exports", kind="distances")
    evaluation = study.run("evaluations")
    subjects = dataset_in(download(server, study, tmp_path, participants=["001"])[1]).subjects
    bundle = move_to_a_model_trained_on(server, study, subjects, tmp_path / "bundle")
    refused = study.run("evaluations")

    def receipt(pseudonym):
        receipt = study.withdraw(pseudonym)
        return [it["job"] for it in receipt["exports"]], receipt["bundles"]

    assert receipt("002") == ([matrix["id"]], [])
    assert server.http.get(matrix["result"]["file"]).status_code == 410
    assert server.http.get(evaluation["result"]["report"]).status_code == 410
    assert server.http.get(training["result"]["file"]).status_code == 200
    jobs, bundles = receipt("001")
    assert {training["id"], matrix["id"]} < set(jobs)
    assert bundles == [bundle]
    assert server.http.get(training["result"]["file"]).status_code == 410
    assert '"001"' not in study.get(f"/jobs/{refused['id']}").text


@pytest.mark.parametrize("moment", ["during", "after"])
def test_a_dropped_train_scope_stops_the_export(server, monkeypatch, moment):
    study = filled(server, f"dropped-{moment}", 1)

    def write_then_drop(*arguments):
        exports.write_sequences(*arguments)
        study.add("001", scopes=())

    if moment == "during":
        monkeypatch.setitem(exports.WRITERS, "sequences", write_then_drop)
        assert study.run("exports")["error"]["code"] == "conflict"
    else:
        result = result_of(study, "exports")
        study.add("001", scopes=())
        assert server.http.get(result["file"]).status_code == 410


def test_the_right_of_access_outlasts_consent_and_includes_a_kept_video(server, tmp_path, monkeypatch):
    study = server.study("lapsed")
    study.add("001", scopes=["train", "retain_video"], days=0)
    write_video(tmp_path / "walk.mp4", 1, 0, seconds=2.4, size=(448, 288), fps=12.5)
    enrollment = study.enroll("001", tmp_path / "walk.mp4")["result"]["enrollment"]
    earlier, now = result_of(study, "exports"), clock.now
    monkeypatch.setattr(clock, "now", lambda: now() + 2 * clock.DAY)
    assert server.http.get(earlier["file"]).status_code == 410
    assert study.run("exports", purpose="analysis")["error"]["code"] == "nothing_selected"
    with zipfile.ZipFile(download(server, study, tmp_path, kind="participant", participants=["001"])[1]) as archive:
        assert archive.read(f"videos/{enrollment}.mp4") == (tmp_path / "walk.mp4").read_bytes()
