"""The benchmarks' protocols, and those for a lab's own sequences."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from gaitway_models.errors import GaitwayError
from gaitway_models.evaluation.custom import read_roles
from gaitway_models.evaluation.labelled import Labels, Mask, Names
from gaitway_models.evaluation.partition import Partition, bad_partition, read_partition, refuse_names
from gaitway_models.evaluation.plan import Condition, Figure, Plan

ALL = "All"
MAX_GROUPS = 20  # With more conditions or views than this, a figure for each says little.
STANDARD_TEST_SUBJECTS = {
    "casia-b": frozenset(f"{number:03}" for number in range(75, 125)),
    "casia-b-cross-view": frozenset(f"{number:03}" for number in range(75, 125)),
    "ccpg": frozenset(str(number) for number in range(100, 200)),
}
SUSTECH1K_TEST_PEOPLE = 800


def plan_for(
    protocol: str, labels: Labels, partition_file: Path | None = None, training_subjects: Collection[str] = ()
) -> Plan:
    """Lay a protocol over the sequences, or refuse its partition with the names at fault."""
    if protocol == "custom":
        if partition_file is None:
            raise bad_partition("custom needs --partition with a CSV that names the gallery and the probes.")
        plan = list_plan(protocol, labels, *read_roles(partition_file, labels))
    elif protocol in BENCHMARKS:
        partition = read_partition(partition_file) if partition_file else None
        subjects, notes = _test_subjects(protocol, set(labels.subjects.tolist()), partition)
        plan = BENCHMARKS[protocol](labels, _among(labels.subjects, subjects), partition)
        plan = replace(plan, protocol=protocol, notes=notes)
    else:
        raise GaitwayError("unknown_protocol", f"'{protocol}' is not one of {', '.join(BENCHMARKS)} and custom.")
    for name, condition in plan.conditions.items():
        if not (condition.probes.any() and condition.gallery.any()):
            found = ", ".join(np.unique(labels.conditions)[:MAX_GROUPS])
            lack = "gallery" if condition.probes.any() else "probes"
            raise bad_partition(f"The data has no {lack} for {protocol}'s condition {name}. Its conditions: {found}.")
    refuse_names(
        set(labels.subjects[plan.used].tolist()).intersection(training_subjects),
        "The model was trained on these test subjects",
        "Test on others; or, if they are other people with the same names, say so with --different-people.",
    )
    return plan


def list_plan(protocol: str, labels: Labels, probes: Mask, gallery: Mask, occasions: Names | None = None) -> Plan:
    """One ranked list for each probe, scored as a whole and by the probes' conditions."""
    plan = _one_list(labels, probes, gallery)
    groups = np.unique(labels.conditions[probes]).tolist()
    if 1 < len(groups) <= MAX_GROUPS:
        names = {group: f"{group} (condition)" if group in (ALL, "Mean") else group for group in groups}
        for group, name in names.items():
            plan.conditions[name] = Condition(probes & (labels.conditions == group), gallery)
            plan.extras[f"{name}@R1"] = Figure((name,), "rank")
        plan.extras["Mean@R1"] = Figure(tuple(names.values()), "rank")
    views = labels.views if 1 < len(np.unique(labels.views[plan.used])) <= MAX_GROUPS else None
    return replace(plan, protocol=protocol, occasions=occasions, views=views)


def _test_subjects(protocol: str, present: set[str], partition: Partition | None) -> tuple[Collection[str], list[str]]:
    if partition:
        if not partition.test:
            raise bad_partition("The partition's TEST_SET names nobody.")
        advice = "Add them; or remove them from the partition, and the scores no longer compare with published ones."
        refuse_names(partition.test - present, "These test subjects are missing from the data", advice)
        return partition.test, []
    standard = STANDARD_TEST_SUBJECTS.get(protocol, frozenset())
    if protocol == "sustech1k" and len(present) <= SUSTECH1K_TEST_PEOPLE:
        return present, ["There is no partition, so every subject was tested."]
    if not standard & present:
        raise bad_partition(f"{protocol} needs --partition with a JSON file that names the test subjects of this data.")
    if missing := len(standard - present):
        note = f"{missing} of the {len(standard)} standard test subjects are absent: do not compare with the papers."
        return standard & present, [note]
    return standard, []


def _gait3d(labels: Labels, test: Mask, partition: Partition | None) -> Plan:
    probes = _listed(labels, test, partition.probes if partition else frozenset(), "PROBE_SET")
    return _one_list(labels, probes, test & ~probes)


def _ccgr_mini(labels: Labels, test: Mask, partition: Partition | None) -> Plan:
    gallery = _listed(labels, test, partition.gallery if partition else frozenset(), "GALLERY_SET")
    return _one_list(labels, test & ~gallery, gallery)


def _casia_b(labels: Labels, test: Mask, _: Partition | None) -> Plan:
    gallery = ("nm-01", "nm-02", "nm-03", "nm-04")
    probes = {"NM": ("nm-05", "nm-06"), "BG": ("bg-01", "bg-02"), "CL": ("cl-01", "cl-02")}
    conditions = {name: _of_types(labels, test, types, gallery) for name, types in probes.items()}
    scores = {f"{name}@R1": Figure((name,), "rank", over="view pairs") for name in conditions}
    extras = {"Mean@R1": Figure(tuple(conditions), "rank", over="view pairs")} | _error_rates(conditions)
    return Plan("", labels, conditions, scores, extras, labels.views, labels.views)


def _casia_b_cross_view(labels: Labels, test: Mask, _: Partition | None) -> Plan:
    gallery = ("nm-02", "bg-02", "cl-02")
    conditions = {name: _of_types(labels, test, [f"{name.lower()}-01"], gallery) for name in ("NM", "BG", "CL")}
    scores = {f"{name}@R1": Figure((name,), "rank", over="views") for name in conditions}
    scores |= {f"{name}@mAP": Figure((name,), "mAP", over="views") for name in conditions}
    return Plan("", labels, conditions, scores, _error_rates(conditions), labels.views, labels.views)


def _sustech1k(labels: Labels, test: Mask, _: Partition | None) -> Plan:
    def containing(*marks: str) -> Mask:
        types = [name for name in np.unique(labels.conditions) if any(mark in name for mark in marks)]
        return test & _among(labels.conditions, types)

    marks = {
        "Normal": ["01-nm"], "Bag": ["bg"], "Clothing": ["cl"], "Carrying": ["cr"], "Umbrella": ["ub"],
        "Uniform": ["uf"], "Occlusion": ["oc"], "Night": ["nt"], "Overall": ["01", "02", "03", "04"],
    }  # fmt: skip
    conditions = {name: Condition(containing(*its), containing("00-nm")) for name, its in marks.items()}
    scores = {f"{name}@R{k}": Figure((name,), "rank", k, "view pairs") for k in (1, 5) for name in conditions}
    return Plan("", labels, conditions, scores, _error_rates(["Overall"]), labels.views, labels.views)


def _ccpg(labels: Labels, test: Mask, _: Partition | None) -> Plan:
    conditions = {
        "CL": _of_types(labels, test, ["U0_D0", "U0_D0_BG"], ["U1_D1", "U2_D2", "U3_D3"]),
        "UP": _of_types(labels, test, ["U3_D3"], ["U0_D3"]),
        "DN": _of_types(labels, test, ["U1_D0"], ["U1_D1"]),
        "BG": _of_types(labels, test, ["U0_D0_BG"], ["U0_D0"]),
    }
    figures = {
        "{}@R1": Figure((), "rank", over="view pairs"),
        "ReID-{}@R1": Figure((), "rank"),
        "ReID-{}@mAP": Figure((), "mAP"),
        "ReID-{}@mINP": Figure((), "mINP"),
    }
    scores = {key.format(name): it._replace(conditions=(name,)) for key, it in figures.items() for name in conditions}
    means = {key.format("Mean"): it._replace(conditions=tuple(conditions)) for key, it in figures.items()}
    cameras = np.array([view.partition("_")[0] for view in labels.views.tolist()])
    return Plan("", labels, conditions, scores, means | _error_rates(conditions), cameras, cameras)


BENCHMARKS: dict[str, Callable[[Labels, Mask, Partition | None], Plan]] = {
    "gait3d": _gait3d,
    "ccpg": _ccpg,
    "sustech1k": _sustech1k,
    "casia-b": _casia_b,
    "casia-b-cross-view": _casia_b_cross_view,
    "ccgr-mini": _ccgr_mini,
}


def _one_list(labels: Labels, probes: Mask, gallery: Mask) -> Plan:
    scores = {f"Rank-{k}": Figure((ALL,), "rank", k) for k in (1, 5, 10)}
    scores |= {"mAP": Figure((ALL,), "mAP"), "mINP": Figure((ALL,), "mINP")}
    return Plan("", labels, {ALL: Condition(probes, gallery)}, scores, _error_rates([ALL]))


def _error_rates(conditions: Collection[str]) -> dict[str, Figure]:
    figures = {}
    for name in conditions:
        prefix = f"{name}@" if len(conditions) > 1 else ""
        figures[f"{prefix}EER"] = Figure((name,), "EER")
        figures |= {f"{prefix}FNIR({rate:.0%})": Figure((name,), "FNIR", rate) for rate in (0.1, 0.01)}
    return figures


def _listed(labels: Labels, test: Mask, entries: frozenset[str], key: str) -> Mask:
    if not entries:
        raise bad_partition(f"This protocol needs the partition's {key}.")
    names = np.array(labels.joined("-"))
    refuse_names(entries - set(names[test].tolist()), f"These entries of {key} are missing from the test subjects")
    return _among(names, entries)


def _of_types(labels: Labels, test: Mask, probes: Iterable[str], gallery: Iterable[str]) -> Condition:
    return Condition(test & _among(labels.conditions, probes), test & _among(labels.conditions, gallery))


def _among(names: Names, wanted: Iterable[str]) -> Mask:
    chosen = set(wanted)
    return np.array([name in chosen for name in names.tolist()], bool)
