import io

import numpy as np
import pytest

from gaitway.analysis import distances, jobs
from gaitway_models.bundle import DEFAULT_BUNDLE, Bundle
from gaitway_models.runtime import Encoder
from gaitway_models.sequence import Sequence
from tests.analysis.support import filled, move_to_a_model_trained_on, result_of
from tests.service.support import walk

PEOPLE = 12


@pytest.fixture(scope="module")
def study(server):
    return filled(server, "measured", PEOPLE)


@pytest.fixture(scope="module")
def matrix():
    """Between all the walks, person by person, computed without the service."""
    bundle = Bundle.open(DEFAULT_BUNDLE)
    encoder = Encoder(bundle, threads=1)
    walks = [Sequence.load(io.BytesIO(walk(person + 1, number))) for person, number in np.ndindex(PEOPLE, 2)]
    descriptors = np.array([encoder.encode(sequence) for sequence in walks])
    return bundle.manifest.distance.matrix(descriptors, descriptors)


def test_each_walk_is_searched_for_among_the_rest(server, study, matrix):
    result = result_of(study, "evaluations")
    nearest = (matrix + np.diag([np.inf] * len(matrix))).argmin(axis=1)
    assert result["scores"]["Rank-1"] == pytest.approx(100 * np.mean(nearest // 2 == np.arange(24) // 2), abs=0.01)
    assert (result["people"], result["sequences"], result["notes"]) == (PEOPLE, 24, [])
    assert {"may@R1", "june@R1", "EER", "FNIR(10%)"} <= result["extras"].keys()
    report = server.http.get(result["report"])
    assert report.headers["content-type"].startswith("text/html")
    assert all(title in report.text for title in ("CMC", "DET", "View matrices"))


@pytest.mark.parametrize("roles", [{"gallery": {"visits": ["may"]}}, {"probes": {"tags": ["view:1"]}}])
def test_a_chosen_gallery(study, matrix, roles):
    result = result_of(study, "evaluations", **roles)
    found = matrix[1::2, 0::2].argmin(axis=1) == np.arange(PEOPLE)
    assert result["scores"]["Rank-1"] == pytest.approx(100 * found.mean(), abs=0.01)


@pytest.mark.parametrize(
    ("request_", "code", "cause"),
    [
        ({"visits": ["may", "jnue"]}, "nothing_selected", "jnue"),
        ({"gallery": {"tags": ["indoor"]}}, "nothing_selected", "indoor"),
        ({"participants": ["001"]}, "nothing_to_evaluate", "two people"),
        ({"visits": ["may"]}, "nothing_to_evaluate", "another sequence of its own person"),
        ({"gallery": {}}, "nothing_to_evaluate", "probes"),
    ],
)
def test_a_selection_that_cannot_be_scored_says_why(study, request_, code, cause):
    error = study.run("evaluations", **request_)["error"]
    assert error["code"] == code
    assert cause in error["detail"]


def test_a_selection_past_the_limit_is_refused(study, monkeypatch):
    monkeypatch.setattr(jobs, "MAX_ENROLLMENTS", 23)
    assert study.run("evaluations")["error"]["code"] == "request_too_large"


def test_an_empty_study(server):
    study = server.study("empty")
    assert study.run("evaluations")["error"]["code"] == "nothing_to_evaluate"
    assert len(result_of(study, "calibrations")["missing"]) == 2
    assert study.get("/distances").json()["edges"] == []


def test_one_visit_each_is_scored_with_a_warning_and_stays_uncalibrated(server):
    study = filled(server, "one-visit", 3, visits=("may", "may"))
    assert "Nobody has two visits" in result_of(study, "evaluations")["notes"][0]
    result = result_of(study, "calibrations")
    assert (result["status"], result["report"]) == ("uncalibrated", None)
    assert "needs 20 people, and there are 3" in result["missing"][0]
    assert "several visits, and there are 0" in result["missing"][1]
    assert study.search(walk(1, 0), consent=study.reference("001"))["result"]["decision"] == "uncalibrated"

    def pairs():
        profile = study.get("/distances").json()
        return [sum(profile[key]) for key in ("same_person", "same_visit", "different_person")]

    assert pairs() == [0, 6, 12]
    study.withdraw("002")
    assert pairs() == [0, 4, 4]


def test_the_distances_of_a_large_study_come_from_whole_people(server, monkeypatch):
    monkeypatch.setattr(distances, "MAX_ENROLLMENTS", 4)
    profile = server.http.get(f"{filled(server, 'sampled', 3).path}/distances").json()
    assert (profile["people"], sum(profile["same_person"])) == (2, 4)


def test_from_calibration_to_decisions_and_a_change_of_model(server, matrix, tmp_path):
    study = filled(server, "calibrated", PEOPLE)

    def search(person, number):
        return study.search(walk(person, number), consent=study.reference("001"))["result"]

    assert search(1, 0)["decision"] == "uncalibrated"
    result = result_of(study, "calibrations", false_match_rate=0.1)
    point = result["current"]
    assert (result["status"], point["people"]) == ("calibrated", PEOPLE)
    person = np.arange(24) // 2
    assert (matrix + np.where(person[:, None] == person, np.inf, 0) < point["threshold"] - 1e-4).any(1).mean() <= 0.1
    assert "Thresholds" in server.http.get(result["report"]).text
    assert study.get("/distances").json()["current"] == point

    known, strangers = search(1, 0), [search(person, 0) for person in range(100, 106)]
    assert known["confidence"]["threshold"] == point["threshold"]
    assert (known["decision"], known["confidence"]["error_rate"]) == ("match", point["false_match_rate"])
    refused = [it["confidence"]["error_rate"] for it in strangers if it["decision"] == "no_match"]
    assert len(refused) >= 3
    assert set(refused) == {point["miss_rate"]}

    study.add("late")
    study.enroll("late", walk(99, 0))
    assert search(1, 0)["confidence"]["threshold"] < point["threshold"]

    move_to_a_model_trained_on(server, study, ["001", "002", "003", "004"], tmp_path / "bundle")
    assert search(1, 0)["decision"] == "uncalibrated"
    assert study.get("/distances").json()["current"] is None

    error = study.run("evaluations")["error"]
    assert (error["code"], error["context"]["names"]) == ("bad_partition", ["001", "002", "003", "004"])
    assert result_of(study, "evaluations", participants=["005", "006"])["people"] == 2
    missing = result_of(study, "calibrations", false_match_rate=0.1)["missing"]
    assert "there are 9" in missing[0]
    assert "trained are left out: 4" in missing[1]
    again = result_of(study, "calibrations", false_match_rate=0.1, different_people=True)
    assert again["calibration"]["people"] == PEOPLE + 1
