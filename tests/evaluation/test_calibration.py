import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gaitway.analysis.decisions import decide
from gaitway_models.bundle import DEFAULT_BUNDLE, Bundle
from gaitway_models.evaluation import calibration as library
from gaitway_models.evaluation.calibration import Nearest, calibrate, what_is_missing
from gaitway_models.runtime import Encoder
from gaitway_models.simulation import simulate_sequence
from tests.evaluation.samples import population


def nearest_in(data):
    return Nearest.measure(data.descriptors, data.distance, data.labels.subjects, data.labels.conditions)


@pytest.fixture(scope="module")
def stored():
    return calibrate(nearest_in(population(0, 40)), 0.05, "bundle").model_dump()


def test_people_never_seen_get_the_chosen_and_the_stated_rates_at_every_size():
    achieved, stated = [], []
    for seed in range(30):
        study, later, strangers = population(seed, 50), population(100 + seed, 250), population(200 + seed, 200)
        calibration = calibrate(nearest_in(study), 0.1)
        gallery = np.concatenate([study.descriptors, later.descriptors])
        distances = study.distance.matrix(strangers.descriptors[::4], gallery)
        achieved.append(
            [(distances[:, : 4 * n].min(axis=1) < calibration.at(n, 4 * n).threshold).mean() for n in (10, 50, 300)]
        )
        own = study.distance.matrix(strangers.descriptors[::4], strangers.descriptors).reshape(200, 200, 4)
        point = calibration.at(50, 200)
        misses = (own[np.arange(200), np.arange(200), 2:].min(axis=1) >= point.threshold).mean()
        stated.append([point.false_match_rate - achieved[-1][1], point.miss_rate - misses])
    assert all(0.04 < rate <= 0.1 for rate in np.mean(achieved, axis=0))
    assert np.abs(np.mean(stated, axis=0)).max() < 0.03


def test_the_rate_on_simulated_walkers_with_the_default_model():
    bundle = Bundle.open(DEFAULT_BUNDLE)
    encoder, distance = Encoder(bundle, threads=1), bundle.manifest.distance
    walks = np.array(
        [[encoder.encode(simulate_sequence(8_000_000 + n, walk, 20, 90)) for walk in (0, 1)] for n in range(70)]
    )
    rates = []
    for seed in range(40):
        known, strangers = map(np.concatenate, np.split(np.random.default_rng(seed).permutation(walks), [25]))
        people, visits = np.repeat(np.arange(25), 2).astype(str), np.tile(["1", "2"], 25)
        threshold = calibrate(Nearest.measure(known, distance, people, visits), 0.2).at(25, 50).threshold
        rates.append((distance.matrix(strangers, known).min(axis=1) < threshold).mean())
    assert 0.1 < np.mean(rates) < 0.22


@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(10, 40), st.sampled_from([0.1, 0.3, 0.5]), st.sampled_from([0, 1]))
def test_a_larger_gallery_never_gets_a_looser_threshold(seed, people, rate, scale):
    data = population(seed, people)
    data.descriptors[:] *= scale
    points = calibrate(nearest_in(data), rate).points
    thresholds = [point.threshold for point in points]
    assert thresholds == sorted(thresholds, reverse=True)
    assert all(0 <= rate <= 1 for it in points for rate in (it.false_match_rate, it.miss_rate, it.wrong_person_rate))
    assert [point.extrapolated for point in points] == [point.people > people for point in points]


def test_walks_of_the_same_visit_do_not_flatter_the_misses():
    nearest = nearest_in(population(0, 30, visit_spread=3))
    point = calibrate(nearest, 0.1).at(30, 120)
    assert (nearest.own_visit < point.threshold).all()
    assert point.miss_rate > 0.9


def test_a_sample_of_probes_still_holds_everybody(monkeypatch):
    monkeypatch.setattr(library, "MAX_PROBES", 30)
    nearest = nearest_in(population(0, 25))
    assert (len(nearest.person), len(set(nearest.person)), nearest.enrollments) == (30, 25, 100)
    assert sum(nearest.profile().different_person) == 30 * 24


def test_it_says_what_is_missing():
    def missing(people, rate, visits):
        return what_is_missing(np.repeat(np.arange(people), 2).astype(str), np.tile(visits, people), rate)

    assert missing(20, 0.05, ["a", "b"]) == []
    assert missing(13, 0.05, ["a", "b"]) == [
        "A false-match rate of 0.05 needs 20 people, and there are 13. Enrol 7 more, or choose a rate of 0.077 or more."
    ]
    assert missing(13, 0.077, ["a", "b"]) == []
    for visits in (["a", "a"], ["", ""], ["a", ""]):
        [lack] = missing(20, 0.05, visits)
        assert "5 people with several visits, and there are 0" in lack


def test_each_decision_carries_its_own_error_rate(stored):
    point = next(point for point in stored["points"] if point["people"] == 40)
    for distance, wanted, rate in [(0, "match", "false_match_rate"), (point["threshold"], "no_match", "miss_rate")]:
        decision, confidence = decide(stored, "bundle", distance, people=40, enrollments=160)
        assert (decision, confidence.threshold, confidence.error_rate) == (wanted, point["threshold"], point[rate])
        assert confidence.error_interval[0] <= point[rate] < confidence.error_interval[1]
    assert decide(stored, "bundle", None, people=0, enrollments=0)[0] == "no_match"


def test_the_threshold_follows_people_and_walks(stored):
    def threshold(people, enrollments):
        return decide(stored, "bundle", 1, people=people, enrollments=enrollments)[1].threshold

    assert threshold(1, 4) > threshold(40, 160) > threshold(40, 800) == threshold(200, 800)


def test_there_is_no_guessed_threshold(stored):
    for record, bundle, people, reason in [
        (None, "bundle", 40, "no threshold"),
        (stored, "another", 40, "model has changed"),
        (stored, "bundle", 401, "outgrown"),
    ]:
        decision, confidence = decide(record, bundle, 0, people=people, enrollments=people)
        assert (decision, confidence.threshold) == ("uncalibrated", None)
        assert reason in confidence.explanation


def test_the_smallest_study_keeps_the_rate_too():
    strangers, rates = population(999, 300, walks=1), []
    for seed in range(100):
        study = population(seed, 10, walks=1)
        nearest = study.distance.matrix(strangers.descriptors, study.descriptors).min(axis=1)
        rates.append((nearest < calibrate(nearest_in(study), 0.1).at(10, 20).threshold).mean())
    assert 0.04 < np.mean(rates) <= 0.1
