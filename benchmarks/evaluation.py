"""Scoring at the benchmarks' sizes against plain PyTorch, and the false-match rate that a calibration achieves."""

import json
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import torch

from benchmarks.harness import Result, run_stage, side_by_side
from gaitway_models.bundle import DEFAULT_BUNDLE, Bundle
from gaitway_models.descriptor import Distance
from gaitway_models.evaluation.calibration import Nearest, calibrate
from gaitway_models.evaluation.labelled import DescriptorSet, Labels
from gaitway_models.evaluation.protocols import plan_for
from gaitway_models.evaluation.scoring import evaluate
from gaitway_models.parallel import parallel_map
from gaitway_models.runtime import Encoder
from gaitway_models.simulation import simulate_sequence

CCPG_TYPES = ("U0_D0", "U0_D0_BG", "U0_D3", "U1_D0", "U1_D1", "U2_D2", "U3_D3")
CCPG_CONDITIONS = {
    "CL": (["U0_D0", "U0_D0_BG"], ["U1_D1", "U2_D2", "U3_D3"]),
    "UP": (["U3_D3"], ["U0_D3"]),
    "DN": (["U1_D0"], ["U1_D1"]),
    "BG": (["U0_D0_BG"], ["U0_D0"]),
}
FIRST_UNSEEN_PERSON = 7_000_000  # Far above the numbers that the default model was trained on.
WALKS = 4  # From the side: two at each of two visits, with other clothes at the second.
# The rate that is asked for, the people calibrated on, and the people in the gallery that is then searched.
CALIBRATIONS = [
    (0.1, 10, 10),
    (0.05, 20, 20),
    (0.05, 20, 80),
    (0.05, 100, 1),
    (0.05, 100, 100),
    (0.05, 100, 400),
    (0.01, 200, 200),
]


def measure(quick: bool) -> Iterator[Result]:
    """Evaluation at Gait3D's and CCPG's size, and calibration on simulated people."""
    people, sequences = (200, 1274) if quick else (1000, 6369)
    labels = Labels.of((f"{n % people:04}", f"camid{n // people}_videoid2", "seq0") for n in range(sequences))
    with tempfile.TemporaryDirectory() as folder:
        partition = Path(folder, "partition.json")
        lists = {"TEST_SET": sorted(set(labels.subjects)), "PROBE_SET": labels.joined("-")[:people]}
        partition.write_text(json.dumps(lists))
        for distance in (Distance.balanced("euclidean", 16, 2), Distance.equal("cosine", 31)):
            yield _compare("gait3d", _clustered(labels, distance), partition, lambda data: _plain_gait3d(data, people))
    cameras = [f"{camera:02}_0" for camera in range(1, 11)] + ["01_1", "02_1"]
    labels = Labels.of(product(map(str, range(100, 120 if quick else 200)), CCPG_TYPES, cameras))
    yield _compare("ccpg", _clustered(labels, Distance.balanced("euclidean", 16, 2)), None, _plain_ccpg)
    yield from _achieved_rates(quick)


def _clustered(labels: Labels, distance: Distance) -> DescriptorSet:
    """People differ along 24 hidden directions, their walks nearly as much, and everything shares an offset."""
    random = np.random.default_rng(2)
    person = np.unique(labels.subjects, return_inverse=True)[1]
    hidden = random.normal(size=(person.max() + 1, 24))[person] + 0.8 * random.normal(size=(len(person), 24))
    values = hidden.astype(np.float32) @ random.standard_normal((24, len(distance.part_weights) * 256), np.float32)
    values += random.standard_normal(values.shape, np.float32) + 5 * random.standard_normal(values.shape[1], np.float32)
    return DescriptorSet(values.reshape(len(person), -1, 256), labels, distance)


def _compare(
    protocol: str, data: DescriptorSet, partition: Path | None, plain: Callable[[DescriptorSet], dict[str, float]]
) -> Result:
    ours: dict[str, float] = {}
    theirs: dict[str, float] = {}

    def run_ours() -> None:
        plan = plan_for(protocol, data.labels, partition)
        ours.update(evaluate(plan, data.descriptors, data.distance).summary.scores)

    # The authors' networks give width x parts, so their slice of a part is strided. Ours are parts x width.
    as_authors = replace(data, descriptors=np.ascontiguousarray(data.descriptors.swapaxes(1, 2)).swapaxes(1, 2))
    seconds, authors, relaid = side_by_side(
        run_ours, lambda: theirs.update(plain(as_authors)), lambda: plain(data), repeats=2
    )
    if (gap := max(abs(ours[key] - theirs[key]) for key in ours)) > 0.02:
        raise AssertionError(f"the two sides' scores differ by {gap}")
    count, parts, width = data.descriptors.shape
    work = f"Evaluate {protocol}: {count:,} descriptors of {parts} x {width}, {data.distance.metric}"
    note = f"{relaid / seconds:.2f}x if they had our memory layout; only ours adds intervals, EER and open-set rates"
    return Result.ratio(work, seconds, authors, target=2, note=note)


def _plain_distances(data: DescriptorSet, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
    x, y = torch.from_numpy(data.descriptors[probes]), torch.from_numpy(data.descriptors[gallery])  # Layout is kept.
    cosine = data.distance.metric == "cosine"
    if cosine:
        x, y = torch.nn.functional.normalize(x, dim=2), torch.nn.functional.normalize(y, dim=2)
    total = torch.zeros(len(x), len(y))
    for part, weight in enumerate(data.distance.part_weights):
        a, b = x[:, part], y[:, part]
        if cosine:
            total += weight * (a @ b.T)
        else:
            total += weight * ((a**2).sum(1)[:, None] + (b**2).sum(1) - 2 * (a @ b.T)).relu().sqrt()
    return (1 - total if cosine else total).numpy()


def _plain_list(data: DescriptorSet, probes: np.ndarray, gallery: np.ndarray, cameras: np.ndarray) -> np.ndarray:
    """Each probe's first rank, AP and INP."""
    people = np.unique(data.labels.subjects, return_inverse=True)[1]
    order = gallery[np.argsort(_plain_distances(data, probes, gallery), axis=1)]
    rows = []
    for probe, ranked in zip(probes, order, strict=True):
        same = people[ranked] == people[probe]
        positions = np.flatnonzero(same[~(same & (cameras[ranked] == cameras[probe]))]) + 1
        precisions = np.arange(1, len(positions) + 1) / positions
        rows.append((positions[0], precisions.mean(), precisions[-1]))
    return np.array(rows).T


def _plain_gait3d(data: DescriptorSet, probes: int) -> dict[str, float]:
    everything = np.arange(len(data.labels))
    rank, precision, penalty = _plain_list(data, everything[:probes], everything[probes:], cameras=everything)
    scores = {f"Rank-{k}": rank <= k for k in (1, 5, 10)} | {"mAP": precision, "mINP": penalty}
    return {key: 100 * values.mean() for key, values in scores.items()}


def _plain_ccpg(data: DescriptorSet) -> dict[str, float]:
    """The re-ID protocol on one list; the gait protocol for each pair of cameras in turn."""
    labels, scores = data.labels, {}
    cameras = np.array([int(view.partition("_")[0]) for view in labels.views])
    for name, types in CCPG_CONDITIONS.items():
        probes, gallery = (np.flatnonzero(np.isin(labels.conditions, each)) for each in types)
        rank, precision, penalty = _plain_list(data, probes, gallery, cameras)
        for key, values in {"R1": rank == 1, "mAP": precision, "mINP": penalty}.items():
            scores[f"ReID-{name}@{key}"] = 100 * values.mean()
        cells = []
        for first, second in product(np.unique(cameras), repeat=2):
            if first != second:
                rows, columns = probes[cameras[probes] == first], gallery[cameras[gallery] == second]
                nearest = columns[_plain_distances(data, rows, columns).argmin(axis=1)]
                cells.append(round(100 * np.mean(labels.subjects[rows] == labels.subjects[nearest]), 2))
        scores[f"{name}@R1"] = np.mean(cells)
    return scores


def _encode_people(people: range) -> np.ndarray:
    encoder = Encoder(Bundle.open(DEFAULT_BUNDLE), threads=1)
    walks = product(people, range(WALKS))
    return np.array(
        [encoder.encode(simulate_sequence(person, walk, 30, 90, outfit=walk // 2)) for person, walk in walks]
    )


def _achieved_rates(quick: bool) -> Iterator[Result]:
    """Many studies are drawn from one pool of people, and each is searched by people that its calibration never saw."""
    pool, studies = (150, 10) if quick else (600, 60)
    groups = [range(FIRST_UNSEEN_PERSON + first, FIRST_UNSEEN_PERSON + first + 75) for first in range(0, pool, 75)]
    descriptors = np.concatenate(list(parallel_map(_encode_people, groups)))
    distance = Bundle.open(DEFAULT_BUNDLE).manifest.distance
    nearest = distance.matrix(descriptors, descriptors).reshape(pool, WALKS, pool, WALKS)
    # From each walk to its own person's other visit, and to each person's nearest walk.
    own = nearest[np.arange(pool), :, np.arange(pool)].reshape(pool, WALKS, 2, 2).min(axis=3)[:, range(4), [1, 1, 0, 0]]
    nearest = nearest.min(axis=3)
    for rate, people, grown in CALIBRATIONS[:3] if quick else CALIBRATIONS:
        rows = []
        for study in range(studies):
            order = np.random.default_rng(study).permutation(pool)
            known = descriptors.reshape(pool, WALKS, -1, descriptors.shape[-1])[order[:people]]
            names, visits = np.repeat(order[:people], WALKS).astype(str), np.tile(["1", "1", "2", "2"], people)
            calibration = calibrate(Nearest.measure(np.concatenate(known), distance, names, visits), rate)
            point = calibration.at(grown, grown * WALKS)
            false_matches = nearest[order[max(people, grown) :]][:, :, order[:grown]].min(axis=2) < point.threshold
            rows.append((false_matches.mean(), point.miss_rate, (own[order[people:]] >= point.threshold).mean()))
        achieved, promised_misses, misses = np.mean(rows, axis=0)
        low, high = np.percentile([row[0] for row in rows], (10, 90))
        yield Result(
            f"Calibrate the default model on {people} simulated people; unseen people search a gallery of {grown}",
            f"{achieved:.2%} false matches over {studies} studies (eight in ten: {low:.1%} to {high:.1%}); "
            f"{misses:.0%} misses where {promised_misses:.0%} were stated",
            f"at most {rate:.0%}",
            bool(achieved <= rate),
        )


if __name__ == "__main__":
    run_stage(measure)
