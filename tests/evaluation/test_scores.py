import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gaitway_models.descriptor import Distance
from gaitway_models.errors import GaitwayError
from gaitway_models.evaluation import ranking
from gaitway_models.evaluation.labelled import DescriptorSet, Labels
from gaitway_models.evaluation.open_set import identified
from gaitway_models.evaluation.protocols import list_plan
from gaitway_models.evaluation.scoring import evaluate
from tests.evaluation.samples import REFERENCE, population, reference, run

EXPECTED = json.loads((REFERENCE / "expected.json").read_text())


def summary_of(data, probes, gallery=None, occasions=None):
    plan = list_plan("custom", data.labels, probes, ~probes if gallery is None else gallery, occasions)
    return evaluate(plan, data.descriptors, data.distance).summary


def on_a_line(subjects, places):
    labels = Labels.of((subject, "walk", str(number)) for number, subject in enumerate(subjects))
    return DescriptorSet(np.array(places, np.float32).reshape(-1, 1, 1), labels, Distance.equal("euclidean", 1))


def keeping(data, chosen):
    return replace(data, descriptors=data.descriptors[chosen], labels=data.labels.take(chosen))


@pytest.mark.parametrize("protocol", EXPECTED)
@pytest.mark.parametrize("block", [2048, 16])
def test_the_authors_scores(protocol, block, monkeypatch):
    monkeypatch.setattr(ranking, "BLOCK_PROBES", block)
    summary = run(protocol, *reference(protocol)).summary
    assert summary.scores == pytest.approx(EXPECTED[protocol], abs=0.02)
    for key, value in (summary.scores | summary.extras).items():
        assert summary.intervals[key][0] <= value <= summary.intervals[key][1], key


def test_hits_at_positions_two_and_five():
    scores = summary_of(on_a_line("ababba", range(6)), np.arange(6) == 0).scores
    assert scores == {"Rank-1": 0, "Rank-5": 100, "Rank-10": 100, "mAP": 45, "mINP": 40}


def test_collapsed_descriptors_score_nothing():
    summary = summary_of(on_a_line("abcabc", [1] * 6), np.arange(6) < 3)
    assert (summary.scores["Rank-1"], summary.extras["EER"], summary.extras["FNIR(10%)"]) == (0, 50, 100)


def test_people_far_apart_make_no_errors():
    summary = summary_of(on_a_line("abcabc", [0, 10, 20, 1, 11, 21]), np.arange(6) < 3)
    assert (summary.scores["mAP"], summary.extras["EER"], summary.extras["FNIR(1%)"]) == (100, 0, 0)


@settings(max_examples=25)
@given(st.integers(0, 999), st.integers(4, 25), st.sampled_from([0.5, 1.2]))
def test_every_measure_against_its_definition(seed, people, spread):
    data = population(seed, people, visits=3, visit_spread=spread)
    subjects, visits = data.labels.subjects, data.labels.conditions
    probes, gallery = data.labels.views == "walk0", subjects != "000"  # The first person is a stranger.
    summary = summary_of(data, probes, gallery, visits)

    rows, same_pairs, different_pairs, own, other = [], [], [], [], []
    for probe, distances in enumerate(data.distance.matrix(data.descriptors, data.descriptors)):
        same = subjects == subjects[probe]
        eligible = gallery & ~(same & (visits == visits[probe]))
        if probes[probe]:
            same_pairs += list(distances[eligible & same])
            different_pairs += list(distances[eligible & ~same])
            own.append(distances[eligible & same].min(initial=np.inf))
            other.append(distances[eligible & ~same].min())
            if (places := np.flatnonzero(same[eligible][distances[eligible].argsort()]) + 1).size:
                precisions = np.arange(1, len(places) + 1) / places
                rows.append([places[0] <= 1, places[0] <= 5, places[0] <= 10, precisions.mean(), precisions[-1]])
    assert list(summary.scores.values()) == pytest.approx(100 * np.mean(rows, axis=0), abs=0.05)

    found = (np.array(own) < np.minimum(other, np.percentile(other, 10))).sum()
    assert summary.extras["FNIR(10%)"] == pytest.approx(100 - 100 * found / len(rows), abs=0.01)
    limits = np.sort(same_pairs + different_pairs)
    false_matches = np.searchsorted(np.sort(different_pairs), limits) / len(different_pairs)
    misses = 1 - np.searchsorted(np.sort(same_pairs), limits) / len(same_pairs)
    best = 100 * np.maximum(false_matches, misses).min()
    assert summary.extras["EER"] == pytest.approx(best, abs=0.2 + 100 / len(same_pairs))
    assert "Probes with no sequence of their own person to find: 3" in summary.notes[0]


def open_set_score(own, other, rate=0.1):
    return 100 * identified(np.array(own), np.array(other), np.ones((1, len(own)), int), rate)[0] / len(own)


def test_the_open_set_score_counts_a_refused_probe_as_a_miss():
    other = [*np.arange(1.0, 12), np.inf]  # The tenth percentile of the finite ones is 2.
    own = [1.5, 1.5, 1.9, 2.0, *[0.5] * 4, *[5.0] * 3, np.inf]
    assert open_set_score(own, other) == 50
    assert open_set_score([np.inf], [np.inf]) == 0


@given(st.integers(0, 999), st.sampled_from([0.01, 0.1, 0.5]))
def test_counting_a_probe_twice_is_like_repeating_it(seed, rate):
    random = np.random.default_rng(seed)
    own, other, counts = random.random(30) / 2, random.random(30), random.integers(3, size=(1, 30))
    score = open_set_score(own.repeat(counts[0]), other.repeat(counts[0]), rate)
    assert 100 * identified(own, other, counts, rate)[0] / counts.sum() == pytest.approx(score)


def test_intervals_are_over_people_so_copies_of_probes_do_not_narrow_them():
    data = population(0, 40, walks=1, visit_spread=1)
    once = summary_of(data, data.labels.conditions == "day0")
    copies = np.repeat(np.arange(80), np.where(data.labels.conditions == "day0", 10, 1))
    data = keeping(data, copies)
    assert summary_of(data, data.labels.conditions == "day0").intervals["Rank-1"] == once.intervals["Rank-1"]
    rate, (low, high) = once.scores["Rank-1"] / 100, once.intervals["Rank-1"]
    assert high - low == pytest.approx(2 * 196 * np.sqrt(rate * (1 - rate) / 40), rel=0.15)


def test_casia_b_across_views():
    data, _ = reference("casia-b")
    labels, distances = data.labels, data.distance.matrix(data.descriptors, data.descriptors)
    by_view = []
    for view in np.unique(labels.views):
        hits = []
        for probe in np.flatnonzero((labels.conditions == "cl-01") & (labels.views == view)):
            same = labels.subjects == labels.subjects[probe]
            eligible = np.isin(labels.conditions, ["nm-02", "bg-02", "cl-02"]) & ~(same & (labels.views == view))
            hits.append(same[eligible][distances[probe, eligible].argmin()])
        by_view.append(np.mean(hits))
    assert run("casia-b-cross-view", data).summary.scores["CL@R1"] == pytest.approx(100 * np.mean(by_view), abs=0.01)


def test_a_view_without_probes_is_left_out_and_named():
    data, _ = reference("casia-b")
    whole = run("casia-b", data).curves["BG"].view_matrix
    bags = np.char.startswith(data.labels.conditions, "bg")
    summary = run("casia-b", keeping(data, ~(bags & (data.labels.views == "000")))).summary
    assert summary.scores["BG@R1"] == pytest.approx(np.nanmean(whole[1:]), abs=0.01)
    assert "BG: views without probes or without a gallery: 1" in summary.notes[-1]


@pytest.mark.parametrize("subjects", ["aaaa", "abcd"])
def test_nothing_to_score_is_an_error(subjects):
    with pytest.raises(GaitwayError, match="nothing_to_evaluate"):
        summary_of(on_a_line(subjects, range(4)), np.arange(4) < 2)
